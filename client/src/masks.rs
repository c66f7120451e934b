//! Remembers, by handle, which of a plan's rules each pass and each unit can match.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::plan::Mask;

/// Enough for a pipeline's passes, and for the units that it is working on.
const SLOTS: usize = 512;

/// Each handle has one slot, which a later handle may take over.
///
/// `Relaxed` is enough: a slot holds the handle with its mask, guards no other memory, and threads
/// that race to fill it for one handle write the same value.
#[derive(Debug)]
pub(crate) struct Masks(Box<[AtomicU64; SLOTS]>);

impl Masks {
    pub fn new() -> Self {
        // No handle is all ones: handles are places in a region, which is smaller.
        Self(Box::new([const { AtomicU64::new(u64::MAX) }; SLOTS]))
    }

    #[inline]
    fn slot(&self, handle: u32) -> &AtomicU64 {
        // Fibonacci hashing (Knuth, volume 3, section 6.4) spreads handles that are evenly spaced.
        &self.0[(handle.wrapping_mul(0x9e37_79b9) >> (u32::BITS - SLOTS.ilog2())) as usize]
    }

    #[inline]
    pub fn get(&self, handle: u32) -> Option<Mask> {
        let held = self.slot(handle).load(Relaxed);
        (held >> Mask::BITS == u64::from(handle)).then_some(held as Mask)
    }

    pub fn set(&self, handle: u32, mask: Mask) {
        let held = u64::from(handle) << Mask::BITS | u64::from(mask);
        self.slot(handle).store(held, Relaxed);
    }
}
