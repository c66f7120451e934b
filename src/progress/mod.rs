//! What the user sees on stderr while a search runs: a line for each trial, and on a terminal a
//! live line below them.

mod display;
mod estimate;
mod failure;
mod meter;
mod single_test;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use console::style;

use crate::report;
use crate::search::{Event, Flakiness, Task, Trial, Verdict};
pub use display::Display;
use estimate::Pace;
pub use meter::Meter;
use single_test::SingleTest;

/// Follows the search's events.
pub struct Progress {
    display: Display,
    pace: Pace,
    task: Option<Task>,
    trials_left: Option<u32>,
    flakiness: Option<Flakiness>,
    /// What the experiment that is running tries.
    purpose: Option<String>,
    /// The search is replayed when it goes deeper, and must not say all of it again.
    announced: HashSet<String>,
}

impl Progress {
    pub fn new(display: &Display) -> Self {
        Self {
            display: display.clone(),
            pace: Pace::default(),
            task: Some(Task::Reproduce),
            trials_left: None,
            flakiness: None,
            purpose: None,
            announced: HashSet::new(),
        }
    }

    /// What the search is busy with. `None` once it is over.
    pub fn task(&self) -> Option<Task> {
        self.task
    }

    pub fn trials_left(&self) -> Option<u32> {
        self.trials_left
    }

    /// How often a build must pass before a bad one would, with 99% certainty, have failed.
    pub fn runs_to_trust_a_pass(&self) -> u32 {
        self.flakiness.map_or(1, |rates| {
            0.01_f64.log(1.0 - rates.bad_fails).ceil().clamp(1.0, 50.0) as u32
        })
    }

    pub fn notify(&mut self, event: Event) {
        match event {
            Event::Task(task) => {
                if task == Task::Baseline && self.announced.insert(task.to_string()) {
                    self.say(
                        "It fails with every optimisation off too. Unoptimised code may only lack stack or \
                         time, so some are now turned back on, which can take dozens of trials. If the \
                         test has never passed, press Ctrl-C and fix that first.",
                    );
                }
                (self.task, self.trials_left) = (Some(task), None);
            }
            Event::TrialsLeft(left) => self.trials_left = left,
            Event::Culprit(culprit) => {
                let line = report::announce(&culprit);
                if self.announced.insert(line.clone()) {
                    self.say(&style(line).bold().for_stderr().to_string());
                }
            }
            Event::Flaky(rates) => {
                if self.flakiness.replace(rates).is_none() {
                    self.say("The test is flaky. From here on, trials are repeated.");
                }
            }
            Event::ShortcutsOff => self.say(
                "A build that took a shortcut gave a different verdict from real compiles of the same \
                 plan. Shortcuts are now off, and the search starts again.",
            ),
            Event::Untestable {
                stretch,
                output,
                stops,
            } => {
                let consequence = match stops {
                    true => "so this step of the search is given up",
                    false => "though your own build still can be. The search goes on for a while",
                };
                let (count, last) = (stretch.trials, stretch.last);
                self.say(&format!(
                    "{count} trials could not be judged, {consequence}."
                ));
                if !output.is_empty() {
                    self.say(&format!("Trial {last} ended with:\n{output}"));
                }
            }
        }
    }

    /// The trials that follow are no part of the search.
    pub fn begin_experiment(&mut self, purpose: &str) {
        (self.task, self.trials_left) = (None, None);
        self.purpose = Some(crate::names::printable(purpose));
    }

    fn title(&self) -> String {
        let purpose = self.purpose.clone().filter(|_| self.task.is_none());
        purpose.unwrap_or_else(|| title(self.task))
    }

    pub fn begin_trial(&mut self, number: u32) {
        self.activity(&format!("Trial {number}: {}", self.title()));
    }

    pub fn end_trial(&mut self, trial: &Trial, seconds: f64) {
        self.pace.note(seconds);
        self.say(&format!(
            "{}{}",
            trial_line(trial, &self.title(), seconds),
            style(self.left()).dim().for_stderr()
        ));
    }

    /// The estimate, once a trial has ended.
    fn left(&self) -> String {
        let after = self.trials_left.and_then(|left| left.checked_sub(1));
        match (self.task, after) {
            (Some(task @ (Task::Modules | Task::Functions | Task::Action)), Some(left))
            | (Some(task), Some(left @ 1..)) => format!("  ({})", self.pace.describe(task, left)),
            _ => String::new(),
        }
    }

    /// Says what follows the first culprit.
    pub fn begin_diagnosis(&self) {
        // The sanitizers make any test slow, and starting again would now cost more than it saves.
        self.display.keep_for_slow_test(None);
        self.say(&self.pace.describe_diagnosis());
    }

    /// Quotes the failure that the search is after, from all that its command printed.
    pub fn show_failure(&self, heading: &str, output: &str) {
        match failure::excerpt(output) {
            lines if lines.is_empty() => self.say(&format!("{heading}, and prints nothing.")),
            lines => self.say(&format!("{heading}:\n{}", lines.join("\n"))),
        }
    }

    /// Says how to run less of a failing test `command` that ran in `root`, as soon as that is slow.
    pub fn suggest_single_test(&self, command: &str, output: &str, root: &Path, took: Duration) {
        if let Some(SingleTest { name, command }) = SingleTest::of(command, output, root) {
            self.display.keep_for_slow_test(Some(format!(
                "Each trial runs the whole suite, which is slow. To run only {}, press Ctrl-C and give this as --test:\n  {command}",
                crate::names::printable(&name)
            )));
            self.display.test_has_taken(took);
        }
    }

    /// Sets the live line.
    pub fn activity(&mut self, text: &str) {
        self.display.activity(text);
    }

    /// Removes the live line.
    pub fn idle(&mut self) {
        self.display.idle();
    }

    pub fn say(&self, text: &str) {
        self.display.say(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.idle();
    }
}

/// What a trial is for. One that has no task serves the report.
pub fn title(task: Option<Task>) -> String {
    task.map_or("Gathering evidence".to_owned(), |task| task.to_string())
}

/// A finished trial, in one line.
pub fn trial_line(trial: &Trial, title: &str, seconds: f64) -> String {
    let verdict = match trial.verdict {
        Verdict::Good => style("good").green(),
        Verdict::Bad => style("bad").red(),
        Verdict::Untestable => style("untestable").yellow(),
    };
    format!(
        "{:>4}  {:<32}  {:<10}  {seconds:>6.1} s",
        trial.number,
        title,
        verdict.for_stderr()
    )
}
