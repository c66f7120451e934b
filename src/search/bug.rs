//! Finds one bug: its modules, a culprit in each, and which of them is the cause.

use shmbisect_client::{
    ModuleInfo,
    plan::{Decision, MIR, Rule},
};

use super::{
    ModuleSummary, Range, Result, Role, Search, Stop, Task, Verdict,
    boundary::probes,
    confirm::{BAD_RUNS, ConfirmedCulprit, FailingBuild},
    functions::LARGE_MODULE,
    modules::Required,
    steps::Steps,
};

/// One independent bug.
#[derive(Default)]
pub(super) struct Bug {
    /// The cause comes first.
    pub culprits: Vec<ConfirmedCulprit>,
    /// The other modules that it needs, in which no culprit could be singled out.
    pub undecided: Range,
}

impl Search<'_> {
    /// Finds one bug in the whole build.
    pub(super) fn find_bug(&mut self) -> Result<Bug> {
        let whole = self.whole(&[]);
        let trial = self.judge.trial(&whole);
        let mut modules = self.modules(&trial)?;

        // A failed build never reached some modules, and switching off the rest costs compiles.
        let failed = self.failed_modules(&whole);
        let crashed: Vec<_> = modules
            .iter()
            .filter(|m| failed.contains(&m.info.id))
            .cloned()
            .collect();
        if !crashed.is_empty() {
            self.baseline = self.pins.everything().clone();
            self.baseline
                .rules
                .extend(failed.iter().map(|&id| Rule::module(Decision::Skip, id)));
            if let Some(bug) = self.search_above_baseline(&crashed)? {
                return Ok(bug);
            }
        }

        self.baseline = self.pins.nothing();
        self.rank(&trial, &mut modules)?;
        if self.judge.runner.is_partial() {
            return self.search_part(&modules);
        }
        if let Some(bug) = self.search_above_baseline(&modules)? {
            return Ok(bug);
        }

        self.judge.begin(Task::Confirm, BAD_RUNS);
        let unoptimised = self.plan(&[]);
        if self.judge.confirm(&unoptimised, BAD_RUNS - 1)? != Verdict::Bad
            || self.judge.confirm_strictly(&unoptimised, 1)? != Verdict::Bad
        {
            return Err(Stop::Doubt);
        }
        if let Some(bug) = self.search_mir()? {
            return Ok(bug);
        }
        if self.may_need_optimisation()
            && let Some(baseline) = self.find_baseline(&modules)?
        {
            self.baseline = baseline;
            return self.search_above_baseline(&modules)?.ok_or(Stop::Doubt);
        }
        Err(Stop::BaselineFails)
    }

    /// Searches modules that are only a part of the build. Unless switching them all off is a cure,
    /// the runner is better served by taking in more of it than by a thorough answer.
    fn search_part(&mut self, modules: &[ModuleSummary]) -> Result<Bug> {
        self.judge.begin(Task::Modules, probes(modules.len()) + 2);
        let off = self.judge.verdict(&self.plan(&[]))?;
        if off == Verdict::Bad {
            return Err(Stop::BaselineFails);
        }
        match self.search_above_baseline(modules) {
            Err(Stop::Undecided(_)) if off != Verdict::Good => Err(Stop::BaselineFails),
            found => found?.ok_or(Stop::BaselineFails),
        }
    }

    /// The bug among `modules`, or none if the baseline itself fails.
    pub(super) fn search_above_baseline(
        &mut self,
        modules: &[ModuleSummary],
    ) -> Result<Option<Bug>> {
        let found = (self.find_modules(modules))
            .and_then(|required| self.search_modules(&required, modules.len()));
        let mut bug = match found {
            Err(Stop::BaselineFails) => return Ok(None),
            found => found?,
        };
        self.assign_roles(&mut bug)?;
        self.prove(&bug.culprits)?;
        Ok(Some(bug))
    }

    /// Searches every suspect. If none has a culprit, it must be in a module that cannot be off.
    fn search_modules(&mut self, required: &Required, total: usize) -> Result<Bug> {
        let (mut bug, mut left) = (Bug::default(), Range::default());
        let modules = (required.suspects.iter()).chain(&required.requires_optimisation);
        let given_up_before = self.judge.given_up();
        for (place, module) in modules.enumerate() {
            if place >= required.suspects.len() && !bug.culprits.is_empty() {
                break;
            }
            let found = match self.judge.given_up() == given_up_before {
                true => self.search_module(module, required, total, &bug.culprits),
                false => Err(Stop::Undecided(Range::default())),
            };
            match found {
                Err(Stop::Undecided(range)) => {
                    let range = Range {
                        modules: vec![module.clone()],
                        actions: range.actions,
                    };
                    // The report lists a module that requires optimisation as such.
                    if !self.conclusion.needs_optimisation.contains(module) {
                        bug.undecided.merge(range.clone());
                    }
                    left.merge(range);
                }
                confirmed => bug.culprits.push(confirmed?),
            }
        }
        if bug.culprits.is_empty() {
            Err(Stop::Undecided(left))
        } else {
            Ok(bug)
        }
    }

    /// Searches one module, with the other required ones on.
    fn search_module(
        &mut self,
        module: &ModuleInfo,
        required: &Required,
        total: usize,
        earlier: &[ConfirmedCulprit],
    ) -> Result<ConfirmedCulprit> {
        let ids = required.ids();
        let context = self.switch_on(ids.iter().copied().filter(|&id| id != module.id));
        let on = self.switch_on([module.id]);
        // The record must come from a build with the same modules on upstream.
        let plan = if ids.len() == total && module.stage != MIR {
            self.whole(&[])
        } else {
            self.plan(&self.switch_on(ids))
        };
        if !self.judge.is(Verdict::Bad, &plan)? {
            return Err(Stop::Doubt);
        }
        let (trial, alone) = (self.judge.trial(&plan), required.suspects.len() == 1);
        let is_outline = |it: &ModuleSummary| it.info.id == module.id && it.is_outline;
        let has_outline = earlier.is_empty() && self.modules(&trial)?.iter().any(is_outline);
        // Optimising the whole of a large module, only to record it, may cost more than its search.
        let mut has_tried_functions = false;
        if has_outline {
            let failing = FailingBuild {
                context: context.clone(),
                on: on.clone(),
                steps: Steps::outline(self.judge.runner.outline(&trial, module.id)?),
            };
            has_tried_functions = failing.steps.entries.len() >= LARGE_MODULE;
            if let Some(failing) = self.find_function(&failing, alone)? {
                return self.find_action(&failing);
            }
        }
        let steps = self.steps(&plan, module.id)?;
        let failing = FailingBuild { context, on, steps };
        let failing = self
            .without_blamed_copies(&failing, earlier)?
            .unwrap_or(failing);
        if !earlier.is_empty()
            && let Some(failing) = self.level_alone(&failing)?
        {
            return self.find_action(&failing);
        }
        let failing = match has_tried_functions {
            true => failing,
            false => self.find_function(&failing, alone)?.unwrap_or(failing),
        };
        self.find_action(&failing)
    }

    /// The failing build with only the module's level on, if that still fails. GCC's link optimises
    /// no function that was compiled at `-O0`, so that is mostly all that it needs of a source.
    fn level_alone(&mut self, failing: &FailingBuild) -> Result<Option<FailingBuild>> {
        let steps = &failing.steps;
        let level = steps
            .entries
            .iter()
            .find(|it| steps.record.pass(it).is_level());
        let on = steps.rules(level);
        self.judge.begin(Task::Action, 1);
        if level.is_none() || self.judge_side(failing, &on)? != Verdict::Bad {
            return Ok(None);
        }
        (self.failing_build(failing.context.clone(), on, steps.module().id)).map(Some)
    }

    /// Decides which culprit is the cause, and which only change the copy of a function that is used.
    fn assign_roles(&mut self, bug: &mut Bug) -> Result<()> {
        let culprits = &mut bug.culprits;
        for index in 0..culprits.len() {
            let (before, rest) = culprits.split_at(index);
            let others: Vec<_> = before.iter().chain(&rest[1..]).collect();
            if !others.is_empty() && self.yields_to(&rest[0], &others)? {
                culprits[index].culprit.role = Role::Exposes;
                continue;
            }
            match self.find_damaged_copy(&rest[0]) {
                Ok(Some(cause)) => {
                    let mut inlining = std::mem::replace(&mut culprits[index], cause);
                    inlining.culprit.role = Role::Exposes;
                    culprits.push(inlining);
                }
                Ok(None) => {}
                Err(Stop::Undecided(range)) => bug.undecided.merge(range),
                Err(Stop::BaselineFails) => return Err(Stop::Doubt),
                Err(stop) => return Err(stop),
            }
        }
        culprits.sort_by_key(|confirmed| confirmed.culprit.role);
        culprits[0].culprit.role = Role::Cause;
        Ok(())
    }
}
