//! The table of action keys, which counts the instances of each (pass, unit).
//!
//! Each unit has its own part of the table, rooted in its name. Passes come to one function after
//! another, so the part in use stays in cache. A pass is known here by its ordinal: how many passes
//! its compilation saw before it.
//!
//! Nearly all counts are tiny, and pages are what a decision pays for. So a *packed* slot holds
//! four-bit counts for eight consecutive ordinals, one in each lane. When a lane is full, its count
//! goes on in a *wide* slot of its own.
//!
//! Counting is relaxed: read-modify-writes of one word yield each number once, in any order.

use std::sync::atomic::Ordering::Relaxed;

use crate::{
    Fault, Memory, Result, Word,
    memory::word,
    names,
    space::Arena,
    table::{Slot, Table},
};

const LANE_BITS: u32 = 4;

/// The lanes that fit in a slot's value.
pub(crate) const MAX_LANES: u32 = u32::BITS / LANE_BITS;

/// The highest count that fits in a lane.
pub(crate) const MAX_IN_LANE: u32 = (1 << LANE_BITS) - 1;

/// Set in the tag of a wide slot, above the ordinal. A packed slot's tag is its first ordinal.
const WIDE: u32 = 1 << 31;

/// Where a count is kept. In the log, this stands for the pass and the unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Counter {
    pub at: u32,
    pub lane: u32,
}

impl Counter {
    /// A counter with a word to itself.
    #[inline]
    pub fn wide(at: usize) -> Self {
        Self {
            at: at as u32,
            lane: 0,
        }
    }
}

/// One unit's part of the table.
#[derive(Clone, Copy)]
pub(crate) struct Keys(Table);

impl Keys {
    #[inline]
    pub fn of<M: Memory>(unit: u32) -> Self {
        const { assert!(Table::root_size(M::GEOMETRY.keys) <= names::STATE) };
        Self(Table {
            root: unit as usize,
            shape: M::GEOMETRY.keys,
        })
    }

    /// Adds one to the count of a pass, and returns what it was.
    #[inline(always)]
    pub fn count<M: Memory>(
        self,
        memory: &M,
        arena: Arena,
        ordinal: u32,
    ) -> Result<(Counter, u32)> {
        let (block, lane) = (ordinal / M::GEOMETRY.lanes, ordinal % M::GEOMETRY.lanes);
        let one = 1 << (lane * LANE_BITS);
        let (slot, inserted) = self.slot(memory, arena, (block as usize, ordinal - lane), one)?;
        let counter = Counter {
            at: slot.at as u32,
            lane,
        };
        if inserted {
            return Ok((counter, 0));
        }
        let word = word(memory, slot.at)?;
        let mut seen = slot.word();
        loop {
            let before = in_lane(seen as u32, lane);
            if before >= M::GEOMETRY.max_in_lane {
                return self.count_wide(memory, arena, ordinal);
            }
            match word.compare_exchange(seen, seen + u64::from(one), Relaxed, Relaxed) {
                Ok(_) => return Ok((counter, before)),
                Err(newer) => seen = newer,
            }
        }
    }

    #[inline(never)]
    fn count_wide<M: Memory>(
        self,
        memory: &M,
        arena: Arena,
        ordinal: u32,
    ) -> Result<(Counter, u32)> {
        let (counter, inserted) = self.insert_wide(memory, arena, ordinal)?;
        let before = if inserted {
            0
        } else {
            word(memory, counter.at as usize)?.fetch_add(1, Relaxed) as u32
        };
        Ok((counter, before.saturating_add(M::GEOMETRY.max_in_lane)))
    }

    /// Finds the wide slot of a pass, or makes one with a count of 1, and says whether it did.
    pub fn insert_wide<M: Memory>(
        self,
        memory: &M,
        arena: Arena,
        ordinal: u32,
    ) -> Result<(Counter, bool)> {
        let (slot, inserted) = self.slot(memory, arena, (ordinal as usize, WIDE | ordinal), 1)?;
        Ok((Counter::wide(slot.at), inserted))
    }

    #[inline(always)]
    fn slot<M: Memory>(
        self,
        memory: &M,
        arena: Arena,
        key: (usize, u32),
        first: u32,
    ) -> Result<(Slot, bool)> {
        self.0
            .find_or_insert(memory, arena, key, |_| Ok(true), || Ok(first))
    }

    /// Calls `visit` with each counter in use, its pass's ordinal and its count.
    pub fn for_each<M: Memory>(
        self,
        memory: &M,
        mut visit: impl FnMut(Counter, u32, u32),
    ) -> Result<()> {
        self.0.for_each(memory, |Slot { at, tag, value }| {
            if tag & WIDE != 0 {
                visit(
                    Counter::wide(at),
                    tag & !WIDE,
                    value.saturating_add(M::GEOMETRY.max_in_lane),
                );
            } else if tag % M::GEOMETRY.lanes != 0 {
                return Err(Fault::Damaged);
            } else {
                for lane in (0..M::GEOMETRY.lanes).filter(|&lane| in_lane(value, lane) != 0) {
                    visit(
                        Counter {
                            at: at as u32,
                            lane,
                        },
                        tag + lane,
                        in_lane(value, lane),
                    );
                }
            }
            Ok(())
        })
    }
}

#[inline]
fn in_lane(value: u32, lane: u32) -> u32 {
    value >> (lane * LANE_BITS) & MAX_IN_LANE
}
