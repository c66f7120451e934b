//! Ends a task whose trials cannot be judged.
//!
//! A few untestable trials in a row are normal, around a module or an action that the build needs.
//! Many mean that the build is broken, or that it works only when nearly everything is optimised.

use shmbisect_client::plan::Plan;

use super::{Judge, UNTESTABLE_RUNS};
use crate::model::Fidelity;
use crate::search::{Event, Range, Result, Stop, Trial, UntestableStretch, Verdict};

/// After this many in a row, the judge checks that the build still works at all.
const CHECK_AFTER: u32 = 8;

/// The most in a row. Bisecting across an untestable stretch of `n` takes up to 2 log2(n) + 4.
pub(in crate::search) const MOST_IN_A_ROW: u32 = 24;

/// The most with no good trial between them, whatever else they showed.
pub(in crate::search) const MOST_SINCE_GOOD: u32 = 96;

#[derive(Default)]
pub(super) struct UntestableCounts {
    in_a_row: u32,
    since_good: u32,
    /// Whether the build has been checked during this row.
    checked: bool,
    given_up: Option<UntestableStretch>,
}

impl UntestableCounts {
    pub fn count(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Good => (self.in_a_row, self.since_good, self.checked) = (0, 0, false),
            Verdict::Bad => (self.in_a_row, self.checked) = (0, false),
            Verdict::Untestable => {
                self.in_a_row += 1;
                self.since_good += 1;
            }
        }
    }
}

impl Judge<'_> {
    /// The untestable trials for which a task was last given up.
    pub fn given_up(&self) -> Option<UntestableStretch> {
        self.untestable.given_up
    }

    /// Takes the last trial out of the row, because it named a module that must stay optimised.
    pub fn excuse_untestable(&mut self) {
        self.untestable.in_a_row = self.untestable.in_a_row.saturating_sub(1);
    }

    /// Fails with [`Stop::Undecided`] if `trial`, of `plan`, is one untestable trial too many.
    pub(super) fn limit_untestable(&mut self, plan: &Plan, trial: &Trial) -> Result<()> {
        let counts = &mut self.untestable;
        if counts.in_a_row == 0 {
            return Ok(());
        }
        let mut stops = counts.in_a_row >= MOST_IN_A_ROW || counts.since_good >= MOST_SINCE_GOOD;
        let is_due = counts.in_a_row >= CHECK_AFTER && !counts.checked;
        if (stops || is_due) && !self.by_hand {
            counts.checked = true;
            if self.cases[&plan.digest()].rests_on_shortcuts() {
                self.run(plan, plan.digest(), Fidelity::Strict)?;
            }
            stops = stops || !self.original_is_testable()?;
            if !stops {
                self.show_untestable(trial, false);
            }
        }
        if stops {
            self.give_up(trial);
            return Err(Stop::Undecided(Range::default()));
        }
        Ok(())
    }

    /// These runs are not counted: they must not end the row that they are a control for.
    fn original_is_testable(&mut self) -> Result<bool> {
        for _ in 0..UNTESTABLE_RUNS {
            let trial = self.runner.trial(&self.original, Fidelity::Strict)?;
            if self.read(&trial) != Verdict::Untestable {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn give_up(&mut self, last: &Trial) {
        self.untestable.given_up = Some(self.show_untestable(last, true));
    }

    fn show_untestable(&mut self, last: &Trial, stops: bool) -> UntestableStretch {
        let stretch = UntestableStretch {
            trials: self.untestable.since_good,
            last: last.number,
        };
        let output = self.runner.explain(last);
        self.runner.notify(Event::Untestable {
            stretch,
            output,
            stops,
        });
        stretch
    }
}
