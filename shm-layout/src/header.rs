//! The start of a region: its version, its health, its notices and its directory of jobs.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::{
    Blob, Compilation, Fault, Memory, Name, Result, Word,
    list::List,
    memory::{seal, span, unseal_if_set, word},
    names, space,
    table::Table,
};

/// The version of the format. Change it whenever the meaning of any word changes.
pub const VERSION: u64 = 1;

const SIGNATURE: u64 = u64::from_le_bytes(*b"shmbisct");

// The first three words are written before the file gets its name, and never change.
const MAGIC: usize = 0;
const FORMAT: usize = 1;
const TRIAL: usize = 2;
/// Zero, or the first fault that anyone met. Relaxed: it publishes nothing else.
const FAULT: usize = 3;
const NOTICES: usize = 4;
/// The first word of the heap that nobody has claimed.
pub(crate) const TOP: usize = 6;
const JOBS: usize = 7;

/// Bytes that are posted once, for everyone.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// The trial's plan.
    Plan,
    /// Why a client could not obey it.
    Complaint,
}

/// Turns zeros into an empty region.
pub fn format<M: Memory>(memory: &M, trial: u64) -> Result<()> {
    let size = (JOBS + Table::root_size(M::GEOMETRY.jobs)).next_multiple_of(M::GEOMETRY.page);
    let header = span(memory, 0, size).map_err(|_| Fault::Full)?;
    if !memory.reserve(0..size) {
        return Err(Fault::Full);
    }
    header[MAGIC].store(SIGNATURE, Relaxed);
    header[FORMAT].store(VERSION, Relaxed);
    header[TRIAL].store(trial, Relaxed);
    header[TOP].store(seal(TOP, size), Relaxed);
    Ok(())
}

/// The version of the format that `memory` has, if it is a region at all.
pub fn version<M: Memory>(memory: &M) -> Option<u64> {
    let header = span(memory, 0, JOBS).ok()?;
    (header[MAGIC].load(Relaxed) == SIGNATURE).then(|| header[FORMAT].load(Relaxed))
}

/// The trial that the region was made for.
pub fn trial<M: Memory>(memory: &M) -> Result<u64> {
    Ok(word(memory, TRIAL)?.load(Relaxed))
}

/// Voids the region for good. The first fault stays.
pub fn flag<M: Memory>(memory: &M, fault: Fault) {
    if let Ok(word) = word(memory, FAULT) {
        let _ = word.compare_exchange(0, fault as u64, Relaxed, Relaxed);
    }
}

/// The fault that was flagged, if any.
pub fn health<M: Memory>(memory: &M) -> Result<()> {
    match word(memory, FAULT)?.load(Relaxed) {
        0 => Ok(()),
        code if code == Fault::Full as u64 => Err(Fault::Full),
        _ => Err(Fault::Damaged),
    }
}

/// Posts a notice. The first one stays.
pub fn post<M: Memory>(memory: &M, notice: Notice, bytes: &[u8]) -> Result<()> {
    let (start, _) = space::claim(memory, Blob::size(bytes)?)?;
    Blob(start).write(memory, bytes)?;
    let at = NOTICES + notice as usize;
    // Publishes the blob.
    let _ = word(memory, at)?.compare_exchange(0, seal(at, start), Release, Relaxed);
    Ok(())
}

/// A notice, if it has been posted.
pub fn notice<M: Memory>(memory: &M, notice: Notice) -> Result<Option<Blob>> {
    let at = NOTICES + notice as usize;
    // Pairs with `post`.
    Ok(unseal_if_set(at, word(memory, at)?.load(Acquire))?.map(Blob))
}

/// Each job is a name, whose state is the list of its compilations.
fn jobs<M: Memory>() -> Table {
    Table {
        root: JOBS,
        shape: M::GEOMETRY.jobs,
    }
}

fn job_name(job: &[u8; 8]) -> Name<&[u8]> {
    Name {
        flavour: 0,
        text: job,
    }
}

/// Starts a compilation in `job`. `about` describes it to readers.
pub fn register<M: Memory>(memory: &M, job: u64, about: &[u8]) -> Result<Compilation> {
    let compilation = Compilation::create(memory, about)?;
    let job = names::intern(
        memory,
        compilation.arena(),
        jobs::<M>(),
        job_name(&job.to_le_bytes()),
        |_| Ok(()),
    )?;
    List(job as usize).push(memory, compilation.at())?;
    Ok(compilation)
}

/// Every compilation. Those of one job are together, oldest first.
pub fn compilations<M: Memory>(memory: &M) -> Result<Vec<Compilation>> {
    let mut all = Vec::new();
    jobs::<M>().for_each(memory, |slot| {
        names::read_checked(memory, slot)?;
        all.extend(listed(memory, slot.value)?);
        Ok(())
    })?;
    Ok(all)
}

/// The compilations of one job, oldest first.
pub fn compilations_of<M: Memory>(memory: &M, job: u64) -> Result<Vec<Compilation>> {
    let job = names::find(memory, jobs::<M>(), job_name(&job.to_le_bytes()))?;
    job.map_or(Ok(Vec::new()), |job| listed(memory, job))
}

fn listed<M: Memory>(memory: &M, job: u32) -> Result<Vec<Compilation>> {
    Ok(List(job as usize)
        .nodes(memory)?
        .into_iter()
        .map(Compilation::from_offset)
        .collect())
}
