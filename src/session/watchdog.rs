//! Restores the tree when a run is killed, so that the user's next build is an ordinary one.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use super::disk::lock::Busy;
use super::{Mode, State, Workspace};
use crate::{folder::Folder, progress::Progress};

/// Its input ends with no line only if the coordinator was killed. It is a shell until then, so
/// that `pkill shmbisect` spares it.
const SCRIPT: &str = r#"read -r _ || exec "$WATCHED" recover --out "$WATCHED_OUT""#;

/// How often the watchdog waits out the lock, which the killed run's children hold until they end.
const ATTEMPTS: u32 = 10;

/// A process that outlives a killed coordinator. Dropping it ends it.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn start(out: &Folder) -> Result<Self> {
        let mut command = Command::new("sh");
        (command.args(["-c", SCRIPT]).current_dir("/"))
            .env("WATCHED", std::env::current_exe()?)
            .env("WATCHED_OUT", out.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: `setsid` is one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        Ok(Self(command.spawn().context("cannot run sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // After a panic the tree is as it would be after a kill.
        if let Some(mut input) = self.0.stdin.take().filter(|_| !std::thread::panicking()) {
            let _ = input.write_all(b"\n");
            let _ = self.0.wait();
        }
    }
}

/// Takes a killed run's planned code out of the tree. The search can still be resumed.
pub fn recover(out: &Folder) -> Result<()> {
    let open = || Workspace::open(out.clone(), None, State::require);
    let mut attempts = (1..ATTEMPTS).map(|_| open());
    let opened = attempts.find(|it| !it.as_ref().is_err_and(|error| error.is::<Busy>()));
    let mut workspace = opened.unwrap_or_else(open)?;
    // Claimed, so that the region and the jobs' saved environments go when this process ends.
    workspace.region()?;
    match workspace.state.setup.mode {
        Mode::Run | Mode::Reduce => workspace.remove_planned(&Progress::new(&workspace.display)),
        // Another command has had the folder since, and what it left is meant to stay.
        Mode::Idle | Mode::AfterQuick | Mode::Hand | Mode::Exec => Ok(()),
    }
}
