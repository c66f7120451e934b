//! Why a plan could not be read.

use std::{io, path::PathBuf};

use super::MAX_PLAN_BYTES;

/// Why a plan could not be read or written. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// A rule or a bound is malformed.
    #[error("{0}")]
    Syntax(String),
    /// A line of a plan's text is malformed.
    #[error("line {line}: {message}")]
    Line {
        /// From 1.
        line: usize,
        /// What is wrong with it.
        message: String,
    },
    /// The text is longer than [`MAX_PLAN_BYTES`].
    #[error("larger than the limit of {} MiB", MAX_PLAN_BYTES >> 20)]
    TooLarge,
    /// The bytes are not what [`Plan::encode`](super::Plan::encode) wrote.
    #[error("the encoded plan is damaged")]
    Damaged,
    /// The file could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// One of the above, in a file.
    #[error("plan file {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong with it.
        cause: Box<PlanError>,
    },
}

/// Returns a [`PlanError::Syntax`] with a formatted message.
macro_rules! malformed {
    ($($message:tt)*) => {
        return Err($crate::plan::PlanError::Syntax(format!($($message)*)))
    };
}
pub(super) use malformed;
