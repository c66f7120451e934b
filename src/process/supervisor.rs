//! The coordinator's side of running a command: time limits, interrupts, and the keeper.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use parking_lot::Mutex;

use super::keeper::{self, KeeperResult};
use super::{Ending, Interrupted, table};

/// How often a running command is checked for being overdue or interrupted, in milliseconds.
const POLL: u8 = 50;

/// Runs commands until they end, are overdue, or the user interrupts. Dropping it ends the servers
/// that builds share, whose keepers hold the lock until then.
pub struct Supervisor {
    interrupted: Arc<AtomicBool>,
    /// When to stop as if interrupted.
    deadline: Mutex<Option<Instant>>,
    /// The keepers of finished commands that have not been seen to exit.
    keepers: Mutex<Vec<KeeperHandle>>,
}

impl Supervisor {
    /// Takes over SIGINT, SIGTERM and SIGHUP, for the rest of this process.
    pub fn new() -> Result<Self> {
        let interrupted = Arc::default();
        for signal in &table::stop_signals() {
            signal_hook::flag::register(signal as i32, Arc::clone(&interrupted))?;
        }
        Ok(Self {
            interrupted,
            deadline: Mutex::default(),
            keepers: Mutex::default(),
        })
    }

    /// Sets or lifts the time at which to stop as if interrupted.
    pub fn stop_at(&self, deadline: Option<Instant>) {
        *self.deadline.lock() = deadline;
    }

    /// Fails if the user has interrupted, or the time has run out, since this check last failed.
    pub fn check(&self) -> Result<(), Interrupted> {
        if (self.deadline.lock().take_if(|at| *at <= Instant::now())).is_some() {
            return Err(Interrupted);
        }
        // Relaxed: the flag guards no other data.
        match self.interrupted.swap(false, Ordering::Relaxed) {
            true => Err(Interrupted),
            false => Ok(()),
        }
    }

    /// Runs a command with no input and no terminal, and then ends whatever it left behind.
    ///
    /// Only the program, arguments, variables and folder of `command` are used. Its output is
    /// appended to `log`, without the middle if it is very long. `overdue` is given its age now and
    /// then. `lock` stays held until all its processes are gone, even if this one is killed.
    pub fn run(
        &self,
        command: &mut Command,
        log: &Path,
        lock: &File,
        overdue: impl Fn(Duration) -> bool,
    ) -> Result<Ending> {
        self.check()?;
        let keeper = KeeperHandle::spawn(command, log, lock)?;
        let started = Instant::now();
        let mut is_overdue = false;
        while !is_overdue && !keeper.has_outcome() {
            // Dropping the handle stops the command, and waits for that.
            self.check()?;
            is_overdue = overdue(started.elapsed());
        }
        if is_overdue {
            keeper.stop();
        }
        let outcome = keeper.outcome();
        if outcome.is_none() {
            keeper.kill_session();
        }
        let mut keepers = self.keepers.lock();
        keepers.retain_mut(|keeper| matches!(keeper.process.try_wait(), Ok(None)));
        keepers.push(keeper);

        // A signal to all of the user's processes may have ended the command too: no verdict.
        self.check()?;
        match outcome {
            Some(KeeperResult::Ended(status)) => Ok(Ending::Status(ExitStatus::from_raw(status))),
            Some(KeeperResult::Stopped) if is_overdue => Ok(Ending::Hang),
            Some(KeeperResult::Failed(why)) => bail!(why),
            Some(KeeperResult::Stopped) | None => {
                bail!("the command's parent process, {}, was killed", keeper::NAME)
            }
        }
    }
}

/// A running keeper. Dropping this stops it, and waits for it.
struct KeeperHandle {
    process: Child,
    socket: UnixStream,
}

impl KeeperHandle {
    fn spawn(command: &Command, log: &Path, lock: &File) -> Result<Self> {
        let log = (fs_err::OpenOptions::new().create(true).append(true)).open(log)?;
        let (socket, its_end) = UnixStream::pair()?;
        // This path works even after the executable has been deleted or replaced.
        let mut keeper = Command::new("/proc/self/exe");
        keeper
            .arg0(keeper::NAME)
            .arg(command.get_program())
            .args(command.get_args())
            .stdin(OwnedFd::from(its_end))
            .stdout(lock.try_clone()?)
            .stderr(log.into_file());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => keeper.env(name, value),
                None => keeper.env_remove(name),
            };
        }
        let folder = command.get_current_dir().unwrap_or(".".as_ref());
        let process = (keeper.current_dir(folder).spawn())
            .with_context(|| format!("cannot start a command in {}", folder.display()))?;
        Ok(Self { process, socket })
    }

    /// Waits a moment for the keeper to answer, or to die.
    fn has_outcome(&self) -> bool {
        let mut polled = [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
        poll(&mut polled, POLL) == Ok(1)
    }

    /// Waits for the keeper's answer. There is none if it was killed.
    fn outcome(&self) -> Option<KeeperResult> {
        let mut line = String::new();
        BufReader::new(&self.socket).read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    fn stop(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Kills what can still be traced to a keeper that was killed. The keeper has not been waited
    /// for, so its id, which is its session's, cannot have been reused.
    fn kill_session(&self) {
        let mut killed = std::collections::HashSet::new();
        loop {
            let mut found = table::all();
            found.retain(|process| {
                process.session.as_raw() == self.process.id().cast_signed()
                    && killed.insert(process.id)
            });
            if found.is_empty() {
                return;
            }
            for process in found {
                let _ = kill(process.id, Signal::SIGKILL);
            }
        }
    }
}

impl Drop for KeeperHandle {
    fn drop(&mut self) {
        self.stop();
        let _ = self.process.wait();
    }
}
