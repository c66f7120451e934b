//! Runs the user's clean, build and test commands.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{Session, limits};
use crate::files;
use crate::process::{self, Ending};

impl Session {
    pub(super) fn clean(&mut self) -> Result<()> {
        let Some(command) = self.state.setup.clean.clone() else {
            return Ok(());
        };
        self.state.tree.built = false;
        // Elsewhere than in the folder, which the command may remove.
        let log = tempfile::NamedTempFile::new()?;
        if self
            .run_command(&command, log.path(), false, |_| false)?
            .way()
            .is_some()
        {
            bail!(
                "the clean command `{command}` failed:\n{}",
                tail(log.path())
            );
        }
        Ok(())
    }

    pub(super) fn run_build(&mut self, log: &Path, attached: bool) -> Result<Ending> {
        let command = self
            .state
            .setup
            .build
            .clone()
            .context("there is no build command")?;
        let limit = limits::build(&self.state.setup, &self.log).filter(|_| attached);
        // Each job touches this folder as it starts and as it ends.
        let receipts = self.folder.receipts(self.state.builds);
        let quiet_for = || {
            receipts
                .metadata()
                .and_then(|found| found.modified())
                .ok()?
                .elapsed()
                .ok()
        };
        let overdue = |age| limit.is_some_and(|limit| age > limit && quiet_for() > Some(limit));
        self.state.cost.builds += 1;
        self.state.tree.built = false;
        self.run_command(&command, log, attached, overdue)
    }

    pub(super) fn run_test(&mut self, limit: Duration, log: &Path) -> Result<(Ending, Duration)> {
        let command = self
            .state
            .setup
            .test
            .clone()
            .context("there is no test command")?;
        self.state.cost.tests += 1;
        let began = self.state.tree.swaps.watches_test().then(files::next_tick);
        let started = Instant::now();
        let ending = self.run_command(&command, log, true, |age| age > limit)?;
        let took = started.elapsed().min(limit);
        if let Some(began) = began {
            self.watch_test(began, ending.way().is_none());
        }
        Ok((ending, took))
    }

    fn run_command(
        &mut self,
        line: &str,
        log: &Path,
        attached: bool,
        overdue: impl Fn(Duration) -> bool,
    ) -> Result<Ending> {
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(log)?
            .into_file();
        writeln!(file, "$ {line}")?;
        let mut command = process::shell(line);
        command.current_dir(&self.state.setup.root);
        if attached {
            self.environment()?.apply(&mut command);
        }
        let ending = self
            .supervisor
            .run(&mut command, log, &self.lock, overdue)?;
        match ending {
            Ending::Status(status) => writeln!(file, "[{status}]")?,
            Ending::Hang => writeln!(file, "[timed out]")?,
        }
        Ok(ending)
    }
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
