//! Where things are in the output folder. The launchers and the coordinator both use it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shmbisect_client::{JobId, Outcome, Record};
use xxhash_rust::xxh3::xxh3_64;

use crate::files;
use crate::model::ModuleState;

/// The output folder's name unless `--out` gives another.
pub const DEFAULT_NAME: &str = "shmbisect.out";

/// The output folder, by its absolute path.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: &Path) -> Result<Self> {
        Ok(Self(std::path::absolute(path)?))
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Held by the one command that uses the folder. It also marks the folder as ours.
    pub fn lock(&self) -> PathBuf {
        self.0.join(".shmbisect-lock")
    }

    /// The log and the plan of each trial.
    pub fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    /// What is needed to resume the search, or to list what it recorded.
    pub fn session(&self) -> PathBuf {
        self.0.join("session")
    }

    /// What was asked for, and what the tree holds.
    pub fn state(&self) -> PathBuf {
        self.session().join("state.json")
    }

    /// The verdicts so far.
    pub fn trials(&self) -> PathBuf {
        self.session().join("trials.jsonl")
    }

    /// Holds the last search's session and logs, until a new search has its first verdict.
    pub fn previous(&self) -> Self {
        Self(self.0.join("previous-search"))
    }

    /// The subfolders that outlive a command.
    pub fn kept(&self) -> Vec<PathBuf> {
        vec![
            self.logs(),
            self.session(),
            self.tainted(),
            self.previous().0,
        ]
    }

    /// Whether the path is one of the subfolders that we write in some output folder.
    pub fn is_own_subfolder(path: &Path) -> bool {
        let (folder, name) = (
            Self(PathBuf::new()),
            Path::new(path.file_name().unwrap_or_default()),
        );
        let is_ours = name.as_os_str().as_encoded_bytes().starts_with(b"culprit-")
            || name == folder.work()
            || folder.kept().iter().any(|it| it == name);
        is_ours && path.with_file_name(folder.lock()).exists()
    }

    /// What only a search in progress needs.
    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    /// Exists while builds are to be attached.
    pub fn ticket(&self) -> PathBuf {
        self.work().join("ticket.json")
    }

    /// Where the launchers of one build leave their results.
    pub fn results(&self, build: u64) -> PathBuf {
        self.work().join("results").join(build.to_string())
    }

    /// The open build's plan, encoded, for jobs that cannot see its region.
    pub fn plan(&self) -> PathBuf {
        self.work().join("plan")
    }

    /// The region that those jobs make, which goes when their results do.
    pub fn spare_region(&self, build: u64) -> PathBuf {
        self.results(build).join("region")
    }

    /// What is known of a job that goes to distcc's workers.
    pub fn experience(&self, job: JobId) -> PathBuf {
        self.work().join(format!("distcc-{job}.json"))
    }

    /// The stored variants of all commands.
    pub fn store(&self) -> PathBuf {
        self.work().join("store")
    }

    /// The stored variants of one command.
    pub fn cache_entry(&self, command: u64) -> PathBuf {
        self.store().join(format!("{command:016x}"))
    }

    /// The jobs' command lines.
    pub fn commands(&self) -> PathBuf {
        self.session().join("commands")
    }

    /// The order in which jobs that are alike were first seen. Their ids follow from it.
    pub fn members(&self) -> PathBuf {
        self.session().join("members")
    }

    /// A job's command line.
    pub fn command(&self, job: JobId) -> PathBuf {
        self.commands().join(format!("{job}.json"))
    }

    /// Which job last wrote to an output path, by a hash of that.
    pub fn place(&self, place: u64) -> PathBuf {
        self.session().join(format!("places/{place:016x}.json"))
    }

    /// Creates the folders that launchers write to.
    pub fn create(&self) -> Result<()> {
        for name in ["commands", "places", "records"] {
            fs_err::create_dir_all(self.session().join(name))?;
        }
        fs_err::create_dir_all(self.logs())?;
        Ok(fs_err::create_dir_all(self.work())?)
    }

    /// Forgets the jobs' ids and all that is stored of them.
    pub fn clear_jobs(&self) -> Result<()> {
        for path in [
            self.work(),
            self.commands(),
            self.findings(),
            self.session().join("places"),
        ] {
            files::if_present(fs_err::remove_dir_all(path))?;
        }
        Ok(())
    }

    /// Where `reset` puts what was linked under a plan, when it cannot build it anew.
    pub fn tainted(&self) -> PathBuf {
        self.0.join("tainted")
    }

    /// What the checks of a diagnosis logged.
    pub fn findings(&self) -> PathBuf {
        self.session().join("findings")
    }

    /// The saved records.
    pub fn records(&self) -> PathBuf {
        self.session().join("records")
    }

    /// The file of a saved record.
    pub fn record(&self, hash: u64) -> PathBuf {
        self.records().join(format!("{hash:016x}"))
    }

    /// Saves a record under its hash, which it returns.
    fn save_record(&self, record: &Record) -> Result<u64> {
        let bytes = postcard::to_vec(record)?;
        let hash = xxh3_64(&bytes);
        files::replace(&self.record(hash), &bytes, 0o666)?;
        Ok(hash)
    }

    /// Reads a record that [`Self::save_records`] saved.
    pub fn load_record(&self, hash: u64) -> Result<Record> {
        let path = self.record(hash);
        let bytes = fs_err::read(&path)?;
        let damaged = || format!("{} is damaged; run `shmbisect reset`", path.display());
        ensure!(xxh3_64(&bytes) == hash, damaged());
        postcard::from_bytes(&bytes).with_context(damaged)
    }

    /// Saves the records. Of two compilations of one module, it keeps the longer.
    pub fn save_records(&self, mut records: Vec<Record>) -> Result<Vec<ModuleState>> {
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
            Ok(ModuleState {
                info: record.module.clone(),
                plan: record.plan_digest,
                record: self.save_record(record)?,
                actions: record.entries.len().try_into()?,
                ran: record
                    .entries
                    .iter()
                    .filter(|entry| entry.outcome != Outcome::Skipped)
                    .count()
                    .try_into()?,
                changed: changed.count().try_into()?,
                is_outline: false,
            })
        };
        distinct.into_values().map(save).collect()
    }
}
