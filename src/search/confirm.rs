//! The failing build around one module, and the confirmation of a culprit in it.

use std::collections::BTreeSet;

use shmbisect_client::{
    Entry, ModuleId,
    plan::{Decision, Plan, Rule},
};

use super::{Culprit, Result, Role, Search, Stop, Task, Verdict, steps::Steps};
use crate::model::Phase;

/// How often a bad side is tested again. A test that fails only 30% of the time gets through
/// unnoticed once in 37.
pub(super) const BAD_RUNS: u32 = 3;

/// A failing build, and the module to search in it.
pub(super) struct FailingBuild {
    /// The rules for the other modules.
    pub context: Vec<Rule>,
    /// The rules for this one.
    pub on: Vec<Rule>,
    /// What they let run.
    pub steps: Steps,
}

/// A culprit, with the rules from which its plans were made.
pub(super) struct ConfirmedCulprit {
    pub culprit: Culprit,
    pub context: Vec<Rule>,
    /// Its module's rules on each side.
    pub good: Vec<Rule>,
    pub bad: Vec<Rule>,
    /// What ran on the bad side.
    pub steps: Steps,
    /// Whether both sides have been built with no shortcut. See [`Search::prove`].
    proven: bool,
}

impl Search<'_> {
    /// Builds `context` and `on`, which are expected to be bad, and reads what ran in `module`.
    pub(super) fn failing_build(
        &mut self,
        context: Vec<Rule>,
        on: Vec<Rule>,
        module: ModuleId,
    ) -> Result<FailingBuild> {
        let steps = self.failing_steps(&self.plan(&[&context[..], &on].concat()), module)?;
        Ok(FailingBuild { context, on, steps })
    }

    /// Whether the symptom is that the compiler crashed or hung in the module of these steps.
    pub(super) fn compiler_died(&self, steps: &Steps) -> bool {
        let symptom = self.judge.symptom();
        !steps.record.closed && symptom.is_some_and(|symptom| symptom.phase == Phase::Build)
    }

    /// Confirms the bad side of an action whose good side has been confirmed.
    pub(super) fn confirm_culprit(
        &mut self,
        failing: &FailingBuild,
        entry: &Entry,
        good: Vec<Rule>,
        bad: Vec<Rule>,
    ) -> Result<ConfirmedCulprit> {
        // One run is enough for a compiler that died: its record shows where, and a hang is slow.
        let died = self.compiler_died(&failing.steps);
        let runs = if died { 1 } else { BAD_RUNS };
        let (good_plan, bad_plan) = (self.side(failing, &good), self.side(failing, &bad));
        let mut verdict = self.confirm_side(failing, &bad, 1)?;
        let proven = died
            || ![&good_plan, &bad_plan]
                .iter()
                .any(|plan| self.judge.needs_strict_run(plan));
        if verdict == Verdict::Bad {
            // If strict runs are still to come, they are the rest of these.
            verdict = self
                .judge
                .confirm(&bad_plan, if proven { runs } else { 1 })?;
        }
        if verdict != Verdict::Bad {
            // The search of this module may have begun from a plan that failed by chance.
            self.confirm_side(failing, &failing.on, runs)?;
            return Err(Stop::Doubt);
        }
        let module = failing.steps.module().clone();
        let action = failing.steps.record.action(entry);
        let steps = self.steps(&bad_plan, module.id)?;
        let culprit = Culprit {
            bug: 0,
            role: Role::Needed,
            module,
            transformation: None,
            has_counter: steps
                .find(&action)
                .is_some_and(|entry| entry.transformations > 0),
            action,
            good: good_plan,
            bad: bad_plan,
            chain: None,
            workaround: None,
            skip_cures: None,
            suspect_back_end: false,
        };
        Ok(ConfirmedCulprit {
            culprit,
            context: failing.context.clone(),
            good,
            bad,
            steps,
            proven,
        })
    }

    /// Has both sides of each culprit built with no shortcut, if they have not been yet.
    ///
    /// Compiling every other module unoptimised from source costs most of a clean build, while
    /// their ordinary objects are at hand. So the two sides are first tried in the whole build, for
    /// all culprits together. Only where that fails, as with a second bug, are they built as found.
    pub(super) fn prove(&mut self, culprits: &[ConfirmedCulprit]) -> Result<()> {
        let mut unproven = Vec::new();
        for confirmed in culprits.iter().filter(|confirmed| !confirmed.proven) {
            let Culprit {
                module, good, bad, ..
            } = &confirmed.culprit;
            let mut siblings = self.judge.runner.modules(&self.judge.trial(bad))?;
            siblings.retain(|other| other.info.job == module.job);
            let job = BTreeSet::from_iter(siblings.iter().map(|sibling| sibling.info.id));
            let [good, bad] = [good, bad].map(|side| self.in_whole_build(&job, side));
            if !self.sides_hold(&good, &bad, BAD_RUNS - 1)? {
                unproven.push(&confirmed.culprit);
            }
        }
        for culprit in unproven {
            if !self.sides_hold(&culprit.good, &culprit.bad, BAD_RUNS)? {
                return Err(Stop::Doubt);
            }
        }
        Ok(())
    }

    fn sides_hold(&mut self, good: &Plan, bad: &Plan, bad_runs: u32) -> Result<bool> {
        self.judge.begin(Task::Confirm, 1 + bad_runs);
        Ok(self.judge.confirm_strictly(good, 1)? == Verdict::Good
            && self.judge.confirm_strictly(bad, bad_runs)? == Verdict::Bad)
    }

    /// The plan in which the modules of one `job` are as on a `side`, and every other is ordinary.
    /// That job's outputs are then those that were confirmed, and need not be compiled again.
    fn in_whole_build(&self, job: &BTreeSet<ModuleId>, side: &Plan) -> Plan {
        let is_its = |rule: &&Rule| rule.module_id.is_some_and(|id| job.contains(&id));
        let off = job.iter().map(|&id| Rule::module(Decision::Skip, id));
        self.whole(&Vec::from_iter(
            off.chain(side.rules.iter().filter(is_its).cloned()),
        ))
    }

    /// The plan that has `rules` for the failing build's module.
    pub(super) fn side(&self, failing: &FailingBuild, rules: &[Rule]) -> Plan {
        self.plan(&[&failing.context, rules].concat())
    }

    pub(super) fn judge_side(&mut self, failing: &FailingBuild, rules: &[Rule]) -> Result<Verdict> {
        self.judge.verdict(&self.side(failing, rules))
    }

    pub(super) fn confirm_side(
        &mut self,
        failing: &FailingBuild,
        rules: &[Rule],
        runs: u32,
    ) -> Result<Verdict> {
        self.judge.begin(Task::Confirm, runs);
        let plan = self.side(failing, rules);
        // Around a crash the other modules stay ordinary, so a strict trial costs no more.
        match self.compiler_died(&failing.steps) {
            true => self.judge.confirm_strictly(&plan, runs),
            false => self.judge.confirm(&plan, runs),
        }
    }

    /// Whether `rules` are confirmed good. One cheap trial is enough to rule that out.
    pub(super) fn is_good_side(&mut self, failing: &FailingBuild, rules: &[Rule]) -> Result<bool> {
        Ok(self.judge_side(failing, rules)? == Verdict::Good
            && self.confirm_side(failing, rules, 1)? == Verdict::Good)
    }
}
