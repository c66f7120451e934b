//! The launcher: all that is done for each job, in a short-lived process of its own.
//!
//! The hooks start the `shmbisect` executable under other names. A compiler's module describes its
//! command as a [`Job`] and an [`Invocation`]. [`Launch`] does the rest, the same for all.

mod ancestor;
mod answers;
mod context;
mod identity;
mod invocation;
mod job;
mod launcher;
mod level;
mod prefix;
pub mod program;
pub mod response;
mod ticket;

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

pub use ancestor::Ancestor;
pub use answers::Answer;
pub use context::JobContext;
pub use invocation::{Invocation, Variables, run_with, with_variables};
pub use job::{Job, file_in, is_probe, is_stream};
pub use launcher::Launch;
pub use level::LevelDecision;
pub use prefix::attached;
pub use ticket::BuildTicket;

use crate::compilers;

/// Runs the job, if `args[0]` is one of the launcher's names or distcc started this process.
pub fn as_hook(args: &[OsString]) -> Option<Result<ExitStatus>> {
    let (name, args) = args.split_first()?;
    (compilers::ALL.iter()).find_map(|compiler| compiler.launch(Path::new(name), args))
}

/// Ends this process as a compiler ended, so that the build sees no difference.
pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The compiler has dumped its own core, if it was going to.
        let _ = nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    std::process::exit(status.code().unwrap_or(1))
}

/// Becomes the command. Returns only if it cannot.
pub fn replace_with(command: &mut Command) -> Result<ExitStatus> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Arguments as text, for reading only: commands run with the originals.
pub fn lossy(args: &[OsString]) -> Vec<String> {
    args.iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect()
}
