//! Finds out which programs, libraries and functions a test runs, by tracing one run of it.
//!
//! Tracing can change what a test does: a debugger or LeakSanitizer needs ptrace for itself, and a
//! setuid program loses its privileges. So the traced run gives no verdict. If it shows nothing,
//! every file that holds the jobs' code is taken to be tested.

#[cfg_attr(not(target_arch = "x86_64"), path = "no_breakpoints.rs")]
mod breakpoints;
mod maps;

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, atomic::AtomicBool};

use anyhow::{Context, Result};
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::files;
use breakpoints::Breakpoints;

/// The signals that end a test which crashes or hangs.
const FATAL: [i32; 7] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGTERM,
    libc::SIGTRAP,
];

/// The files that one process had mapped.
pub type Mapped = BTreeSet<PathBuf>;

/// The command that runs `line` under [`trace`].
pub fn command(line: &str, list: &Path, hints: Option<&PathBuf>) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("trace").arg(list).args(hints);
    command.args(["--", "sh", "-c", line]);
    Ok(command)
}

/// What [`trace`] wrote. The tracer may have been killed in the middle of its last line.
pub fn read(list: &Path) -> Result<Vec<Mapped>> {
    let text = files::if_present(fs_err::read_to_string(list))?.unwrap_or_default();
    let lines = text
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok());
    Ok(lines.collect())
}

/// Runs `words`, and appends a line to `list` for each distinct set of files that a process maps.
/// At the end it writes what the functions did to `hints`.
pub fn trace(list: &Path, hints: Option<&Path>, words: &[OsString]) -> Result<()> {
    let (program, args) = words.split_first().context("no command was given")?;
    let mut list = fs_err::File::create(list)?;
    // A test that hangs is sent SIGTERM, and what it had mapped is read as it exits.
    signal_hook::flag::register(libc::SIGTERM, Arc::new(AtomicBool::new(false)))?;
    let mut command = Command::new(program);
    // SAFETY: `traceme` is one system call, which is safe between fork and exec.
    unsafe { command.args(args).pre_exec(|| Ok(ptrace::traceme()?)) };
    let first = command
        .spawn()
        .context("cannot trace the test")?
        .id()
        .cast_signed();

    let options = Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    let (mut alive, mut listed) = (HashSet::new(), HashSet::new());
    let mut note = |pid| -> Result<()> {
        let mapped = mapped(pid);
        if listed.insert(mapped.clone()) {
            list.write_all((serde_json::to_string(&mapped)? + "\n").as_bytes())?;
        }
        Ok(())
    };
    let mut breakpoints = hints.map(|_| Breakpoints::default());
    // nix cannot name real-time signals, which threads use, so these two calls are libc's.
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        let pid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL) };
        if pid < 0 || (pid == first && !libc::WIFSTOPPED(status)) {
            // A server that the test started is still running.
            alive.into_iter().try_for_each(note)?;
            let hints = hints.zip(breakpoints);
            return hints.map_or(Ok(()), |(path, it)| files::save(path, &it.into_hints()));
        }
        if !libc::WIFSTOPPED(status) {
            alive.remove(&pid);
            continue;
        }
        let signal = match status >> 16 {
            // The first stop of a process is ptrace's own doing.
            _ if alive.insert(pid) => {
                let _ = ptrace::setoptions(Pid::from_raw(pid), options);
                0
            }
            0 => pass_on(libc::WSTOPSIG(status), Pid::from_raw(pid), &mut breakpoints),
            libc::PTRACE_EVENT_EXEC => {
                breakpoints.as_mut().map(|it| it.arm(Pid::from_raw(pid)));
                note(pid).map(|()| 0)?
            }
            libc::PTRACE_EVENT_EXIT => note(pid).map(|()| 0)?,
            _ => 0,
        };
        // SAFETY: this request reads no memory. It fails only if the process has been killed.
        unsafe { libc::ptrace(libc::PTRACE_CONT, pid, 0_usize, signal as usize) };
    }
}

/// The signal that a thread goes on with: none, if it only came to a breakpoint.
fn pass_on(signal: i32, pid: Pid, breakpoints: &mut Option<Breakpoints>) -> i32 {
    if let Some(breakpoints) = breakpoints {
        if signal == libc::SIGTRAP && breakpoints.step_over(pid).is_some() {
            return 0;
        }
        if FATAL.contains(&signal) {
            breakpoints.note_stack(pid);
        }
    }
    signal
}

/// Any mapping counts, since an emulator does not map its guest's code as executable.
fn mapped(pid: i32) -> Mapped {
    let mappings = maps::of(Pid::from_raw(pid)).into_iter();
    mappings.map(|mapping| mapping.path).collect()
}
