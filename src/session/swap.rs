//! Serves stored objects without starting a compiler for each, which is most of what serving costs.
//!
//! An object is swapped in place and keeps its time, so the build tool sees no change; the products
//! are moved aside instead, so that it links them again. That is right only if nothing else depends
//! on the object. So a job is swapped only after a build that redid it was seen to write nothing
//! but jobs' outputs and products.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::ModulePlan;

use super::open_build::Order;
use super::tree::{JobState, Jobs};
use super::{Mode, Session, products};
use crate::files;
use crate::launch::{Shelf, Wanted};
use crate::report::Tool;

/// Fewer jobs are served by the launcher sooner than the tree is walked and all is linked again.
const WORTHWHILE: usize = 8;

/// What ninja and CMake write for themselves in any build.
const BOOKKEEPING: &[&str] = &[".ninja_deps", ".ninja_log", "compiler_depend"];

/// What is known of swapping in one tree.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Swaps {
    /// The jobs that may be swapped.
    safe: Jobs,
    /// All that depends on them.
    products: BTreeSet<PathBuf>,
    /// Whether an object was swapped since those were last linked.
    unlinked: bool,
}

impl Swaps {
    /// What the next build must be made to link again.
    pub fn outdated(&self) -> impl Iterator<Item = &PathBuf> {
        self.products.iter().filter(|_| self.unlinked)
    }
}

/// The one object that the job writes for the build.
fn object(job: &JobState) -> Option<&Path> {
    match (&job.receipt.triggers[..], job.receipt.stored.first()) {
        ([trigger], Some(object)) if trigger == object && job.receipt.tool == Some(Tool::Clang) => {
            Some(object)
        }
        _ => None,
    }
}

impl Session {
    /// Learns from the open build, which redid `redone` and has ended well.
    pub(super) fn learn_swaps(&mut self, redone: &Jobs) {
        let tree = &self.state.tree;
        let candidates = tree
            .among(redone)
            .filter(|job| object(job).is_some() && !job.in_test && !job.out_of_reach);
        let new: Jobs = candidates
            .map(|job| job.receipt.job)
            .filter(|job| !tree.swaps.safe.contains(job))
            .collect();
        let (Some(open), Some(products), Mode::Run) =
            (&self.state.open, &tree.products, self.state.setup.mode)
        else {
            return;
        };
        if new.len() < WORTHWHILE {
            return;
        }
        let outputs: BTreeSet<_> = tree
            .among(redone)
            .flat_map(|job| &job.receipt.stored)
            .collect();
        let is_bookkeeping = |path: &Path| {
            path.file_stem()
                .is_some_and(|stem| BOOKKEEPING.iter().any(|name| stem == *name))
        };
        let written = products::written(&tree.roots, self.folder.path(), open.began);
        let (linked, others): (Vec<_>, Vec<_>) = written.partition(|path| products.contains(path));
        if !linked.is_empty()
            && others
                .iter()
                .all(|path| outputs.contains(path) || is_bookkeeping(path))
        {
            self.state.tree.swaps.safe.extend(new);
            self.state.tree.swaps.products.extend(linked);
        }
    }

    /// Swaps those of `stale` that can be, and takes them out of it.
    pub(super) fn swap(&mut self, order: Order, stale: &mut Jobs) -> Result<()> {
        let tree = &mut self.state.tree;
        let mut jobs = &*stale & &tree.swaps.safe;
        jobs.retain(|id| order.tweak.is_none_or(|tweak| tweak.job != *id));
        if jobs.len() < WORTHWHILE && !tree.swaps.unlinked {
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

        let (tree, before) = (&mut self.state.tree, stale.len());
        for id in jobs {
            let Some((job, object)) = tree.jobs.get(&id).and_then(|job| Some((job, object(job)?)))
            else {
                continue;
            };
            let shelf = Shelf::open(self.folder.shelf(job.receipt.command))?;
            let wanted = |modules: &[_]| {
                Wanted::of(modules, order.exact, |module| {
                    Ok(ModulePlan::decode(&encoded, module)?)
                })
            };
            if let Some(variant) = shelf.find(wanted)?
                && shelf.swap(variant, object)?
            {
                let mut receipt = job.receipt.clone();
                receipt.serve(variant);
                tree.accept(receipt, false);
                stale.remove(&id);
            }
        }
        tree.stamp();
        tree.swaps.unlinked = outdated || stale.len() < before;
        tree.built &= !tree.swaps.unlinked;
        Ok(())
    }

    /// After a build that ended well: whether it linked all that the swaps outdated. If it did not,
    /// the swapped jobs are left for the build to redo.
    pub(super) fn swaps_held(&mut self) -> bool {
        let tree = &mut self.state.tree;
        let held = tree.swaps.outdated().all(|path| path.exists());
        if !held {
            let safe = std::mem::take(&mut tree.swaps).safe;
            tree.update(&safe, |job| job.doubtful = true);
        }
        tree.swaps.unlinked = false;
        held
    }
}
