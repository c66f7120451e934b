//! An insert-only hash table that grows without moving anything.
//!
//! A table is a chain of ever larger levels. A level is a link to the next, then its slots. A slot
//! is zero, or a tag in the high half and a value in the low half; its tag never changes. Everyone
//! who seeks a key tries the same slots in the same order and stops at the first empty one, so two
//! inserts of one key meet at one slot, and one compare-and-swap decides between them.

use std::{
    ops::Range,
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
};

use crate::{
    Fault, Memory, Result, Shape, Word,
    memory::{join, seal, span, split, unseal, unseal_if_set},
    space::Arena,
};

#[derive(Clone, Copy)]
pub(crate) struct Table {
    /// The first level, which is part of the table's owner.
    pub root: usize,
    pub shape: Shape,
}

/// A slot that is in use.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub at: usize,
    pub tag: u32,
    pub value: u32,
}

impl Slot {
    /// The word as it was read.
    #[inline]
    pub fn word(self) -> u64 {
        join(self.tag, self.value)
    }
}

impl Table {
    /// The words of a table's first level.
    pub const fn root_size(shape: Shape) -> usize {
        1 + shape.levels[0]
    }

    /// Finds the slot with this `tag` whose value `matches`, or fills one with the value from
    /// `make`, which is called at most once. Also says whether it filled the slot.
    #[inline(always)]
    pub fn find_or_insert<M: Memory>(
        self,
        memory: &M,
        arena: Arena,
        (hash, tag): (usize, u32),
        matches: impl Fn(u32) -> Result<bool>,
        make: impl Fn() -> Result<u32>,
    ) -> Result<(Slot, bool)> {
        let mut made = None;
        let mut level = self.root;
        for (depth, &size) in self.shape.levels.iter().enumerate() {
            let words = span(memory, level, 1 + size)?;
            for step in 0..self.shape.window {
                let index = 1 + (hash.wrapping_add(step) & (size - 1));
                let at = level + index;
                let mut seen = load_slot(&words[index]);
                if seen == 0 {
                    let value = made.map_or_else(&make, Ok)?;
                    made = Some(value);
                    // Winning publishes what `make` wrote. A loser goes on to read the winner's.
                    match words[index].compare_exchange(0, join(tag, value), Release, Acquire) {
                        Ok(_) => return Ok((Slot { at, tag, value }, true)),
                        Err(winner) => seen = winner,
                    }
                }
                let (seen_tag, value) = split(seen);
                if seen_tag == tag && matches(value)? {
                    return Ok((Slot { at, tag, value }, false));
                }
            }
            // Relaxed: a new level is all zeros, so its link publishes nothing.
            level = match words[0].load(Relaxed) {
                0 => add_level(memory, arena, level, self.shape.levels.get(depth + 1))?,
                link => unseal(level, link)?,
            };
        }
        Err(Fault::Damaged)
    }

    /// Calls `visit` on each slot that is in use.
    pub fn for_each<M: Memory>(
        self,
        memory: &M,
        mut visit: impl FnMut(Slot) -> Result<()>,
    ) -> Result<()> {
        self.walk(memory, |size| 0..size, &mut visit)
    }

    /// Calls `visit` on each slot in use where a key with this hash can be.
    pub fn for_each_near<M: Memory>(
        self,
        memory: &M,
        hash: usize,
        mut visit: impl FnMut(Slot) -> Result<()>,
    ) -> Result<()> {
        self.walk(
            memory,
            |size| hash..hash + self.shape.window.min(size),
            &mut visit,
        )
    }

    fn walk<M: Memory>(
        self,
        memory: &M,
        steps: impl Fn(usize) -> Range<usize>,
        visit: &mut impl FnMut(Slot) -> Result<()>,
    ) -> Result<()> {
        let mut level = self.root;
        for &size in self.shape.levels {
            let words = span(memory, level, 1 + size)?;
            for index in steps(size).map(|step| 1 + (step & (size - 1))) {
                let seen = load_slot(&words[index]);
                if seen != 0 {
                    let (tag, value) = split(seen);
                    visit(Slot {
                        at: level + index,
                        tag,
                        value,
                    })?;
                }
            }
            match unseal_if_set(level, words[0].load(Relaxed))? {
                Some(next) => level = next,
                None => return Ok(()),
            }
        }
        Err(Fault::Damaged)
    }
}

#[inline]
fn load_slot(slot: &impl Word) -> u64 {
    // Pairs with the insert, so that what the slot refers to is whole.
    slot.load(Acquire)
}

/// Links a level of `size` slots to `level`, and returns it or the one that came first.
#[cold]
fn add_level<M: Memory>(
    memory: &M,
    arena: Arena,
    level: usize,
    size: Option<&usize>,
) -> Result<usize> {
    let next = arena.take(memory, 1 + size.ok_or(Fault::Full)?)?;
    match span(memory, level, 1)?[0].compare_exchange(0, seal(level, next), Relaxed, Relaxed) {
        Ok(_) => Ok(next),
        Err(winner) => unseal(level, winner),
    }
}
