//! Finds the fewest actions to skip so that the whole optimised build passes.

use std::collections::HashSet;

use shmbisect_client::{
    Action, Entry, JobId, Kind, ModuleInfo, Outcome, Unit,
    inlining::CallSite,
    plan::{Decision, Pattern, Plan, Rule},
};

use super::{
    Culprit, Result, Search, Stop, Task, Verdict,
    confirm::ConfirmedCulprit,
    shrink::{prune, shrink},
    steps::{function_of, function_rule},
};
use crate::model::Control;

/// A rule of a workaround, and the actions that it skips.
#[derive(Clone, PartialEq)]
pub(super) struct Skip {
    rule: Rule,
    pub actions: Vec<(ModuleInfo, Action)>,
}

impl Skip {
    /// Its module, at whatever stage.
    fn file(&self) -> Option<(JobId, &str)> {
        let (module, _) = self.actions.first()?;
        Some((module.job, &module.name))
    }

    fn action(module: &ModuleInfo, action: &Action) -> Self {
        Self {
            rule: Rule::action(Decision::Skip, module.id, action),
            actions: vec![(module.clone(), action.clone())],
        }
    }
}

pub(super) fn rules(skips: &[Skip]) -> Vec<Rule> {
    skips.iter().map(|skip| skip.rule.clone()).collect()
}

/// What rids the build of one bug. Some of it may turn out to be needless.
pub(super) struct Cure {
    pub skips: Vec<Skip>,
    /// When the actions that set off the bug are skipped, others do it in their place.
    pub any_pass_exposes: bool,
}

impl From<Vec<Skip>> for Cure {
    fn from(skips: Vec<Skip>) -> Self {
        Self {
            skips,
            any_pass_exposes: false,
        }
    }
}

impl Search<'_> {
    /// A cure for the bug of these culprits, the first of which is its cause.
    pub(super) fn find_cure(&mut self, bug: &[ConfirmedCulprit]) -> Result<Option<Cure>> {
        self.judge.begin_open_ended(Task::Workaround);
        let cause = &bug[0].culprit;
        let alone = vec![Skip::action(&cause.module, &cause.action)];
        if self.judge.confirm(&self.whole(&rules(&alone)), 1)? == Verdict::Good {
            return Ok(Some(alone.into()));
        }

        if let Some(cure) = self.cure_inlined_copies(cause, &alone)? {
            return Ok(Some(cure));
        }

        // Either this bug comes back later in the pipeline, or there is another one.
        let isolated = self.isolate(&bug[0])?;
        let links = bug
            .iter()
            .flat_map(|confirmed| confirmed.culprit.chain_actions().rev());
        // Skipping the level gives up the whole file.
        let links = links.filter(|(_, action)| !action.pass.is_level());
        let links = links.map(|(module, action)| vec![Skip::action(module, action)]);
        for skips in [alone].into_iter().chain(links) {
            if self.cures(&isolated, &skips)? {
                return self.with_copies(skips, cause).map(Some);
            }
        }
        self.cure_function(&isolated, cause)
    }

    /// Skips the cause's pass on each function that has a copy of the code which it gets wrong.
    fn cure_inlined_copies(&mut self, cause: &Culprit, alone: &[Skip]) -> Result<Option<Cure>> {
        let mut holders = damaged_functions(cause);
        if cause.action.pass.kind == Kind::Inline || holders.is_empty() {
            return Ok(None);
        }
        let steps = self.steps(&self.whole(&rules(alone)), cause.module.id)?;
        for call in steps.inlinings() {
            if holders.contains(call.callee) {
                holders.insert(call.caller);
            }
        }
        let record = &steps.record;
        let mut entries = steps.entries.clone();
        entries.retain(|entry| {
            let function = record.unit(entry).function.as_deref();
            *record.pass(entry) == cause.action.pass
                && entry.outcome.may_have_changed()
                && *record.unit(entry) != cause.action.unit
                && function.is_some_and(|it| holders.contains(it))
        });
        let others = steps.actions(&entries);
        let others = Vec::from_iter(
            others
                .iter()
                .map(|(module, action)| Skip::action(module, action)),
        );
        let plan = |search: &Self, some: &[Skip]| search.whole(&rules(&[alone, some].concat()));
        if others.is_empty() || !self.judge.is(Verdict::Good, &plan(self, &others))? {
            return Ok(None);
        }
        let needed = shrink(&others, |_| 1, self.gives(Verdict::Good, plan))?;
        Ok(Some([alone, &needed].concat().into()))
    }

    /// A failing build in which nothing but this bug's functions is optimised to the end.
    fn isolate(&mut self, confirmed: &ConfirmedCulprit) -> Result<Vec<Rule>> {
        let cause = &confirmed.culprit;
        let mut isolated = [&confirmed.context[..], &confirmed.bad].concat();
        for unit in cause
            .chain_actions()
            .map(|(_, link)| &link.unit)
            .chain([&cause.action.unit])
        {
            isolated.extend(
                self.pins
                    .allow(function_rule(Decision::Run, &cause.module, unit)),
            );
        }
        if self.judge.is(Verdict::Bad, &self.plan(&isolated))? {
            return Ok(isolated);
        }
        Ok([&confirmed.context[..], &self.switch_on([cause.module.id])].concat())
    }

    /// Skips ever more of the cause's function: every run of its pass, then whatever changes the
    /// function once the cause is skipped, then everything. The last resort is its whole module.
    fn cure_function(&mut self, isolated: &[Rule], cause: &Culprit) -> Result<Option<Cure>> {
        let alone = [Skip::action(&cause.module, &cause.action)];
        let function = function_rule(Decision::Skip, &cause.module, &cause.action.unit);
        let pass = Rule {
            pass: Some(Pattern::exact(&cause.action.pass.name)),
            ..function.clone()
        };
        let steps = self.steps(&self.skipping(isolated, &alone), cause.module.id)?;
        let record = &steps.record;
        let matching = |rule: &Rule, wanted: fn(Outcome) -> bool| {
            let matches =
                |e: &Entry| rule.matches_action(record.pass(e), record.unit(e), e.instance);
            let mut entries = record.entries.clone();
            entries.retain(|entry| wanted(entry.outcome) && matches(entry));
            steps.actions(&entries)
        };

        let took_part = |outcome| outcome != Outcome::Unchanged;
        // With no plugin, nothing says which actions changed the function, and all are too many.
        let knows_changes = self.judge.runner.control(&cause.module) == Control::Plugin;
        let changing = knows_changes.then(|| matching(&function, took_part));
        for actions in [matching(&pass, |_| true)].into_iter().chain(changing) {
            let skips: Vec<_> = actions
                .iter()
                .map(|(module, action)| Skip::action(module, action))
                .collect();
            if self.cures(isolated, &skips)? {
                let plan = |search: &Self, some: &[_]| search.skipping(isolated, some);
                let skips = shrink(&skips, |_| 1, self.gives(Verdict::Good, plan))?;
                return self.with_copies(skips, cause).map(Some);
            }
        }

        // Shrinking this would take hundreds of trials, to list every pass that can stand in.
        let skips = vec![Skip {
            actions: matching(&function, |_| true),
            rule: function,
        }];
        if self.cures(isolated, &skips)? {
            return Ok(Some(Cure {
                skips,
                // A compiler that dies in the next pass has not reached the back end.
                any_pass_exposes: knows_changes
                    && record.closed
                    && matches!(cause.action.pass.kind, Kind::Ir | Kind::Inline),
            }));
        }

        let rule = Rule::module(Decision::Skip, cause.module.id);
        let actions = matching(&rule, |_| true);
        let skips = vec![Skip { rule, actions }];
        Ok(self.cures(isolated, &skips)?.then(|| skips.into()))
    }

    /// Adds the same actions in the other modules that hold their functions. For a pass on the whole
    /// module, those are the functions of the chain.
    fn with_copies(&mut self, mut skips: Vec<Skip>, cause: &Culprit) -> Result<Cure> {
        let own: Vec<_> = skips.iter().flat_map(|skip| skip.actions.clone()).collect();
        let needed = cause.chain_functions();
        let is_copy = |unit: &Unit| {
            own.iter().any(|(_, action)| match action.unit.function {
                Some(_) => action.unit == *unit,
                None => needed.contains(function_of(unit)),
            })
        };
        for steps in self.holders(is_copy)? {
            for (module, action) in &own {
                if steps.module() != module && steps.find(action).is_some() {
                    skips.push(Skip::action(steps.module(), action));
                }
            }
        }
        Ok(skips.into())
    }

    fn skipping(&self, isolated: &[Rule], skips: &[Skip]) -> Plan {
        self.plan(&[isolated, &rules(skips)].concat())
    }

    fn cures(&mut self, isolated: &[Rule], skips: &[Skip]) -> Result<bool> {
        self.judge
            .is(Verdict::Good, &self.skipping(isolated, skips))
    }

    /// Drops what is needless from skips that make the whole build pass, and confirms the rest.
    pub(super) fn minimise_workaround(&mut self, skips: &[Skip]) -> Result<(Vec<Skip>, Plan)> {
        self.judge.begin_open_ended(Task::Workaround);
        // A copy that matters at one stage of a codegen unit mostly matters at the other too.
        let (mut files, mut seen) = (Vec::from_iter(skips.iter().map(Skip::file)), HashSet::new());
        files.retain(|&file| seen.insert(file));
        let among = |files: &[_]| {
            let files: HashSet<_> = files.iter().copied().collect();
            Vec::from_iter(
                skips
                    .iter()
                    .filter(|skip| files.contains(&skip.file()))
                    .cloned(),
            )
        };
        let plan = |search: &Self, some: &[_]| search.whole(&rules(&among(some)));
        let needed = among(&shrink(&files, |_| 1, self.gives(Verdict::Good, plan))?);
        let plan = |search: &Self, some: &[_]| search.whole(&rules(some));
        let needed = prune(needed, self.gives(Verdict::Good, plan))?;
        let plan = self.whole(&rules(&needed));
        match self.judge.confirm(&plan, 1)? {
            Verdict::Good => Ok((needed, plan)),
            _ => Err(Stop::Doubt),
        }
    }
}

/// The culprit's function, and those that must be inlined for it to do harm.
pub(super) fn damaged_functions(culprit: &Culprit) -> HashSet<&str> {
    let inlinings = culprit
        .chain_actions()
        .filter(|(_, action)| action.pass.kind == Kind::Inline);
    let callees = inlinings.filter_map(|(_, action)| Some(CallSite::of(&action.unit)?.callee));
    callees
        .chain(culprit.action.unit.function.as_deref())
        .collect()
}
