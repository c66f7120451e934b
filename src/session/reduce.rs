//! `reduce`: goes back to the tree of a finished search, to shrink its reproducer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::watchdog::Watchdog;
use super::{Log, Mode, Session, Sources, state};
use crate::report::{Reduction, Report};

impl Session {
    /// Shrinks the reproducer of the last report's bug of this number, and restores the tree.
    pub fn reduce(&mut self, bug: u32, max_time: Option<Duration>) -> Result<String> {
        let out = self.workspace.out().clone();
        let reduction = Reduction::of(&Report::load(out.path())?, bug, out.path())?;
        let (folder, state) = (&self.workspace.folder, &mut self.workspace.state);
        ensure!(
            matches!(state.setup.mode, Mode::Idle | Mode::Reduce) && state.setup.build.is_some(),
            "another command has used this folder since the report was written; finish `shmbisect run` first"
        );
        (self.log, self.sources) = (Log::load(folder)?, Sources::load(folder)?);
        if let Some(changed) = self.sources.changed().first() {
            anyhow::bail!(
                "{} has changed since the search; run it again",
                changed.display()
            );
        }
        ensure!(
            self.log.symptom().is_some(),
            "the search's log is gone; run it again"
        );
        (state.setup.mode, state.environment) = (Mode::Reduce, state::environment());
        // The search has seen what the test runs.
        self.has_watched = true;
        folder.create()?;
        self.workspace.save()?;

        let _watchdog = Watchdog::start(&out)?;
        self.workspace
            .supervisor
            .stop_at(max_time.map(|limit| Instant::now() + limit));
        self.progress.activity("Reducing");
        let reduced = self
            .workspace
            .group()
            .and_then(|group| reduction.run(self, &group));
        self.workspace.supervisor.stop_at(None);
        let restored = self.workspace.reset(&mut self.progress);
        self.progress.idle();
        restored.context("the tree is not restored; run `shmbisect reset`")?;
        reduced
    }
}
