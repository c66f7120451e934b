//! The keeper: this executable, run as the parent of one command.
//!
//! It leads a new session, so the command has no controlling terminal, and a prompt fails at once.
//! It is a child subreaper (see `PR_SET_CHILD_SUBREAPER` in prctl(2)), so whatever the command
//! starts remains its descendant, in any process group or session, and can be found and ended.
//!
//! | Descriptor | Use |
//! | --- | --- |
//! | 0 | A socket. The keeper sends one [`KeeperResult`]. End of input tells it to stop the command, and comes also when the coordinator is killed |
//! | 1 | The coordinator's lock, which is only held open |
//! | 2 | The log |

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpid, setsid};
use serde::{Deserialize, Serialize};

use super::bounded_log::BoundedLog;
use super::table::{self, ProcessInfo};

/// The keeper's `argv[0]`. The command's words follow it.
pub(super) const NAME: &str = "shmbisect-keeper";

/// The time between SIGTERM and SIGKILL. make and clang use it to delete partial files.
const GRACE: Duration = Duration::from_secs(1);

/// When a process that survives SIGKILL is given up. One with a large heap takes seconds to exit.
const GIVE_UP: Duration = Duration::from_secs(30);

/// How often descendants are looked for while they are being ended, in milliseconds.
const RESCAN: u8 = 20;

/// Marks sccache's server. It is spared until the coordinator ends, since later builds share it,
/// and jobs that race to start a new one can fail.
const SHARED_SERVER: &str = "SCCACHE_START_SERVER=1";

/// What the keeper tells the coordinator, as a line of JSON, once the descendants are gone.
#[derive(Serialize, Deserialize)]
pub(super) enum KeeperResult {
    /// The command ended by itself, with this status from `waitpid`.
    Ended(i32),
    /// The keeper was told to stop it.
    Stopped,
    /// It could not be started, or something that it started could not be ended.
    Failed(String),
}

/// Acts as a keeper, if this process was started as one.
pub fn keep_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os();
    if args.next()? != NAME {
        return None;
    }
    Some(keep(&Vec::from_iter(args)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn keep(words: &[OsString]) -> Result<()> {
    let coordinator = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let failed = |error| KeeperResult::Failed(format!("{error:#}"));
    // The coordinator may be dead, which changes nothing here.
    let send = |outcome| -> Result<()> {
        let _ = (&coordinator).write_all((serde_json::to_string(&outcome)? + "\n").as_bytes());
        Ok(())
    };
    let mut keeper = match Keeper::start(words, &coordinator) {
        Ok(keeper) => keeper,
        Err(error) => return send(failed(error)),
    };
    send(keeper.run().unwrap_or_else(failed))?;
    while keeper.reap() && !keeper.stopping {
        keeper.wait(PollTimeout::NONE);
    }
    keeper.end_descendants()
}

struct Keeper<'a> {
    coordinator: &'a UnixStream,
    /// The command, which leads a process group.
    command: Pid,
    status: Option<i32>,
    /// The command's stdout and stderr, until every writer has closed them.
    output: Option<PipeReader>,
    log: Option<BoundedLog<File>>,
    /// Readable after any signal that the keeper handles.
    signals: UnixStream,
    signalled_to_stop: Arc<AtomicBool>,
    stopping: bool,
}

impl<'a> Keeper<'a> {
    fn start(words: &[OsString], coordinator: &'a UnixStream) -> Result<Self> {
        setsid().context("cannot start a session")?;
        prctl::set_child_subreaper(true).context("cannot become a subreaper")?;
        // `killall -9 shmbisect` must not match, or nobody would end the command.
        let _ = prctl::set_name(c"keeper");

        let (signals, wake) = UnixStream::pair()?;
        let signalled_to_stop = Arc::default();
        let stop_signals = table::stop_signals();
        for signal in &stop_signals {
            signal_hook::flag::register(signal as i32, Arc::clone(&signalled_to_stop))?;
        }
        let handled = stop_signals | Signal::SIGCHLD;
        handled.thread_unblock()?;
        for signal in &handled {
            signal_hook::low_level::pipe::register(signal as i32, wake.try_clone()?)?;
        }

        let log = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let size = log.metadata()?.len();
        let (output, writer) = io::pipe()?;
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let (program, args) = words.split_first().context("there is no command")?;
        // In a group of its own, a script's `kill 0` does not reach the keeper.
        let child = Command::new(program)
            .args(args)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self {
            coordinator,
            command: Pid::from_raw(child.id().cast_signed()),
            status: None,
            output: Some(output),
            log: Some(BoundedLog::new(log, size)),
            signals,
            signalled_to_stop,
            stopping: false,
        })
    }

    /// Waits for the command to end, ends what it left behind, and completes the log.
    fn run(&mut self) -> Result<KeeperResult> {
        while self.reap() && self.status.is_none() && !self.stopping {
            self.wait(PollTimeout::NONE);
        }
        let outcome = self
            .status
            .map_or(KeeperResult::Stopped, KeeperResult::Ended);
        let ended = self.end_descendants();
        // A pipe holds at most 1 MiB by default, and a survivor could keep refilling it.
        for _ in 0..16 {
            self.copy_output();
        }
        if let Some(log) = self.log.take() {
            log.finish();
        }
        ended.map(|()| outcome)
    }

    /// Collects the children that have ended, and says whether any are left.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a live integer. nix's wrapper would fail on a child that a
            // real-time signal killed, and lose its status.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
                -1 => return false,
                0 => return true,
                // A child that asked to be traced by its parent reports its stops too.
                _ if libc::WIFSTOPPED(status) => {}
                id if id == self.command.as_raw() => self.status = self.status.or(Some(status)),
                _ => {}
            }
        }
    }

    /// Sleeps until there is output, a signal or a request to stop, and handles that.
    fn wait(&mut self, timeout: PollTimeout) {
        let sources = [
            Some(self.signals.as_fd()),
            (!self.stopping).then(|| self.coordinator.as_fd()),
            self.output.as_ref().map(AsFd::as_fd),
        ];
        let mut polled = Vec::from_iter(
            (sources.iter().flatten()).map(|&fd| PollFd::new(fd, PollFlags::POLLIN)),
        );
        // After EINTR the signal's byte is waiting for the next call.
        let _ = poll(&mut polled, timeout);
        let is_ready = |place: usize| polled[place].any() != Some(false);
        if is_ready(0) {
            let _ = (&self.signals).read(&mut [0; 64]);
        }
        // Relaxed: the handler runs on this thread, and the flag guards no other data.
        self.stopping =
            self.stopping || is_ready(1) || self.signalled_to_stop.load(Ordering::Relaxed);
        self.copy_output();
    }

    fn copy_output(&mut self) {
        let mut buffer = [0; 64 << 10];
        let Some(output) = &mut self.output else {
            return;
        };
        match (output.read(&mut buffer), &mut self.log) {
            (Ok(0), _) => self.output = None,
            (Ok(length), Some(log)) => log.append(&buffer[..length]),
            _ => {}
        }
    }

    /// Sends SIGTERM, and later SIGKILL, until no descendant is left. With no children there can
    /// be no descendants, so the usual case does not read `/proc`.
    fn end_descendants(&mut self) -> Result<()> {
        let (started, mut asked) = (Instant::now(), HashSet::new());
        while self.reap() {
            let mut left = table::descendants();
            if left.is_empty() {
                // `/proc` does not show them, so only the command's own group can be reached.
                let _ = killpg(self.command, Signal::SIGKILL);
                self.wait(RESCAN.into());
                ensure!(
                    started.elapsed() < GRACE,
                    "the command left processes behind that /proc does not show"
                );
                continue;
            }
            left.retain(|process| self.stopping || !process.has_variable(SHARED_SERVER));
            if left.is_empty() {
                break;
            }
            if started.elapsed() < GRACE {
                // A process may start others to clean up after SIGTERM. They get none, unless orphaned.
                let first_round = asked.is_empty();
                for process in &left {
                    if (first_round || process.parent == getpid()) && asked.insert(process.id) {
                        let _ = kill(process.id, Signal::SIGTERM);
                        let _ = kill(process.id, Signal::SIGCONT);
                    }
                }
            } else {
                let is_killed = |process: &&ProcessInfo| {
                    kill(process.id, Signal::SIGKILL) != Err(nix::Error::EPERM)
                };
                let killed = left.iter().filter(is_killed).count();
                ensure!(
                    killed > 0 && started.elapsed() < GIVE_UP,
                    "the command left `{}` running as process {}, and it cannot be killed; \
                     end it, and have the command stop what it starts",
                    left[0].name,
                    left[0].id
                );
            }
            self.wait(RESCAN.into());
        }
        Ok(())
    }
}
