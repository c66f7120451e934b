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
    conclusion,
    confirm::{ConfirmedCulprit, FailingBuild},
    likelihood::weights,
    steps::skipping,
};
use crate::model::Phase;

/// The most actions that are pinned on to make a module's prefixes testable.
const MOST_PINS: usize = 24;

/// The prefixes of a failing build's steps.
struct Prefixes<'s> {
    failing: &'s FailingBuild,
    /// Later actions that run with every prefix, the latest first.
    pinned: Vec<Entry>,
}

impl Prefixes<'_> {
    fn rules(&self, length: usize) -> Vec<Rule> {
        self.rules_without(length, None)
    }

    fn rules_without(&self, length: usize, pin: Option<&Entry>) -> Vec<Rule> {
        let steps = &self.failing.steps;
        let pinned = self.pinned.iter().filter(|&entry| Some(entry) != pin);
        steps.rules(steps.entries[..length].iter().chain(pinned))
    }

    fn undecided<'e>(&self, suspects: impl Iterator<Item = &'e Entry>) -> Stop {
        let steps = &self.failing.steps;
        Stop::Undecided(conclusion::Range {
            modules: vec![steps.module().clone()],
            actions: suspects.map(|entry| steps.record.action(entry)).collect(),
        })
    }
}

impl Search<'_> {
    pub(super) fn find_action(&mut self, failing: &FailingBuild) -> Result<ConfirmedCulprit> {
        let entries = &failing.steps.entries;
        let mut prefixes = Prefixes {
            failing,
            pinned: Vec::new(),
        };
        // The prefix `..span.end` is bad. The prefix `..span.start` is not bad, or is empty.
        let mut span = 0..entries.len();
        // A compiler that died has left its last action unfinished.
        let mut guessing = self.compiler_died(&failing.steps)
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
            match self.confirm_side(failing, &good, 1)? {
                Verdict::Good => {
                    return match self.blame_pin(&prefixes, span.end)? {
                        Some(confirmed) => Ok(confirmed),
                        None => self.confirm_culprit(
                            failing,
                            &entries[last],
                            good,
                            prefixes.rules(span.end),
                        ),
                    };
                }
                // An earlier action is to blame: perhaps one that claims to have changed nothing.
                Verdict::Bad => span.end = last,
                Verdict::Untestable => {
                    if let Some(confirmed) = self.blame_by_skipping(&prefixes, &span)? {
                        return Ok(confirmed);
                    }
                    let first = if self.empty_prefix_is_untestable(&prefixes)? {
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
            if span.start == 0 && self.judge_side(failing, &prefixes.rules(0))? == Verdict::Bad {
                break;
            }
        }
        if span.start > 0 {
            return Err(Stop::Doubt);
        }
        if prefixes.pinned.is_empty() {
            return Err(Stop::BaselineFails);
        }
        let confirmed = self.blame_pin(&prefixes, 0)?;
        confirmed.ok_or_else(|| prefixes.undecided(prefixes.pinned.iter().rev()))
    }

    /// Narrows a span, cutting only after actions that may have changed something if there are any.
    fn cut(&mut self, prefixes: &Prefixes, span: Range<usize>) -> Result<Range<usize>> {
        let entries = &prefixes.failing.steps.entries;
        let changed = |index: usize| entries[index].outcome.may_have_changed();
        let any_changed = span.clone().any(changed);
        let mut cuts = vec![span.start];
        cuts.extend((span.start + 1..span.end).filter(|&cut| !any_changed || changed(cut - 1)));
        cuts.push(span.end);

        self.judge.begin(Task::Action, probes(cuts.len() - 1));
        let weights = weights(&prefixes.failing.steps, &self.judge.runner.hints());
        let weights = cuts[1..].iter().map(|&cut| weights[cut - 1]);
        let gap = boundary::<Stop>(weights, |index, next| {
            let plan = |&index: &usize| self.side(prefixes.failing, &prefixes.rules(cuts[index]));
            let (plan, next) = (plan(&index), next.iter().map(plan).collect());
            Ok(match self.judge.verdict_before(&plan, next)? {
                // If even the empty prefix is untestable, there is no good one to find. Counting
                // these as good finds the action that makes the build testable.
                Verdict::Untestable if self.empty_prefix_is_untestable(prefixes)? => Verdict::Good,
                verdict => verdict,
            })
        })?;
        Ok(cuts[gap.start]..cuts[gap.end])
    }

    /// Whether even the empty prefix is untestable.
    fn empty_prefix_is_untestable(&mut self, prefixes: &Prefixes) -> Result<bool> {
        let requires_optimisation =
            self.judge_side(prefixes.failing, &prefixes.rules(0))? == Verdict::Untestable;
        if requires_optimisation && prefixes.pinned.is_empty() {
            self.keep_optimised(prefixes.failing.steps.module());
        }
        Ok(requires_optimisation)
    }

    /// Searches from the other end: tries the failing build without just one action, for those at
    /// the two ends of an untestable span.
    fn blame_by_skipping(
        &mut self,
        prefixes: &Prefixes,
        span: &Range<usize>,
    ) -> Result<Option<ConfirmedCulprit>> {
        let failing = prefixes.failing;
        let (entries, last) = (&failing.steps.entries, span.end - 1);
        let mut suspects = vec![entries[last]];
        // The first untestable prefix may already have the bug, with another symptom.
        if let Some(first) = (span.start..last).find(|&i| entries[i].outcome.may_have_changed())
            && !self.empty_prefix_is_untestable(prefixes)?
        {
            let plan = self.side(failing, &prefixes.rules(first + 1));
            let in_test = |failure: Failure| failure.phase == Phase::Test;
            if self.judge.is(Verdict::Untestable, &plan)?
                && self.judge.trial(&plan).failure.is_some_and(in_test)
            {
                suspects.push(entries[first]);
            }
        }
        for suspect in suspects {
            let good = [
                failing.on.clone(),
                skipping(&failing.steps.actions(&[suspect])),
            ]
            .concat();
            if self.is_good_side(failing, &good)? {
                return self
                    .confirm_culprit(failing, &suspect, good, failing.on.clone())
                    .map(Some);
            }
        }
        Ok(None)
    }

    /// If removing a pinned action fixes the failure, blames that action: it runs after the prefix.
    fn blame_pin(
        &mut self,
        prefixes: &Prefixes,
        length: usize,
    ) -> Result<Option<ConfirmedCulprit>> {
        for pin in &prefixes.pinned {
            let good = prefixes.rules_without(length, Some(pin));
            if self.is_good_side(prefixes.failing, &good)? {
                return self
                    .confirm_culprit(prefixes.failing, pin, good, prefixes.rules(length))
                    .map(Some);
            }
        }
        Ok(None)
    }
}
