//! The coordinator: it runs the search's trials on a real tree, and keeps what they showed.
//!
//! All that a session knows is on disk before it is acted on. A search is resumed, or taken a step
//! further by hand, by replaying it from the start against the log of its trials.

mod ahead;
mod aside;
mod build;
mod commands;
mod exec;
mod hand;
mod judge;
mod lab;
mod limits;
mod lock;
mod log;
mod open_build;
mod products;
mod restore;
mod run;
mod sources;
mod state;
mod swap;
mod tree;
mod trial;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use shmbisect_client::{Record, plan::Plan, region::Place};

pub use hand::{Mark, Step};
pub use log::Log;
pub use state::{Mode, Setup, State};

use crate::cache::recompile::Recompiler;
use crate::folder::Folder;
use crate::process::Supervisor;
use crate::progress::Progress;
use crate::{attach, files, report};
use sources::Sources;

/// An output folder, held by this process.
pub struct Session {
    folder: Folder,
    lock: File,
    state: State,
    log: Log,
    sources: Sources,
    /// The plans that the search may ask for next.
    expected: Vec<Arc<Plan>>,
    /// Made when first needed. It uses the place, so it is dropped before that.
    resumer: Option<Recompiler>,
    /// Claimed when first needed.
    place: Option<Place>,
    supervisor: Supervisor,
    progress: Progress,
}

impl Session {
    /// Takes the folder, and picks up after a command that was killed in it.
    pub fn open(folder: Folder) -> Result<Self> {
        let mut session = Self {
            lock: lock::take(&folder)?,
            state: State::load(&folder)?.unwrap_or_default(),
            log: Log::load(&folder)?,
            sources: Sources::load(&folder)?,
            expected: Vec::new(),
            resumer: None,
            place: None,
            supervisor: Supervisor::new()?,
            progress: Progress::new(),
            folder,
        };
        session.state.tree.built = false;
        session.replace_lost_region()?;
        if session.state.setup.mode != Mode::Hand {
            session.abandon_build()?;
        }
        Ok(session)
    }

    /// Like [`Self::open`], for commands that make no sense in a new folder.
    pub fn open_existing(folder: Folder) -> Result<Self> {
        State::require(&folder)?;
        Self::open(folder)
    }

    fn require_no_hand_search(&self) -> Result<()> {
        ensure!(
            self.state.setup.mode != Mode::Hand,
            "a search by hand is going on in {}; end it with `shmbisect reset`, or choose another --out",
            self.folder.path().display()
        );
        Ok(())
    }

    /// Forgets the last search, but not what the tree holds, and runs the clean command.
    fn start(&mut self, setup: Setup) -> Result<()> {
        // What a search found stays for `exec`, which is often given one of its plans.
        let new_search = setup.mode != Mode::Exec;
        self.state.restart(setup);
        if new_search {
            self.log.truncate(0)?;
            files::if_present(fs_err::remove_dir_all(self.folder.logs()))?;
            report::remove(self.folder.path())?;
        }
        self.resumer = None;
        self.folder.clear_jobs()?;
        self.clean()?;
        // `git clean` and its like may have taken the folder too.
        if !self.folder.lock().exists() {
            self.lock = lock::take(&self.folder)?;
        }
        self.folder.create()?;
        self.sources = Sources::default();
        self.sources.save(&self.folder)?;
        self.state.started = files::now();
        self.state.save(&self.folder)
    }

    /// Where this session's regions go.
    fn region(&mut self) -> Result<PathBuf> {
        let place = match self.place.take() {
            Some(place) => place,
            None => Place::claim(&self.folder.path().to_string_lossy())?,
        };
        if self.state.setup.mode == Mode::Hand {
            place.keep_while(&self.folder.ticket())?;
        }
        Ok(self.place.insert(place).path().to_owned())
    }

    /// What attaches a build to this session.
    pub fn environment(&mut self) -> Result<attach::Environment> {
        let region = self.region()?;
        attach::environment(&self.folder, &region, &self.state.setup.root)
    }
}

/// The record of every module in the tree, by name. It takes no lock.
pub fn records(folder: &Folder) -> Result<impl Iterator<Item = Result<Arc<Record>>> + use<>> {
    let mut state = State::require(folder)?;
    if let Some(open) = &state.open {
        for receipt in open.receipts(folder)? {
            state.tree.accept(receipt, false);
        }
    }
    Ok(load_records(folder.clone(), state.tree.records()))
}

fn load_records(folder: Folder, hashes: Vec<u64>) -> impl Iterator<Item = Result<Arc<Record>>> {
    hashes
        .into_iter()
        .map(move |hash| folder.load_record(hash).map(Arc::new))
}
