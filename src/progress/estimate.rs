//! How long the rest of a search may take.

use std::time::Duration;

use indicatif::HumanDuration;

use crate::search::Task;

/// What the steps after the search for a file usually take.
const FUNCTION_TRIALS: u32 = 5;
const ACTION_TRIALS: u32 = 5;
const CONFIRM_TRIALS: u32 = 4;

/// What follows a culprit usually takes between so many trials.
const DIAGNOSIS_TRIALS: [u32; 2] = [5, 60];

/// Trials get quicker as fewer files change, so only the latest say how long the next will take.
const RECENT: usize = 5;

/// The times of the trials so far.
#[derive(Default)]
pub struct Pace {
    seconds: Vec<f64>,
}

impl Pace {
    pub fn note(&mut self, seconds: f64) {
        self.seconds.push(seconds);
    }

    /// `None` while there is only the first trial, whose build is unlike the others'.
    fn time_of(&self, trials: u32) -> Option<HumanDuration> {
        let recent = self.seconds.get(1..)?.rchunks(RECENT).next()?;
        let seconds = recent.iter().sum::<f64>() / recent.len() as f64 * f64::from(trials);
        Some(HumanDuration(Duration::from_secs_f64(seconds.max(1.0))))
    }

    /// What is left, given that `left` trials remain of `task`.
    pub fn describe(&self, task: Task, left: u32) -> String {
        let (later, goal) = match task {
            Task::Modules => (
                FUNCTION_TRIALS + ACTION_TRIALS + CONFIRM_TRIALS,
                "to a culprit",
            ),
            Task::Functions => (ACTION_TRIALS + CONFIRM_TRIALS, "to a culprit"),
            Task::Action => (CONFIRM_TRIALS, "to a culprit"),
            _ => (0, "more in this step"),
        };
        let trials = crate::names::count((left + later).into(), "trial");
        let time = (self.time_of(left + later)).map_or_default(|time| format!(", {time:#}"));
        format!("about {trials} {goal}{time}")
    }

    /// What follows the first culprit, whose length depends on what it finds.
    pub fn describe_diagnosis(&self) -> String {
        let [fewest, most] = DIAGNOSIS_TRIALS;
        let time = Option::zip(self.time_of(fewest), self.time_of(most))
            .map_or_default(|(least, longest)| format!(" ({least:#} to {longest:#} here)"));
        format!(
            "Next: whose fault it is, and a workaround. That usually takes {fewest} to {most} \
             trials{time}. Ctrl-C prints what is known."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_goes_by_the_latest_trials_and_takes_in_the_later_steps() {
        let mut pace = Pace::default();
        pace.note(900.0);
        assert_eq!(
            pace.describe(Task::Modules, 4),
            "about 18 trials to a culprit"
        );
        for seconds in [300.0, 20.0, 40.0, 30.0, 30.0, 30.0] {
            pace.note(seconds);
        }
        assert_eq!(
            pace.describe(Task::Action, 4),
            "about 8 trials to a culprit, 4m"
        );
        assert!(pace.describe_diagnosis().contains("(3m to 30m here)"));
    }
}
