//! Standard error: finished lines, and on a terminal a live line below them.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

/// From here on, a search's few dozen runs of a whole suite cost minutes.
const SLOW_TEST: Duration = Duration::from_secs(3);

/// Its clones share one live line.
#[derive(Clone, Default)]
pub struct Display {
    live: Arc<Mutex<Option<ProgressBar>>>,
    /// What to say, once, if a run of the test turns out to be slow.
    slow_test_advice: Arc<Mutex<Option<String>>>,
}

impl Display {
    /// Starts the live line with what is being done, and restarts its clock.
    pub fn activity(&self, text: &str) {
        let mut live = self.live.lock();
        let live = live.get_or_insert_with(|| {
            let template =
                ProgressStyle::with_template("{spinner} {prefix} {elapsed}  {wide_msg:.dim}")
                    .expect("the template is valid");
            let live = ProgressBar::new_spinner().with_style(template);
            live.enable_steady_tick(Duration::from_millis(120));
            live
        });
        live.reset_elapsed();
        live.set_prefix(text.to_owned());
        live.set_message("");
    }

    /// Ends the live line with how far that has got. False if no live line can be seen.
    pub fn detail(&self, text: &str) -> bool {
        let live = self.live.lock();
        let shown = live.as_ref().filter(|live| !live.is_hidden());
        shown
            .map(|live| live.set_message(text.to_owned()))
            .is_some()
    }

    /// Removes the live line.
    pub fn idle(&self) {
        if let Some(live) = self.live.lock().take() {
            live.finish_and_clear();
        }
    }

    pub(super) fn keep_for_slow_test(&self, advice: Option<String>) {
        *self.slow_test_advice.lock() = advice;
    }

    /// Prints that advice if a run of the test has taken long. A test may be slow only unoptimised,
    /// so every run is checked.
    pub(super) fn test_has_taken(&self, time: Duration) {
        if let Some(advice) = self.slow_test_advice.lock().take_if(|_| time >= SLOW_TEST) {
            self.say(&advice);
        }
    }

    pub fn say(&self, text: &str) {
        // A closed stderr must not stop the tree from being restored.
        let print = || drop(console::Term::stderr().write_line(text));
        match &*self.live.lock() {
            Some(live) => live.suspend(print),
            None => print(),
        }
    }
}
