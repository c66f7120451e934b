//! `session/state.json`: what was asked for, and what the tree holds now.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Plan;

use super::hand::Pending;
use super::open_build::OpenBuild;
use super::tree::Tree;
use crate::model::Cost;
use crate::{files, folder::Folder};

/// The version of everything under `session/`.
const FORMAT: u32 = 1;

/// Who drives the builds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Nobody: the last search is over.
    #[default]
    Idle,
    /// `run`.
    Run,
    /// `start`, `good` and `bad`.
    Hand,
    /// `exec`.
    Exec,
}

/// What the user asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// Who drives the builds.
    pub mode: Mode,
    /// Where the commands run.
    pub root: PathBuf,
    /// The incremental build, if it is known and safe to run again.
    pub build: Option<String>,
    /// The test.
    pub test: Option<String>,
    /// What makes the next build do everything.
    pub clean: Option<String>,
    /// Seconds after which the test, or without one a job, has hung.
    pub timeout: Option<f64>,
    /// Whether to stop at the first confirmed culprit.
    pub quick: bool,
    /// The plan of the failing build.
    pub pins: Plan,
}

impl Setup {
    /// Whether verdicts reached under `other` hold under this.
    pub(super) fn continues(&self, other: &Self) -> bool {
        (
            self.mode,
            &self.root,
            &self.build,
            &self.test,
            self.timeout,
            &self.pins,
        ) == (
            other.mode,
            &other.root,
            &other.build,
            &other.test,
            other.timeout,
            &other.pins,
        )
    }
}

/// All that is kept between commands, but for the log.
#[derive(Debug, Serialize, Deserialize)]
pub struct State {
    format: u32,
    /// What the user asked for.
    pub setup: Setup,
    pub(super) started: SystemTime,
    pub(super) cost: Cost,
    /// How many builds this folder has ever opened.
    pub(super) builds: u64,
    pub(super) open: Option<OpenBuild>,
    pub(super) pending: Option<Pending>,
    /// The command that `exec` last ran.
    pub(super) last_exec: Option<String>,
    pub(super) tree: Tree,
}

impl Default for State {
    fn default() -> Self {
        Self {
            format: FORMAT,
            setup: Setup::default(),
            started: SystemTime::UNIX_EPOCH,
            cost: Cost::default(),
            builds: 0,
            open: None,
            pending: None,
            last_exec: None,
            tree: Tree::default(),
        }
    }
}

fn path(folder: &Folder) -> PathBuf {
    folder.session().join("state.json")
}

impl State {
    pub(super) fn load(folder: &Folder) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Some(Versioned { format }) = files::load(&path(folder))? else {
            return Ok(None);
        };
        ensure!(
            format == FORMAT,
            "the session in {} has format {format}, and this shmbisect reads format {FORMAT}; upgrade it",
            folder.path().display()
        );
        files::load(&path(folder))
    }

    /// Reads the state of a folder that must have one. It takes no lock.
    pub fn require(folder: &Folder) -> Result<Self> {
        Self::load(folder)?.with_context(|| {
            format!(
                "there is no session in {}; begin one with `shmbisect run`, `start` or `exec`",
                folder.path().display()
            )
        })
    }

    /// Whether the tree may hold something that an ordinary build would not have made.
    pub fn is_tainted(&self) -> bool {
        self.tree.tainted_since.is_some() || self.tree.records_commands()
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<()> {
        files::save_durably(&path(folder), self)
    }

    pub(super) fn restart(&mut self, setup: Setup) {
        self.setup = setup;
        self.cost = Cost::default();
        self.pending = None;
    }
}
