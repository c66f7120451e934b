//! The launcher: all that is done for each job, in a short-lived process of its own.
//!
//! The hooks start the `shmbisect` executable under other names. Each tool's module describes its
//! command as a [`Job`] and says how to compile it; [`launcher`] does the rest, the same for all.

mod clang;
mod clang_args;
mod distcc;
mod job;
mod launcher;
mod lld;
mod paused;
mod prefix;
mod response;
mod rustc;
mod ticket;

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

pub use job::Job;
pub use launcher::Launch;
pub use prefix::attached;
pub use ticket::{Ticket, Tweak};

use crate::attach;

/// Runs the job, if `args[0]` is one of the launcher's names or distcc started this process.
pub fn as_hook(args: &[OsString]) -> Option<Result<ExitStatus>> {
    let (name, args) = args.split_first()?;
    Some(match Path::new(name).file_name()?.to_str()? {
        attach::HOOK_NAME => clang::launch(args),
        attach::RUSTC_WRAPPER_NAME => rustc::wrap(Path::new(name), args),
        "rustc" => rustc::launch_wrapped(args),
        linker if linker.starts_with("ld.lld") => lld::launch(linker, args),
        _ if attach::distcc::is_caller() => distcc::serve(args),
        _ => return None,
    })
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
fn lossy(args: &[OsString]) -> Vec<String> {
    args.iter()
        .map(|arg| arg.to_string_lossy().into_owned())
        .collect()
}
