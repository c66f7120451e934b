//! Bytes kept in words.
//!
//! Bytes are written before whatever refers to them is published, and never change. The
//! publication orders them, so all accesses here are relaxed.

use std::{ops::Range, sync::atomic::Ordering::Relaxed};

use crate::{
    Fault, Memory, Result, Word,
    memory::{seal, span, unseal, word},
};

/// How many words hold `len` bytes.
pub(crate) fn words_for(len: usize) -> usize {
    len.div_ceil(8)
}

/// The whole words of `bytes`, and the rest padded with zeros.
#[inline]
fn pack(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| {
        rest.iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte))
    });
    whole
        .iter()
        .map(|&chunk| u64::from_le_bytes(chunk))
        .chain(last)
}

pub(crate) fn write<M: Memory>(memory: &M, at: usize, bytes: &[u8]) -> Result<()> {
    let words = span(memory, at, words_for(bytes.len()))?;
    pack(bytes)
        .enumerate()
        .for_each(|(i, value)| words[i].store(value.to_le(), Relaxed));
    Ok(())
}

pub(crate) fn equal<M: Memory>(memory: &M, at: usize, bytes: &[u8]) -> Result<bool> {
    let words = span(memory, at, words_for(bytes.len()))?;
    Ok(pack(bytes)
        .enumerate()
        .all(|(i, value)| words[i].load(Relaxed) == value.to_le()))
}

pub(crate) fn read<M: Memory>(memory: &M, at: usize, len: usize) -> Result<Vec<u8>> {
    let words = span(memory, at, words_for(len))?;
    let chunks: Vec<_> = words
        .iter()
        .map(|word| word.load(Relaxed).to_ne_bytes())
        .collect();
    let mut bytes = chunks.into_flattened();
    bytes.truncate(len);
    Ok(bytes)
}

/// Bytes with their length and checksum.
#[derive(Clone, Copy, Debug)]
pub struct Blob(pub(crate) usize);

const LEN: usize = 0;
const CHECKSUM: usize = 1;
const DATA: usize = 2;

impl Blob {
    /// How many words a blob of `bytes` takes.
    pub(crate) fn size(bytes: &[u8]) -> Result<usize> {
        u32::try_from(bytes.len()).map_err(|_| Fault::Full)?;
        Ok(DATA + words_for(bytes.len()))
    }

    pub(crate) fn write<M: Memory>(self, memory: &M, bytes: &[u8]) -> Result<()> {
        word(memory, self.0 + LEN)?.store(seal(self.0 + LEN, bytes.len()), Relaxed);
        word(memory, self.0 + CHECKSUM)?.store(M::hash(bytes, 0), Relaxed);
        write(memory, self.0 + DATA, bytes)
    }

    /// Where the bytes are, counted in bytes from the region's start and within its bounds.
    /// This serves readers that want a small part of a large blob.
    pub fn byte_range<M: Memory>(self, memory: &M) -> Result<Range<usize>> {
        let len = unseal(self.0 + LEN, word(memory, self.0 + LEN)?.load(Relaxed))?;
        span(memory, self.0 + DATA, words_for(len))?;
        let start = (self.0 + DATA) * 8;
        Ok(start..start + len)
    }

    /// A copy of the bytes, checked against their checksum.
    pub fn read<M: Memory>(self, memory: &M) -> Result<Vec<u8>> {
        let bytes = read(memory, self.0 + DATA, self.byte_range(memory)?.len())?;
        let checksum = word(memory, self.0 + CHECKSUM)?.load(Relaxed);
        if M::hash(&bytes, 0) == checksum {
            Ok(bytes)
        } else {
            Err(Fault::Damaged)
        }
    }
}
