//! Finds out which jobs can be swapped, from what builds and tests write.
//!
//! Whatever is made from an object is written after it. So a job is safe once a build has redone it,
//! and after that wrote only jobs' outputs and products.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use shmbisect_client::JobId;

use super::libraries::Objects;
use super::{WORTHWHILE, ninja, object};
use crate::files;
use crate::session::tree::Jobs;
use crate::session::{Mode, Session, products};

/// What ninja and CMake write for themselves in any build.
const BOOKKEEPING: &[&str] = &[".ninja_deps", ".ninja_log", "compiler_depend"];

impl Session {
    /// Learns from the open build, which redid `redone` and has ended well.
    pub(in crate::session) fn learn_swaps(&mut self, redone: &Jobs) {
        let (Some(open), Mode::Run) = (&self.state.open, self.state.setup.mode) else {
            return;
        };
        let tree = &self.state.tree;
        let new = tree.among(redone).filter_map(|job| {
            let is_new = !job.in_test && !tree.swaps.safe.contains(&job.receipt.job);
            Some((job.receipt.job, object(job).filter(|_| is_new)?))
        });
        let new: Vec<_> = new.collect();
        if new.len() < WORTHWHILE || tree.swaps.test_builds == Some(true) {
            return;
        }
        let written = self.written_beside(redone, open.began).into_iter();
        let (linked, others): (BTreeSet<_>, _) =
            written.partition(|path| products::is_linked(path));
        let mut safe = self.unused_by(&others, &new);
        if safe.is_empty() {
            return;
        }

        let (objects, swaps) = (Objects::of(tree.jobs.values()), &tree.swaps);
        let (mut libraries, mut products) = (swaps.libraries.clone(), swaps.products.clone());
        for path in linked {
            match objects.jobs_in(&path) {
                Some(jobs) => drop(libraries.insert(path, jobs)),
                None => drop(products.insert(path)),
            }
        }
        // An object that nothing here holds is linked somewhere out of sight.
        if products.is_empty() {
            safe.retain(|job| libraries.values().any(|jobs| jobs.contains(job)));
        }
        let swaps = &mut self.state.tree.swaps;
        (swaps.libraries, swaps.products) = (libraries, products);
        swaps.safe.extend(safe);
    }

    /// What a build wrote, but for its bookkeeping and what `jobs` compiled.
    fn written_beside(&self, jobs: &Jobs, began: SystemTime) -> Vec<PathBuf> {
        let mut outputs = BTreeSet::new();
        for job in self.state.tree.among(jobs).map(|job| &job.receipt) {
            // One job may compile for several targets. The triggers of one that links are products.
            if job.stored.iter().any(|path| job.triggers.contains(path)) {
                outputs.extend(&job.triggers);
            }
            outputs.extend(&job.stored);
        }
        let is_bookkeeping = |path: &Path| {
            path.file_stem()
                .is_some_and(|stem| BOOKKEEPING.iter().any(|name| stem == *name))
        };
        products::written(&self.roots(), self.folder.path(), began)
            .filter(|path| !outputs.contains(path) && !is_bookkeeping(path))
            .collect()
    }

    /// The jobs from whose objects none of `files` can have been made.
    fn unused_by(&self, files: &BTreeSet<PathBuf>, objects: &[(JobId, &Path)]) -> Jobs {
        let time = |path: &Path| files::stamp(path).map(|(_, time)| time);
        let latest = files.iter().filter_map(|path| time(path)).max();
        let names = BTreeSet::from_iter(objects.iter().filter_map(|(_, path)| path.file_name()));
        let mut answers = HashMap::new();
        let mut cleared_until = |job| {
            let ask = |folder: &PathBuf| ninja::cleared_until(folder, files, &names);
            *answers
                .entry(self.command(job)?.cwd)
                .or_insert_with_key(ask)
        };
        (objects.iter())
            .filter(|&&(job, object)| time(object) > latest || cleared_until(job) >= latest)
            .map(|&(job, _)| job)
            .collect()
    }

    /// Learns from a test that started at `began`.
    pub(in crate::session) fn watch_test(&mut self, began: SystemTime, passed: bool) {
        let builds = products::written(&self.roots(), self.folder.path(), began)
            .any(|path| !is_test_log(&path));
        let swaps = &mut self.state.tree.swaps;
        swaps.test_builds = (builds || passed).then_some(builds);
        swaps.safe.retain(|_| !builds);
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
