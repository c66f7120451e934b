//! Notices a source file or a compiler that changes during a search, which would void its verdicts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::JobId;

use crate::cache::{Index, InputFile};
use crate::model::JobEnd;
use crate::{files, folder::Folder, tree::Tree};

/// What the jobs read when the search began.
#[derive(Default, Serialize, Deserialize)]
pub struct Sources {
    compilers: BTreeMap<JobId, u64>,
    /// `None` for a file that the build generates, and that may change with the plan.
    files: BTreeMap<PathBuf, Option<InputFile>>,
}

/// Something that the verdicts rest on has changed.
#[derive(Debug, thiserror::Error)]
#[error("{0} changed during the search, so its verdicts no longer agree; start the search again")]
pub struct Changed(pub String);

fn path(folder: &Folder) -> PathBuf {
    folder.session().join("sources.json")
}

impl Sources {
    pub fn load(folder: &Folder) -> Result<Self> {
        let sources = files::load(&path(folder)).context("cannot resume; run `shmbisect reset`")?;
        Ok(sources.unwrap_or_default())
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        files::save_durably(&path(folder), self)
    }

    /// Takes in the inputs of new jobs, and fails if a known job has another compiler.
    pub fn learn(&mut self, tree: &Tree, folder: &Folder, started: SystemTime) -> Result<()> {
        let mut commands = BTreeSet::new();
        for job in tree
            .jobs()
            .map(|job| &job.result)
            .filter(|job| job.end != JobEnd::Running)
        {
            let compiler = *self.compilers.entry(job.job).or_insert_with(|| {
                commands.insert(job.command);
                job.compiler
            });
            ensure!(
                compiler == job.compiler,
                Changed(format!("the compiler of {}", job.name))
            );
        }
        for input in commands
            .iter()
            .flat_map(|&command| Index::read(folder, command).inputs.files)
        {
            self.files
                .entry(input.path.clone())
                .or_insert((input.modified < started).then_some(input));
        }
        if commands.is_empty() {
            Ok(())
        } else {
            self.save(folder)
        }
    }

    /// The source files that are not as they were.
    pub fn changed(&self) -> Vec<PathBuf> {
        self.files
            .values()
            .flatten()
            .filter(|input| !input.is_current())
            .map(|input| input.path.clone())
            .collect()
    }

    /// The files that jobs read.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.keys()
    }

    /// The names of the files that jobs read. One file has many paths.
    pub fn names(&self) -> HashSet<&OsStr> {
        self.files
            .keys()
            .filter_map(|path| path.file_name())
            .collect()
    }

    /// Stops watching a file that turned out to be generated.
    pub fn excuse(&mut self, file: &Path) {
        self.files.insert(file.to_owned(), None);
    }
}
