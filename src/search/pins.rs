//! The decisions that the search may not change.

use shmbisect_client::plan::{Decision, Pattern, Plan, Rule};

use super::Options;
use crate::model::Only;

/// The user's plan, and the workarounds of the bugs found so far.
pub(super) struct Pins {
    /// What may run at all. A user's plan that skips by default lists the actions to search.
    scope: Plan,
    /// The rules that end every trial's plan.
    pub fixed: Vec<Rule>,
    /// The modules that may be switched off.
    pub only: Only,
}

impl Pins {
    pub fn new(options: &Options) -> Self {
        let (plan, only) = (&options.pins, options.only.clone());
        let mut scope = plan.clone();
        let fixed = match plan.default {
            Decision::Run => std::mem::take(&mut scope.rules),
            Decision::Skip => Vec::new(),
        };
        Self { scope, fixed, only }
    }

    /// The baseline on which everything in scope runs.
    pub fn everything(&self) -> &Plan {
        &self.scope
    }

    /// The baseline on which nothing that is searched runs.
    pub fn nothing(&self) -> Plan {
        if !self.only.is_everything() {
            let skip = |glob| Rule {
                module: Some(glob),
                ..Rule::all(Decision::Skip)
            };
            let mut plan = self.scope.clone();
            plan.rules.extend(self.only.globs().map(skip));
            return plan;
        }
        Plan {
            default: Decision::Skip,
            rules: Vec::new(),
            ..self.scope.clone()
        }
    }

    /// A trial's plan: a baseline, then `rules`, then the pins.
    pub fn over(&self, baseline: &Plan, rules: &[Rule]) -> Plan {
        let mut plan = baseline.clone();
        plan.rules.extend(rules.iter().chain(&self.fixed).cloned());
        plan
    }

    /// Rules that run what is in scope of a module, or of the function, unit or pass named in it.
    pub fn allow(&self, wanted: Rule) -> Vec<Rule> {
        if self.scope.default == Decision::Run {
            return vec![wanted];
        }
        let narrow = |rule: &Rule| {
            let elsewhere = rule.module_id.is_some() && rule.module_id != wanted.module_id;
            let rule = Rule {
                module_id: wanted.module_id,
                function: both(&rule.function, &wanted.function)?,
                unit: both(&rule.unit, &wanted.unit)?,
                pass: both(&rule.pass, &wanted.pass)?,
                ..rule.clone()
            };
            (!elsewhere).then_some(rule)
        };
        self.scope.rules.iter().filter_map(narrow).collect()
    }
}

/// The field of a rule that matches what both fields do, unless nothing does.
fn both(scope: &Option<Pattern>, name: &Option<Pattern>) -> Option<Option<Pattern>> {
    match (scope, name) {
        (Some(scope), Some(name)) if !scope.matches(name.text()) => None,
        _ => Some(name.as_ref().or(scope.as_ref()).cloned()),
    }
}
