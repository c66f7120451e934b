//! What compilers have said of their commands. Starting one costs as much as a small compile, so an
//! answer is kept for the rest of the search.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::{files, folder::Folder};

/// The place for the answer to one question.
pub struct Answer(PathBuf);

impl Answer {
    /// `question` must hold all that the answer depends on.
    pub fn to(folder: &Folder, question: &impl Serialize) -> Self {
        let name = format!("answers/{:016x}.json", files::hash(question));
        Self(folder.work().join(name))
    }

    /// The answer, if a job has saved it.
    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&std::fs::read(&self.0).ok()?).ok()
    }

    /// Saves the answer for later jobs.
    pub fn set(&self, answer: &impl Serialize) -> Result<()> {
        fs_err::create_dir_all(self.0.with_file_name(""))?;
        files::save(&self.0, answer)
    }

    /// The saved answer, or else that of `ask`, which is then saved.
    pub fn get_or<T: Serialize + DeserializeOwned>(
        &self,
        ask: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(answer) = self.get() {
            return Ok(answer);
        }
        let answer = ask()?;
        self.set(&answer)?;
        Ok(answer)
    }
}
