//! Finds the action in one module: the end of its shortest failing prefix.
//!
//! Where untestable prefixes hide the boundary, the action that ends them is pinned on, and the
//! search goes on before it. So a module that only builds once a call is inlined has that inlining
//! in every prefix.

use std::ops::Range;

use shmbisect_client::{Entry, Outcome, plan::Rule};

use super::{
    Failure, Result, Search, Stop, Task, Verdict,
    boundary::{boundary, probes},
    convict::{Convict, Scene},
    finding,
    steps::{skipping, weight},
};
use crate::model::Phase;

/// The most actions that are pinned on to make a module's prefixes testable.
const MOST_PINS: usize = 24;

/// The prefixes of a scene's steps.
struct Prefixes<'s> {
    scene: &'s Scene,
    /// Later actions that run with every prefix, the latest first.
    pinned: Vec<Entry>,
}

impl Prefixes<'_> {
    fn rules(&self, length: usize) -> Vec<Rule> {
        self.rules_without(length, None)
    }

    fn rules_without(&self, length: usize, pin: Option<&Entry>) -> Vec<Rule> {
        let steps = &self.scene.steps;
        let pinned = self.pinned.iter().filter(|&entry| Some(entry) != pin);
        steps.rules(steps.entries[..length].iter().chain(pinned))
    }

    fn undecided<'e>(&self, suspects: impl Iterator<Item = &'e Entry>) -> Stop {
        let steps = &self.scene.steps;
        Stop::Undecided(finding::Range {
            modules: vec![steps.module().clone()],
            actions: suspects.map(|entry| steps.record.action(entry)).collect(),
        })
    }
}

impl Search<'_> {
    pub(super) fn find_action(&mut self, scene: &Scene) -> Result<Convict> {
        let entries = &scene.steps.entries;
        let mut prefixes = Prefixes {
            scene,
            pinned: Vec::new(),
        };
        // The prefix that ends with the span is bad. The one before it is not, or is empty.
        let mut span = 0..entries.len();
        // A compiler that died has left its last action unfinished.
        let mut guessing = self.compiler_died(scene)
            && entries
                .last()
                .is_some_and(|last| last.outcome == Outcome::Started);
        let mut first_gap = None;
        while !span.is_empty() {
            if !std::mem::take(&mut guessing) {
                span = self.cut(&prefixes, span)?;
            }
            let last = span.end - 1;
            let good = prefixes.rules(last);
            match self.confirm_side(scene, &good, 1)? {
                Verdict::Good => {
                    return match self.convict_pin(&prefixes, span.end)? {
                        Some(convict) => Ok(convict),
                        None => self.convict(scene, &entries[last], good, prefixes.rules(span.end)),
                    };
                }
                // An earlier action is to blame: perhaps one that claims to have changed nothing.
                Verdict::Bad => span.end = last,
                Verdict::Untestable => {
                    if let Some(convict) = self.convict_from_above(&prefixes, &span)? {
                        return Ok(convict);
                    }
                    let first = if self.needs_more(&prefixes)? {
                        0
                    } else {
                        span.start
                    };
                    let suspects = *first_gap.get_or_insert(&entries[first..=last]);
                    if prefixes.pinned.len() == MOST_PINS {
                        return Err(prefixes.undecided(suspects.iter()));
                    }
                    prefixes.pinned.push(entries[last]);
                    span = 0..last;
                }
            }
            if span.start == 0 && self.judge_side(scene, &prefixes.rules(0))? == Verdict::Bad {
                break;
            }
        }
        if span.start > 0 {
            return Err(Stop::Doubt);
        }
        if prefixes.pinned.is_empty() {
            return Err(Stop::FloorFails);
        }
        let convict = self.convict_pin(&prefixes, 0)?;
        convict.ok_or_else(|| prefixes.undecided(prefixes.pinned.iter().rev()))
    }

    /// Narrows a span, cutting only after actions that may have changed something if there are any.
    fn cut(&mut self, prefixes: &Prefixes, span: Range<usize>) -> Result<Range<usize>> {
        let entries = &prefixes.scene.steps.entries;
        let changed = |index: usize| entries[index].outcome.may_have_changed();
        let any_changed = span.clone().any(changed);
        let mut cuts = vec![span.start];
        cuts.extend((span.start + 1..span.end).filter(|&cut| !any_changed || changed(cut - 1)));
        cuts.push(span.end);

        self.judge.begin(Task::Action, probes(cuts.len() - 1));
        let weights = cuts[1..].iter().map(|&cut| weight(&entries[cut - 1]));
        let gap = boundary::<Stop>(weights, |index, next| {
            let plan = |&index: &usize| self.side(prefixes.scene, &prefixes.rules(cuts[index]));
            let (plan, next) = (plan(&index), next.iter().map(plan).collect());
            Ok(match self.judge.verdict_before(&plan, next)? {
                // There is no stepping around a stretch that reaches back to the start.
                Verdict::Untestable if self.needs_more(prefixes)? => Verdict::Good,
                verdict => verdict,
            })
        })?;
        Ok(cuts[gap.start]..cuts[gap.end])
    }

    /// Whether even the empty prefix is untestable.
    fn needs_more(&mut self, prefixes: &Prefixes) -> Result<bool> {
        let needy = self.judge_side(prefixes.scene, &prefixes.rules(0))? == Verdict::Untestable;
        if needy && prefixes.pinned.is_empty() {
            self.note_needy(prefixes.scene.steps.module());
        }
        Ok(needy)
    }

    /// Searches from the other end: tries the failing build without just one action, for those at
    /// the two ends of an untestable span.
    fn convict_from_above(
        &mut self,
        prefixes: &Prefixes,
        span: &Range<usize>,
    ) -> Result<Option<Convict>> {
        let scene = prefixes.scene;
        let (entries, last) = (&scene.steps.entries, span.end - 1);
        let mut suspects = vec![entries[last]];
        // The span may begin with the same bug, showing itself in another way.
        if let Some(first) = (span.start..last).find(|&i| entries[i].outcome.may_have_changed())
            && !self.needs_more(prefixes)?
        {
            let plan = self.side(scene, &prefixes.rules(first + 1));
            let in_test = |failure: Failure| failure.phase == Phase::Test;
            if self.judge.is(Verdict::Untestable, &plan)?
                && self.judge.trial(&plan).failure.is_some_and(in_test)
            {
                suspects.push(entries[first]);
            }
        }
        for suspect in suspects {
            let good = [scene.on.clone(), skipping(&scene.steps.actions(&[suspect]))].concat();
            if self.is_good_side(scene, &good)? {
                return self
                    .convict(scene, &suspect, good, scene.on.clone())
                    .map(Some);
            }
        }
        Ok(None)
    }

    /// A pin that a bad prefix needs in order to fail comes after all of it, so it is the culprit.
    fn convict_pin(&mut self, prefixes: &Prefixes, length: usize) -> Result<Option<Convict>> {
        for pin in &prefixes.pinned {
            let good = prefixes.rules_without(length, Some(pin));
            if self.is_good_side(prefixes.scene, &good)? {
                return self
                    .convict(prefixes.scene, pin, good, prefixes.rules(length))
                    .map(Some);
            }
        }
        Ok(None)
    }
}
