//! Leaves in the tree only what an ordinary build would put there.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use shmbisect_client::plan::Plan;

use super::{BuildOptions, FolderMoved, Request, Workspace};
use crate::model::FailureKind;
use crate::process::Interrupted;
use crate::progress::Progress;
use crate::session::disk::{aside, markers, packages, roots::Roots, walk};
use crate::session::{Mode, state};
use crate::tree::{Author, Paths, SymbolMatch};
use crate::{files, names};

impl Workspace {
    /// Restores the tree, and ends the search.
    pub fn reset(&mut self, progress: &mut Progress) -> Result<()> {
        self.restore(progress)?;
        self.end_search()
    }

    /// Ends the search in a tree that is restored.
    pub fn end_search(&mut self) -> Result<()> {
        self.state.setup.mode = Mode::Idle;
        self.state.pending = None;
        self.save()?;
        files::if_present(fs_err::remove_dir_all(self.folder.work()))?;

        // Only `list` reads records from here on.
        let modules = self.state.tree.modules();
        let kept = HashSet::<_>::from_iter(modules.map(|module| self.folder.record(module.record)));
        let mut records = files::list(&self.folder.records())?;
        records.retain(|path| !kept.contains(path));
        Ok(records.into_iter().try_for_each(fs_err::remove_file)?)
    }

    /// The same, but it keeps what a full search needs to go on from a quick one.
    pub fn end_quick_search(&mut self) -> Result<()> {
        self.state.setup.mode = Mode::AfterQuick;
        self.save()
    }

    /// Runs the search's own build with everything on, if that is safe, and removes what planned
    /// code that leaves. It keeps all that is needed to resume.
    pub fn restore(&mut self, progress: &mut Progress) -> Result<()> {
        self.restore_with_test(None, progress)
    }

    /// The same, but given a time limit it also runs a test that compiles, as `make check` does.
    /// Only the test can make those files again.
    pub fn restore_with_test(
        &mut self,
        test_limit: Option<Duration>,
        progress: &mut Progress,
    ) -> Result<()> {
        self.abandon_build()?;
        let planned = (self.state.planned_since)
            .filter(|since| *since > SystemTime::UNIX_EPOCH)
            .map(|since| since..files::next_tick());
        let state = &self.state;
        // A build that crashes or hangs would only do so again, and another environment could give
        // another compiler or other flags.
        let may_build = matches!(state.setup.mode, Mode::Run | Mode::Hand | Mode::Reduce)
            && state.setup.build.is_some()
            && !state.compiler_dies()
            && (state.build_failure.as_ref()).is_none_or(|it| it.way != FailureKind::Hang)
            && state.environment == state::environment();
        if may_build && (state.is_tainted() || state.awaits_build) {
            progress.activity("Restoring the tree");
            self.remove_untagged(progress)?;
            let built = self.build_ordinary(test_limit);
            progress.idle();
            match built {
                Err(error) if !error.is::<Interrupted>() => {
                    progress.say(&format!(
                        "The build that restores the tree did not finish: {error:#}"
                    ));
                }
                _ => {}
            }
        }
        self.remove_planned(progress)?;
        if let Some(during) = planned {
            self.name_packages(during, progress);
        }
        self.state.awaits_build = false;
        self.save()
    }

    /// Nothing shows that a package is ours, so it stays where it is.
    fn name_packages(&self, during: Range<SystemTime>, progress: &Progress) {
        let root = &self.state.setup.root;
        let written = packages::written(root, &Roots::of(root, &self.state.tree), during);
        if !written.is_empty() {
            progress.say(&format!(
                "Do not ship these. They were made while some optimisations were off: {}.",
                self.shown(&written)
            ));
        }
    }

    fn build_ordinary(&mut self, test_limit: Option<Duration>) -> Result<()> {
        self.folder.create()?;
        self.find_planned(self.state.planned_since.unwrap_or_else(files::now));
        let plan = Plan::default();
        let request = Request::strict(&plan);
        let options = BuildOptions {
            log: "restore.log",
            limit: self.state.build_limit,
            ..BuildOptions::default()
        };
        let built = loop {
            match self.build(&mut self.rebuild(request, false), request, &options) {
                Err(error) if error.is::<FolderMoved>() => {}
                built => break built?,
            }
        };
        if let (Ok(proof), Some(limit)) = (built, test_limit)
            && self.state.tree.awaits_test()
        {
            self.test(&proof, limit, options.log)?;
        }
        Ok(())
    }

    /// Looks everywhere for tagged files that have changed since `since`, and says whether any was new.
    pub(super) fn find_planned(&mut self, since: SystemTime) -> bool {
        let state = &mut self.state;
        let roots = Roots::with_prefixes(&state.setup.root, &state.tree);
        let changed = self
            .scanner
            .among(&walk::written(&roots, since), &state.owners);
        // A file with no tag is ours only if it is a stripped copy of one that has.
        let codes = changed.iter().filter_map(|it| it.content.as_ref());
        let known = state.tree.files().map(|(_, file)| &file.content);
        let tagged = codes.chain(known).filter(|it| !it.tags.is_empty());
        let tagged = HashSet::<_>::from_iter(tagged.map(|it| it.code));
        let (planned, others): (Vec<_>, Vec<_>) = changed.into_iter().partition(|it| {
            state.tree.knows(&it.path)
                || it
                    .content
                    .as_ref()
                    .is_some_and(|it| tagged.contains(&it.code))
        });
        self.scanner
            .forget(&Vec::from_iter(others.into_iter().map(|it| it.path)));
        let has_new = planned.iter().any(|it| !state.tree.knows(&it.path));
        state.tree.see(planned, Author::Unknown);
        has_new
    }

    /// Takes every file that holds planned code out of the tree, and runs no command.
    pub fn remove_planned(&mut self, progress: &Progress) -> Result<()> {
        self.shortcuts = None;
        self.abandon_build()?;
        self.remove_untagged(progress)?;
        let Some(since) = self.state.planned_since else {
            return Ok(());
        };
        let root = &self.state.setup.root;
        ensure!(root.exists(), "the tree is no longer in {}", root.display());
        self.find_planned(since);
        let planned = self.state.tree.planned_files();
        // An object is only a compiler's output. Anything else may hold more than we can make again.
        let outputs = self
            .state
            .tree
            .known_jobs()
            .flat_map(|job| &job.result.stored);
        let objects = Paths::from_iter(outputs.filter(|path| planned.contains(*path)).cloned());
        self.state.tree.removed_planned();
        self.remove(&objects, &(&planned - &objects), progress)?;
        for path in &planned {
            let ordinary = aside::ordinary_program(&self.folder, &self.state.setup.root, path);
            if ordinary.exists() {
                aside::relocate(&ordinary, path)?;
            }
        }
        self.look(Author::Unknown, &[]);
        self.state.planned_since = None;
        self.state.awaits_build = !planned.is_empty();
        self.save()
    }

    /// Takes out what a session of format 1 built under a plan. It wrote no tags.
    pub fn remove_untagged(&mut self, progress: &Progress) -> Result<()> {
        let mut planned = Paths::new();
        for (path, is_output) in self.state.untagged.clone() {
            let tree = &self.state.tree;
            if files::is_regular(&path)
                && (is_output
                    || self.scanner.match_symbols(&path, tree, &self.folder) == SymbolMatch::Jobs)
            {
                planned.insert(path);
            }
        }
        self.remove(&Paths::new(), &planned, progress)?;
        self.state.untagged.clear();
        self.state.awaits_build |= !planned.is_empty();
        self.look(Author::Unknown, &[]);
        Ok(())
    }

    /// Deletes some files and moves others to the output folder, and lists them all.
    fn remove(&self, deleted: &Paths, moved: &Paths, progress: &Progress) -> Result<()> {
        let all = deleted | moved;
        if all.is_empty() {
            return Ok(());
        }
        // First, so that a kill cannot leave a marker that vouches for a missing file.
        for marker in self
            .markers_of(&all)
            .iter()
            .filter(|marker| marker.exists())
        {
            markers::backdate(marker)?;
        }
        let (taker, mut list, mut left) = (
            aside::Taker::new(&self.state.tree),
            String::new(),
            Vec::new(),
        );
        for path in &all {
            let removed = match deleted.contains(path) {
                true => fs_err::remove_file(path)
                    .map(|()| "deleted")
                    .map_err(Into::into),
                false => (self.place_in_tainted(path))
                    .and_then(|kept| taker.take(path, &kept))
                    .map(|()| "moved  "),
            };
            match removed {
                Ok(verb) => list += &format!("{verb} {}\n", path.display()),
                Err(error) => left.push(format!("\n  {}: {error:#}", path.display())),
            }
        }
        fs_err::create_dir_all(self.folder.logs())?;
        fs_err::write(self.folder.logs().join(REMOVED), list)?;
        ensure!(
            left.is_empty(),
            "planned code is left in these files:{}",
            left.concat()
        );

        let out = self.out.path();
        let out = out
            .strip_prefix(&self.state.setup.root)
            .unwrap_or(out)
            .display();
        let count = |paths: &Paths| names::count(paths.len() as u64, "file");
        if !deleted.is_empty() {
            let (count, names) = (count(deleted), self.shown(deleted));
            progress.say(&format!(
                "Deleted {count} that a plan had compiled: {names}."
            ));
        }
        if !moved.is_empty() {
            let (count, names) = (count(moved), self.shown(moved));
            progress.say(&format!(
                "Moved {count} with planned code to {out}/tainted: {names}."
            ));
        }
        progress.say(&format!(
            "Your next build makes them again. {out}/logs/{REMOVED} lists them."
        ));
        Ok(())
    }

    fn place_in_tainted(&self, path: &Path) -> Result<PathBuf> {
        let inside = path
            .strip_prefix(&self.state.setup.root)
            .or(path.strip_prefix("/"))?;
        let kept = self.folder.tainted().join(inside);
        fs_err::create_dir_all(kept.parent().unwrap_or(&kept))?;
        Ok(kept)
    }
}

/// The log of the files that the last restore took out of the tree.
const REMOVED: &str = "removed.txt";
