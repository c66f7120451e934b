//! A region in a folder of its own, a scripted compiler, and tests that need a process.

use std::{
    env,
    path::PathBuf,
    process::{Command, Output},
    thread,
};

use shmbisect_client::{
    Client, Descriptor, JobId, Kind, Module, Outcome, Record, plan::Plan, region::Region,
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

/// The instances of each key in `record`, ascending.
pub fn instances(record: &Record) -> Vec<Vec<u32>> {
    let mut all: Vec<_> = record
        .entries
        .iter()
        .map(|e| (e.pass, e.unit, e.instance))
        .collect();
    all.sort();
    let keys = all.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
    keys.map(|runs| runs.iter().map(|run| run.2).collect())
        .collect()
}

pub fn is_gapless(instances: &[u32]) -> bool {
    instances.iter().copied().eq(1..=instances.len() as u32)
}

/// Takes the first `steps` of a fixed pipeline, in which keys repeat and tables grow.
pub fn compile(module: &Module, steps: usize) {
    for step in 0..steps {
        let pass = module.pass(Kind::Custom, &format!("pass {}", step * step % 47), "");
        let unit = module.unit(&format!("function {}", step / 30), None);
        module.finish(module.ask(pass, unit), step % 3 == 0);
    }
}

/// Carries a value from a test to its second run.
const RERUN: &str = "SHMBISECT_TEST_RERUN";

/// A command that runs the calling test again, through `wrapper` if that is not empty.
pub fn rerun(wrapper: &[&str], value: &str) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(env::current_exe().unwrap());
    command
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(RERUN, value);
    command
}

/// The value given to [`rerun`], if this is the second run.
pub fn rerun_value() -> Option<String> {
    env::var(RERUN).ok()
}

/// Runs a [`rerun`] that must pass, and returns its stderr.
pub fn passes(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{status}\n{stderr}");
    assert!(String::from_utf8(stdout).unwrap().contains("1 passed"));
    stderr
}
