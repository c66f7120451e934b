//! Interned names: of passes, of units, and of jobs.
//!
//! A name is two words of state for its user, a word with its flavour and length, and its text.
//! Its offset is its handle. Accesses are relaxed, because the table's slot publishes the name.

use std::sync::atomic::Ordering::Relaxed;

use crate::{
    Fault, Memory, Result, Word, bytes,
    memory::{join, split, word},
    space::Arena,
    table::{Slot, Table},
};

/// The longest text of a name, in bytes.
pub const MAX_NAME: usize = 1 << 24;

/// How many words of state a name starts with.
pub(crate) const STATE: usize = 2;
const SHAPE: usize = STATE;
const TEXT: usize = STATE + 1;

/// A name. Two are the same if both fields are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name<T> {
    /// Whatever else the client knows of the name, such as the kind of a pass.
    pub flavour: u32,
    /// At most [`MAX_NAME`] bytes.
    pub text: T,
}

impl<T: AsRef<[u8]>> Name<T> {
    fn tag<M: Memory>(&self) -> u32 {
        M::hash(self.text.as_ref(), self.flavour.into()) as u32
    }
}

/// The handle of `name`. If it is new, `start` may fill in its state before it is published.
pub(crate) fn intern<M: Memory>(
    memory: &M,
    arena: Arena,
    table: Table,
    name: Name<&[u8]>,
    start: impl Fn(usize) -> Result<()>,
) -> Result<u32> {
    if name.text.len() > MAX_NAME {
        return Err(Fault::Full);
    }
    let shape = join(name.flavour, name.text.len() as u32);
    let matches = |handle| {
        let at = handle as usize;
        Ok(word(memory, at + SHAPE)?.load(Relaxed) == shape
            && bytes::equal(memory, at + TEXT, name.text)?)
    };
    let make = || {
        let at = arena.take(memory, TEXT + bytes::words_for(name.text.len()))?;
        word(memory, at + SHAPE)?.store(shape, Relaxed);
        bytes::write(memory, at + TEXT, name.text)?;
        start(at)?;
        Ok(at as u32)
    };
    let tag = name.tag::<M>();
    let (slot, _) = table.find_or_insert(memory, arena, (tag as usize, tag), matches, make)?;
    Ok(slot.value)
}

/// The handle of `name`, if it has one.
pub(crate) fn find<M: Memory>(memory: &M, table: Table, name: Name<&[u8]>) -> Result<Option<u32>> {
    let tag = name.tag::<M>();
    let mut found = None;
    table.for_each_near(memory, tag as usize, |slot| {
        if slot.tag == tag {
            let other = read_checked(memory, slot)?;
            if (other.flavour, &other.text[..]) == (name.flavour, name.text) {
                found = Some(slot.value);
            }
        }
        Ok(())
    })?;
    Ok(found)
}

/// A copy of the name with this handle.
pub fn read_name<M: Memory>(memory: &M, handle: u32) -> Result<Name<Vec<u8>>> {
    let at = handle as usize;
    let (flavour, len) = split(word(memory, at + SHAPE)?.load(Relaxed));
    if len as usize > MAX_NAME {
        return Err(Fault::Damaged);
    }
    let text = bytes::read(memory, at + TEXT, len as usize)?;
    Ok(Name { flavour, text })
}

/// A copy of the name in `slot`, whose tag serves as its checksum.
pub(crate) fn read_checked<M: Memory>(memory: &M, slot: Slot) -> Result<Name<Vec<u8>>> {
    let name = read_name(memory, slot.value)?;
    if name.tag::<M>() == slot.tag {
        Ok(name)
    } else {
        Err(Fault::Damaged)
    }
}
