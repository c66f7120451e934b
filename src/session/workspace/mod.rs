//! A build tree and its output folder, held by this process. It carries out what the tree's model
//! asks for, and tells the model what came of it.

mod build;
mod candidates;
mod commands;
mod open_build;
mod restore;
mod test;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use shmbisect_client::{plan::Plan, region::Place, region::Region};

pub use build::{BuildOptions, Request};
pub use commands::{FolderMoved, last_output, tail};
pub use open_build::OpenBuild;
pub use test::TestRun;

use super::disk::backup::{self, Backup};
use super::disk::{lock, scan::Scanner, walk::Walker};
use super::{Mode, State, debug_log};
use crate::cache::Shortcuts;
use crate::folder::Folder;
use crate::model::Tweak;
use crate::process::{Group, Supervisor};
use crate::progress::Display;
use crate::tree::Author;
use crate::{attach, files};
use candidates::Candidates;

pub struct Workspace {
    /// The output folder that the user knows.
    out: Folder,
    /// Where the session is: `out`, unless the build removes that.
    pub folder: Folder,
    pub state: State,
    pub supervisor: Supervisor,
    pub display: Display,
    pub scanner: Scanner,
    /// Made when first needed, once the search has begun.
    walker: Option<Walker>,
    backup: Backup,
    candidates: Candidates,
    /// Whether this process made the output folder.
    is_new_folder: bool,
    /// Whether this process's latest build ran to its end.
    is_built: bool,
    /// Whether the test makes files in the tree. `None` until it has, or has passed: one that fails
    /// may have stopped short of them.
    test_builds: Option<bool>,
    /// The experiment of the open build and its test. Outside one, it changes nothing.
    tweak: Tweak,
    /// Made when first needed. It uses the place, so it is dropped before that.
    shortcuts: Option<Shortcuts>,
    /// Claimed when first needed.
    place: Option<Place>,
    lock: File,
    _tree_locks: Vec<File>,
}

impl Workspace {
    /// Takes the folder and its tree, and picks up after a command that was killed in them.
    /// A command that begins a build gives the `root` that it will run in.
    pub fn open(
        out: Folder,
        root: Option<&Path>,
        load: impl Fn(&Folder) -> Result<State>,
    ) -> Result<Self> {
        for path in root.into_iter().chain([out.path()]) {
            ensure!(
                path.to_str().is_some(),
                "the name of {} is not UTF-8; rename it, or use another folder",
                path.display()
            );
        }
        // The tree is always locked before the folder, or two commands could each hold one.
        let known = || {
            let mut state = load(&backup::live_folder(&out)).ok()?;
            state.follow(&out);
            Some(state.setup.root).filter(|root| root.exists())
        };
        let root = root.map(Path::to_owned).or_else(known);
        let tree_locks = root.as_deref().map_or(Ok(Vec::new()), lock::take_tree)?;
        let mut backup = Backup::new(&out)?;
        let folder = backup::live_folder(&out);
        let is_new_folder = !out.path().exists();
        let lock = lock::take_folder(&folder)?;
        if folder.path() == out.path() {
            // A kill may have come between a command's removing the folder and our noticing.
            if !folder.state().exists() {
                backup.put_back(&out)?;
            }
            backup.remove()?;
        }
        let mut state = load(&folder)?;
        state.follow(&out);
        debug_log::write_to(&folder);
        let mut workspace = Self {
            out,
            folder,
            state,
            supervisor: Supervisor::new()?,
            display: Display::default(),
            scanner: Scanner::default(),
            walker: None,
            backup,
            candidates: Candidates::default(),
            is_new_folder,
            is_built: false,
            test_builds: None,
            tweak: Tweak::default(),
            shortcuts: None,
            place: None,
            lock,
            _tree_locks: tree_locks,
        };
        workspace.replace_lost_region()?;
        if workspace.state.setup.mode != Mode::Hand || workspace.state.open.is_none() {
            workspace.abandon_build()?;
        }
        Ok(workspace)
    }

    pub fn out(&self) -> &Folder {
        &self.out
    }

    pub fn save(&self) -> Result<()> {
        self.state.save(&self.folder)
    }

    /// A process group that cannot outlive this command.
    pub fn group(&self) -> Result<Group> {
        Group::new(&self.lock)
    }

    /// Where this session's regions go.
    pub fn region(&mut self) -> Result<PathBuf> {
        let place = match self.place.take() {
            Some(place) => place,
            None => Place::claim(&self.out.path().to_string_lossy())?,
        };
        if self.state.setup.mode == Mode::Hand {
            place.keep_while(&self.folder.ticket())?;
        }
        Ok(self.place.insert(place).path().to_owned())
    }

    /// What attaches a build to this session.
    pub fn environment(&mut self) -> Result<attach::Environment> {
        let region = self.region()?;
        attach::environment(&self.folder, &region)
    }

    /// Fails if no build could be attached, before anything is changed.
    pub fn check_attaching(&mut self) -> Result<()> {
        Region::create(self.region()?, 0, &Plan::default())?;
        self.environment().map(drop)
    }

    /// Forgets all that is stored of the jobs, and all that was learnt of the commands.
    pub fn clear_jobs(&mut self) -> Result<()> {
        (self.shortcuts, self.test_builds, self.is_built) = (None, None, false);
        self.walker = None;
        self.scanner.functions = Default::default();
        self.state
            .owners
            .insert(files::owner(&self.state.setup.root));
        self.folder.clear_jobs()?;
        self.folder.create()
    }

    /// Tells the model what has become of the files that it knows, and of the `written` ones.
    fn look(&mut self, author: Author, written: &[PathBuf]) {
        let (tree, owners) = (&mut self.state.tree, &self.state.owners);
        let changed = self
            .scanner
            .changes(tree, written, author, (owners, &self.folder));
        tree.see(changed, author);
    }

    /// Brings the user's folder up to date, if the session is elsewhere.
    pub fn publish(&mut self) -> Result<()> {
        if self.folder.path() != self.out.path() {
            drop(lock::take_own_folder(&self.out)?);
            self.backup.put_back(&self.out)?;
        }
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.shortcuts = None;
        // A search by hand goes on in the copy, since its next build removes the folder again.
        let stays = self.state.setup.mode == Mode::Hand && self.folder.path() != self.out.path();
        if self.publish().is_ok() && !stays {
            let _ = self.backup.remove();
        }
        // A command that was refused leaves nothing behind.
        if self.is_new_folder && !self.out.state().exists() {
            let _ = std::fs::remove_file(self.out.lock());
            let _ = std::fs::remove_file(self.out.path().join(".gitignore"));
            let _ = std::fs::remove_dir(self.out.path());
        }
    }
}
