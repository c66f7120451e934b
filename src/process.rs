//! Runs the user's commands, each in a process group that cannot outlive the coordinator.

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::model::FailureKind;
use anyhow::{Context, Result};
use crossbeam::channel::{self, Receiver, select};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How long a group has between SIGTERM and SIGKILL. make and clang use it to delete partial files.
const GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(100);

/// Leads the group. Its input ends only if the coordinator is killed, and then it ends the rest.
const GUARD: &str = "trap '' TERM; read -r _; kill -s TERM 0; sleep 1; kill -s KILL 0";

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

/// Runs commands until they end, are overdue, or the user interrupts.
pub struct Supervisor {
    interrupts: Receiver<()>,
}

impl Supervisor {
    /// Takes over Ctrl-C and its like, for the rest of this process.
    pub fn new() -> Result<Self> {
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        let (sender, interrupts) = channel::bounded(1);
        std::thread::spawn(move || signals.forever().try_for_each(|_| sender.send(())));
        Ok(Self { interrupts })
    }

    /// Fails if the user has interrupted since the last command.
    pub fn check(&self) -> Result<(), Interrupted> {
        self.interrupts
            .try_recv()
            .map_or(Ok(()), |()| Err(Interrupted))
    }

    /// Runs a command, and then ends whatever it left behind. `overdue` is given its age now and
    /// then. `lock` stays held until the group is gone, even if this process goes first.
    pub fn run(
        &self,
        command: &mut Command,
        lock: &File,
        overdue: impl Fn(Duration) -> bool,
    ) -> Result<Ending> {
        self.check()?;
        let group = Group::new(lock)?;
        let mut child = command
            .stdin(Stdio::null())
            .process_group(group.id().as_raw())
            .spawn()
            .context("cannot run sh")?;
        let (sender, ended) = channel::bounded(1);
        std::thread::spawn(move || sender.send(child.wait()));

        let started = Instant::now();
        let ending = loop {
            select! {
                recv(ended) -> status => return Ok(Ending::Status(status??)),
                recv(self.interrupts) -> _ => break Err(Interrupted),
                default(POLL) => if overdue(started.elapsed()) {
                    break Ok(Ending::Hang);
                },
            }
        };
        killpg(group.id(), Signal::SIGTERM)?;
        let _ = ended.recv_timeout(GRACE);
        // The shell goes at once; what it started needs a moment more.
        std::thread::sleep(POLL);
        Ok(ending?)
    }
}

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

/// A command line, as the user typed it.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(line);
    command
}
