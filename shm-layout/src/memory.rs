//! What the algorithms need of a region: an array of atomic words.
//!
//! loom's atomics cannot overlay a mapping, so the mapping and the models each implement these
//! traits, and both run the same code.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

use crate::{Fault, Result, keys};

/// An atomic 64-bit word. The methods are those of [`AtomicU64`].
#[expect(missing_docs, reason = "the standard library documents them")]
pub trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn fetch_add(&self, value: u64, order: Ordering) -> u64;
    fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        won: Ordering,
        lost: Ordering,
    ) -> Result<u64, u64>;
}

impl Word for AtomicU64 {
    #[inline]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    #[inline]
    fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        self.fetch_add(value, order)
    }

    #[inline]
    fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        won: Ordering,
        lost: Ordering,
    ) -> Result<u64, u64> {
        self.compare_exchange(old, new, won, lost)
    }
}

/// The words of a region. They start as zeros, and there are at most [`MAX_WORDS`].
pub trait Memory {
    /// The type of one word.
    type Word: Word;

    /// The sizes of the structures. Models shrink them to force the rare paths.
    const GEOMETRY: Geometry = Geometry::STANDARD;

    /// Every word, reserved or not.
    fn words(&self) -> &[Self::Word];

    /// Gives storage to some words, so that touching them cannot fail. False if there is none left.
    fn reserve(&self, words: Range<usize>) -> bool;

    /// The hash of names and blobs. It is part of the format.
    #[inline]
    fn hash(bytes: &[u8], seed: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(bytes, seed)
    }
}

/// Offsets are stored in 32 bits, which makes a region at most 32 GiB.
pub const MAX_WORDS: usize = u32::MAX as usize;

/// The sizes of a region's structures, in words. They are part of the format.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// The heap hands out multiples of this.
    pub page: usize,
    /// The most that an arena claims ahead of need.
    pub max_extent: usize,
    /// The entries in one chunk of a log.
    pub chunk: usize,
    /// The directory of jobs.
    pub jobs: Shape,
    /// A compilation's table of passes, and its table of units.
    pub names: Shape,
    /// A unit's table of action keys.
    pub keys: Shape,
    /// How many passes share a slot of that table. At most 8.
    pub lanes: u32,
    /// The count at which a pass gets a slot of its own. At most 15.
    pub max_in_lane: u32,
}

/// How a hash table grows.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The slots in each level. Each is a power of two.
    pub levels: &'static [usize],
    /// How many slots of a level a key may take, before it tries the next level.
    pub window: usize,
}

impl Geometry {
    /// The geometry of real regions.
    pub const STANDARD: Self = Self {
        page: 512,
        max_extent: 64 * 512,
        chunk: 126,
        // The first level shares the header's page.
        jobs: Shape {
            levels: &[
                1 << 8,
                1 << 10,
                1 << 12,
                1 << 14,
                1 << 16,
                1 << 18,
                1 << 20,
                1 << 22,
                1 << 24,
                1 << 26,
            ],
            window: 8,
        },
        names: Shape {
            levels: &[
                1 << 6,
                1 << 8,
                1 << 10,
                1 << 12,
                1 << 14,
                1 << 16,
                1 << 18,
                1 << 20,
                1 << 22,
                1 << 24,
                1 << 26,
                1 << 28,
            ],
            window: 8,
        },
        // Ordinals are consecutive, so they spread perfectly and need no window. A call site meets
        // one pass, and a function in LLVM's pipeline about a hundred, which fit the second level.
        keys: Shape {
            levels: &[
                1,
                1 << 4,
                1 << 5,
                1 << 6,
                1 << 8,
                1 << 10,
                1 << 12,
                1 << 16,
                1 << 20,
                1 << 24,
            ],
            window: 1,
        },
        lanes: keys::MAX_LANES,
        max_in_lane: keys::MAX_IN_LANE,
    };
}

/// The `len` words at `at`. Every access comes through here, because offsets come from the region.
#[inline]
pub(crate) fn span<M: Memory>(memory: &M, at: usize, len: usize) -> Result<&[M::Word]> {
    memory.words().get(at..at + len).ok_or(Fault::Damaged)
}

/// The word at `at`.
#[inline]
pub(crate) fn word<M: Memory>(memory: &M, at: usize) -> Result<&M::Word> {
    Ok(&span(memory, at, 1)?[0])
}

/// Two halves as a word.
#[inline]
pub(crate) fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The high and low halves of a word.
#[inline]
pub(crate) fn split(word: u64) -> (u32, u32) {
    ((word >> 32) as u32, word as u32)
}

/// A link or length to be stored at `at`, with a check that depends on the place. A stray write,
/// even of another valid link, is thus refused before it sends a loop astray. Never zero.
#[inline]
pub(crate) fn seal(at: usize, value: usize) -> u64 {
    join(!(at ^ value) as u32, value as u32)
}

/// The value of a sealed word that was read from `at`.
#[inline]
pub(crate) fn unseal(at: usize, word: u64) -> Result<usize> {
    let value = word as u32 as usize;
    if word == seal(at, value) {
        Ok(value)
    } else {
        Err(Fault::Damaged)
    }
}

/// Like [`unseal`], for a word that may not have been written yet.
#[inline]
pub(crate) fn unseal_if_set(at: usize, word: u64) -> Result<Option<usize>> {
    if word == 0 {
        Ok(None)
    } else {
        unseal(at, word).map(Some)
    }
}
