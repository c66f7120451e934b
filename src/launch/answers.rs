//! A cache of what compilers answer about their commands, which lasts for one search. Starting a
//! compiler costs as much as a small compile.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::{files, folder::Folder};

/// The file that holds the answer to one question.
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

    /// The saved answer, or else that of `ask`, which is then saved. Other jobs with the same
    /// question wait for it, so `ask` must not put that question again.
    pub fn get_or<T: Serialize + DeserializeOwned>(
        &self,
        ask: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(answer) = self.get() {
            return Ok(answer);
        }
        fs_err::create_dir_all(self.0.with_file_name(""))?;
        let lock = fs_err::File::create(self.0.with_extension("lock"))?;
        lock.file().lock()?;
        if let Some(answer) = self.get() {
            return Ok(answer);
        }
        let answer = ask()?;
        self.set(&answer)?;
        Ok(answer)
    }
}

#[test]
fn parallel_jobs_ask_once_and_a_question_may_lead_to_another() {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::new(dir.path()).unwrap();
    let asked = std::sync::atomic::AtomicU32::new(0);
    let ask = || {
        asked.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        std::thread::sleep(std::time::Duration::from_millis(50));
        Answer::to(&folder, &"inner").get_or(|| Ok(7))
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(Answer::to(&folder, &"outer").get_or(ask).unwrap(), 7));
        }
    });
    assert_eq!(asked.into_inner(), 1);
}
