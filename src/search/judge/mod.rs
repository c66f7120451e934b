//! Turns runs into verdicts, and remembers them.
//!
//! The test is taken to be steady, and one run decides a plan, until it contradicts itself. From
//! then on a plan is run until the [`Odds`] decide it. Earlier runs still count.
//! A contradiction that a shortcut could explain is left to `shortcuts` first, and `untestable`
//! ends a search whose trials cannot be judged.

mod odds;
mod shortcuts;
mod untestable;

use std::collections::HashMap;

use shmbisect_client::plan::Plan;

use super::{Event, Failure, Flakiness, Result, Runner, Stop, Task, Trial, Verdict};
use crate::model::Fidelity;
use odds::{Odds, Tally};
use shortcuts::Observation;
use untestable::UntestableCounts;
#[cfg(test)]
pub(super) use untestable::{MOST_IN_A_ROW, MOST_SINCE_GOOD};

/// A build that fails 30% of the time passes this often in a row less than once in 100.
const PASSES_TO_CLEAR: u32 = 14;

/// After this many good verdicts in a row, the last bad plan is run again, in case it failed by chance.
const SUSPICIOUS_STREAK: u32 = 7;

/// How often a plan that is needed may be untestable before it is given up.
const UNTESTABLE_RUNS: u32 = 3;

/// The chance of error allowed to a step of a flaky search. Confirmation catches those errors.
const SEARCH_RISK: f64 = 0.02;

/// The chance of error allowed to each side of what a flaky search reports. It is far below 1%,
/// because a search is drawn to whichever of its plans had the most misleading runs.
const CONFIRMATION_RISK: f64 = 0.0001;

/// A flaky test gets this many runs to decide a plan.
const MOST_RUNS: u32 = 200;

/// A flaky original is run until it has failed this often, or has had `CALIBRATION_RUNS`.
const CALIBRATION_FAILURES: u32 = 6;
const CALIBRATION_RUNS: u32 = 60;

/// What is known of one plan.
struct Case {
    trial: Trial,
    verdict: Verdict,
    tally: Tally,
    untestable_runs: u32,
    /// The testable runs since it was built with the user's own commands.
    confirmations: u32,
    /// The testable runs that were asked for with [`Fidelity::Strict`].
    strict_runs: u32,
    observations: Vec<Observation>,
}

pub(super) struct Judge<'r> {
    pub runner: &'r mut dyn Runner,
    by_hand: bool,
    /// The failing build that the search began with, and how it fails.
    original: Plan,
    original_key: u64,
    symptom: Option<Failure>,
    /// The symptom is one that showed after the first was cured.
    following: bool,
    cases: HashMap<u64, Case>,
    odds: Odds,
    flaky: bool,
    /// The chance of error allowed to a step, once flakiness has been measured.
    risk: Option<f64>,
    last_bad: Option<Plan>,
    good_streak: u32,
    trials_left: u32,
    /// Whether every trial is asked for with [`Fidelity::Strict`].
    always_strict: bool,
    contradicted_shortcut: Option<u32>,
    untestable: UntestableCounts,
}

impl<'r> Judge<'r> {
    pub fn new(runner: &'r mut dyn Runner, by_hand: bool) -> Self {
        Self {
            runner,
            by_hand,
            original: Plan::default(),
            original_key: 0,
            symptom: None,
            following: false,
            cases: HashMap::new(),
            odds: Odds::new(),
            flaky: false,
            risk: None,
            last_bad: None,
            good_streak: 0,
            trials_left: 0,
            always_strict: false,
            contradicted_shortcut: None,
            untestable: UntestableCounts::default(),
        }
    }

    /// Announces a task, and about how many trials it takes.
    pub fn begin(&mut self, task: Task, trials: u32) {
        self.runner.notify(Event::Task(task));
        self.runner.expect(Vec::new());
        self.trials_left = trials;
    }

    /// Announces a task whose length depends on what it finds.
    pub fn begin_open_ended(&mut self, task: Task) {
        self.begin(task, 0);
    }

    /// Runs `original` until it fails. From then on, bad means failing as it did.
    /// Its `symptom` is given if that is not the first of the search.
    pub fn reproduce(&mut self, original: &Plan, symptom: Option<Failure>) -> Result<Verdict> {
        self.begin_open_ended(Task::Reproduce);
        self.following = symptom.is_some();
        (self.original, self.symptom, self.last_bad) = (original.clone(), symptom, None);
        self.cases.clear();
        self.original_key = original.digest();
        loop {
            let trial = self.run_original()?;
            let case = self.original_case();
            if case.tally.failures > 0 {
                self.symptom = trial.failure;
                if self.flaky {
                    self.reconsider()?;
                }
                return Ok(Verdict::Bad);
            }
            if self.by_hand
                || case.tally.passes == PASSES_TO_CLEAR
                || case.untestable_runs == UNTESTABLE_RUNS + case.tally.passes
            {
                let verdict = case.verdict;
                if verdict == Verdict::Untestable && !self.by_hand {
                    self.give_up(&trial);
                }
                return Ok(verdict);
            }
        }
    }

    /// How the original fails.
    pub fn symptom(&self) -> Option<&Failure> {
        self.symptom.as_ref()
    }

    /// A verdict good enough to steer the search.
    pub fn verdict(&mut self, plan: &Plan) -> Result<Verdict> {
        let key = plan.digest();
        let known = (self.cases.get(&key))
            .is_some_and(|case| !(self.always_strict && case.rests_on_shortcuts()));
        if !known {
            let fidelity = match self.flaky {
                true => Fidelity::Rerun,
                false => Fidelity::Any,
            };
            let trial = self.run(plan, key, fidelity)?;
            self.limit_untestable(plan, &trial)?;
        }
        if let Some(risk) = self.risk {
            return self.weigh(plan, key, risk);
        }
        let verdict = self.cases[&key].verdict;
        if !known && !self.by_hand {
            self.watch_for_flukes(plan, verdict)?;
        }
        Ok(verdict)
    }

    /// Like [`Judge::verdict`], where one of `next` may be asked for afterwards.
    pub fn verdict_before(&mut self, plan: &Plan, mut next: Vec<Plan>) -> Result<Verdict> {
        next.retain(|plan| !self.cases.contains_key(&plan.digest()));
        self.runner.expect(next);
        self.verdict(plan)
    }

    /// Whether [`Judge::verdict`] is `expected`.
    pub fn is(&mut self, expected: Verdict, plan: &Plan) -> Result<bool> {
        Ok(self.verdict(plan)? == expected)
    }

    /// A verdict good enough to report: from real compiles, and `runs` runs of a steady test.
    /// Ends with [`Stop::Doubt`] if it overturns an earlier verdict, on which the caller relied.
    pub fn confirm(&mut self, plan: &Plan, runs: u32) -> Result<Verdict> {
        if self.by_hand {
            return self.verdict(plan);
        }
        let key = plan.digest();
        let (was_flaky, earlier) = (self.flaky, self.cases.get(&key).map(|case| case.verdict));
        loop {
            let fidelity = match self.cases.get(&key) {
                Some(case) if case.confirmations >= runs => break,
                Some(case) if case.confirmations > 0 => Fidelity::Rerun,
                _ => Fidelity::Confirm,
            };
            if let Some(case) = self.cases.get(&key)
                && (case.verdict == Verdict::Untestable
                    || case.untestable_runs > UNTESTABLE_RUNS * runs)
            {
                return Ok(Verdict::Untestable);
            }
            self.run(plan, key, fidelity)?;
            if self.flaky != was_flaky {
                return Err(Stop::Doubt);
            }
        }
        if !self.flaky {
            return Ok(self.cases[&key].verdict);
        }
        let verdict = self.weigh(plan, key, CONFIRMATION_RISK)?;
        if earlier.is_some_and(|earlier| earlier != verdict) {
            return Err(Stop::Doubt);
        }
        Ok(verdict)
    }

    /// Like [`Judge::confirm`], from runs that take no shortcut at all. A person is asked again
    /// only if the build that they judged took one.
    pub fn confirm_strictly(&mut self, plan: &Plan, runs: u32) -> Result<Verdict> {
        let key = plan.digest();
        if self.by_hand {
            if (self.cases.get(&key)).is_none_or(Case::rests_on_shortcuts) {
                self.run(plan, key, Fidelity::Strict)?;
            }
            return Ok(self.cases[&key].verdict);
        }
        let was_flaky = self.flaky;
        let earlier = self.set_aside_flaky_shortcuts(key);
        while (self.cases.get(&key)).is_none_or(|case| case.strict_runs < runs) {
            let trial = self.run(plan, key, Fidelity::Strict)?;
            if self.flaky != was_flaky {
                return Err(Stop::Doubt);
            }
            let case = &self.cases[&key];
            if self.read(&trial) == Verdict::Untestable
                && (case.verdict == Verdict::Untestable
                    || case.untestable_runs > UNTESTABLE_RUNS * runs)
            {
                return Ok(Verdict::Untestable);
            }
        }
        if !self.flaky {
            return Ok(self.cases[&key].verdict);
        }
        let verdict = self.weigh(plan, key, CONFIRMATION_RISK)?;
        match earlier {
            Some(earlier) if earlier.verdict != verdict => Err(self.turn_shortcuts_off(earlier)),
            _ => Ok(verdict),
        }
    }

    /// A trial of a plan that has a verdict.
    pub fn trial(&self, plan: &Plan) -> Trial {
        self.cases[&plan.digest()].trial.clone()
    }

    /// Demands more evidence after a [`Stop::Doubt`]. False if trying again would change nothing.
    pub fn reconsider(&mut self) -> Result<bool> {
        if self.by_hand {
            return Ok(false);
        }
        if let Some(risk) = &mut self.risk {
            *risk = (*risk / 3.0).max(CONFIRMATION_RISK);
            return Ok(true);
        }
        self.begin_open_ended(Task::Flakiness);
        while self.original_case().tally.failures < CALIBRATION_FAILURES
            && self.original_case().attempts() < CALIBRATION_RUNS
        {
            self.run_original()?;
        }
        if let Some(flakiness) = self.flakiness() {
            self.risk = Some(SEARCH_RISK);
            self.runner.notify(Event::Flaky(flakiness));
        }
        Ok(self.flaky)
    }

    /// How often the plans judged good and bad have failed, if the test is flaky.
    pub fn flakiness(&self) -> Option<Flakiness> {
        let rate = |bad| {
            let tallies = self.cases.values().map(|case| case.tally);
            let (failures, runs) = tallies
                .filter(|&tally| (self.odds.chance_bad(tally) > 0.5) == bad)
                .fold((0, 0), |(f, r), tally| {
                    (f + tally.failures, r + tally.runs())
                });
            f64::from(failures) / f64::from(runs.max(1))
        };
        self.flaky.then(|| Flakiness {
            bad_fails: rate(true),
            good_fails: rate(false),
        })
    }

    /// After a plan fails by chance, every later one passes. So a long run of passes repeats it.
    fn watch_for_flukes(&mut self, plan: &Plan, verdict: Verdict) -> Result<()> {
        match verdict {
            Verdict::Bad => (self.last_bad, self.good_streak) = (Some(plan.clone()), 0),
            Verdict::Good => self.good_streak += 1,
            Verdict::Untestable => {}
        }
        if let Some(bad) = self
            .last_bad
            .take_if(|_| self.good_streak == SUSPICIOUS_STREAK)
        {
            self.run(&bad, bad.digest(), Fidelity::Rerun)?;
        }
        if self.flaky { Err(Stop::Doubt) } else { Ok(()) }
    }

    /// Runs a plan until its chance of being bad is within `risk` of 0 or 1.
    fn weigh(&mut self, plan: &Plan, key: u64, risk: f64) -> Result<Verdict> {
        loop {
            let case = self.cases.get_mut(&key).expect("the plan has run");
            case.verdict = match self.odds.chance_bad(case.tally) {
                chance if chance < risk => Verdict::Good,
                chance if chance > 1.0 - risk => Verdict::Bad,
                _ if case.attempts() >= MOST_RUNS => return Err(Stop::Noise),
                _ if case.tally.runs() == 0 && case.untestable_runs > 0 => Verdict::Untestable,
                _ => {
                    let runs = case.attempts();
                    self.keep_original_ahead(runs)?;
                    self.run(plan, key, Fidelity::Rerun)?;
                    continue;
                }
            };
            return Ok(case.verdict);
        }
    }

    /// Gives the original at least `runs` runs. A plan is slow to decide when the failure rate of
    /// bad builds is uncertain, and only the original is known to be bad. Its runs come in batches,
    /// since switching plans costs a build.
    fn keep_original_ahead(&mut self, runs: u32) -> Result<()> {
        if self.original_case().attempts() < runs {
            while self.original_case().attempts() < runs + runs / 2 {
                self.run_original()?;
            }
        }
        Ok(())
    }

    fn original_case(&self) -> &Case {
        &self.cases[&self.original_key]
    }

    fn run_original(&mut self) -> Result<Trial> {
        self.run(&self.original.clone(), self.original_key, Fidelity::Rerun)
    }

    /// Runs a plan, and if that contradicts an earlier run, finds out why.
    fn run(&mut self, plan: &Plan, key: u64, fidelity: Fidelity) -> Result<Trial> {
        let trial = self.run_once(plan, key, fidelity)?;
        if !self.flaky {
            self.resolve_contradiction(plan, key)?;
        }
        Ok(trial)
    }

    /// Runs a plan, and adds the result to its case.
    fn run_once(&mut self, plan: &Plan, key: u64, mut fidelity: Fidelity) -> Result<Trial> {
        // Once a plan has had a strict run, its tally must not take in shortcuts again.
        if self.always_strict || (self.cases.get(&key)).is_some_and(|case| case.strict_runs > 0) {
            fidelity = Fidelity::Strict;
        }
        // A flaky test is run until the odds decide, however long that is.
        let left = Some(self.trials_left).filter(|&left| left > 0 && !self.flaky);
        self.runner.notify(Event::TrialsLeft(left));
        self.trials_left = self.trials_left.saturating_sub(1);
        let trial = self.runner.trial(plan, fidelity)?;
        let verdict = self.read(&trial);
        self.untestable.count(verdict);
        let case = self.cases.entry(key).or_insert_with(|| Case {
            trial: trial.clone(),
            verdict: Verdict::Untestable,
            tally: Tally {
                known_bad: key == self.original_key,
                ..Tally::default()
            },
            untestable_runs: 0,
            confirmations: 0,
            strict_runs: 0,
            observations: Vec::new(),
        });
        case.observations
            .push(Observation::new(&trial, verdict, fidelity));
        if verdict == Verdict::Untestable {
            case.untestable_runs += 1;
            return Ok(trial);
        }
        if case.verdict == Verdict::Untestable || (case.tally.known_bad && verdict == Verdict::Bad)
        {
            (case.verdict, case.trial) = (verdict, trial.clone());
        }
        case.strict_runs += u32::from(fidelity == Fidelity::Strict);
        if fidelity >= Fidelity::Confirm || case.confirmations > 0 {
            case.confirmations += 1;
        }
        // A rerun counts even if the runner calls it reused, so that no loop here can be endless.
        if fidelity != Fidelity::Any || !trial.reused {
            let old = case.tally;
            match verdict {
                Verdict::Bad => case.tally.failures += 1,
                _ => case.tally.passes += 1,
            }
            self.odds.update(old, case.tally);
        }
        Ok(trial)
    }

    /// The runner judges by the first failure that it saw. A later symptom is judged here.
    fn read(&self, trial: &Trial) -> Verdict {
        match (&self.symptom, &trial.failure) {
            (Some(symptom), Some(failure)) if self.following => match failure.resembles(symptom) {
                true => Verdict::Bad,
                false => Verdict::Untestable,
            },
            _ => trial.verdict,
        }
    }
}

impl Case {
    fn attempts(&self) -> u32 {
        self.tally.runs() + self.untestable_runs
    }
}
