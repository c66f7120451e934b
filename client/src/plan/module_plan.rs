//! The part of a plan that one module obeys.

use std::ops::RangeInclusive;

use super::{
    Decision, Plan, PlanError, Rule, Sieve, Window, binary, index::RuleIndex,
    window::WindowProgress,
};
use crate::{Action, ModuleInfo, Pass, Unit, inlining::Replay};

/// A plan narrowed to one compilation of one module, ready for quick decisions.
#[derive(Debug)]
pub struct ModulePlan {
    default: Decision,
    index: RuleIndex,
    window: Option<Box<WindowProgress>>,
    inlining: Option<Replay>,
    digest: u64,
}

impl Plan {
    /// The shortest form of this plan for one module, with rules that name no module.
    pub fn narrowed(&self, module: &ModuleInfo) -> Plan {
        match module.stage == super::MIR {
            true => self.narrowed_to_mir(module),
            false => self.narrowed_by_rules(module),
        }
    }

    pub(super) fn narrowed_by_rules(&self, module: &ModuleInfo) -> Plan {
        let rules = self.rules.iter().filter(|r| r.matches_module(module));
        let mut plan = Plan {
            default: self.default,
            rules: Vec::new(),
            window: self.window.clone(),
            inlining: self.inlining.clone(),
        };
        for rule in rules.cloned().map(Rule::within_module) {
            let repeats_default = plan.rules.is_empty() && rule.decision == plan.default;
            if rule == Rule::all(rule.decision) {
                plan.default = rule.decision;
                plan.rules.clear();
            } else if !repeats_default {
                plan.rules.push(rule);
            }
        }
        if plan.default == Decision::Skip && plan.rules.is_empty() {
            return Plan::off();
        }
        plan
    }
}

impl ModulePlan {
    /// Narrows `plan` to `module`.
    pub fn new(plan: &Plan, module: &ModuleInfo) -> Self {
        let plan = plan.narrowed(module);
        Self {
            digest: plan.digest(),
            default: plan.default,
            inlining: plan.inlining,
            index: RuleIndex::new(plan.rules),
            window: (plan.window != Window::default())
                .then(|| Box::new(WindowProgress::new(plan.window))),
        }
    }

    /// Reads from [`Plan::encode`]'s bytes only the general rules and those of `module`.
    pub fn decode(bytes: &[u8], module: &ModuleInfo) -> Result<Self, PlanError> {
        Ok(Self::new(&binary::decode(bytes, Some(module.id))?, module))
    }

    /// Equal for two plans whose rules for this module are equal, so that it need not be rebuilt.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The decision for every action, if the module is wholly on or wholly off.
    pub fn uniform(&self) -> Option<Decision> {
        (self.index.rules().is_empty() && self.window.is_none()).then_some(self.default)
    }

    /// What decides most actions without their names, and the decision where no rule matches. A
    /// window has none, since it must hear of every action.
    pub(crate) fn sieve(&self) -> Option<(Sieve, Decision)> {
        let rules = self.index.rules();
        (!rules.is_empty() && self.window.is_none()).then(|| (Sieve::new(rules), self.default))
    }

    /// Whether any rule is about single transformations.
    pub fn splits_actions(&self) -> bool {
        let mut rules = self.index.rules().iter();
        rules.any(|rule| rule.transformations.is_some())
    }

    /// The inlining decisions to replay.
    pub fn inlining(&self) -> Option<&Replay> {
        self.inlining.as_ref()
    }

    /// Decides an action. A window moves with the calls, so ask in the order of the pipeline.
    pub fn decide(&self, pass: &Pass, unit: &Unit, instance: u32) -> Decision {
        if pass.is_back_end() {
            return self.decide_back_end(pass, unit, instance);
        }
        if let Some(window) = &self.window
            && !window.admit(pass, unit, instance)
        {
            return Decision::Skip;
        }
        let rule = self.index.deciding(pass, unit, instance);
        rule.map_or(self.default, |rule| rule.decision)
    }

    /// The other code generation passes run only inside the back end. So no window closes it, and
    /// a rule that may run one of them counts as a rule to run it.
    fn decide_back_end(&self, pass: &Pass, unit: &Unit, instance: u32) -> Decision {
        let decides = |rule: &&Rule| {
            let needs_it =
                rule.decision == Decision::Run && rule.kind.is_none_or(|kind| kind == pass.kind);
            rule.transformations.is_none()
                && (needs_it || rule.matches_action(pass, unit, instance))
        };
        let rule = self.index.rules().iter().rfind(decides);
        rule.map_or(self.default, |rule| rule.decision)
    }

    /// Whether the module keeps its `-O` level, under a compiler whose passes are actions too. Those
    /// run only above `-O0`. So a rule that runs any of them runs the level, and only a rule that
    /// names the level skips it. No window does.
    pub fn runs_level(&self) -> bool {
        let Action {
            pass,
            unit,
            instance,
        } = Action::level();
        let decides = |rule: &&Rule| {
            let names_it = rule.pass.is_some() && rule.matches_action(&pass, &unit, instance);
            rule.transformations.is_none() && (rule.decision == Decision::Run || names_it)
        };
        let rule = self.index.rules().iter().rfind(decides);
        rule.map_or(self.default, |rule| rule.decision) == Decision::Run
    }

    /// The transformations to leave out of an action that runs: ascending, disjoint, from 1.
    pub fn skipped_transformations(
        &self,
        pass: &Pass,
        unit: &Unit,
        instance: u32,
    ) -> Vec<RangeInclusive<u32>> {
        let mut skipped = Vec::new();
        for rule in self.index.matching(pass, unit, instance) {
            match &rule.transformations {
                // The last match wins here too, and this rule is about the whole action.
                None => skipped.clear(),
                Some(range) if range.is_empty() => {}
                Some(range) => {
                    skipped = skipped.iter().flat_map(|r| without(r, range)).collect();
                    if rule.decision == Decision::Skip {
                        skipped.push(range.clone());
                    }
                }
            }
        }
        skipped.sort_unstable_by_key(|range| *range.start());
        skipped
    }
}

/// What is left of `range` on either side of `hole`.
fn without(
    range: &RangeInclusive<u32>,
    hole: &RangeInclusive<u32>,
) -> impl Iterator<Item = RangeInclusive<u32>> + use<> {
    let (start, end) = (*range.start(), *range.end());
    let below = hole.start().checked_sub(1).map(|top| start..=end.min(top));
    let above = hole.end().checked_add(1).map(|low| start.max(low)..=end);
    below.into_iter().chain(above).filter(|r| !r.is_empty())
}
