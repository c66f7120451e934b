//! A launcher's word on what it did. A trial counts only with a receipt from every affected job.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, ModuleInfo, Outcome, Record};

use super::store::Variant;
use crate::{files, folder::Folder, report::Tool};

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum End {
    /// It has not, or was killed with its launcher.
    #[default]
    Running,
    /// It made its outputs.
    Done,
    /// It exited with an error.
    Failed,
    /// A signal killed it.
    Crashed,
    /// It could not be attached, for this reason.
    Refused(String),
}

/// One compilation of a module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModuleState {
    /// The module.
    pub info: ModuleInfo,
    /// The digest of the part of the plan that it obeyed.
    pub plan: u64,
    /// The hash under which its record is saved.
    pub record: u64,
    /// How many actions it asked about.
    pub actions: u32,
    /// How many of those ran.
    pub ran: u32,
    /// How many of those may have changed something.
    pub changed: u32,
}

impl ModuleState {
    /// Saves the records. Of two compilations of one module, it keeps the longer.
    pub fn save_all(mut records: Vec<Record>, folder: &Folder) -> Result<Vec<Self>> {
        records.sort_by_key(|record| record.entries.len());
        let distinct: BTreeMap<_, _> = records
            .iter()
            .map(|record| (record.module.id, record))
            .collect();
        let save = |record: &Record| {
            let changed = record
                .entries
                .iter()
                .filter(|entry| entry.outcome.may_have_changed());
            Ok(Self {
                info: record.module.clone(),
                plan: record.plan_digest,
                record: folder.save_record(record)?,
                actions: record.entries.len().try_into()?,
                ran: record
                    .entries
                    .iter()
                    .filter(|entry| entry.outcome != Outcome::Skipped)
                    .count()
                    .try_into()?,
                changed: changed.count().try_into()?,
            })
        };
        distinct.into_values().map(save).collect()
    }
}

/// One run of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// The job.
    pub job: JobId,
    /// Its tool. `None` for clients that attached by themselves.
    pub tool: Option<Tool>,
    /// What people call it.
    pub name: String,
    /// The files whose absence makes the build run it again.
    pub triggers: Vec<PathBuf>,
    /// How it ended.
    pub end: End,
    /// Its modules.
    pub modules: Vec<ModuleState>,
    /// Changes when its compiler does.
    pub compiler: u64,
    /// Names its shelf in the store.
    pub command: u64,
    /// A hash of its outputs, where it knows them all.
    pub outputs: Option<u64>,
    /// Its outputs, if the store has them.
    pub stored: Vec<PathBuf>,
    /// Whether the outputs came from the store.
    pub served: bool,
    /// Whether they were made by the user's real command, and not from saved bitcode.
    pub exact: bool,
    /// Whether a [`super::Tweak`] changed it.
    pub tweaked: bool,
    /// Whether the outputs hold the command line, and so show that the job was attached.
    pub records_command: bool,
    /// Whether it leaves part of the optimisation to the linker.
    pub defers_to_linker: bool,
    /// Whether the same inputs gave another module than last time.
    pub unsteady: bool,
    /// Whether it ran in a sandbox, and so used [`Folder::spare_region`].
    pub walled_in: bool,
    /// Why it ran without the plugin, if it did.
    pub uncovered: Option<String>,
}

impl Receipt {
    /// Notes that the outputs are now those of a stored variant.
    pub fn serve(&mut self, variant: &Variant) {
        (self.end, self.served, self.tweaked) = (End::Done, true, false);
        self.exact = variant.exact;
        self.modules = variant.modules.clone();
        self.outputs = Some(files::hash(&variant.files));
    }
}
