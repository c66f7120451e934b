//! The coordinator: it runs the search's trials on a real tree, and keeps what they showed.
//!
//! All that a session knows is on disk before it is acted on. A search is resumed, or taken a step
//! further by hand, by replaying it from the start against the log of its trials.

mod conclude;
mod debug_log;
mod discovery;
mod disk;
mod exec;
mod hand;
mod judge;
mod lab;
mod limits;
mod log;
mod migrate;
mod reduce;
mod run;
mod sources;
mod start;
mod state;
mod trial;
mod unsearched;
mod watch;
mod watchdog;
mod workspace;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use shmbisect_client::{Record, plan::Plan};

pub use disk::backup::live_folder;
pub use hand::{HandStatus, Mark};
pub use log::Log;
pub use state::{Mode, Setup, State};
pub use watch::trace;
pub use watchdog::recover;

use crate::{attach, folder::Folder, model::Hints, progress::Progress, report::Report};
use discovery::Discovery;
use sources::Sources;
use workspace::Workspace;

/// A search, or an `exec`, in a workspace.
pub struct Session {
    workspace: Workspace,
    log: Log,
    sources: Sources,
    discovery: Discovery,
    hints: Arc<Hints>,
    /// Whether a build is compiling jobs for the first time, so that nothing says how long they take.
    is_discovering: bool,
    /// The plans that the search may ask for next.
    expected: Vec<Arc<Plan>>,
    /// Whether this process has seen what the test runs.
    has_watched: bool,
    /// The time limit for a first test that may be slow or hung.
    first_limit: Option<Duration>,
    /// The number of the trial that last served a diagnosis.
    last_experiment: u32,
    /// When this process took up the search.
    opened: Instant,
    /// How long the search's trials had taken by then.
    earlier_seconds: f64,
    /// The latest report that this process wrote.
    report: Option<Report>,
    progress: Progress,
}

impl Session {
    /// Takes the folder, for a command that begins a build in `root`.
    pub fn open(out: Folder, root: &Path) -> Result<Self> {
        let load = |folder: &Folder| Ok(State::load(folder)?.unwrap_or_default());
        Self::new(Workspace::open(out, Some(root), load)?)
    }

    /// Takes a folder that has a session.
    pub fn open_existing(out: Folder) -> Result<Self> {
        State::read(&out)?;
        Self::new(Workspace::open(out, None, State::require)?)
    }

    fn new(workspace: Workspace) -> Result<Self> {
        // Only a search that is going on needs what an earlier command learnt.
        let (log, sources, (discovery, hints)) = match workspace.state.setup.mode {
            Mode::Run | Mode::Hand | Mode::AfterQuick => (
                Log::load(&workspace.folder)?,
                Sources::load(&workspace.folder)?,
                Discovery::load(&workspace.folder)?,
            ),
            Mode::Idle | Mode::Exec | Mode::Reduce => Default::default(),
        };
        Ok(Self {
            progress: Progress::new(&workspace.display),
            workspace,
            log,
            sources,
            discovery,
            hints: Arc::new(hints),
            is_discovering: false,
            expected: Vec::new(),
            has_watched: false,
            first_limit: None,
            last_experiment: 0,
            opened: Instant::now(),
            earlier_seconds: 0.0,
            report: None,
        })
    }

    /// What attaches a build to this session.
    pub fn environment(&mut self) -> Result<attach::Environment> {
        self.workspace.environment()
    }

    fn setup(&self) -> &Setup {
        &self.workspace.state.setup
    }
}

/// Restores the tree, and ends the search. Tags say what to remove, so no damaged file stops it.
pub fn reset(out: Folder) -> Result<()> {
    let root = std::env::current_dir()?;
    let load = |folder: &Folder| State::require_or_salvage(folder, &root);
    if !live_folder(&out).state().exists() {
        State::read(&out)?;
    }
    let mut workspace = Workspace::open(out, None, load)?;
    workspace.reset(&mut Progress::new(&workspace.display))
}

/// The record of every module in the tree, by name. It takes no lock.
pub fn records(out: &Folder) -> Result<impl Iterator<Item = Result<Arc<Record>>> + use<>> {
    let (mut state, folder) = (State::read(out)?, live_folder(out));
    if let Some(open) = &state.open {
        state.tree.accept_all(open.results(&folder)?, false);
    }
    Ok(load_records(folder, state.tree.records()))
}

fn load_records(folder: Folder, hashes: Vec<u64>) -> impl Iterator<Item = Result<Arc<Record>>> {
    hashes
        .into_iter()
        .map(move |hash| folder.load_record(hash).map(Arc::new))
}
