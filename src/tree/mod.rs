//! A model of the build tree: what each job last made, which files hold that code, and what must be
//! done before a test may run. It does no I/O. The session tells it what happened, and carries out
//! what it asks for.
//!
//! File times are never evidence here. A file is judged by its content: by the tags of the modules
//! that were built under a plan, and by the hashes of the objects that were not. A program does not
//! show which ordinary modules it holds, so it must also have been made after the last of those
//! changed, in a build that could see no stale file.

mod existing;
mod file;
mod job;
mod rebuild;
#[cfg(test)]
mod simulation;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, plan::Plan};

pub use existing::Holder;
pub use file::{Author, ChangedFile, Content, FileKind, SymbolMatch, TreeFile};
pub use job::{CLIENTS, FailedJob, JobState, TreeJob, order};
pub use rebuild::{AfterBuild, AfterTest, BuildFailure, Policy, Rebuild};
pub use verify::{Proof, Stale};

use crate::model::{Fidelity, Tweak};

/// Some of the tree's jobs.
pub type Jobs = BTreeSet<JobId>;

/// Some of the tree's files.
pub type Paths = BTreeSet<PathBuf>;

/// Counts attempts to build. It orders events, as file times cannot be trusted to.
type Round = u64;

/// What the tree is to hold.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub plan: &'a Plan,
    pub fidelity: Fidelity,
    /// What an experiment changes, and the hash of that.
    pub tweak: Option<(&'a Tweak, u64)>,
}

/// The build tree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tree {
    jobs: BTreeMap<JobId, TreeJob>,
    /// The files that hold some job's code. No other file is ever moved or deleted.
    files: BTreeMap<PathBuf, TreeFile>,
    /// For the code of each program that has been copied, the file that had it first.
    originals: BTreeMap<u64, PathBuf>,
    /// The programs that the build wrote and that show nothing of whose code they hold, each with
    /// the round that it was last written in. They are never moved.
    unidentified: BTreeMap<PathBuf, Round>,
    /// Those of `files` that the test was seen to run. Empty if that is not known.
    tested: Paths,
    /// The objects and libraries from before the search whose jobs have not been looked for, each
    /// with its hash.
    #[serde(default)]
    undiscovered: BTreeMap<PathBuf, u64>,
    round: Round,
    /// Whether this round takes no shortcut.
    is_strict: bool,
    /// Whether a build has run to its end, so that later ones make only what is missing.
    is_complete: bool,
    /// Whether the clean command has run since the last such build.
    was_cleaned: bool,
}

impl Tree {
    /// Keeps only what is needed to make the next build run every known job again.
    pub fn forget(&mut self) {
        self.jobs.values_mut().for_each(TreeJob::forget);
        self.files.values_mut().for_each(TreeFile::forget);
        self.tested.clear();
        self.unidentified.clear();
        self.undiscovered.clear();
        self.is_complete = false;
    }
}
