//! A set of names that threads add to without a lock, since a decision must take none.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;
use xxhash_rust::xxh3::xxh3_64;

const EMPTY: u64 = 0;
const FIRST_TABLE: usize = 256;
const PROBES: usize = 8;

/// Holds each name's 64-bit hash, in the first empty slot on its path through ever larger tables.
/// Slots are never emptied, so a look-up can stop at the first empty one.
///
/// `Relaxed` is enough throughout: a slot's value is the whole message, and guards no other memory.
#[derive(Debug, Default)]
pub(super) struct NameSet {
    /// Each is four times the last. Memory runs out long before they do. Threads that race to make
    /// one each make their own, and all but one are dropped, so none waits for another.
    tables: [OnceBox<Box<[AtomicU64]>>; 16],
}

impl NameSet {
    pub(super) fn insert(&self, name: &str) {
        let hash = hash(name);
        for (level, table) in self.tables.iter().enumerate() {
            let slots = 0..FIRST_TABLE << (2 * level);
            let empty = || Box::new(slots.map(|_| AtomicU64::new(EMPTY)).collect());
            let table = table.get_or_init(empty);
            let claim =
                |slot: &AtomicU64| match slot.compare_exchange(EMPTY, hash, Relaxed, Relaxed) {
                    Ok(_) => true,
                    Err(held) => held == hash,
                };
            if path(table, hash).any(claim) {
                return;
            }
        }
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        let hash = hash(name);
        (self.tables.iter().map_while(OnceBox::get))
            .flat_map(|table| path(table, hash))
            .map(|slot| slot.load(Relaxed))
            .take_while(|&held| held != EMPTY)
            .any(|held| held == hash)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tables[0].get().is_none()
    }
}

fn hash(name: &str) -> u64 {
    xxh3_64(name.as_bytes()).max(EMPTY + 1)
}

fn path(table: &[AtomicU64], hash: u64) -> impl Iterator<Item = &AtomicU64> {
    let first = hash as usize % table.len();
    (first..first + PROBES).map(|slot| &table[slot % table.len()])
}

#[test]
fn holds_what_was_added_as_it_grows() {
    let set = NameSet::default();
    assert!(set.is_empty());
    (0..20_000)
        .step_by(2)
        .for_each(|n| set.insert(&n.to_string()));
    assert!((0..20_000).all(|n| set.contains(&n.to_string()) == (n % 2 == 0)));
}
