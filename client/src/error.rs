//! What can go wrong with a region.

use std::{io, path::PathBuf};

use shmbisect_layout::{Fault, VERSION};

use crate::{env, plan::PlanError};

/// Why a region or a plan cannot be used. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something is wrong with a region, or with the folder that holds it.
    #[error("region {}: {problem}", path.display())]
    Region {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: Problem,
    },
    /// The plan file cannot be used.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// [`env::JOB`] is malformed.
    #[error("{} is {:?}, which is not a hexadecimal job id", env::JOB, .0)]
    Job(String),
}

/// What is wrong with a region.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file system has no more space, or a limit of the format was reached.
    #[error(
        "no space left; free some on its file system (a region holds at most 32 GiB, and a name 16 MiB)"
    )]
    Full,
    /// Its contents are not what any client would have left.
    #[error("damaged; something other than shmbisect wrote to it")]
    Damaged,
    /// It has not the size or the first bytes of a region.
    #[error("cut off, or not a region at all")]
    NotARegion,
    /// It has another version of the format.
    #[error(
        "has format {0}, but this program reads format {VERSION}; use one version of shmbisect and its library"
    )]
    Version(u64),
    /// It belongs to another user.
    #[error("belongs to user {0}; a region serves only the user who made it")]
    Owner(u32),
    /// Other users may read or write it.
    #[error("is open to other users (mode {0:03o}), so it cannot be trusted")]
    NotPrivate(u32),
    /// The kernel cannot reserve space for a mapping.
    #[error("needs Linux 5.14 or later, for MADV_POPULATE_WRITE")]
    OldKernel,
    /// There is no room to map it.
    #[error(
        "cannot be mapped: that takes 32 GiB of address space, though hardly any memory; \
         raise or remove the `ulimit -v` that this process runs under"
    )]
    AddressSpace,
    /// Files of its size are forbidden.
    #[error(
        "cannot be made: it is a sparse file of 32 GiB, which takes hardly any space; \
         raise or remove the `ulimit -f` that this process runs under"
    )]
    FileSize,
    /// A live process holds the place.
    #[error("is in use by another run of shmbisect")]
    Busy,
    /// A client said that it could not obey the plan.
    #[error("a compiler could not obey the plan: {0}")]
    Complaint(String),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Full => Self::Full,
            Fault::Damaged => Self::Damaged,
        }
    }
}

/// Runs `work`, and blames `path` for its problem.
pub(crate) fn at<T>(
    path: &std::path::Path,
    work: impl FnOnce() -> Result<T, Problem>,
) -> Result<T, Error> {
    work().map_err(|problem| Error::Region {
        path: path.into(),
        problem,
    })
}
