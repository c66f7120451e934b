//! Serves stored objects without starting a compiler for each, which is most of what serving costs.
//!
//! An object is swapped in place and keeps its time, so the build tool sees no change; the products
//! are moved aside instead, so that it links them again. That is right only if nothing else depends
//! on the object, which [`learn`] finds out.

mod learn;
mod libraries;
mod ninja;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Session;
use super::open_build::Order;
use super::tree::{JobState, Jobs};
use crate::cache::{CacheEntry, Checked};
use crate::compilers;
use crate::files;
use crate::model::Wanted;
use libraries::Objects;

/// Fewer jobs are served by the launcher sooner than the tree is walked and all is linked again.
const WORTHWHILE: usize = 8;

/// What is known of swapping in one tree.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Swaps {
    /// The jobs that may be swapped.
    safe: Jobs,
    /// All that depends on them, but for `libraries`.
    products: BTreeSet<PathBuf>,
    /// Whether an object was swapped since those were last linked.
    unlinked: bool,
    /// The products that are rewritten instead, and the jobs of their members.
    #[serde(default)]
    libraries: BTreeMap<PathBuf, Jobs>,
    /// Whether the test makes files in the tree, which a swap might leave stale. `None` until it
    /// has, or has passed: one that fails may have stopped short of them.
    #[serde(default)]
    test_builds: Option<bool>,
}

impl Swaps {
    /// What the next build must be made to link again.
    pub fn outdated(&self) -> impl Iterator<Item = &PathBuf> {
        self.products.iter().filter(|_| self.unlinked)
    }

    /// Leaves the libraries to the build from here on, since our bytes may not be its `ar`'s.
    pub fn hand_back_libraries(&mut self) {
        self.unlinked |= !self.libraries.is_empty();
        (self.products).extend(std::mem::take(&mut self.libraries).into_keys());
    }

    /// Whether [`Session::watch_test`] has more to learn.
    pub fn watches_test(&self) -> bool {
        self.test_builds.is_none()
    }

    fn is_worthwhile(&self, jobs: usize) -> bool {
        // Each job would have had some product linked anyway.
        jobs >= WORTHWHILE || (jobs > 0 && jobs + 1 >= self.products.len())
    }
}

/// The one object that the job writes for the build.
fn object(job: &JobState) -> Option<&Path> {
    match (&job.receipt.triggers[..], job.receipt.stored.first()) {
        ([trigger], Some(object))
            if trigger == object
                && (job.receipt.tool).is_some_and(|tool| compilers::of(tool).writes_objects()) =>
        {
            Some(object)
        }
        _ => None,
    }
}

impl Session {
    /// Swaps those of `stale` that can be, and takes them out of it.
    pub(super) fn swap(&mut self, order: Order, stale: &mut Jobs) -> Result<()> {
        let tree = &mut self.state.tree;
        let mut jobs = &*stale & &tree.swaps.safe;
        jobs.retain(|id| order.tweak.is_none_or(|tweak| tweak.job != *id));
        // What one job compiles may be another's output.
        let read = self.sources.names();
        let is_read = |job| object(job)?.file_name().filter(|name| read.contains(name));
        jobs.retain(|id| tree.jobs.get(id).and_then(is_read).is_none());
        if !tree.swaps.is_worthwhile(jobs.len()) && !tree.swaps.unlinked {
            return Ok(());
        }
        // A swap leaves no other trace, so a kill in the middle must find this one.
        tree.update(&jobs, |job| job.doubtful = true);
        tree.tainted_since.get_or_insert(files::now());
        let (encoded, outdated) = (
            order.plan.encode(),
            std::mem::replace(&mut tree.swaps.unlinked, true),
        );
        self.state.save(&self.folder)?;

        let (tree, mut swapped) = (&mut self.state.tree, Jobs::new());
        let mut checked = Checked::default();
        for id in jobs {
            let Some((job, object)) = tree.jobs.get(&id).and_then(|job| Some((job, object(job)?)))
            else {
                continue;
            };
            let shelf = CacheEntry::open(&self.folder, job.receipt.command, &mut checked)?;
            let wanted = |modules: &[_]| Wanted::under(&encoded, modules, order.fidelity);
            if let Some(variant) = shelf.index.find(wanted)?
                && shelf.swap(variant, object)?
            {
                let mut receipt = job.receipt.clone();
                variant.describe(&mut receipt, &job.receipt.stored);
                tree.accept(receipt, false);
                stale.remove(&id);
                swapped.insert(id);
            }
        }
        for (library, members) in std::mem::take(&mut tree.swaps.libraries) {
            let changed = &members & &swapped;
            if changed.is_empty() || Objects::of(tree.among(&changed)).put_in(&library).is_ok() {
                tree.swaps.libraries.insert(library, members);
            } else {
                tree.swaps.products.insert(library);
            }
        }
        tree.stamp();
        tree.swaps.unlinked = outdated || !swapped.is_empty();
        tree.built &= !tree.swaps.unlinked;
        Ok(())
    }

    /// After a build that ended well: whether it linked all that the swaps outdated. If it did not,
    /// the swapped jobs are left for the build to redo.
    pub(super) fn swaps_held(&mut self) -> bool {
        let tree = &mut self.state.tree;
        let held = tree.swaps.outdated().all(|path| path.exists());
        if !held {
            let safe = std::mem::take(&mut tree.swaps.safe);
            tree.update(&safe, |job| job.doubtful = true);
            tree.swaps.products.clear();
            tree.swaps.libraries.clear();
        }
        tree.swaps.unlinked = false;
        held
    }
}
