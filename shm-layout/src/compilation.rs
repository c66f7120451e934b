//! One compilation of one module: the decision path.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{
    Blob, Fault, MAX_INSTANCE, Memory, Name, Result, State, Word,
    keys::{Counter, Keys},
    list::List,
    log::{Entry, Log},
    memory::{join, seal, span, split, unseal_if_set, word},
    names,
    space::{self, Arena},
    table::Table,
};

// A compilation starts with its link in the job's list. After these words come the first levels
// of its tables of passes and of units, then its description.
const CLOSED: usize = 1;
const LOG: usize = 2;
const NOTES: usize = 3;
const PASS_COUNT: usize = 4;
const ARENA: usize = 5;
const TABLES: usize = ARENA + Arena::SIZE;

/// In a pass's state: how often it was asked about in this compilation.
const RUNS: usize = 0;
/// In a pass's state: how many passes came before it. See [`Keys`].
const ORDINAL: usize = 1;

/// The handle that stands for no unit.
pub const NO_UNIT: u32 = 0;

/// A compilation's place in its region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compilation(usize);

/// An action that was counted, and is yet to be logged.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    counter: Counter,
    /// Which run of its pass on its unit this is, from 1. Zero for a key that has no instances.
    pub instance: u32,
}

impl Compilation {
    /// Writes an empty compilation, for the caller to publish.
    pub(crate) fn create<M: Memory>(memory: &M, about: &[u8]) -> Result<Self> {
        let size = Self(0).about::<M>().0 + Blob::size(about)?;
        let (start, end) = space::claim(memory, size)?;
        let compilation = Self(start);
        compilation.arena().start(memory, start + size, end)?;
        compilation.about::<M>().write(memory, about)?;
        Ok(compilation)
    }

    /// The handle of a pass.
    pub fn pass<M: Memory>(self, memory: &M, name: Name<&[u8]>) -> Result<u32> {
        names::intern(memory, self.arena(), self.passes::<M>(), name, |at| {
            // Relaxed: any number will do, and it is published with the name.
            let ordinal = word(memory, self.0 + PASS_COUNT)?.fetch_add(1, Relaxed);
            word(memory, at + ORDINAL)?.store(ordinal, Relaxed);
            Ok(())
        })
    }

    /// The handle of a unit.
    pub fn unit<M: Memory>(self, memory: &M, name: Name<&[u8]>) -> Result<u32> {
        names::intern(memory, self.arena(), self.units::<M>(), name, |_| Ok(()))
    }

    /// Counts one more run of `pass` in the module and on `unit`. The instance is the count for
    /// the unit, or that for the module if the unit is [`NO_UNIT`].
    #[inline]
    pub fn count<M: Memory>(self, memory: &M, pass: u32, unit: u32) -> Result<Counted> {
        let state = PassState::of(memory, pass)?;
        let (ordinal, runs) = (state.ordinal(), state.count_run());
        let (counter, before) = match unit {
            NO_UNIT => (PassState::<M>::counter(pass), runs),
            _ => Keys::of::<M>(unit).count(memory, self.arena(), ordinal)?,
        };
        if before >= MAX_INSTANCE {
            return Err(Fault::Full);
        }
        Ok(Counted {
            counter,
            instance: before + 1,
        })
    }

    /// Counts an action that has no instances. Only the first to ask gets it to log.
    pub fn count_once<M: Memory>(
        self,
        memory: &M,
        pass: u32,
        unit: u32,
    ) -> Result<Option<Counted>> {
        let state = PassState::of(memory, pass)?;
        let (counter, first) =
            Keys::of::<M>(unit).insert_wide(memory, self.arena(), state.ordinal())?;
        Ok(first.then(|| {
            state.count_run();
            Counted {
                counter,
                instance: 0,
            }
        }))
    }

    /// Logs an action, and returns the place of its entry.
    #[inline]
    pub fn log<M: Memory>(self, memory: &M, counted: Counted, state: State) -> Result<u32> {
        let Counted { counter, instance } = counted;
        let at = self.entries().append(
            memory,
            self.arena(),
            Entry {
                counter,
                instance,
                state,
            },
        )?;
        Ok(at as u32)
    }

    /// Says how a logged action ended.
    #[inline]
    pub fn finish<M: Memory>(self, memory: &M, entry: u32, state: State) -> Result<()> {
        Log::update(memory, entry as usize, state)
    }

    /// Attaches a number to a logged action. The last one stays.
    pub fn annotate<M: Memory>(self, memory: &M, entry: u32, number: u32) -> Result<()> {
        let note = self.arena().take(memory, 2)?;
        // Relaxed: the push publishes it.
        word(memory, note + 1)?.store(join(entry, number), Relaxed);
        List(self.0 + NOTES).push(memory, note)
    }

    /// Says that the compilation is complete.
    pub fn close<M: Memory>(self, memory: &M) -> Result<()> {
        // Publishes every entry, so that a reader never takes part of a log for the whole.
        word(memory, self.0 + CLOSED)?.store(seal(self.0 + CLOSED, 1), Release);
        Ok(())
    }

    pub(crate) fn is_closed<M: Memory>(self, memory: &M) -> Result<bool> {
        // Pairs with `close`.
        let closed = word(memory, self.0 + CLOSED)?.load(Acquire);
        Ok(unseal_if_set(self.0 + CLOSED, closed)?.is_some())
    }

    /// Each note's entry and number, oldest first.
    pub(crate) fn notes<M: Memory>(self, memory: &M) -> Result<Vec<(u32, u32)>> {
        let notes = List(self.0 + NOTES).nodes(memory)?.into_iter();
        notes
            .map(|note| Ok(split(word(memory, note + 1)?.load(Relaxed))))
            .collect()
    }

    pub(crate) fn from_offset(at: usize) -> Self {
        Self(at)
    }

    pub(crate) fn at(self) -> usize {
        self.0
    }

    pub(crate) fn arena(self) -> Arena {
        Arena(self.0 + ARENA)
    }

    pub(crate) fn entries(self) -> Log {
        Log(List(self.0 + LOG))
    }

    pub(crate) fn passes<M: Memory>(self) -> Table {
        Table {
            root: self.after_tables::<M>(0),
            shape: M::GEOMETRY.names,
        }
    }

    pub(crate) fn units<M: Memory>(self) -> Table {
        Table {
            root: self.after_tables::<M>(1),
            shape: M::GEOMETRY.names,
        }
    }

    pub(crate) fn about<M: Memory>(self) -> Blob {
        Blob(self.after_tables::<M>(2))
    }

    fn after_tables<M: Memory>(self, tables: usize) -> usize {
        self.0 + TABLES + tables * Table::root_size(M::GEOMETRY.names)
    }
}

/// The state in a pass's name. Relaxed: the ordinal is published with the name, and adding to a
/// word yields each number once in any order.
pub(crate) struct PassState<'a, M: Memory>(&'a [M::Word]);

impl<'a, M: Memory> PassState<'a, M> {
    #[inline]
    pub fn of(memory: &'a M, pass: u32) -> Result<Self> {
        span(memory, pass as usize, names::STATE).map(Self)
    }

    #[inline]
    pub fn counter(pass: u32) -> Counter {
        Counter::wide(pass as usize + RUNS)
    }

    #[inline]
    pub fn ordinal(&self) -> u32 {
        self.0[ORDINAL].load(Relaxed) as u32
    }

    pub fn runs(&self) -> u32 {
        self.0[RUNS].load(Relaxed) as u32
    }

    /// Adds one to the runs, and returns what they were.
    #[inline]
    fn count_run(&self) -> u32 {
        self.0[RUNS].fetch_add(1, Relaxed) as u32
    }
}
