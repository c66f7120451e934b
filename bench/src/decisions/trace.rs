//! The actions of real builds: recording them once, and replaying them into anything that decides.

use std::{
    env,
    hint::black_box,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use shmbisect_client::{
    Descriptor, Entry, Module, Outcome, Pass, PassHandle, Record, Ticket, Unit, UnitHandle,
    region::Region,
};

use crate::{
    shell::{folder, output, sh, shmbisect},
    workloads::Workload,
};

/// The modules of one compiler process.
pub struct Job {
    pub workload: &'static str,
    pub file: PathBuf,
    pub records: Vec<Record>,
}

/// The jobs of a workload. It is built and recorded the first time.
pub fn jobs(workload: &Workload) -> Result<Vec<Job>> {
    let recordings = folder().join("actions").join(workload.name);
    if !recordings.exists() {
        eprintln!("recording the actions of {}", workload.name);
        let tree = workload.clean_tree()?;
        let script = format!(
            r#"{}; {}; "$0" helper save "$1""#,
            workload.build(),
            workload.test
        );
        let mut build = sh(&tree, &script);
        build.arg(env::current_exe()?).arg(&recordings);
        attached(&build)?;
    }
    let mut files: Vec<_> = fs::read_dir(recordings)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<_>>()?;
    files.sort();
    files
        .into_iter()
        .map(|file| {
            Ok(Job {
                workload: workload.name,
                records: load(&file)?,
                file,
            })
        })
        .collect()
}

/// Runs a command under `shmbisect exec`, in a session of its own.
pub fn attached(command: &Command) -> Result<()> {
    let tree = command
        .get_current_dir()
        .context("a build needs a folder")?;
    let session = tempfile::tempdir()?;
    let mut exec = Command::new(shmbisect()?);
    exec.current_dir(tree)
        .arg("exec")
        .arg("--out")
        .arg(session.path().join("out"));
    output(
        exec.arg("--")
            .arg(command.get_program())
            .args(command.get_args()),
    )
    .map(drop)
}

/// Writes a file for each job in the region that this process is attached to.
pub fn save(recordings: &Path) -> Result<()> {
    let mut records = Region::open(env::var(shmbisect_client::env::REGION)?)?.records()?;
    records.retain(|record| !record.entries.is_empty());
    ensure!(!records.is_empty(), "no compiler attached");
    let draft = recordings.with_extension("new");
    fs::create_dir_all(&draft)?;
    for job in records.chunk_by(|a, b| a.module.job == b.module.job) {
        fs::write(
            draft.join(job[0].module.job.to_string()),
            postcard::to_vec(job)?,
        )?;
    }
    Ok(fs::rename(draft, recordings)?)
}

pub fn load(file: &Path) -> Result<Vec<Record>> {
    Ok(postcard::from_bytes(&fs::read(file)?)?)
}

pub fn actions<'a>(records: impl IntoIterator<Item = &'a Record>) -> usize {
    records.into_iter().map(|record| record.entries.len()).sum()
}

/// Brings records into cache, where a compiler would have its own names.
pub fn warm(records: &[Record]) {
    for record in records {
        black_box(record.entries.iter().map(|entry| entry.instance).max());
        black_box(
            record
                .units
                .iter()
                .flat_map(|unit| {
                    unit.name
                        .bytes()
                        .chain(unit.function.iter().flat_map(|f| f.bytes()))
                })
                .max(),
        );
        black_box(
            record
                .passes
                .iter()
                .flat_map(|pass| pass.name.bytes().chain(pass.alias.bytes()))
                .max(),
        );
    }
}

/// One open module of ours or of a baseline. All do the same work: keep each name once, count
/// instances for each key and each pass, and log the actions with their outcomes.
pub trait Decider {
    type Pass: Copy;
    type Unit: Copy;
    type Ticket;

    fn pass(&mut self, pass: &Pass) -> Self::Pass;
    fn unit(&mut self, unit: &Unit) -> Self::Unit;
    /// Gives the instance too, which shows that the work was done.
    fn ask(&mut self, pass: Self::Pass, unit: Self::Unit) -> (u32, Self::Ticket);
    fn finish(&mut self, ticket: Self::Ticket, changed: bool);
    fn close(self);
}

/// Asks about each action of `record`. A name is given at its first use, and by handle after that.
pub fn replay<D: Decider>(record: &Record, mut decider: D) {
    let mut passes = Vec::with_capacity(record.passes.len());
    let mut units = Vec::with_capacity(record.units.len());
    for entry @ &Entry { pass, unit, .. } in &record.entries {
        // Records number their names in order of first use.
        if pass as usize == passes.len() {
            passes.push(decider.pass(record.pass(entry)));
        }
        if unit as usize == units.len() {
            units.push(decider.unit(record.unit(entry)));
        }
        let (instance, ticket) = decider.ask(passes[pass as usize], units[unit as usize]);
        assert!(
            instance == entry.instance,
            "the replay differs from the build"
        );
        if entry.outcome != Outcome::Started {
            decider.finish(ticket, entry.outcome == Outcome::Changed);
        }
    }
    decider.close();
}

pub fn descriptor(record: &Record) -> Descriptor<'_> {
    let module = &record.module;
    Descriptor {
        name: &module.name,
        stage: &module.stage,
        target: &module.target,
        identity: &[],
    }
}

impl Decider for Module {
    type Pass = PassHandle;
    type Unit = UnitHandle;
    type Ticket = Ticket;

    fn pass(&mut self, pass: &Pass) -> PassHandle {
        Module::pass(self, pass.kind, &pass.name, &pass.alias)
    }

    fn unit(&mut self, unit: &Unit) -> UnitHandle {
        Module::unit(self, &unit.name, unit.function.as_deref())
    }

    #[inline]
    fn ask(&mut self, pass: PassHandle, unit: UnitHandle) -> (u32, Ticket) {
        let ticket = Module::ask(self, pass, unit);
        (ticket.instance, ticket)
    }

    #[inline]
    fn finish(&mut self, ticket: Ticket, changed: bool) {
        Module::finish(self, ticket, changed);
    }

    fn close(self) {
        Module::close(self);
    }
}
