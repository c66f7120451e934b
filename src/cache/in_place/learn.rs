//! Finds out which objects can be replaced in place, from what builds write.
//!
//! Whatever is made from an object is written after it. So a job is safe once a build has run it,
//! and after that wrote only files that the tree checks by their content.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use shmbisect_client::JobId;

use super::{InPlace, ninja, object};
use crate::files;
use crate::tree::{JobState, Jobs, Tree, TreeJob};

/// What Ninja and CMake write for themselves in any build.
const BOOKKEEPING: &[&str] = &[".ninja_deps", ".ninja_log", "compiler_depend"];

impl InPlace {
    /// Learns from a build that ran these jobs and wrote these files.
    pub fn learn_from_build(&mut self, tree: &Tree, ran: &Jobs, written: &[PathBuf], passed: bool) {
        self.built.retain(|id, _| !ran.contains(id));
        let ran = Vec::from_iter(ran.iter().filter_map(|&id| tree.job(id)));
        let stored = HashSet::<_>::from_iter(ran.iter().flat_map(|job| &job.result.stored));
        let is_bookkeeping = |path: &Path| {
            (path.file_stem()).is_some_and(|stem| BOOKKEEPING.iter().any(|name| stem == *name))
        };
        let others = (written.iter())
            .filter(|path| !tree.knows(path) && !stored.contains(path) && !is_bookkeeping(path));
        let others = BTreeSet::from_iter(others.cloned());
        if !others.is_empty() {
            let is_as_built = |job: &TreeJob| job.state == JobState::Built;
            self.built
                .retain(|&id, _| tree.job(id).is_some_and(is_as_built));
        }
        if !passed {
            return;
        }
        let objects = ran.iter().filter(|job| !job.in_test);
        let objects = Vec::from_iter(objects.filter_map(|job| Some((*job, object(job)?))));
        let mut new = objects.clone();
        new.retain(|(job, _)| !self.safe.contains(&job.result.job));
        self.safe.extend(unused_by(&others, &new));
        for (job, _) in objects {
            let hash = job
                .result
                .written
                .first()
                .map(|&(_, hash)| (job.result.job, hash));
            self.built.extend(hash);
        }
    }
}

/// The jobs from whose objects none of `files` can have been made.
fn unused_by(files: &BTreeSet<PathBuf>, objects: &[(&TreeJob, &Path)]) -> Vec<JobId> {
    let time = |path: &Path| files::stamp(path).map(|(_, time)| time);
    let latest = files.iter().filter_map(|path| time(path)).max();
    let names = BTreeSet::from_iter(objects.iter().filter_map(|(_, path)| path.file_name()));
    let mut answers = HashMap::new();
    let mut independent_until = |job: &TreeJob| {
        let ask = |folder: &PathBuf| ninja::independent_until(folder, files, &names);
        *answers
            .entry(job.result.cwd.clone())
            .or_insert_with_key(ask)
    };
    (objects.iter())
        .filter(|&&(job, object)| time(object) > latest || independent_until(job) >= latest)
        .map(|&(job, _)| job.result.job)
        .collect()
}
