//! What a crate inherits from the crates that it uses.
//!
//! MIR travels in a crate's metadata, and is compiled into the objects of other crates. So a crate
//! whose own plan is ordinary can hold planned code, and must then have the tags that say so.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::args::RustcArgs;
use crate::folder::Folder;
use crate::launch::Answer;

/// What is known of a crate and of all below it.
#[derive(Default, Serialize, Deserialize)]
pub struct Lineage {
    /// The length of its longest chain of dependencies.
    pub depth: u32,
    /// The tags of those whose MIR is built under a plan.
    pub tags: BTreeSet<String>,
}

impl Lineage {
    /// From the jobs that last built a command's `--extern` crates.
    pub fn inherited(folder: &Folder, args: &RustcArgs) -> Self {
        let mut lineage = Self::default();
        let used = args.externs().map(|path| answer(folder, path.as_ref()));
        for used in used.filter_map(|answer| answer.get::<Self>()) {
            lineage.depth = lineage.depth.max(used.depth + 1);
            lineage.tags.extend(used.tags);
        }
        lineage
    }

    /// Leaves it for the crates that use this one. Cargo may start those before this job has ended.
    pub fn save(&self, folder: &Folder, args: &RustcArgs) -> Result<()> {
        answer(folder, &args.output("lib", ".rmeta")).set(self)
    }
}

/// A crate's files differ only in their extensions.
fn answer(folder: &Folder, file: &Path) -> Answer {
    let file = std::path::absolute(file).unwrap_or_default();
    Answer::to(folder, &("lineage", file.with_extension("").as_os_str()))
}
