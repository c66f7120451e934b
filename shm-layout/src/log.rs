//! A compilation's actions in order: a list of chunks of one-word entries.
//!
//! A writer claims a word, then stores its whole entry. If it dies between the two, the word stays
//! zero, and readers pass over it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{
    Memory, Result, Word,
    keys::{Counter, MAX_LANES},
    list::List,
    memory::{join, span, split, word},
    space::Arena,
};

/// The highest instance that an entry can hold.
pub const MAX_INSTANCE: u32 = u32::MAX / (STATES * MAX_LANES);

const STATES: u32 = 4;

/// In a chunk, after the list's link: how many of its entries were asked for.
const CLAIMS: usize = 1;
const ENTRIES: usize = 2;

/// What became of an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// The plan said no.
    Skipped,
    /// It was allowed.
    Started,
    /// It ran, and changed nothing.
    Unchanged,
    /// It ran, and changed something.
    Changed,
}

/// As a word: the counter's place in the high half, then the instance, the lane and the state.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub counter: Counter,
    pub instance: u32,
    pub state: State,
}

impl Entry {
    #[inline]
    fn from_word(word: u64) -> Self {
        let (at, low) = split(word);
        let state = [
            State::Skipped,
            State::Started,
            State::Unchanged,
            State::Changed,
        ][(low % STATES) as usize];
        let (instance, lane) = (low / STATES / MAX_LANES, low / STATES % MAX_LANES);
        Self {
            counter: Counter { at, lane },
            instance,
            state,
        }
    }

    #[inline]
    fn store(self, word: &impl Word) {
        let low = (self.instance * MAX_LANES + self.counter.lane) * STATES + self.state as u32;
        // Publishes the counter and the names that the entry refers to.
        word.store(join(self.counter.at, low), Release);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Log(pub List);

impl Log {
    /// Adds an entry, and returns its place.
    #[inline]
    pub fn append<M: Memory>(self, memory: &M, arena: Arena, entry: Entry) -> Result<usize> {
        loop {
            let newest = self.0.newest(memory)?;
            if let Some(chunk) = newest {
                let words = span(memory, chunk, ENTRIES + M::GEOMETRY.chunk)?;
                // Relaxed: this only hands out distinct words.
                let index = words[CLAIMS].fetch_add(1, Relaxed) as usize;
                if let Some(word) = words[ENTRIES..].get(index) {
                    entry.store(word);
                    return Ok(chunk + ENTRIES + index);
                }
            }
            self.add_chunk(memory, arena, newest)?;
        }
    }

    #[cold]
    fn add_chunk<M: Memory>(self, memory: &M, arena: Arena, after: Option<usize>) -> Result<()> {
        let chunk = arena.take(memory, ENTRIES + M::GEOMETRY.chunk)?;
        // Whoever wins, there is a new chunk.
        self.0.push_after(memory, after, chunk).map(drop)
    }

    /// Changes the state of the entry at `at`.
    #[inline]
    pub fn update<M: Memory>(memory: &M, at: usize, state: State) -> Result<()> {
        let word = word(memory, at)?;
        // Relaxed: only the one who appended an entry updates it.
        Entry {
            state,
            ..Entry::from_word(word.load(Relaxed))
        }
        .store(word);
        Ok(())
    }

    /// The entries and their places, in order.
    pub fn entries<M: Memory>(self, memory: &M) -> Result<Vec<(usize, Entry)>> {
        let mut entries = Vec::new();
        for chunk in self.0.nodes(memory)? {
            let first = chunk + ENTRIES;
            for (at, word) in (first..).zip(span(memory, first, M::GEOMETRY.chunk)?) {
                // Pairs with the entry's store.
                match word.load(Acquire) {
                    0 => {}
                    word => entries.push((at, Entry::from_word(word))),
                }
            }
        }
        Ok(entries)
    }
}
