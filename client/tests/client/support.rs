//! A region in a folder of its own.

use std::path::PathBuf;

use shmbisect_client::{
    Client, Descriptor, JobId, Module, Outcome, Record, plan::Plan, region::Region,
};
use tempfile::TempDir;

pub struct Trial {
    pub region: Region,
    pub path: PathBuf,
    pub folder: TempDir,
}

impl Trial {
    pub fn new(plan: &Plan) -> Self {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = folder.path().join("region");
        Self {
            region: Region::create(&path, 1, plan).unwrap(),
            path,
            folder,
        }
    }

    /// Opens a module in this process.
    pub fn open(&self, job: u64, name: &str) -> Module {
        Client::new(&self.region, JobId(job))
            .open(&named(name))
            .unwrap()
    }

    pub fn records(&self) -> Vec<Record> {
        self.region.records().unwrap()
    }
}

pub fn named(name: &str) -> Descriptor<'_> {
    Descriptor {
        name,
        ..Descriptor::default()
    }
}

/// Each action's pass, unit, instance and outcome.
pub fn actions(record: &Record) -> Vec<(&str, &str, u32, Outcome)> {
    let entries = record.entries.iter();
    entries
        .map(|e| {
            (
                &*record.pass(e).name,
                &*record.unit(e).name,
                e.instance,
                e.outcome,
            )
        })
        .collect()
}
