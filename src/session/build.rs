//! Makes the tree obey a plan: it builds, checks that every stale job was redone, and tries harder
//! where one was not.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use shmbisect_client::JobId;

use super::open_build::{Collected, Order};
use super::tree::{Effort, Jobs};
use super::{Session, products};
use crate::files;
use crate::launch::Job;
use crate::model::{FailureKind, JobEnd};

/// How a build failed.
#[derive(Clone, Copy)]
pub struct BuildFailure {
    pub way: FailureKind,
    /// The job to blame, if one failed.
    pub job: Option<JobId>,
}

impl Collected {
    /// The job that best explains a build that failed in this way.
    pub fn blame(&self, way: FailureKind) -> BuildFailure {
        let ended = |wanted: JobEnd| {
            self.unfinished
                .iter()
                .filter(|(_, end)| *end == wanted)
                .map(|&(job, _)| job)
                .min()
        };
        match (way, ended(JobEnd::Crashed)) {
            (FailureKind::Hang, _) => BuildFailure {
                way,
                job: ended(JobEnd::Running),
            },
            (_, Some(job)) => BuildFailure {
                way: FailureKind::Signal,
                job: Some(job),
            },
            _ => BuildFailure {
                way,
                job: ended(JobEnd::Failed),
            },
        }
    }
}

impl Session {
    /// Builds until the tree obeys `order`. The build stays open, for the test.
    pub(super) fn build(
        &mut self,
        order: Order,
        at_least: Effort,
        log: &Path,
    ) -> Result<Option<BuildFailure>> {
        let mut effort = at_least;
        // The first failure becomes the symptom, so a mishap must not pass for it. sccache, for
        // one, can fail when two jobs start its server at once.
        let mut doubts = self.log.lines().is_empty() && self.state.setup.test.is_some();
        loop {
            self.close_build()?;
            let mut stale = self.stale(order);
            self.resume(order, &stale)?;
            self.swap(order, &mut stale)?;
            effort = effort.max(self.state.tree.effort(&stale));
            self.open_build(order, &stale, effort)?;
            let only_the_test_changes = self.state.tree.among(&stale).all(|job| job.in_test);
            if self.state.tree.built && only_the_test_changes && effort == Effort::Outputs {
                return Ok(None);
            }
            let ending = self.run_build(log, true)?;
            let collected = self.collect(false)?;
            if let Some(way) = ending.way() {
                let failure = collected.blame(way);
                if way == FailureKind::Exit && failure.job.is_none() && std::mem::take(&mut doubts)
                {
                    continue;
                }
                return Ok(Some(failure));
            }
            // A job that fails in a build that does not is a test of the compiler.
            collected
                .unfinished
                .iter()
                .for_each(|(job, _)| drop(self.state.tree.jobs.remove(job)));
            if !self.swaps_held() {
                continue;
            }
            self.state.tree.built = true;

            let missing = self.awaited(false);
            if missing.is_empty()
                && (!collected.changed || effort > Effort::Outputs || self.relinked())
            {
                if effort == Effort::Outputs {
                    self.learn_swaps(&collected.jobs);
                }
                return Ok(None);
            }
            if missing.is_empty() {
                // The build does not link when these change, so next time it is made to at once.
                self.state
                    .tree
                    .update(&stale, |job| job.effort = Effort::Products);
            }
            match self.try_harder(effort, &missing) {
                Some(more) => effort = more,
                None => return Ok(None),
            }
        }
    }

    /// The next thing to try for jobs that were not redone. With none left, they are out of reach.
    pub(super) fn try_harder(&mut self, effort: Effort, missing: &Jobs) -> Option<Effort> {
        let tree = &mut self.state.tree;
        // Jobs that only an earlier search saw are no part of this build.
        let before = tree.jobs.len();
        tree.jobs
            .retain(|id, job| !(missing.contains(id) && job.receipt.name.is_empty()));
        if !missing.is_empty() && before - tree.jobs.len() == missing.len() {
            return None;
        }
        let more = match effort {
            Effort::Outputs => Some(Effort::Products),
            Effort::Products if self.state.setup.clean.is_some() => Some(Effort::Clean),
            _ => None,
        };
        tree.update(missing, |job| match more {
            Some(effort) => job.effort = effort,
            None => job.out_of_reach = true,
        });
        more
    }

    /// Whether the open build linked anything, if it has anything to link.
    pub(super) fn relinked(&self) -> bool {
        let (Some(open), Some(products)) = (&self.state.open, &self.state.tree.products) else {
            return true;
        };
        products.is_empty()
            || products
                .iter()
                .any(|path| products::written_since(path, open.began))
    }

    /// Notes what the builds so far have linked.
    pub(super) fn find_products(&mut self) {
        let roots = self.roots();
        let written = products::written(&roots, self.folder.path(), self.state.started);
        (self.state.tree.products.get_or_insert_default())
            .extend(written.filter(|path| products::is_linked(path)));
    }

    /// The folders that builds write in.
    pub(super) fn roots(&self) -> BTreeSet<PathBuf> {
        let commands = (self.state.tree.jobs.keys()).filter_map(|&job| self.command(job));
        let roots = commands
            .filter(|job| crate::compilers::of(job.tool).runs_in_build_folder())
            .map(|job| job.cwd);
        roots.chain([self.state.setup.root.clone()]).collect()
    }

    pub(super) fn command(&self, job: JobId) -> Option<Job> {
        files::load(&self.folder.command(job)).ok()?
    }
}
