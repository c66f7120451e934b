//! `session/trials.jsonl`: one line for each verdict, on disk before the search hears it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::Write;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, ModuleId};

use crate::model::ModuleState;
use crate::search::{Failure, Task, Trial, Verdict};
use crate::{files, folder::Folder, progress};

/// The modules of a tree.
pub type Modules = BTreeMap<ModuleId, ModuleState>;

/// One trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub trial: Trial,
    /// A hash of all that was asked for: the plan, the fidelity and any tweak.
    pub question: u64,
    /// What it was for. `None`: gathering evidence for the report.
    pub task: Option<Task>,
    /// Whether a person gave the verdict.
    pub marked: bool,
    /// The job that the build failed at.
    pub failed_job: Option<JobId>,
    /// See [`crate::tree::Tree::fingerprint`].
    pub fingerprint: Option<u64>,
    pub seconds: f64,
    /// How long the test ran, or was let run.
    pub test_seconds: f64,
    /// How many modules had any action on, and how many actions ran.
    pub modules_on: u32,
    pub actions_on: u64,
    /// The modules that differ from the line before, and those that are gone.
    pub modules: Vec<ModuleState>,
    pub gone: Vec<ModuleId>,
}

/// The trials of a search.
#[derive(Default)]
pub struct Log {
    lines: Vec<Line>,
    /// For each question, the lines that the replay has not used yet.
    unused: HashMap<u64, VecDeque<usize>>,
    /// The modules as of some number of lines.
    folded: (usize, Modules),
}

impl Log {
    /// Reads a folder's log. A last line that a kill cut short does not count.
    pub fn load(folder: &Folder) -> Result<Self> {
        let path = folder.trials();
        let bytes = files::if_present(fs_err::read(&path))?.unwrap_or_default();
        let whole = bytes
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n"));
        let lines = whole.map(serde_json::from_slice).collect::<Result<_, _>>();
        let lines = lines
            .with_context(|| format!("{} is damaged; run `shmbisect reset`", path.display()))?;
        Ok(Self {
            lines,
            ..Self::default()
        })
    }

    pub(super) fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// One line of text for each trial.
    pub fn describe(&self) -> impl ExactSizeIterator<Item = String> {
        self.lines.iter().map(|line| {
            progress::trial_line(&line.trial, &progress::title(line.task), line.seconds)
        })
    }

    /// How long the trials took, all together.
    pub(super) fn seconds(&self) -> f64 {
        self.lines.iter().map(|line| line.seconds).sum()
    }

    /// The number of the next trial.
    pub fn next_number(&self) -> u32 {
        self.lines.last().map_or(1, |line| line.trial.number + 1)
    }

    /// Keeps the first `count` lines, and lets the next search replay them.
    pub(super) fn truncate(&mut self, folder: &Folder, count: usize) -> Result<()> {
        self.lines.truncate(count);
        self.folded = Default::default();
        self.unused.clear();
        let mut bytes = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            self.unused
                .entry(line.question)
                .or_default()
                .push_back(index);
            bytes.extend(encode(line)?);
        }
        if bytes.is_empty() {
            return files::if_present(fs_err::remove_file(folder.trials())).map(drop);
        }
        files::replace_durably(&folder.trials(), &bytes)
    }

    /// Lets the next search replay all lines.
    pub(super) fn rewind(&mut self, folder: &Folder) -> Result<()> {
        self.truncate(folder, self.lines.len())
    }

    /// The next answer to `question` that an earlier command got.
    pub(super) fn replay(&mut self, question: u64) -> Option<Trial> {
        let index = self.unused.get_mut(&question)?.pop_front()?;
        Some(self.lines[index].trial.clone())
    }

    /// Adds a line, filling in how `modules` differ from the last line's.
    pub(super) fn append(
        &mut self,
        folder: &Folder,
        mut line: Line,
        modules: &Modules,
    ) -> Result<()> {
        let before = self.modules(self.lines.len());
        line.gone = before
            .keys()
            .filter(|id| !modules.contains_key(id))
            .copied()
            .collect();
        line.modules = modules
            .values()
            .filter(|&now| before.get(&now.info.id) != Some(now))
            .cloned()
            .collect();
        let mut file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(folder.trials())?;
        file.write_all(&encode(&line)?)?;
        file.sync_data()?;
        self.lines.push(line);
        Ok(())
    }

    /// The modules as of the first `count` trials.
    pub(super) fn modules(&mut self, count: usize) -> &Modules {
        if self.folded.0 > count {
            self.folded = Default::default();
        }
        let (done, modules) = &mut self.folded;
        for line in &self.lines[*done..count] {
            modules.extend(
                line.modules
                    .iter()
                    .map(|module| (module.info.id, module.clone())),
            );
            line.gone.iter().for_each(|id| drop(modules.remove(id)));
        }
        *done = count;
        modules
    }

    /// The first bad trial: the failure that the search is about.
    pub(super) fn symptom(&self) -> Option<(&Failure, &Line)> {
        let line = self
            .lines
            .iter()
            .find(|line| line.trial.verdict == Verdict::Bad)?;
        Some((line.trial.failure.as_ref()?, line))
    }

    /// Whether two trials of the same code disagree.
    pub(super) fn is_flaky(&self) -> bool {
        let mut verdicts = HashMap::new();
        let testable = self
            .lines
            .iter()
            .filter(|line| line.trial.verdict != Verdict::Untestable);
        testable.into_iter().any(|line| {
            let code = line.fingerprint.unwrap_or(line.question);
            *verdicts.entry(code).or_insert(line.trial.verdict) != line.trial.verdict
        })
    }

    /// An earlier trial of just the same outputs, unless such trials disagree.
    pub(super) fn same_code(&self, fingerprint: u64) -> Option<&Trial> {
        let mut trials = self
            .lines
            .iter()
            .filter(|line| line.fingerprint == Some(fingerprint))
            .map(|line| &line.trial);
        trials
            .next()
            .filter(|first| trials.all(|other| other.verdict == first.verdict))
    }
}

fn encode(line: &Line) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    Ok(bytes)
}
