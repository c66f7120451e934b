//! Finds the action in one module: the end of its shortest failing prefix.
//!
//! Where untestable prefixes hide the boundary, the action that ends them is pinned on, and the
//! search goes on before it. So a module that only builds once a call is inlined has that inlining
//! in every prefix.

use std::ops::Range;

use shmbisect_client::{Entry, ModuleId, Outcome, plan::Rule};

use super::{
    Culprit, Failure, Phase, Result, Role, Search, Stop, Task, Verdict,
    boundary::{boundary, probes},
    finding,
    steps::{Steps, skipping, weight},
};

/// The most actions that are pinned on to make a module's prefixes testable.
const MOST_PINS: usize = 24;

/// How often a culprit's bad side is tested again. A test that fails only 30% of the time gets
/// through unnoticed once in 37.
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

/// The prefixes of a scene's steps.
struct Prefixes<'s> {
    scene: &'s Scene,
    pinned: Vec<Entry>,
}

impl Prefixes<'_> {
    fn rules(&self, length: usize) -> Vec<Rule> {
        let steps = &self.scene.steps;
        steps.rules(steps.entries[..length].iter().chain(&self.pinned))
    }
}

impl Search<'_> {
    /// The scene of a build that is known to fail.
    pub(super) fn scene(
        &mut self,
        context: Vec<Rule>,
        on: Vec<Rule>,
        module: ModuleId,
    ) -> Result<Scene> {
        let steps = self.failing_steps(&self.plan(&[&context[..], &on].concat()), module)?;
        Ok(Scene { context, on, steps })
    }

    pub(super) fn find_action(&mut self, scene: &Scene) -> Result<Convict> {
        let entries = &scene.steps.entries;
        let mut prefixes = Prefixes {
            scene,
            pinned: Vec::new(),
        };
        // The prefix that ends with the span is bad. The one before it is good, or is empty.
        let mut span = 0..entries.len();
        let mut guess = self
            .died_in_last_action(scene)
            .then(|| span.end - 1..span.end);
        let mut undecided: Option<&[Entry]> = None;
        while !span.is_empty() {
            let gap = match guess.take() {
                Some(guess) => guess,
                None => {
                    let gap = self.cut(&prefixes, span.clone())?;
                    span.start = gap.start;
                    gap
                }
            };
            let last = gap.end - 1;
            let good = prefixes.rules(last);
            match self.confirm_side(scene, &good, 1)? {
                Verdict::Good => return self.convict(scene, last, good, prefixes.rules(gap.end)),
                // An earlier action is to blame: perhaps one that claims to have changed nothing.
                Verdict::Bad => span.end = last,
                Verdict::Untestable => {
                    if let Some(convict) = self.convict_from_above(&prefixes, span.start, last)? {
                        return Ok(convict);
                    }
                    let cleared =
                        self.judge_side(scene, &prefixes.rules(span.start))? == Verdict::Good;
                    let first = if cleared { span.start } else { 0 };
                    let suspects = *undecided.get_or_insert(&entries[first..=last]);
                    if prefixes.pinned.len() == MOST_PINS {
                        return Err(undecided_among(&scene.steps, suspects));
                    }
                    prefixes.pinned.insert(0, entries[last]);
                    span = 0..last;
                }
            }
            if span.start == 0 && self.judge_side(scene, &prefixes.rules(0))? == Verdict::Bad {
                break;
            }
        }
        Err(match &prefixes.pinned[..] {
            _ if span.start > 0 => Stop::Doubt,
            [] => Stop::FloorFails,
            pinned => undecided_among(&scene.steps, pinned),
        })
    }

    /// Whether the compiler crashed or hung in the last action of the record.
    fn died_in_last_action(&self, scene: &Scene) -> bool {
        let last = scene.steps.entries.last();
        self.build_fails()
            && !scene.steps.record.closed
            && last.is_some_and(|entry| entry.outcome == Outcome::Started)
    }

    fn build_fails(&self) -> bool {
        self.judge
            .symptom()
            .is_some_and(|symptom| symptom.phase == Phase::Build)
    }

    /// Narrows a span, cutting only after actions that may have changed something if there are any.
    fn cut(&mut self, prefixes: &Prefixes, span: Range<usize>) -> Result<Range<usize>> {
        let scene = prefixes.scene;
        let entries = &scene.steps.entries;
        let changed = |index: usize| entries[index].outcome.may_have_changed();
        let any_changed = span.clone().any(changed);
        let inner = (span.start + 1..span.end).filter(|&cut| !any_changed || changed(cut - 1));
        let cuts: Vec<_> = [span.start]
            .into_iter()
            .chain(inner)
            .chain([span.end])
            .collect();

        self.judge.begin(Task::Action, probes(cuts.len() - 1));
        let weights = cuts[1..].iter().map(|&cut| weight(&entries[cut - 1]));
        let gap = boundary(weights, |index| {
            let verdict = self.judge_side(scene, &prefixes.rules(cuts[index]))?;
            // If the empty prefix is untestable too, these are simply too short.
            if verdict == Verdict::Untestable
                && self.judge_side(scene, &prefixes.rules(0))? == verdict
            {
                if prefixes.pinned.is_empty() {
                    self.note_needy(scene.steps.module());
                }
                return Ok(Verdict::Good);
            }
            Ok::<_, Stop>(verdict)
        })?;
        Ok(cuts[gap.start]..cuts[gap.end])
    }

    /// Searches from the other end: tries the failing build without one action, for the actions at
    /// the two ends of an untestable stretch.
    fn convict_from_above(
        &mut self,
        prefixes: &Prefixes,
        start: usize,
        last: usize,
    ) -> Result<Option<Convict>> {
        let scene = prefixes.scene;
        let entries = &scene.steps.entries;
        let mut suspects = vec![last];
        // The stretch may begin with the same bug, showing itself in another way.
        if let Some(first) = (start..last).find(|&i| entries[i].outcome.may_have_changed())
            && self.test_fails_otherwise(scene, &prefixes.rules(first + 1))?
        {
            suspects.push(first);
        }
        for index in suspects {
            let skip = skipping(&scene.steps.actions(&entries[index..=index]));
            let good = [&scene.on[..], &skip].concat();
            if self.judge_side(scene, &good)? == Verdict::Good
                && self.confirm_side(scene, &good, 1)? == Verdict::Good
            {
                return self.convict(scene, index, good, scene.on.clone()).map(Some);
            }
        }
        Ok(None)
    }

    /// Confirms the bad side of an action whose good side has been confirmed.
    fn convict(
        &mut self,
        scene: &Scene,
        index: usize,
        good: Vec<Rule>,
        bad: Vec<Rule>,
    ) -> Result<Convict> {
        // A crashing compiler has shown the action twice by then, and a hanging one is slow to ask.
        let runs = if self.build_fails() && !scene.steps.record.closed {
            1
        } else {
            BAD_RUNS
        };
        if self.confirm_side(scene, &bad, runs)? != Verdict::Bad {
            return Err(Stop::Doubt);
        }
        let [good_plan, bad_plan] =
            [&good, &bad].map(|side| self.plan(&[&scene.context[..], side].concat()));
        let module = scene.steps.module();
        let action = scene.steps.record.action(&scene.steps.entries[index]);
        let steps = self.steps(&bad_plan, module.id)?;
        let culprit = Culprit {
            bug: 0,
            role: Role::Needed,
            module: module.clone(),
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
        Ok(Convict {
            culprit,
            context: scene.context.clone(),
            good,
            bad,
            steps,
        })
    }

    fn test_fails_otherwise(&mut self, scene: &Scene, side: &[Rule]) -> Result<bool> {
        let plan = self.plan(&[&scene.context, side].concat());
        let in_test = |failure: Failure| failure.phase == Phase::Test;
        Ok(self.judge.is(Verdict::Untestable, &plan)?
            && self.judge.trial(&plan).failure.is_some_and(in_test))
    }

    fn judge_side(&mut self, scene: &Scene, side: &[Rule]) -> Result<Verdict> {
        let plan = self.plan(&[&scene.context, side].concat());
        self.judge.verdict(&plan)
    }

    fn confirm_side(&mut self, scene: &Scene, side: &[Rule], runs: u32) -> Result<Verdict> {
        self.judge.begin(Task::Confirm, runs);
        let plan = self.plan(&[&scene.context, side].concat());
        self.judge.confirm(&plan, runs)
    }
}

fn undecided_among(steps: &Steps, entries: &[Entry]) -> Stop {
    Stop::Undecided(finding::Range {
        modules: vec![steps.module().clone()],
        actions: entries
            .iter()
            .map(|entry| steps.record.action(entry))
            .collect(),
    })
}
