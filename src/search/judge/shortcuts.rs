//! Tells an unfaithful shortcut from a flaky test.
//!
//! Both make two runs of one plan disagree. It is the test's doing if the two runs had the same
//! code. If a shortcut may have made the code differ, the plan is run again without any.

use shmbisect_client::plan::Plan;

use super::{Case, Judge, Odds, Tally, UntestableCounts};
use crate::model::Fidelity;
use crate::search::{Event, Result, Stop, Trial, Verdict};

/// How many runs without a shortcut must agree before a shortcut is blamed. A test that fails half
/// of the time gives the same result this often once in 32.
const STEADY_RUNS: usize = 6;

/// One run of a plan.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    trial: u32,
    pub verdict: Verdict,
    shortcut: bool,
    outputs: Option<u64>,
}

impl Observation {
    pub fn new(trial: &Trial, verdict: Verdict, fidelity: Fidelity) -> Self {
        Self {
            trial: trial.number,
            verdict,
            // The loops below end only because a strict run never counts as a shortcut.
            shortcut: trial.shortcut && fidelity != Fidelity::Strict,
            outputs: trial.outputs,
        }
    }

    fn has_same_code(&self, other: &Self) -> bool {
        !(self.shortcut || other.shortcut)
            || (self.outputs.is_some() && self.outputs == other.outputs)
    }
}

impl Case {
    /// Whether every run took a shortcut.
    pub(super) fn rests_on_shortcuts(&self) -> bool {
        self.observations.iter().all(|run| run.shortcut)
    }

    /// The pairs of runs with different verdicts, in both orders.
    fn disagreements(&self) -> impl Iterator<Item = (&Observation, &Observation)> {
        let runs = &self.observations;
        let pairs = (runs.iter()).flat_map(move |a| runs.iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.verdict != b.verdict)
    }
}

impl Judge<'_> {
    /// The trial that made the judge turn shortcuts off, if it did.
    pub fn contradicted_shortcut(&self) -> Option<u32> {
        self.contradicted_shortcut
    }

    /// Whether the verdict that a plan has still depends on a shortcut. One run without any settles
    /// a steady test, but every run counts towards a flaky test's verdict.
    pub fn needs_strict_run(&self, plan: &Plan) -> bool {
        let case = &self.cases[&plan.digest()];
        match self.flaky {
            _ if self.by_hand => false,
            true => case.observations.iter().any(|run| run.shortcut),
            false => case.rests_on_shortcuts(),
        }
    }

    /// For a search at a dead end: from now on, each verdict that rests on shortcuts is checked
    /// when it is next used. False if there is none, so that searching again would change nothing.
    pub fn distrust_shortcuts(&mut self) -> bool {
        let may_help = !(self.always_strict || self.by_hand || self.flaky)
            && self.given_up().is_none()
            && self.cases.values().any(Case::rests_on_shortcuts);
        self.always_strict |= may_help;
        may_help
    }

    /// If a plan's runs disagree, either marks the test as flaky or turns shortcuts off. Neither
    /// follows from the same code being untestable in only some runs.
    pub(super) fn resolve_contradiction(&mut self, plan: &Plan, key: u64) -> Result<()> {
        loop {
            let case = &self.cases[&key];
            let same_code = |(a, b): &(&Observation, &Observation)| a.has_same_code(b);
            let good_and_bad = |(a, b): (&Observation, &Observation)| {
                (a.verdict, b.verdict) == (Verdict::Good, Verdict::Bad)
            };
            if case.disagreements().next().is_none() {
                return Ok(());
            }
            if case.disagreements().any(|pair| same_code(&pair)) {
                self.flaky |= case.disagreements().any(good_and_bad);
                return Ok(());
            }
            let real_runs = case.observations.iter().filter(|run| !run.shortcut).count();
            let contradicted = case.disagreements().find(|(_, b)| !b.shortcut);
            if real_runs >= if self.by_hand { 1 } else { STEADY_RUNS }
                && let Some((&contradicted, _)) = contradicted
            {
                return Err(self.turn_shortcuts_off(contradicted));
            }
            self.run_once(plan, key, Fidelity::Strict)?;
        }
    }

    /// A flaky test's verdict comes from a tally, so a strict verdict needs a tally with no
    /// shortcut in it. Drops a case that has one, and returns such a run with the case's verdict.
    pub(super) fn set_aside_flaky_shortcuts(&mut self, key: u64) -> Option<Observation> {
        let case = self.cases.get(&key).filter(|_| self.flaky)?;
        let run = *case.observations.iter().find(|run| run.shortcut)?;
        let case = self.cases.remove(&key)?;
        self.odds.update(case.tally, Tally::default());
        Some(Observation {
            verdict: case.verdict,
            ..run
        })
    }

    /// Forgets every verdict, since any plan may have been chosen on the strength of a false one.
    pub(super) fn turn_shortcuts_off(&mut self, contradicted: Observation) -> Stop {
        self.always_strict = true;
        self.contradicted_shortcut = Some(contradicted.trial);
        self.cases.clear();
        (self.odds, self.risk, self.good_streak) = (Odds::new(), None, 0);
        self.untestable = UntestableCounts::default();
        self.runner.notify(Event::ShortcutsOff);
        Stop::ShortcutsOff
    }
}
