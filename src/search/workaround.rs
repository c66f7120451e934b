//! Finds the fewest actions to skip so that the whole optimised build passes.

use shmbisect_client::{
    Action, Kind, ModuleInfo, Outcome,
    plan::{Decision, Pattern, Plan, Rule},
};

use super::{
    Culprit, Result, Search, Stop, Task, Verdict,
    convict::Convict,
    shrink::shrink,
    steps::{home_rule, skipping},
};

type Actions = Vec<(ModuleInfo, Action)>;

/// Actions whose skipping rids the build of one bug.
#[derive(Default)]
pub(super) struct Cure {
    pub actions: Actions,
    /// The same actions in other modules that hold the function. Some may be needless.
    pub copies: Actions,
    /// No one action or pass would do: whatever optimises the function a little brings the bug back.
    pub any_pass_exposes: bool,
}

impl Search<'_> {
    /// A cure for the bug of these culprits, the first of which is its cause.
    pub(super) fn find_cure(&mut self, bug: &[Convict]) -> Result<Option<Cure>> {
        self.judge.begin(Task::Workaround, 1);
        let cause = &bug[0].culprit;
        let alone = vec![(cause.module.clone(), cause.action.clone())];
        if self.judge.confirm(&self.whole(&skipping(&alone)), 1)? == Verdict::Good {
            return Ok(Some(Cure {
                actions: alone,
                ..Cure::default()
            }));
        }
        let Some(mut cure) = self.cure_in_isolation(bug, alone)? else {
            return Ok(None);
        };
        for (module, action) in cure
            .actions
            .iter()
            .filter(|(_, a)| a.unit.function.is_some())
        {
            for steps in self.holders(|unit| *unit == action.unit)? {
                if steps.module() != module && steps.find(action).is_some() {
                    cure.copies.push((steps.module().clone(), action.clone()));
                }
            }
        }
        Ok(Some(cure))
    }

    /// The whole build still fails without the cause. Either this bug comes back later in the
    /// pipeline, or there is another. To tell which, only this bug's functions are optimised fully.
    fn cure_in_isolation(&mut self, bug: &[Convict], alone: Actions) -> Result<Option<Cure>> {
        let Convict {
            culprit: cause,
            context,
            bad,
            ..
        } = &bug[0];
        let mut isolated = [&context[..], bad].concat();
        for (module, action) in chain(cause).chain(&alone) {
            isolated.extend(
                self.pins
                    .allow(home_rule(Decision::Run, module, &action.unit)),
            );
        }
        if !self.judge.is(Verdict::Bad, &self.plan(&isolated))? {
            isolated = [&context[..], &self.switch_on([cause.module.id])].concat();
        }
        let without = |search: &Self, skips: &[Rule]| search.plan(&[&isolated, skips].concat());

        let links = bug.iter().flat_map(|convict| chain(&convict.culprit).rev());
        for link in alone.iter().chain(links) {
            let actions = vec![link.clone()];
            if self
                .judge
                .is(Verdict::Good, &without(self, &skipping(&actions)))?
            {
                return Ok(Some(Cure {
                    actions,
                    ..Cure::default()
                }));
            }
        }

        let function = home_rule(Decision::Skip, &cause.module, &cause.action.unit);
        let pass = Rule {
            pass: Some(Pattern::exact(&cause.action.pass.name)),
            ..function.clone()
        };
        for broad in [pass, function] {
            let plan = without(self, std::slice::from_ref(&broad));
            if !self.judge.is(Verdict::Good, &plan)? {
                continue;
            }
            let skipped = self.skipped_by(&broad, &plan, &cause.module)?;
            let cures = |some: &[_]| {
                self.judge
                    .is(Verdict::Good, &without(self, &skipping(some)))
            };
            return Ok(Some(Cure {
                actions: shrink(&skipped, |_| 1, cures)?,
                copies: Vec::new(),
                any_pass_exposes: broad.pass.is_none()
                    && matches!(cause.action.pass.kind, Kind::Ir | Kind::Inline),
            }));
        }
        Ok(None)
    }

    /// The actions that one rule of a plan skipped in a module.
    fn skipped_by(&mut self, rule: &Rule, plan: &Plan, module: &ModuleInfo) -> Result<Actions> {
        let steps = self.steps(plan, module.id)?;
        let record = &steps.record;
        let skipped: Vec<_> = (record.entries.iter().copied())
            .filter(|entry| entry.outcome == Outcome::Skipped)
            .filter(|entry| {
                rule.matches_action(record.pass(entry), record.unit(entry), entry.instance)
            })
            .collect();
        Ok(steps.actions(&skipped))
    }

    /// Drops the needless actions from cures that make the whole build pass together, and confirms
    /// the plan that is left.
    pub(super) fn settle_workaround(&mut self, cures: &[Cure]) -> Result<(Actions, Plan)> {
        self.judge.begin(Task::Workaround, 1);
        let mut actions: Actions = cures.iter().flat_map(Cure::all).cloned().collect();
        if actions.len() > 1 {
            let passes = |some: &[_]| self.judge.is(Verdict::Good, &self.whole(&skipping(some)));
            actions = shrink(&actions, |_| 1, passes)?;
        }
        let plan = self.whole(&skipping(&actions));
        match self.judge.confirm(&plan, 1)? {
            Verdict::Good => Ok((actions, plan)),
            _ => Err(Stop::Doubt),
        }
    }
}

impl Cure {
    pub fn all(&self) -> impl Iterator<Item = &(ModuleInfo, Action)> {
        self.actions.iter().chain(&self.copies)
    }
}

fn chain(culprit: &Culprit) -> impl DoubleEndedIterator<Item = &(ModuleInfo, Action)> {
    culprit.chain.iter().flat_map(|chain| &chain.actions)
}
