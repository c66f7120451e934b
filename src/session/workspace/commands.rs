//! Runs the user's commands, and keeps the output folder from being lost to them.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Workspace;
use crate::attach::sccache;
use crate::model::{FailureKind, Phase};
use crate::process::{self, Ending};
use crate::progress::Meter;
use crate::session::{debug_log, disk::lock};
use crate::tree::Author;

/// How many times the usual stack a sanitizer gets. With the usual one, PCRE2's tests overflow under
/// each of them.
const SANITIZED_STACK: u64 = 8;

/// A command removed the output folder, and with it the results of its jobs. The session has moved
/// out of its reach, so the trial can be run again.
#[derive(Debug, thiserror::Error)]
#[error("the command removed the output folder; give an --out that it does not reach")]
pub struct FolderMoved;

impl Workspace {
    /// Runs the clean command, if there is one.
    pub fn clean(&mut self) -> Result<()> {
        let Some(line) = self.state.setup.clean.clone() else {
            return Ok(());
        };
        self.is_built = false;
        if let Some(shortcuts) = &self.shortcuts {
            shortcuts.stop();
        }
        // Elsewhere than in the folder, which the command may remove.
        let log = tempfile::NamedTempFile::new()?;
        self.back_up(true)?;
        let ending = self.run(&mut process::shell(&line), log.path(), |_| false);
        if !self.has_moved() && self.backup.misses_any(&self.out) {
            if !self.out.lock().exists() {
                self.lock = lock::take_own_folder(&self.out)?;
            }
            self.backup.put_back(&self.out)?;
            self.folder.create()?;
        }
        self.look(Author::Unknown, &[]);
        if ending?.way().is_some() {
            bail!("the clean command `{line}` failed:\n{}", tail(log.path()));
        }
        Ok(())
    }

    /// The command for the user's build or test.
    pub(super) fn shell(&self, line: &str) -> Result<Command> {
        match self.tweak.is_sanitized {
            true => process::shell_with_more_stack(line, SANITIZED_STACK),
            false => Ok(process::shell(line)),
        }
    }

    /// Runs a build or a test, attached. `line` is what the log of this name calls it.
    pub(super) fn run_attached(
        &mut self,
        phase: Phase,
        (line, mut command): (&str, Command),
        log: &str,
        overdue: impl Fn(Duration) -> bool,
    ) -> Result<Ending> {
        let log = self.folder.logs().join(log);
        self.environment()?.apply(&mut command);
        command.envs(&self.tweak.variables);
        let ending = self.run_logged(phase, (line, &mut command), &log, &overdue)?;
        let is_mishap = ending.way() == Some(FailureKind::Exit)
            && last_output(&log, line).is_some_and(|(it, _)| sccache::lost_race_for_server(&it));
        match is_mishap {
            true => self.run_logged(phase, (line, &mut command), &log, &overdue),
            false => Ok(ending),
        }
    }

    fn run_logged(
        &mut self,
        phase: Phase,
        (line, command): (&str, &mut Command),
        log: &Path,
        overdue: impl Fn(Duration) -> bool,
    ) -> Result<Ending> {
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(log)?;
        writeln!(file, "$ {line}")?;
        let meter = self.meter(phase, log);
        let overdue = |age| {
            meter.tick(age);
            overdue(age)
        };
        let ending = self.guarding_folder(|workspace| workspace.run(command, log, overdue))?;
        match ending {
            Ending::Status(status) => writeln!(file, "[{status}]")?,
            Ending::Hang => writeln!(file, "[timed out]")?,
        }
        Ok(ending)
    }

    /// Runs a shell line of our own, with a new log of this name. Says whether it succeeded, and what
    /// it printed.
    pub fn run_unattached(&self, line: &str, log: &str, limit: Duration) -> Result<(bool, String)> {
        let log = self.folder.logs().join(log);
        fs_err::write(&log, "")?;
        let ending = self.run(&mut process::shell(line), &log, |age| age > limit)?;
        let output = String::from_utf8_lossy_owned(fs_err::read(log)?);
        Ok((ending.way().is_none(), output))
    }

    fn meter(&self, phase: Phase, log: &Path) -> Meter {
        let stale = self.state.tree.jobs().filter(|job| !job.is_current());
        let jobs = match phase {
            Phase::Build => stale.count() + self.candidate_count(),
            Phase::Test => 0,
        };
        let results = self.folder.results(self.state.builds);
        Meter::new(&self.display, phase, log.to_owned(), results, jobs)
    }

    /// Does work that may remove the output folder. If it does, the error is [`FolderMoved`].
    pub fn guarding_folder<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.back_up(false)?;
        let result = work(self);
        if self.has_moved() || (self.out.lock().exists() && self.out.state().exists()) {
            return result;
        }
        self.shortcuts = None;
        self.folder = self.backup.folder().clone();
        self.lock = lock::take_own_folder(&self.folder)?;
        self.folder.create()?;
        debug_log::write_to(&self.folder);
        self.abandon_build()?;
        result.and(Err(FolderMoved.into()))
    }

    fn has_moved(&self) -> bool {
        self.folder.path() != self.out.path()
    }

    fn back_up(&mut self, for_clean: bool) -> Result<()> {
        match self.has_moved() {
            true => Ok(()),
            false => self.backup.update(&self.out, for_clean),
        }
    }

    fn run(
        &self,
        command: &mut Command,
        log: &Path,
        overdue: impl Fn(Duration) -> bool,
    ) -> Result<Ending> {
        command.current_dir(&self.state.setup.root);
        self.supervisor.run(command, log, &self.lock, overdue)
    }
}

/// What the command `line` printed when it last ran, and how it ended.
pub fn last_output(log: &Path, line: &str) -> Option<(String, String)> {
    let text = String::from_utf8_lossy_owned(std::fs::read(log).ok()?);
    let (_, output) = text.rsplit_once(&format!("$ {line}\n"))?;
    let (output, ending) = output.strip_suffix("]\n")?.rsplit_once('[')?;
    Some((output.to_owned(), ending.to_owned()))
}

/// The last lines of a log, indented, for an error message.
pub fn tail(log: &Path) -> String {
    const LINES: usize = 12;
    let bytes = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let shown = text
        .lines()
        .rev()
        .take_while(|line| !line.starts_with("# shmbisect exec"))
        .take(LINES);
    let mut lines: Vec<_> = shown.map(|line| format!("  | {line}")).collect();
    lines.reverse();
    lines.join("\n")
}
