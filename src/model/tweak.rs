//! What an experiment changes in one build.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, ModuleId};

/// Makes some jobs compile differently, once. What they make is never stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tweak {
    /// The jobs.
    pub jobs: BTreeMap<JobId, JobChange>,
    /// Variables for the build and the test.
    pub variables: BTreeMap<String, String>,
    /// Whether a sanitizer checks their code, which then needs far more stack.
    pub is_sanitized: bool,
}

/// How one job compiles differently.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobChange {
    /// Flags to add to its command, as the user would write them.
    pub flags: Vec<String>,
    /// A file of IR, or for GCC of preprocessed text, to compile in place of its source.
    pub ir: Option<PathBuf>,
    /// Another compiler to do it. That one obeys no plan.
    pub compiler: Option<PathBuf>,
    /// The IR to write out.
    pub snapshots: Option<Snapshots>,
}

/// Asks for a module's IR as it goes through its passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshots {
    /// The module.
    pub module: ModuleId,
    /// Where the files go.
    pub folder: PathBuf,
    /// The key of the one action to take. `None`: each that runs.
    pub action: Option<String>,
}

impl Tweak {
    /// Changes some jobs, and sets no variable.
    pub fn of(jobs: impl IntoIterator<Item = (JobId, JobChange)>) -> Self {
        Self {
            jobs: jobs.into_iter().collect(),
            ..Self::default()
        }
    }

    /// The start of a sanitizer's experiment, with no jobs yet.
    pub fn sanitized() -> Self {
        Self {
            is_sanitized: true,
            ..Self::default()
        }
    }
}

impl JobChange {
    /// Only adds flags.
    pub fn flags(flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            flags: flags.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}
