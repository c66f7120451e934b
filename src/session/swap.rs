//! Serves stored objects without starting a compiler for each, which is most of what serving costs.
//!
//! An object is swapped in place and keeps its time, so the build tool sees no change; the products
//! are moved aside instead, so that it links them again. That is right only if nothing else depends
//! on the object. So a job is swapped only after a build that redid it was seen to write nothing
//! after that but jobs' outputs and products, or after Ninja has cleared what else it wrote.
//! Nothing is swapped for a test that makes files of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::ModulePlan;

use super::libraries::Objects;
use super::open_build::Order;
use super::tree::{JobState, Jobs};
use super::{Mode, Session, ninja, products};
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
        ([trigger], Some(object)) if trigger == object && job.receipt.tool == Some(Tool::Clang) => {
            Some(object)
        }
        _ => None,
    }
}

/// What automake's tests and CTest write, or a crash leaves.
fn is_test_log(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end == "log" || end == "trs")
        || path
            .parent()
            .is_some_and(|folder| folder.ends_with("Testing/Temporary"))
        || path.file_stem().is_some_and(|stem| stem == "core")
            && (path.extension()).is_none_or(|end| end.to_string_lossy().parse::<u32>().is_ok())
}

impl Session {
    /// Learns from the open build, which redid `redone` and has ended well.
    pub(super) fn learn_swaps(&mut self, redone: &Jobs) {
        let (Some(open), Mode::Run) = (&self.state.open, self.state.setup.mode) else {
            return;
        };
        let (began, tree) = (open.began, &self.state.tree);
        let new = tree.among(redone).filter_map(|job| {
            let is_new = !job.in_test && !tree.swaps.safe.contains(&job.receipt.job);
            Some((job.receipt.job, object(job).filter(|_| is_new)?))
        });
        let new: Vec<_> = new.collect();
        if new.len() < WORTHWHILE || tree.swaps.test_builds == Some(true) {
            return;
        }
        let outputs: BTreeSet<_> = tree
            .among(redone)
            .flat_map(|job| job.receipt.stored.iter().chain(&job.receipt.triggers))
            .collect();
        let is_bookkeeping = |path: &Path| {
            path.file_stem()
                .is_some_and(|stem| BOOKKEEPING.iter().any(|name| stem == *name))
        };
        let (linked, others): (BTreeSet<_>, BTreeSet<_>) =
            products::written(&self.roots(), self.folder.path(), began)
                .filter(|path| !outputs.contains(path) && !is_bookkeeping(path))
                .partition(|path| products::is_linked(path));
        let time = |path: &Path| files::stamp(path).map(|(_, time)| time);
        let last_other = others.iter().filter_map(|path| time(path)).max();
        let names = new
            .iter()
            .filter_map(|(_, object)| object.file_name())
            .collect();
        let mut cleared = HashMap::new();
        let mut is_cleared = |job| {
            let ask = |cwd: &PathBuf| ninja::cleared_until(cwd, &others, &names);
            Some(
                *cleared
                    .entry(self.command(job)?.cwd)
                    .or_insert_with_key(ask)
                    >= last_other,
            )
        };
        let safe = (new.iter())
            .filter(|&&(job, object)| time(object) > last_other || is_cleared(job) == Some(true));
        let safe: Vec<_> = safe.map(|&(job, _)| job).collect();
        if linked.is_empty() || safe.is_empty() {
            return;
        }
        let tree = &mut self.state.tree;
        let objects = Objects::of(tree.jobs.values());
        tree.swaps.safe.extend(safe);
        for path in linked {
            match objects.jobs_in(&path) {
                Some(jobs) => drop(tree.swaps.libraries.insert(path, jobs)),
                None => drop(tree.swaps.products.insert(path)),
            }
        }
    }

    /// Learns from a test that started at `began`.
    pub(super) fn watch_test(&mut self, began: SystemTime, passed: bool) {
        let builds = products::written(&self.roots(), self.folder.path(), began)
            .any(|path| !is_test_log(&path));
        let swaps = &mut self.state.tree.swaps;
        swaps.test_builds = (builds || passed).then_some(builds);
        swaps.safe.retain(|_| !builds);
    }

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
        for id in jobs {
            let Some((job, object)) = tree.jobs.get(&id).and_then(|job| Some((job, object(job)?)))
            else {
                continue;
            };
            let shelf = Shelf::open(&self.folder, job.receipt.command)?;
            let wanted = |modules: &[_]| {
                Wanted::of(modules, order.exact, |module| {
                    Ok(ModulePlan::decode(&encoded, module)?)
                })
            };
            if let Some(variant) = shelf.index.find(wanted)?
                && shelf.swap(variant, object)?
            {
                let mut receipt = job.receipt.clone();
                receipt.serve(variant);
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
