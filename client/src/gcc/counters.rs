//! Counts and skips the transformations inside one action, with GCC's debug counters.
//!
//! A counter cannot be reset, and the ranges that it allows can be added to but not taken away. So
//! each setting covers a window of counts, and what is left of that is used up before the next.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::host::{GccCounter, Host};

/// More transformations than a module has. Using up a window takes about 10 ms.
const WINDOW: u32 = 1 << 22;

/// The count at which each limited counter's window ends.
#[derive(Default)]
pub struct CounterWindows(HashMap<GccCounter, u32>);

impl CounterWindows {
    /// Allows all of the coming transformations but the `skipped`, which count from 1. `None` if the
    /// counter has no room for that.
    pub fn skip(
        &mut self,
        host: &Host,
        (name, counter): (&str, GccCounter),
        skipped: &[RangeInclusive<u32>],
    ) -> Option<()> {
        let now = (host.count)(counter);
        let start = self.0.get(&counter).copied().unwrap_or(now);
        let end = start.checked_add(WINDOW).filter(|_| now <= start)?;
        (now..start).for_each(|_| (host.advance)(counter));
        let ranges = allowed(skipped).into_iter();
        let ranges = ranges.map(|(first, last)| format!(":{}-{}", start + first, start + last));
        host.limit(&format!("{name}{}", String::from_iter(ranges)));
        self.0.insert(counter, end);
        Some(())
    }

    /// Whether a counter has run past its window, and so has skipped what the plan allows.
    pub fn has_overrun(&self, host: &Host) -> bool {
        (self.0.iter()).any(|(&counter, &end)| (host.count)(counter) > end)
    }
}

/// The first and last of each range around `skipped`. The window's last count is always allowed,
/// since a setting needs one range.
fn allowed(skipped: &[RangeInclusive<u32>]) -> Vec<(u32, u32)> {
    let (mut ranges, mut next) = (Vec::new(), 1);
    for range in skipped.iter().filter(|it| *it.start() < WINDOW) {
        ranges.extend((next < *range.start()).then(|| (next, range.start() - 1)));
        next = range.end().saturating_add(1).min(WINDOW);
    }
    ranges.push((next, WINDOW));
    ranges
}

#[test]
fn the_allowed_ranges_are_the_gaps_between_skipped_transformations() {
    assert_eq!(allowed(&[]), [(1, WINDOW)]);
    assert_eq!(
        allowed(&[1..=2, 4..=6, 10..=u32::MAX]),
        [(3, 3), (7, 9), (WINDOW, WINDOW)]
    );
}
