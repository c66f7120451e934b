//! The failing build around one module, and the confirmation of a culprit in it.

use shmbisect_client::{
    Entry, ModuleId,
    plan::{Plan, Rule},
};

use super::{Culprit, Result, Role, Search, Stop, Task, Verdict, steps::Steps};
use crate::model::Phase;

/// How often a bad side is tested again. A test that fails only 30% of the time gets through
/// unnoticed once in 37.
pub(super) const BAD_RUNS: u32 = 3;

/// A failing build, and the module to search in it.
pub(super) struct Scene {
    /// The rules for the other modules.
    pub context: Vec<Rule>,
    /// The rules for this one.
    pub on: Vec<Rule>,
    /// What they let run.
    pub steps: Steps,
}

/// A culprit, with the rules from which its plans were made.
pub(super) struct Convict {
    pub culprit: Culprit,
    pub context: Vec<Rule>,
    /// Its module's rules on each side.
    pub good: Vec<Rule>,
    pub bad: Vec<Rule>,
    /// What ran on the bad side.
    pub steps: Steps,
}

impl Search<'_> {
    /// The scene of a build that is expected to be bad.
    pub(super) fn scene(
        &mut self,
        context: Vec<Rule>,
        on: Vec<Rule>,
        module: ModuleId,
    ) -> Result<Scene> {
        let steps = self.failing_steps(&self.plan(&[&context[..], &on].concat()), module)?;
        Ok(Scene { context, on, steps })
    }

    /// Whether the symptom is that the compiler crashed or hung in this module.
    pub(super) fn compiler_died(&self, scene: &Scene) -> bool {
        let symptom = self.judge.symptom();
        !scene.steps.record.closed && symptom.is_some_and(|symptom| symptom.phase == Phase::Build)
    }

    /// Confirms the bad side of an action whose good side has been confirmed.
    pub(super) fn convict(
        &mut self,
        scene: &Scene,
        entry: &Entry,
        good: Vec<Rule>,
        bad: Vec<Rule>,
    ) -> Result<Convict> {
        // The record of a dead compiler is evidence too, and a hanging one is slow to ask again.
        let runs = if self.compiler_died(scene) {
            1
        } else {
            BAD_RUNS
        };
        if self.confirm_side(scene, &bad, runs)? != Verdict::Bad {
            // The whole search of this module may rest on one fluke.
            self.confirm_side(scene, &scene.on, runs)?;
            return Err(Stop::Doubt);
        }
        let module = scene.steps.module().clone();
        let action = scene.steps.record.action(entry);
        let bad_plan = self.side(scene, &bad);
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
            good: self.side(scene, &good),
            bad: bad_plan,
            chain: None,
            workaround: None,
            skip_cures: None,
            suspect_back_end: false,
        };
        Ok(Convict {
            culprit,
            context: scene.context.clone(),
            good,
            bad,
            steps,
        })
    }

    /// The plan that has `rules` for the scene's module.
    pub(super) fn side(&self, scene: &Scene, rules: &[Rule]) -> Plan {
        self.plan(&[&scene.context, rules].concat())
    }

    pub(super) fn judge_side(&mut self, scene: &Scene, rules: &[Rule]) -> Result<Verdict> {
        self.judge.verdict(&self.side(scene, rules))
    }

    pub(super) fn confirm_side(
        &mut self,
        scene: &Scene,
        rules: &[Rule],
        runs: u32,
    ) -> Result<Verdict> {
        self.judge.begin(Task::Confirm, runs);
        self.judge.confirm(&self.side(scene, rules), runs)
    }

    /// Whether `rules` are confirmed good. One cheap trial is enough to rule that out.
    pub(super) fn is_good_side(&mut self, scene: &Scene, rules: &[Rule]) -> Result<bool> {
        Ok(self.judge_side(scene, rules)? == Verdict::Good
            && self.confirm_side(scene, rules, 1)? == Verdict::Good)
    }
}
