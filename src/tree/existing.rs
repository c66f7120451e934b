//! The files that the tree had before the search, in a search that has no first build.
//!
//! No job is known at first. The session has the build make some objects again, and so discovers
//! their jobs. What was made from those objects before the search is then stale, like any other file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::file::Remaking;
use super::{Content, FileKind, JobState, Jobs, Tree, TreeFile};

/// An older file that holds code of jobs that have now been discovered.
pub struct Holder {
    pub path: PathBuf,
    pub content: Content,
    /// Whether the test runs it and it is a copy of what the build makes, so that there can be no
    /// verdict until it is made again. Any other may be no part of this build, and is forgotten if the build does not make it.
    pub is_required: bool,
}

impl Tree {
    /// Takes in older files that the build left as they were. All of them are stale.
    pub fn admit(&mut self, holders: Vec<Holder>) {
        if holders.is_empty() {
            return;
        }
        // What the build has just written may have been made from one of them.
        let linked = self.files.values_mut();
        for file in linked.filter(|file| file.content.kind != FileKind::Object) {
            file.made_in = 0;
        }
        for holder in holders {
            let file = TreeFile {
                content: holder.content,
                remaking: match holder.is_required {
                    true => Remaking::Unknown,
                    false => Remaking::Forgotten,
                },
                ..TreeFile::default()
            };
            self.files.insert(holder.path, file);
        }
        for job in self.jobs.values_mut().filter(|job| job.has_modules()) {
            job.untagged_changed_in = job.untagged_changed_in.max(1);
            job.changed_in = job.changed_in.max(1);
        }
    }

    /// Notes the objects and libraries whose jobs have not been looked for, with their hashes.
    pub fn set_undiscovered(&mut self, files: BTreeMap<PathBuf, u64>) {
        self.undiscovered = files;
    }

    /// The hashes of those that no job has written since. They stay ordinary in every trial.
    pub fn undiscovered(&self) -> impl Iterator<Item = u64> {
        let untouched = (self.undiscovered.iter()).filter(|(path, _)| !self.knows(path));
        untouched.map(|(_, &hash)| hash)
    }

    /// Makes these jobs run again, whatever they last made.
    pub fn distrust(&mut self, ids: &Jobs) {
        for (_, job) in self.jobs.iter_mut().filter(|(id, _)| ids.contains(id)) {
            if job.is_current() && job.state != JobState::Unreachable && job.has_modules() {
                job.state = JobState::Pending;
                job.untagged_changed_in = self.round + 1;
            }
        }
    }
}
