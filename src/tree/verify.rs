//! Decides which files are stale, and gives the proof that a test needs when none is.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use shmbisect_client::ModuleId;

use super::file::{Presence, Remaking};
use super::{
    ChangedFile, FileKind, Goal, Jobs, Paths, Round, SymbolMatch, Tree, TreeFile, TreeJob,
};

/// Shows that every file which the test can run holds the planned code. Only [`Tree::verify`]
/// makes one.
#[derive(Debug)]
pub struct Proof(());

/// What keeps the tree from meeting a goal.
#[derive(Debug, Default)]
pub struct Stale {
    /// The jobs that have yet to run.
    pub jobs: Jobs,
    /// The files that hold other code than the goal's, or may.
    pub files: Paths,
    /// The files that the build has yet to make again.
    pub missing: Paths,
}

/// What the jobs' results say that the files should hold.
pub(super) struct Expected<'t> {
    tree: &'t Tree,
    /// The variant of each module that is built under a plan, and its job.
    variants: HashMap<ModuleId, (u64, &'t TreeJob)>,
    /// The hashes of the jobs' present outputs.
    current: HashSet<u64>,
    /// The hashes of their ordinary outputs.
    ordinary: HashSet<u64>,
    /// Those of the objects from before the search that no job has written.
    undiscovered: HashSet<u64>,
    outputs: HashMap<&'t Path, &'t TreeJob>,
    /// For the build's files, and then the test's, which may hold the code of more jobs.
    latest: [Latest; 2],
}

/// The maximum over some jobs of each of these fields of [`TreeJob`].
#[derive(Default)]
struct Latest {
    changed_in: Round,
    untagged_changed_in: Round,
}

impl<'t> Expected<'t> {
    pub fn of(tree: &'t Tree) -> Self {
        let mut expected = Self {
            tree,
            variants: HashMap::new(),
            current: HashSet::new(),
            ordinary: HashSet::new(),
            undiscovered: tree.undiscovered().collect(),
            outputs: HashMap::new(),
            latest: Default::default(),
        };
        for job in tree.jobs.values() {
            if job.is_current() && job.has_modules() {
                let variants = (job.result.modules.iter())
                    .filter_map(|module| Some((module.info.id, (job.variant(module)?, job))));
                expected.variants.extend(variants);
                let hashes = job.result.written.iter().map(|&(_, hash)| hash);
                expected.current.extend(hashes);
            }
            expected.ordinary.extend(&job.ordinary);
            for path in job.outputs() {
                // Of the jobs of one command that compiles and links, a pending one counts.
                let owner = expected.outputs.entry(path).or_insert(job);
                if !job.is_current() {
                    *owner = job;
                }
            }
            for latest in &mut expected.latest[usize::from(job.in_test)..] {
                latest.changed_in = latest.changed_in.max(job.changed_in);
                latest.untagged_changed_in =
                    latest.untagged_changed_in.max(job.untagged_changed_in);
            }
        }
        expected
    }

    /// Whether a file shows by itself that it holds some job's code.
    pub fn recognises(&self, changed: &ChangedFile) -> bool {
        let is_output = |hash| self.current.contains(hash) || self.ordinary.contains(hash);
        changed.content.as_ref().is_some_and(|content| {
            !content.tags.is_empty()
                || changed.symbols == SymbolMatch::Jobs
                || self.outputs.contains_key(&*changed.path)
                || content.objects().iter().any(is_output)
        })
    }

    /// Why a file may not hold the code that the jobs last made.
    fn staleness(&self, path: &Path, file: &TreeFile) -> Option<&'static str> {
        let (content, owner) = (&file.content, self.outputs.get(path));
        if owner.is_some_and(|job| !job.is_current()) {
            return Some("its job must run again");
        }
        if file.is_rewritten && self.tree.is_strict {
            return Some("a shortcut rewrote it, and this build takes none");
        }
        let mut predates_a_job = false;
        for (module, variant) in &content.tags {
            match self.variants.get(module) {
                Some((wanted, job)) if wanted == variant => {
                    predates_a_job |= file.made_in < job.changed_in;
                }
                _ => return Some("it has the tag of another plan"),
            }
        }
        let is_current = |hash| self.current.contains(hash);
        let is_outdated = |hash| self.ordinary.contains(hash) && !is_current(hash);
        if content.objects().iter().any(is_outdated) {
            return Some("it holds the ordinary object of a job that has changed");
        }
        // What a job that is not stored writes may have been linked from other jobs' code.
        let is_exact = match content.kind {
            FileKind::Program => false,
            _ if owner.is_some_and(|job| !job.result.stored.is_empty()) => {
                is_current(&content.hash)
            }
            _ => {
                let is_plain = |hash| is_current(hash) || self.undiscovered.contains(hash);
                owner.is_none() && content.objects().iter().all(is_plain)
            }
        };
        if is_exact {
            return None;
        }
        if predates_a_job {
            return Some("it is older than an object that it holds");
        }
        let latest = &self.latest[usize::from(file.in_test)];
        let since = match owner {
            Some(job) if content.kind == FileKind::Object && job.result.link_inputs.is_none() => {
                job.changed_in
            }
            _ if content.is_stripped => latest.changed_in,
            _ => latest.untagged_changed_in,
        };
        if file.made_in < since {
            return Some("it may hold code that has changed since it was made");
        }
        let original = self.tree.originals.get(&content.code);
        let original = original.and_then(|original| self.tree.files.get(original));
        (owner.is_none() && original.is_some_and(|it| it.content.code != content.code))
            .then_some("it is a copy of an earlier program")
    }
}

impl Tree {
    /// The files that may not hold the code that the jobs last made, each with the reason.
    pub fn explain_stale_files(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        let expected = Expected::of(self);
        let used = (self.files()).filter(|(_, file)| file.remaking != Remaking::Unused);
        used.filter_map(move |(path, file)| Some((&**path, expected.staleness(path, file)?)))
    }

    pub(super) fn stale_files(&self) -> Paths {
        let stale = self.explain_stale_files();
        stale.map(|(path, _)| path.to_owned()).collect()
    }

    /// The files that the build, or else the test, made before and has not made again.
    pub(super) fn missing_files(&self, in_test: bool) -> Paths {
        let has_program =
            (self.files()).any(|(_, file)| file.is_program() && file.in_test == in_test);
        let is_needed = |path, file: &TreeFile| match self.tested.is_empty() {
            true => file.is_program() && !has_program,
            false => self.tested.contains(path),
        };
        let missing = self.files.iter().filter(|&(path, file)| {
            file.in_test == in_test
                && file.remaking != Remaking::Unused
                && match file.presence {
                    Presence::Present => false,
                    Presence::Aside if !in_test => true,
                    // A build may delete what it no longer needs, and a test may stop early.
                    Presence::Aside | Presence::Removed | Presence::Deleted => {
                        is_needed(path, file)
                    }
                }
        });
        missing.map(|(path, _)| path.clone()).collect()
    }

    /// If no program is known to hold the jobs' code, any that the build wrote may be the one that
    /// is tested. So each must have been written since a job last changed.
    pub(super) fn stale_unidentified(&self) -> impl Iterator<Item = PathBuf> {
        let has_program = self.files.values().any(TreeFile::is_program);
        let changed_in = self
            .jobs()
            .filter(|job| !job.in_test)
            .map(|job| job.changed_in)
            .max();
        let stale = move |&(_, &round): &(_, &Round)| !has_program && Some(round) < changed_in;
        self.unidentified
            .iter()
            .filter(stale)
            .map(|(path, _)| path.clone())
    }

    /// Whether a test may run now. What the test itself compiles is checked after it.
    pub fn verify(&self, goal: Goal) -> Result<Proof, Stale> {
        let mut jobs = self.stale_jobs(goal);
        jobs.retain(|id| !self.jobs[id].in_test);
        let (mut files, missing) = (self.stale_files(), self.missing_files(false));
        files.extend(self.stale_unidentified());
        match jobs.is_empty() && files.is_empty() && missing.is_empty() {
            true => Ok(Proof(())),
            false => Err(Stale {
                jobs,
                files,
                missing,
            }),
        }
    }
}
