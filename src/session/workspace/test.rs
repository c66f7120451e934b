//! Runs the test, which takes a proof that the tree holds the trial's code.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracing::debug;

use super::Workspace;
use crate::files;
use crate::model::{Hints, Phase};
use crate::process::Ending;
use crate::session::disk::{roots, walk};
use crate::session::watch::{self, Mapped};
use crate::tree::{Author, ChangedFile, FailedJob, FileKind, Proof, SymbolMatch};

/// One run of the test.
pub struct TestRun {
    pub ending: Ending,
    pub took: Duration,
    /// The jobs that it ran and that did not end well.
    pub failed: Vec<FailedJob>,
}

impl Workspace {
    fn test_line(&mut self) -> Result<String> {
        self.state.cost.tests += 1;
        self.state
            .setup
            .test
            .clone()
            .context("there is no test command")
    }

    /// Runs the test, and tells the model what that compiled and wrote.
    pub fn test(&mut self, _: &Proof, limit: Duration, log: &str) -> Result<TestRun> {
        let line = self.test_line()?;
        let began = (self.test_builds != Some(false)).then(files::next_tick);
        let started = Instant::now();
        let ending = self.run_attached(Phase::Test, (&line, self.shell(&line)?), log, |age| {
            age > limit
        })?;
        let took = started.elapsed().min(limit);
        let activity = self.take_in(Author::Test, began)?;
        if !activity.written.iter().all(|path| is_test_log(path)) {
            self.test_builds = Some(true);
        } else if ending.way().is_none() {
            self.test_builds.get_or_insert(false);
        }
        Ok(TestRun {
            ending,
            took,
            failed: activity.failed,
        })
    }

    /// Runs the test again, only to see what it runs, and tells the model. If it `wants_hints`, the
    /// test's functions are watched too.
    pub fn watch_test(&mut self, _: &Proof, limit: Duration, wants_hints: bool) -> Result<Hints> {
        let (line, list) = (self.test_line()?, self.folder.work().join("mapped.jsonl"));
        let hints = self.folder.work().join("hints.json");
        files::if_present(fs_err::remove_file(&hints))?;
        let command = watch::command(&line, &list, wants_hints.then_some(&hints))?;
        let began = files::now();
        self.run_attached(Phase::Test, (&line, command), "watch.log", |age| {
            age > limit
        })?;
        self.take_in(
            Author::Test,
            (self.test_builds == Some(true)).then_some(began),
        )?;
        self.state.watched = watch::read(&list)?;
        self.admit_watched()?;
        Ok(files::load(&hints)?.unwrap_or_default())
    }

    /// Keeps, of the files that the test mapped, the programs and libraries that are not the system's.
    /// Tells the model of those that the build has made.
    pub fn admit_watched(&mut self) -> Result<()> {
        let is_ours = |path: &PathBuf| {
            self.state.tree.knows(path) || !roots::is_system(path) || self.is_new(path)
        };
        let paths = Mapped::from_iter(self.state.watched.iter().flatten().cloned());
        let paths = Vec::from_iter(paths.into_iter().filter(is_ours));
        self.scanner.forget(&paths);
        let mut changed_files = self.scanner.among(&paths, &self.state.owners);
        changed_files
            .retain(|it| (it.content.as_ref()).is_some_and(|it| it.kind == FileKind::Program));
        let programs = Mapped::from_iter(changed_files.iter().map(|it| it.path.clone()));
        for mapped in &mut self.state.watched {
            mapped.retain(|path| programs.contains(path));
        }
        debug!("the test ran {programs:?}");

        self.admit_tested(changed_files)?;
        self.state.tree.note_tested(programs);
        Ok(())
    }

    /// Tells the model of the programs that the build made, wherever the test found them.
    fn admit_tested(&mut self, mut changed_files: Vec<ChangedFile>) -> Result<()> {
        let tree = &self.state.tree;
        let mut has_ours = changed_files.iter().any(|it| tree.knows(&it.path));
        changed_files.retain(|it| !tree.knows(&it.path));
        for changed in &mut changed_files {
            if self.is_new(&changed.path) {
                changed.symbols = self
                    .scanner
                    .match_symbols(&changed.path, tree, &self.folder);
            }
            has_ours |= changed.symbols == SymbolMatch::Jobs;
        }
        // A stripped program shows nothing. If the build wrote it and the test runs no other of
        // the build's, it is the program under test.
        for changed in changed_files
            .iter_mut()
            .filter(|it| it.symbols == SymbolMatch::Absent && !has_ours)
        {
            changed.symbols = SymbolMatch::Jobs;
        }
        self.state.tree.see(changed_files, Author::Unknown);
        Ok(())
    }

    /// Whether the file was written since the search began.
    pub fn is_new(&self, path: &Path) -> bool {
        (path.metadata()).is_ok_and(|found| walk::changed_at(&found) >= self.state.started)
            && (self.state.tree.knows(path) || !self.state.not_remade.contains(path))
    }
}

/// What automake's tests and CTest write, or a crash leaves.
fn is_test_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_core = |pid: &str| pid.parse::<u32>().is_ok();
    name.ends_with(".log")
        || name.ends_with(".trs")
        || path.with_file_name("").ends_with("Testing/Temporary")
        || name == "core"
        || name.strip_prefix("core.").is_some_and(is_core)
}
