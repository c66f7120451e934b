//! Compilers that the build itself makes, as a bootstrap does.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{Answer, BuildTicket};
use crate::{files, folder::Folder};

/// A hash that changes when the user replaces a compiler, but not when the build writes it again.
pub(super) fn version(program: &Path, folder: &Folder, ticket: &BuildTicket) -> Result<u64> {
    let now = files::hash(&files::stamp(program));
    if !program
        .canonicalize()
        .is_ok_and(|real| real.starts_with(&ticket.root))
    {
        return Ok(now);
    }
    let answer = Answer::to(folder, &("version", program));
    let (first, last) = answer.get_or(|| Ok((now, now)))?;
    if now == last {
        return Ok(first);
    }
    let changed = program.metadata().ok().and_then(|found| {
        let since = Duration::new(
            found.ctime().try_into().ok()?,
            found.ctime_nsec().try_into().ok()?,
        );
        Some(SystemTime::UNIX_EPOCH + since)
    });
    match changed.zip(ticket.began(folder)) {
        Some((changed, began)) if changed >= began => answer.set(&(first, now)).map(|()| first),
        _ => Ok(now),
    }
}

/// Notes that a job of this search has linked `program`.
pub fn note_linked(program: &Path, folder: &Folder) -> Result<()> {
    linked(program, folder).get_or(|| Ok(true)).map(drop)
}

/// Whether one has. Such a compiler is under test: a plan for its own jobs could hide its bug.
pub fn is_linked_here(program: &Path, folder: &Folder) -> bool {
    linked(program, folder).get().unwrap_or(false)
}

fn linked(program: &Path, folder: &Folder) -> Answer {
    let real = program
        .canonicalize()
        .unwrap_or_else(|_| program.to_owned());
    Answer::to(folder, &("linked", real.as_os_str()))
}
