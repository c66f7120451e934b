//! Claiming space. Nothing is ever freed, so claimed words are zeros.
//!
//! All accesses here are relaxed. A compare-and-swap gives each range one owner whatever its
//! ordering, and zeros need no publishing. [`Memory::reserve`] has returned before anyone else can
//! learn of a range, and the kernel orders its own page cache.

use std::sync::atomic::Ordering::Relaxed;

use crate::{
    Fault, Memory, Result, Word, header,
    memory::{join, seal, split, unseal, word},
};

/// Claims and reserves at least `len` words of the region's heap. Returns their start and end.
pub(crate) fn claim<M: Memory>(memory: &M, len: usize) -> Result<(usize, usize)> {
    // A void region gets no more space, or a full disk would be asked again at every action.
    header::health(memory)?;
    let top = word(memory, header::TOP)?;
    let mut seen = top.load(Relaxed);
    loop {
        let start = unseal(header::TOP, seen)?;
        let end = start + len.next_multiple_of(M::GEOMETRY.page);
        if end > memory.words().len() {
            return Err(Fault::Full);
        }
        match top.compare_exchange(seen, seal(header::TOP, end), Relaxed, Relaxed) {
            Ok(_) if memory.reserve(start..end) => return Ok((start, end)),
            Ok(_) => return Err(Fault::Full),
            Err(newer) => seen = newer,
        }
    }
}

/// One compilation's share of the heap, which keeps its data on few pages.
#[derive(Clone, Copy)]
pub(crate) struct Arena(pub usize);

/// The end of the current extent, and its first free word.
const CURSOR: usize = 0;
/// The words claimed so far.
const CLAIMED: usize = 1;

impl Arena {
    pub const SIZE: usize = 2;

    /// Starts with the words `free..end`. The compilation is not yet published.
    pub fn start<M: Memory>(self, memory: &M, free: usize, end: usize) -> Result<()> {
        word(memory, self.0 + CURSOR)?.store(join(end as u32, free as u32), Relaxed);
        Ok(())
    }

    /// Takes `len` words.
    pub fn take<M: Memory>(self, memory: &M, len: usize) -> Result<usize> {
        let cursor = word(memory, self.0 + CURSOR)?;
        let mut seen = cursor.load(Relaxed);
        loop {
            let (end, free) = split(seen);
            let room = end.checked_sub(free).ok_or(Fault::Damaged)? as usize;
            if len > room {
                return self.extend(memory, len, seen, room);
            }
            match cursor.compare_exchange(seen, seen + len as u64, Relaxed, Relaxed) {
                Ok(_) => return Ok(free as usize),
                Err(newer) => seen = newer,
            }
        }
    }

    /// Takes `len` words from a new extent. An unused page costs about as much as a system call, so
    /// their sum is least if an extent has the square root of the pages that the compilation has.
    #[cold]
    fn extend<M: Memory>(self, memory: &M, len: usize, seen: u64, room: usize) -> Result<usize> {
        let claimed = word(memory, self.0 + CLAIMED)?;
        let pages = claimed.load(Relaxed) as usize / M::GEOMETRY.page;
        let ahead = (pages.isqrt() * M::GEOMETRY.page).min(M::GEOMETRY.max_extent);
        let (start, end) = claim(memory, len + ahead)?;
        claimed.fetch_add((end - start) as u64, Relaxed);
        let free = start + len;
        if end - free > room {
            // If the cursor has moved, the rest of this extent is left unused.
            let rest = join(end as u32, free as u32);
            let _ = word(memory, self.0 + CURSOR)?.compare_exchange(seen, rest, Relaxed, Relaxed);
        }
        Ok(start)
    }
}
