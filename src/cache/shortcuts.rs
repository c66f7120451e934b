//! The one interface to the shortcuts that the coordinator takes before a build.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use shmbisect_client::plan::Plan;

use super::in_place::InPlace;
use super::recompile::{Orders, Recompiler};
use crate::model::Fidelity;
use crate::tree::{Goal, Jobs, Tree};
use crate::{folder::Folder, process::Supervisor};

/// Fills the store from saved bitcode, and puts stored objects in place.
pub struct Shortcuts {
    folder: Folder,
    recompiler: Recompiler,
    in_place: InPlace,
    /// The most jobs that the build was seen to run at once.
    parallelism: usize,
}

impl Shortcuts {
    /// See [`Recompiler::new`].
    pub fn new(folder: Folder, region: PathBuf, tag_request: String, lock: File) -> Self {
        Self {
            recompiler: Recompiler::new(folder.clone(), region, tag_request, lock),
            in_place: InPlace::default(),
            parallelism: 1,
            folder,
        }
    }

    /// Recompiles those of `stale` that the store lacks, and sets idle cores to work on the
    /// `expected` plans. It gives up when no compile has ended for as long as `limit`.
    pub fn recompile(
        &mut self,
        tree: &Tree,
        (goal, stale): (Goal, &Jobs),
        expected: &[Arc<Plan>],
        supervisor: &Supervisor,
        limit: Duration,
    ) -> Result<()> {
        let orders = |plan: Arc<Plan>, fidelity, jobs: &Jobs| {
            let untweaked = jobs
                .iter()
                .filter(|id| goal.tweak.is_none_or(|(it, _)| !it.jobs.contains_key(id)));
            let jobs = untweaked.filter_map(|&id| tree.job(id));
            Orders {
                plan,
                fidelity,
                commands: jobs.map(|job| job.result.command).collect(),
            }
        };
        let later = |plan: &Arc<Plan>| {
            let (fidelity, tweak) = (Fidelity::Any, None);
            let stale = tree.stale_jobs(Goal {
                plan,
                fidelity,
                tweak,
            });
            orders(plan.clone(), fidelity, &stale)
        };
        self.recompiler.set_jobs(self.parallelism);
        self.recompiler.order(
            orders(Arc::new(goal.plan.clone()), goal.fidelity, stale),
            expected.iter().map(later),
        );
        self.recompiler.wait(supervisor, limit)
    }

    /// Puts stored objects in place for those of `stale` where that is safe, and tells the tree.
    /// `read` has the names of the files that jobs read.
    pub fn replace_in_place(
        &mut self,
        tree: &mut Tree,
        (goal, stale): (Goal, &Jobs),
        read: &HashSet<&OsStr>,
    ) -> Result<()> {
        self.in_place.replace(tree, goal, stale, read, &self.folder)
    }

    /// Learns from a build that ran these jobs and wrote these files.
    pub fn learn_from_build(&mut self, tree: &Tree, ran: &Jobs, written: &[PathBuf], passed: bool) {
        let spans = ran.iter().filter_map(|&id| tree.job(id)?.result.span);
        let mut changes = Vec::from_iter(spans.flat_map(|(start, end)| [(start, 1), (end, -1)]));
        changes.sort();
        let mut running = 0_usize;
        for (_, change) in changes {
            running = running.saturating_add_signed(change);
            self.parallelism = self.parallelism.max(running);
        }
        self.in_place.learn_from_build(tree, ran, written, passed);
    }

    /// Ends the compiles that are going on, so that nothing writes to the store.
    pub fn stop(&self) {
        self.recompiler.stop();
    }

    /// How many compiles have begun since the last call, needed or not.
    pub fn take_compiles(&self) -> u64 {
        self.recompiler.take_compiles()
    }
}
