//! The clang that the hook left waiting. `client/hook/hook.rs` has the protocol.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::{ffi::OsStrExt, process::ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Result, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::launch::Variables;

/// A compiler that has loaded and read its options. It exits by itself if it is dropped.
pub struct Paused {
    pid: Pid,
    pipe: File,
    includes: i32,
}

impl Paused {
    /// Takes over a child. The hook describes it as `PID,PIPE,INCLUDES`.
    pub fn adopt(description: &OsStr) -> Result<Self> {
        let text = description.to_string_lossy();
        let numbers = Vec::from_iter(text.split(',').map_while(|number| number.parse().ok()));
        let [pid, pipe, includes] = numbers[..] else {
            bail!("the hook is from another release of shmbisect");
        };
        // SAFETY: the hook opened this descriptor for us, and nothing else here uses it.
        let pipe = unsafe { File::from_raw_fd(pipe) };
        fcntl(&pipe, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        Ok(Self {
            pid: Pid::from_raw(pid),
            pipe,
            includes,
        })
    }

    /// The file that the hook opened for the list of included files. Children inherit it.
    pub fn includes(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.includes).into()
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
