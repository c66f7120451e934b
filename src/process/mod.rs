//! Runs the user's commands so that nothing they start outlives them, or the coordinator.
//!
//! The [`Supervisor`] lives in the coordinator. For each command it starts a `keeper` process,
//! which is the command's parent, writes its log, and ends all its descendants.

mod bounded_log;
mod group;
mod keeper;
mod supervisor;
mod table;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use anyhow::Result;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use crate::model::FailureKind;
pub use group::Group;
pub use keeper::keep_if_asked;
pub use supervisor::Supervisor;
pub use table::descendants;

/// The user asked to stop.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// How a command ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// By itself.
    Status(ExitStatus),
    /// It was overdue.
    Hang,
}

impl Ending {
    /// Its exit code, if it exited.
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Status(status) => status.code(),
            Self::Hang => None,
        }
    }

    /// The way that it failed, if it did.
    pub fn way(self) -> Option<FailureKind> {
        match self {
            Self::Hang => Some(FailureKind::Hang),
            Self::Status(status) if status.success() => None,
            // A shell reports the signal that killed its command as 128 and the signal's number.
            Self::Status(status)
                if status.signal().is_some() || matches!(status.code(), Some(129..=159)) =>
            {
                Some(FailureKind::Signal)
            }
            Self::Status(_) => Some(FailureKind::Exit),
        }
    }
}

/// A command line, as the user typed it.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(line);
    command
}

/// The same, with `times` the stack that it would have had, as far as the hard limit allows.
pub fn shell_with_more_stack(line: &str, times: u64) -> Result<Command> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_STACK)?;
    if soft == RLIM_INFINITY {
        return Ok(shell(line));
    }
    let kibibytes = soft.saturating_mul(times).min(hard) / 1024;
    Ok(shell(&format!("ulimit -S -s {kibibytes}; {line}")))
}
