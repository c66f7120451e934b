//! A region's file, mapped as words.
//!
//! The file is sparse and always has its greatest size. So nobody chooses a capacity, nothing is
//! ever mapped again, and a client needs no descriptor. Only reserved pages take up space.

use std::{
    fs::File,
    io::ErrorKind,
    ops::Range,
    path::{Path, PathBuf},
    slice,
    sync::atomic::AtomicU64,
};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::sys::resource::{Resource, getrlimit};
use shmbisect_layout::{self as layout, Fault, Geometry, Memory, Notice};

use crate::{Error, Problem, error};

const WORDS: usize = layout::MAX_WORDS / Geometry::STANDARD.page * Geometry::STANDARD.page;

/// The apparent size of every region's file.
pub const SIZE: u64 = WORDS as u64 * 8;

#[derive(Debug)]
pub struct Mapping {
    map: MmapRaw,
    path: PathBuf,
}

impl Mapping {
    /// Maps a file of [`SIZE`] bytes.
    pub fn new(file: &File, path: &Path) -> Result<Self, Problem> {
        let map = MmapOptions::new().len(WORDS * 8).map_raw(file);
        let map = map.map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Problem::AddressSpace,
            _ => error.into(),
        })?;
        // Compilers under test do crash, and a core dump would fill in every hole.
        map.advise(Advice::DontDump)?;
        Ok(Self {
            map,
            path: path.into(),
        })
    }

    /// Makes an empty file into a region, and maps it.
    pub fn format(file: &File, path: &Path, trial: u64) -> Result<Self, Problem> {
        // Past this limit the kernel does not only refuse, but also kills with SIGXFSZ.
        if getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(soft, _)| soft < SIZE) {
            return Err(Problem::FileSize);
        }
        file.set_len(SIZE)?;
        let mapping = Self::new(file, path)?;
        if mapping
            .populate(0..1)
            .is_err_and(|e| e.kind() == ErrorKind::InvalidInput)
        {
            return Err(Problem::OldKernel);
        }
        layout::format(&mapping, trial)?;
        Ok(mapping)
    }

    /// Allocates and maps pages in one system call, which fails where a store would raise SIGBUS.
    /// Unlike `fallocate`, it takes no lock on the file and leaves no page faults to come.
    fn populate(&self, words: Range<usize>) -> std::io::Result<()> {
        self.map
            .advise_range(Advice::PopulateWrite, words.start * 8, words.len() * 8)
    }

    /// The encoded plan, in place: a module reads only its own small part.
    pub fn plan_bytes(&self) -> Result<&[u8], Fault> {
        let range = layout::notice(self, Notice::Plan)?
            .ok_or(Fault::Damaged)?
            .byte_range(self)?;
        // SAFETY: `byte_range` is within the mapping, which lives as long as `self`. A notice is
        // whole before it is posted, and no shmbisect code writes to it again.
        Ok(unsafe { slice::from_raw_parts(self.map.as_ptr().add(range.start), range.len()) })
    }

    /// Runs `work`, and blames this region for its problem.
    pub fn blame<T>(&self, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Error> {
        error::at(&self.path, work)
    }
}

impl Memory for Mapping {
    type Word = AtomicU64;

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, holds `WORDS` words and lives as long as `self`.
        // Any bits are a valid atomic, and atomics may change under a shared reference.
        unsafe { slice::from_raw_parts(self.map.as_ptr().cast(), WORDS) }
    }

    fn reserve(&self, words: Range<usize>) -> bool {
        self.populate(words).is_ok()
    }
}
