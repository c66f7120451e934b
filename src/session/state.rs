//! `session/state.json`: what was asked for, and what the tree holds now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Plan;

use super::disk::content::Owners;
use super::hand::Pending;
use super::watch::Mapped;
use super::workspace::OpenBuild;
use super::{live_folder, migrate};
use crate::model::{Cost, Only};
use crate::search::Failure;
use crate::tree::{Paths, Tree};
use crate::{files, folder::Folder};

/// The version of everything under `session/`.
const FORMAT: u32 = 2;

/// Variables that differ between two shells of one user, and that no build should depend on.
#[rustfmt::skip]
const INCIDENTAL: &[&str] = &[
    "COLORTERM", "COLUMNS", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "GPG_TTY", "LINES", "NO_COLOR", "OLDPWD",
    "PWD", "SHLVL", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "STY", "TERM", "TMUX",
    "TMUX_PANE", "WINDOWID", "XDG_SESSION_ID", "_",
];

/// Who drives the builds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Nobody: the last search is over.
    #[default]
    Idle,
    /// `run`.
    Run,
    /// Nobody, but the last search was `run --quick`, and a full one can go on from it.
    AfterQuick,
    /// `reduce`.
    Reduce,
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
    /// The incremental build. `exec` keeps the last search's, only to recognise it.
    pub build: Option<String>,
    /// The test.
    pub test: Option<String>,
    /// What makes the next build do everything.
    pub clean: Option<String>,
    /// Seconds after which the test, or without one a job, has hung.
    pub timeout: Option<f64>,
    /// Whether to stop at the first confirmed culprit.
    pub quick: bool,
    /// How long this command may search. A later one has its own say.
    #[serde(skip)]
    pub max_time: Option<Duration>,
    /// Whether every job is compiled by the build, from its source.
    #[serde(default)]
    pub no_shortcuts: bool,
    /// The files that are searched.
    #[serde(default)]
    pub only: Only,
    /// The plan of the failing build.
    pub pins: Plan,
}

impl Setup {
    /// Whether the search starts from the tree as it is, and must find the jobs that built it.
    pub(super) fn discovers(&self) -> bool {
        self.mode == Mode::Run && self.clean.is_none()
    }

    /// Whether verdicts reached under `other` hold under this.
    pub(super) fn continues(&self, other: &Self) -> bool {
        let other_mode = match other.mode {
            Mode::AfterQuick if !self.quick => Mode::Run,
            mode => mode,
        };
        (
            self.mode,
            &self.root,
            &self.build,
            &self.test,
            self.timeout,
            self.no_shortcuts,
            &self.only,
            &self.pins,
        ) == (
            other_mode,
            &other.root,
            &other.build,
            &other.test,
            other.timeout,
            other.no_shortcuts,
            &other.only,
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
    /// Where the output folder was, so that a copy of the tree is not taken for the original.
    out: Option<PathBuf>,
    pub(super) started: SystemTime,
    /// A hash of the environment that the search began in.
    pub(super) environment: u64,
    pub(super) cost: Cost,
    /// How many builds this folder has ever opened.
    pub(super) builds: u64,
    pub(super) open: Option<OpenBuild>,
    pub(super) pending: Option<Pending>,
    /// The command that `exec` last ran.
    pub(super) last_exec: Option<String>,
    pub(super) tree: Tree,
    /// The programs and libraries of each process of the test.
    pub(super) watched: Vec<Mapped>,
    pub(super) owners: Owners,
    /// The build stamps of CMake's external projects.
    pub(super) stamps: Paths,
    /// The files from before the search that the build was asked to make again, and did not.
    #[serde(default)]
    pub(super) not_remade: Paths,
    /// When the tree last held no planned code, if it may now.
    pub(super) planned_since: Option<SystemTime>,
    /// What a session of format 1 may have left under a plan, and whether each is a job's output.
    pub(super) untagged: BTreeMap<PathBuf, bool>,
    /// Whether planned files were removed, and no build has made them again.
    pub(super) awaits_build: bool,
    /// How the ordinary build fails, if that is the symptom.
    pub(super) build_failure: Option<Failure>,
    /// How long a build may go with no job starting or ending.
    pub(super) build_limit: Option<Duration>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            format: FORMAT,
            setup: Setup::default(),
            out: None,
            started: SystemTime::UNIX_EPOCH,
            environment: 0,
            cost: Cost::default(),
            builds: 0,
            open: None,
            pending: None,
            last_exec: None,
            tree: Tree::default(),
            watched: Vec::new(),
            owners: Owners::new(),
            stamps: Paths::new(),
            not_remade: Paths::new(),
            planned_since: None,
            untagged: BTreeMap::new(),
            awaits_build: false,
            build_failure: None,
            build_limit: None,
        }
    }
}

/// A hash of this process's environment, as far as a build may depend on it.
pub(super) fn environment() -> u64 {
    let mut variables = BTreeMap::from_iter(std::env::vars_os());
    variables.retain(|name, _| !INCIDENTAL.iter().any(|incidental| name == *incidental));
    files::hash(&variables)
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

impl State {
    pub(super) fn load(folder: &Folder) -> Result<Option<Self>> {
        let path = folder.state();
        let advice = "cannot read the session; `shmbisect reset` restores the tree and ends it";
        match files::load(&path).context(advice)? {
            None => Ok(None),
            Some(Versioned { format: 1 }) => migrate::from_format_1(&path).context(advice),
            Some(Versioned { format: FORMAT }) => files::load(&path).context(advice),
            Some(Versioned { format }) => bail!(
                "the session in {} has format {format}, and this shmbisect reads formats up to {FORMAT}; upgrade it",
                folder.path().display()
            ),
        }
    }

    /// Reads the state of an output folder that must have one. It takes no lock.
    pub fn read(out: &Folder) -> Result<Self> {
        Self::require(&live_folder(out))
    }

    pub(super) fn require(folder: &Folder) -> Result<Self> {
        Self::load(folder)?.with_context(|| {
            format!(
                "there is no session in {}; begin one with `shmbisect run`, `start` or `exec`",
                folder.path().display()
            )
        })
    }

    /// The same, or for a damaged file a state in which any file under `root` may be planned.
    pub(super) fn require_or_salvage(folder: &Folder, root: &Path) -> Result<Self> {
        let version = files::load::<Versioned>(&folder.state());
        match Self::require(folder) {
            Err(_) if !version.is_ok_and(|it| it.is_none_or(|it| it.format > FORMAT)) => {
                // The command may have been typed in a folder below the tree's.
                let above = folder
                    .path()
                    .parent()
                    .filter(|above| root.starts_with(above));
                let mut state = Self::default();
                state.owners.extend(root.ancestors().map(files::owner));
                state.setup.root = above.unwrap_or(root).to_owned();
                state.planned_since = Some(SystemTime::UNIX_EPOCH);
                Ok(state)
            }
            state => state,
        }
    }

    /// Notes where the folder is. If it was moved or copied with its tree, the session ends, and
    /// what is restored is this tree and not the original.
    pub(super) fn follow(&mut self, out: &Folder) {
        let Ok(now) = out.path().canonicalize() else {
            return;
        };
        let before = self
            .out
            .replace(now.clone())
            .filter(|before| *before != now);
        let inside = (before.as_ref()).and_then(|it| it.strip_prefix(&self.setup.root).ok());
        let root = inside.filter(|inside| now.ends_with(inside));
        if let Some(root) = root.and_then(|inside| now.ancestors().nth(inside.components().count()))
        {
            // Its build may name the original by its full path, so it is not run.
            self.setup = Setup {
                root: root.to_owned(),
                ..Setup::default()
            };
            (self.tree, self.stamps, self.untagged) = Default::default();
            (self.open, self.pending) = (None, None);
            self.planned_since = self.planned_since.and(Some(SystemTime::UNIX_EPOCH));
        }
    }

    /// Whether the tree may hold something that an ordinary build would not have made.
    pub fn is_tainted(&self) -> bool {
        self.planned_since.is_some() || !self.untagged.is_empty()
    }

    /// Whether the ordinary build crashes or hangs in a compiler.
    pub(super) fn compiler_dies(&self) -> bool {
        (self.build_failure.as_ref()).is_some_and(|failure| !failure.modules.is_empty())
    }

    pub(super) fn save(&self, folder: &Folder) -> Result<()> {
        fs_err::create_dir_all(folder.session())?;
        files::save_durably(&folder.state(), self)
    }

    pub(super) fn restart(&mut self, setup: Setup) {
        self.setup = setup;
        self.environment = environment();
        (self.cost, self.watched, self.not_remade) = Default::default();
        (
            self.pending,
            self.awaits_build,
            self.build_failure,
            self.build_limit,
        ) = Default::default();
    }
}
