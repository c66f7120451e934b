//! What the user sees on stderr while a search runs: a line for each trial, and on a terminal a
//! live line below them.

use std::collections::HashSet;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use crate::report;
use crate::search::{Event, Flakiness, Task, Trial, Verdict};

/// Follows the search's events.
pub struct Progress {
    live: Option<ProgressBar>,
    task: Option<Task>,
    trials_left: Option<u32>,
    flakiness: Option<Flakiness>,
    /// What the experiment that is running tries.
    purpose: Option<String>,
    /// The search is replayed when it goes deeper, and must not say all of it again.
    announced: HashSet<String>,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            live: None,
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
            Event::Task(task) => (self.task, self.trials_left) = (Some(task), None),
            Event::TrialsLeft(left) => self.trials_left = Some(left),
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
                "A build that took a shortcut gave another verdict than real compiles of the same \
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
        self.activity(&format!("Trial {number}: {}{}", self.title(), self.left()));
    }

    pub fn end_trial(&self, trial: &Trial, seconds: f64) {
        self.say(&format!(
            "{}{}",
            trial_line(trial, &self.title(), seconds),
            style(self.left()).dim().for_stderr()
        ));
    }

    fn left(&self) -> String {
        self.trials_left
            .map_or_default(|left| format!("  (about {left} left)"))
    }

    /// Sets the live line.
    pub fn activity(&mut self, text: &str) {
        let live = self.live.get_or_insert_with(|| {
            let template = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}")
                .expect("the template is valid");
            let live = ProgressBar::new_spinner().with_style(template);
            live.enable_steady_tick(Duration::from_millis(120));
            live
        });
        live.set_message(text.to_owned());
    }

    /// Removes the live line.
    pub fn idle(&mut self) {
        if let Some(live) = self.live.take() {
            live.finish_and_clear();
        }
    }

    pub fn say(&self, text: &str) {
        // A closed stderr must not stop the tree from being restored.
        let print = || drop(console::Term::stderr().write_line(text));
        match &self.live {
            Some(live) => live.suspend(print),
            None => print(),
        }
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
