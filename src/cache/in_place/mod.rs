//! Serves stored objects without starting a compiler for each, which is most of what serving costs.
//!
//! An object is replaced in place and keeps its time, so the build tool sees no change. The tree then
//! finds the programs stale by their content, and has them linked again. That is right only if no
//! file of another sort is made from the object, which [`learn`] finds out.

mod learn;
mod libraries;
mod ninja;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use shmbisect_client::JobId;
use tracing::debug;

use super::{CacheEntry, Checked};
use crate::model::{Fidelity, Wanted};
use crate::tree::{Goal, JobState, Jobs, Tree, TreeJob};
use crate::{compilers, folder::Folder};

/// What is known of replacing objects in one tree.
#[derive(Default)]
pub struct InPlace {
    /// The jobs whose objects may be replaced.
    safe: Jobs,
    /// The hash of the object that the build last made for each of those, while no file that the
    /// tree does not check can have been made from another. Putting that object back, with the time
    /// that it always had, undoes the shortcut and leaves no trace of it.
    built: HashMap<JobId, u64>,
}

/// The one object that the job writes for the build.
fn object(job: &TreeJob) -> Option<&Path> {
    let result = &job.result;
    let writes_objects = (result.tool).is_some_and(|tool| compilers::of(tool).writes_objects());
    match (&result.triggers[..], result.stored.first()) {
        ([trigger], Some(object)) if trigger == object && writes_objects => Some(object),
        _ => None,
    }
}

impl InPlace {
    pub fn replace(
        &self,
        tree: &mut Tree,
        goal: Goal,
        stale: &Jobs,
        read: &HashSet<&OsStr>,
        folder: &Folder,
    ) -> Result<()> {
        let (encoded, mut checked) = (goal.plan.encode(), Checked::default());
        let mut replaced = HashMap::<_, Vec<_>>::new();
        for &id in stale.intersection(&self.safe) {
            let Some(job) = tree.job(id).filter(|job| job.state == JobState::Pending) else {
                continue;
            };
            // What one job compiles may be another's output.
            let is_unread = |path: &&Path| path.file_name().is_some_and(|it| !read.contains(it));
            let Some(object) = object(job).filter(is_unread) else {
                continue;
            };
            let entry = CacheEntry::open(folder, job.result.command, &mut checked)?;
            let wanted = |modules: &[_]| Wanted::under(&encoded, modules, goal.fidelity);
            if let Some(variant) = entry.index.find(wanted)?
                && let undoes = self.built.get(&id) == Some(&variant.files[0].0)
                && (undoes || goal.fidelity < Fidelity::Confirm)
                && entry.swap(variant, object)?
            {
                match undoes {
                    true => debug!("{} has the build's own object back", job.result.name),
                    false => debug!("{} is replaced in place, from the store", job.result.name),
                }
                for &(_, hash) in &job.result.written {
                    replaced.entry(hash).or_default().push(object.to_owned());
                }
                let mut result = job.result.clone();
                variant.describe(&mut result, &job.result.stored);
                tree.accept_replaced(result, undoes);
            }
        }
        if goal.fidelity < Fidelity::Confirm {
            libraries::update(tree, &replaced);
        }
        Ok(())
    }
}
