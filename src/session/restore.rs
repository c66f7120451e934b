//! Leaves in the tree only what an ordinary build would put there.

use std::collections::HashSet;
use std::time::SystemTime;

use anyhow::Result;
use shmbisect_client::plan::Plan;

use super::open_build::Order;
use super::tree::{Effort, JobState};
use super::{Mode, Session, aside, products};
use crate::model::Phase;
use crate::{files, names};

impl Session {
    /// Restores the tree, and ends the search.
    pub fn reset(&mut self) -> Result<()> {
        self.restore()?;
        self.state.setup.mode = Mode::Idle;
        self.state.pending = None;
        self.state.save(&self.folder)?;
        files::if_present(fs_err::remove_dir_all(self.folder.work()))?;

        // Only `list` reads records from here on.
        let kept: HashSet<_> = self
            .state
            .tree
            .modules()
            .map(|module| self.folder.record(module.record))
            .collect();
        let records = files::list(&self.folder.records())?;
        Ok(records
            .into_iter()
            .filter(|path| !kept.contains(path))
            .try_for_each(fs_err::remove_file)?)
    }

    /// Restores the tree, and keeps all that is needed to resume.
    pub(super) fn restore(&mut self) -> Result<()> {
        self.expected.clear();
        self.resumer = None;
        self.abandon_build()?;
        if !self.state.is_tainted() {
            return Ok(());
        }
        self.folder.create()?;
        self.state.tree.swaps.hand_back_libraries();
        self.progress.activity("Restoring the tree");
        // An ordinary build that crashes or hangs in a compiler would only do so again.
        let searched = self.state.setup.mode != Mode::Exec;
        let fails = self.log.symptom().is_some_and(|(symptom, _)| {
            searched && symptom.phase == Phase::Build && !symptom.modules.is_empty()
        });
        let began = files::now();
        let rebuilt = self.state.setup.build.is_some() && !fails && self.rebuild()?;
        self.close_build()?;
        let removed = self.take_out_tainted(rebuilt, began)?;
        if removed > 0 {
            let files = names::count(removed, "file");
            self.progress.say(&format!("Took {files} that a plan had touched out of the tree. Your next build makes what is missing."));
        }
        self.progress.idle();
        self.state.tree.tainted_since = None;
        self.state.save(&self.folder)
    }

    /// Builds with everything on, and says whether that worked.
    fn rebuild(&mut self) -> Result<bool> {
        let (log, plan) = (self.folder.logs().join("restore.log"), Plan::default());
        let tree = &self.state.tree;
        if !tree.records_commands() {
            return Ok(self
                .build(Order::exactly(&plan), Effort::Outputs, &log)?
                .is_none());
        }
        // Objects that hold their command line show the hook's options, so no hook may be there.
        let tainted = tree.select(JobState::is_tainted);
        self.open_build(Order::exactly(&plan), &tainted, tree.effort(&tainted))?;
        fs_err::remove_file(self.folder.ticket())?;
        Ok(self.run_build(&log, false)?.way().is_none())
    }

    /// Takes out what no build has replaced, and counts it.
    fn take_out_tainted(&mut self, rebuilt: bool, rebuild_began: SystemTime) -> Result<u64> {
        let tree = &mut self.state.tree;
        let tainted = tree.select(JobState::is_tainted);
        let mut removed = 0;
        for path in tree
            .among(&tainted)
            .flat_map(JobState::triggers)
            .filter(|path| files::is_regular(path))
        {
            fs_err::remove_file(path)?;
            removed += 1;
        }
        if rebuilt && removed == 0 {
            return Ok(0);
        }
        tree.built = false;
        // Other tools wrote what was linked from those outputs, so it is moved and not deleted.
        let since = tree.tainted_since.unwrap_or(self.state.started);
        for path in tree.products.iter().flatten() {
            if products::written_since(path, since)
                && !(rebuilt && products::written_since(path, rebuild_began))
            {
                let kept = self.folder.tainted().join(
                    path.strip_prefix(&self.state.setup.root)
                        .or(path.strip_prefix("/"))?,
                );
                fs_err::create_dir_all(kept.parent().unwrap_or(&kept))?;
                aside::relocate(path, &kept)?;
                removed += 1;
            }
        }
        Ok(removed)
    }
}
