//! A process group for the compilers that the coordinator starts itself. They never leave their
//! group, so they need no keeper.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::shell;

/// Leads the group. Its input ends only if the coordinator is killed, and then it kills the rest.
const GUARD: &str = "read -r _; kill -s KILL 0";

/// A process group that is killed when this is dropped, or when this process is.
pub struct Group(Child);

impl Group {
    /// `lock` stays held until the group is gone.
    pub fn new(lock: &File) -> Result<Self> {
        let mut guard = shell(GUARD);
        guard
            .stdin(Stdio::piped())
            .stdout(lock.try_clone()?)
            .stderr(Stdio::null())
            .process_group(0);
        Ok(Self(guard.spawn().context("cannot run sh")?))
    }

    /// What to give `process_group`.
    pub fn id(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.id(), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}
