//! The clang that the hook left waiting. `client/hook/hook.rs` has the protocol.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::{ffi::OsStrExt, process::ExitStatusExt};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::launch::Variables;

const PIPE_FD: i32 = 252;

/// A compiler that has loaded and read its options. It exits by itself if it is dropped.
pub struct Paused {
    pid: Pid,
    pipe: File,
}

impl Paused {
    /// Takes over the child whose id the hook passed.
    pub fn adopt(pid: &OsStr) -> Result<Self> {
        let pid = Pid::from_raw(
            pid.to_string_lossy()
                .parse()
                .context("the hook passed no process id")?,
        );
        // SAFETY: the hook opened this descriptor for us, and nothing else here uses it.
        let pipe = unsafe { File::from_raw_fd(PIPE_FD) };
        fcntl(&pipe, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        Ok(Self { pid, pipe })
    }

    /// Lets it go on, with variables set or unset, and waits for it.
    pub fn resume(mut self, plugin: &Path, variables: &Variables) -> Result<ExitStatus> {
        let assignments = variables.iter().map(|(name, value)| {
            Vec::from_iter([name.as_ref()].into_iter().chain(value.as_deref())).join("=".as_ref())
        });
        let words = [plugin.into()].into_iter().chain(assignments);
        let orders: OsString = words.flat_map(|word| [word, "\0".into()]).collect();
        self.pipe.write_all(orders.as_bytes())?;
        drop(self.pipe);
        Ok(ExitStatus::from_raw(match waitpid(self.pid, None)? {
            WaitStatus::Exited(_, code) => code << 8,
            WaitStatus::Signaled(_, signal, _) => signal as i32,
            other => unreachable!("waitpid without options gave {other:?}"),
        }))
    }
}
