//! Counts and skips the transformations inside one action, with LLVM's debug counters.
//!
//! LLVM's counters belong to the process. To make one an action's own, it is reset when the
//! action begins, and other threads are kept out of that pass until it ends. That lock is
//! taken after the action has been decided, and LLVM leaves no way around it.

use std::ops::RangeInclusive;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::host::{CounterId, Services};

/// A count that no action reaches.
const ENDLESS: u64 = 1 << 62;

pub(super) struct DebugCounter {
    /// The pass's name, or with a leading dash its ending.
    pass: &'static str,
    name: &'static str,
    id: OnceLock<Option<CounterId>>,
    lock: RwLock<()>,
}

static COUNTERS: [DebugCounter; 13] = [
    DebugCounter::new("-isel", "dagcombine"),
    DebugCounter::new("constraint-elimination", "conds-eliminated"),
    DebugCounter::new("dce", "dce-transform"),
    DebugCounter::new("div-rem-pairs", "div-rem-pairs-transform"),
    DebugCounter::new("dse", "dse-memoryssa"),
    DebugCounter::new("early-cse", "early-cse"),
    DebugCounter::new("instcombine", "instcombine-visit"),
    DebugCounter::new("machine-cp", "machine-cp-fwd"),
    DebugCounter::new("newgvn", "newgvn-vn"),
    DebugCounter::new(
        "partially-inline-libcalls",
        "partially-inline-libcalls-transform",
    ),
    DebugCounter::new("slp-vectorizer", "slp-vectorized"),
    DebugCounter::new("slsr", "slsr-counter"),
    DebugCounter::new("wholeprogramdevirt", "calls-to-devirt"),
];

impl DebugCounter {
    const fn new(pass: &'static str, name: &'static str) -> Self {
        Self {
            pass,
            name,
            id: OnceLock::new(),
            lock: RwLock::new(()),
        }
    }

    pub fn of(pass: &str) -> Option<&'static Self> {
        let mut all = COUNTERS.iter();
        all.find(|c| c.pass == pass || (c.pass.starts_with('-') && pass.ends_with(c.pass)))
    }

    /// For an action that is not counted. Any number of those may run at once.
    pub fn share(&'static self) -> CounterUse {
        let _guard = self.lock.read().unwrap_or_else(PoisonError::into_inner);
        CounterUse::Shared { _guard }
    }

    /// Starts counting, and leaves out the `skipped`. `None` if this LLVM cannot.
    pub fn start(
        &'static self,
        services: &'static Services,
        skipped: &mut [RangeInclusive<u32>],
    ) -> Option<CounterUse> {
        let guard = Some(self.lock.write().unwrap_or_else(PoisonError::into_inner));
        let id = (*self.id.get_or_init(|| {
            let id = services.find_counter(self.name)?;
            // A counter stands still until it has been given chunks.
            services.set_counter(self.name, &kept_chunks(&[]));
            Some(id)
        }))?;
        let limited = !skipped.is_empty();
        if limited {
            skipped.sort_unstable_by_key(|range| *range.start());
            services.set_counter(self.name, &kept_chunks(skipped));
        }
        services.take_count(id);
        Some(CounterUse::Counting {
            name: self.name,
            id,
            limited,
            guard,
        })
    }
}

/// One action's use of a counter.
pub(super) enum CounterUse {
    Shared {
        _guard: RwLockReadGuard<'static, ()>,
    },
    Counting {
        name: &'static str,
        id: CounterId,
        limited: bool,
        guard: Option<RwLockWriteGuard<'static, ()>>,
    },
}

impl CounterUse {
    /// For an action that has no other thread to keep out, and whose end may never be heard of.
    pub fn unlocked(mut self) -> Self {
        if let Self::Counting { guard, .. } = &mut self {
            *guard = None;
        }
        self
    }

    /// How many transformations the action came to, skipped ones included.
    pub fn end(self, services: &Services) -> u32 {
        let Self::Counting {
            name, id, limited, ..
        } = self
        else {
            return 0;
        };
        if limited {
            services.set_counter(name, &kept_chunks(&[]));
        }
        services.take_count(id)
    }
}

/// What is left around `skipped`, as `-debug-counter` writes it. That counts from 0, and we from 1.
fn kept_chunks(skipped: &[RangeInclusive<u32>]) -> String {
    let mut chunks = Vec::new();
    let mut next = 0;
    for range in skipped {
        let first = u64::from(*range.start()).saturating_sub(1);
        match first.saturating_sub(next) {
            0 => {}
            1 => chunks.push(next.to_string()),
            _ => chunks.push(format!("{next}-{}", first - 1)),
        }
        next = next.max(u64::from(*range.end()));
    }
    chunks.push(format!("{next}-{ENDLESS}"));
    chunks.join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_the_gaps_between_skipped_transformations() {
        assert_eq!(kept_chunks(&[]), format!("0-{ENDLESS}"));
        let skipped = [1..=2, 4..=4, 5..=6, 10..=u32::MAX];
        assert_eq!(
            kept_chunks(&skipped),
            format!("2:6-8:{}-{ENDLESS}", u32::MAX)
        );
    }
}
