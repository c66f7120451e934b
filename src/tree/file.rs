//! The tree's files: which ones hold the jobs' code, and when each was made.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shmbisect_client::ModuleId;

use super::verify::Expected;
use super::{JobState, Paths, Round, Tree, TreeJob};

/// What sort of code file it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    /// An object, bitcode or assembly.
    #[default]
    Object,
    /// A static library.
    Archive,
    /// An executable or a shared library.
    Program,
}

/// What a file holds. The lists can be long, so they are read again and not saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub kind: FileKind,
    /// Changes when the file's code or tags do. For an object, it is the hash of its bytes.
    pub hash: u64,
    /// The same, without the tags. Stripping or installing a program does not change it.
    pub code: u64,
    /// Whether it has lost the section that would hold its tags.
    pub is_stripped: bool,
    /// The module and the variant in each of this tree's tags.
    #[serde(skip)]
    pub tags: BTreeSet<(ModuleId, u64)>,
    /// The hashes of an archive's members.
    #[serde(skip)]
    pub members: Vec<u64>,
}

impl Content {
    /// The hashes of the objects that it is, or that it holds unchanged.
    pub(super) fn objects(&self) -> &[u64] {
        match self.kind {
            FileKind::Object => std::slice::from_ref(&self.hash),
            FileKind::Archive | FileKind::Program => &self.members,
        }
    }
}

/// A file that has been written or removed.
pub struct ChangedFile {
    pub path: PathBuf,
    /// `None` if it is gone, or holds no code.
    pub content: Option<Content>,
    pub symbols: SymbolMatch,
}

/// What a file's symbols say, if this search's build has written to its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolMatch {
    /// It defines functions that the jobs compiled.
    Jobs,
    /// It does not, or its symbols were not read.
    Other,
    /// It has no symbol table.
    Absent,
}

/// Who wrote some changed files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The build, or a shortcut in its place.
    Build,
    Test,
    /// A build or a test that was cut short, so that nothing says what it made them from.
    Abandoned,
    /// Somebody else, between our commands.
    Unknown,
}

/// Where a file is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Presence {
    #[default]
    Present,
    /// We have moved it, so that the build makes it again.
    Aside,
    /// We have taken it out for holding planned code, and no build has run to its end since.
    Removed,
    Deleted,
}

/// What the build does when a file is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Remaking {
    #[default]
    Unknown,
    /// It makes the file again.
    Incremental,
    /// It does so only after the clean command.
    NeedsClean,
    /// It does without the file, and so does the test.
    Unused,
    /// Only an earlier search's build is known to make it.
    Forgotten,
}

/// A file that holds some job's code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TreeFile {
    pub content: Content,
    /// Whether it holds code that an ordinary build would not make.
    pub is_planned: bool,
    /// Whether the test makes it, and the build does not.
    pub in_test: bool,
    /// Whether a shortcut wrote it, and the build has not made it since.
    pub(super) is_rewritten: bool,
    pub(super) presence: Presence,
    pub(super) remaking: Remaking,
    /// When it was last made from files that were all current. Zero if that is not known.
    pub(super) made_in: Round,
}

impl TreeFile {
    pub(super) fn forget(&mut self) {
        (self.remaking, self.made_in) = (Remaking::Forgotten, 0);
    }

    pub fn is_program(&self) -> bool {
        self.content.kind == FileKind::Program
    }
}

impl Tree {
    /// The files that hold the jobs' code now.
    pub fn files(&self) -> impl Iterator<Item = (&PathBuf, &TreeFile)> {
        (self.files.iter()).filter(|(_, file)| file.presence == Presence::Present)
    }

    /// Every path that has held the jobs' code, or that a job names as its output.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let outputs = self.jobs.values().flat_map(|job| job.outputs());
        self.files
            .keys()
            .chain(self.unidentified.keys())
            .chain(outputs)
    }

    /// Whether the file is known to hold some job's code, or to have done so.
    pub fn knows(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    /// Whether that is what the file was last seen to hold.
    pub fn holds(&self, path: &Path, content: &Content) -> bool {
        (self.files.get(path)).is_some_and(|file| file.content.hash == content.hash)
    }

    /// Whether the file is a program that this search's build made with nothing skipped.
    pub fn is_ordinary_program(&self, path: &Path) -> bool {
        (self.files.get(path)).is_some_and(|it| it.is_program() && !it.is_planned && it.made_in > 0)
    }

    /// The files that the test was seen to run, of those that hold the jobs' code.
    pub fn tested(&self) -> &Paths {
        &self.tested
    }

    /// Notes libraries that a shortcut has rewritten.
    pub fn note_rewritten(&mut self, paths: &Paths) {
        self.change(paths, |file| file.is_rewritten = true);
    }

    /// Notes files that the test ran.
    pub fn note_tested(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            if let Some(file) = self.files.get_mut(&path) {
                if file.remaking == Remaking::Unused {
                    file.remaking = Remaking::Unknown;
                }
                self.tested.insert(path);
            }
        }
    }

    /// Takes in files that have changed.
    pub fn see(&mut self, changed_files: Vec<ChangedFile>, author: Author) {
        if changed_files.is_empty() {
            return;
        }
        let (mut written, mut others) = (Paths::new(), Vec::new());
        let is_linkable = |job: &&TreeJob| !job.in_test || author != Author::Build;
        let planned = self
            .jobs
            .values()
            .filter(is_linkable)
            .filter(|job| job.is_planned());
        let planned = planned.flat_map(|job| &job.result.written);
        let planned = HashSet::from_iter(planned.map(|&(_, hash)| hash));
        let expected = Expected::of(self);
        let (ours, unproven): (Vec<_>, Vec<_>) = (changed_files.into_iter())
            .partition(|changed| expected.recognises(changed) || changed.content.is_none());
        for changed in ours {
            self.unidentified.remove(&changed.path);
            written.extend(self.take(changed.path, changed.content, author, &planned));
        }
        let programs = self.files.values().map(|file| &file.content);
        let programs = programs.filter(|content| content.kind == FileKind::Program);
        let mut codes = HashSet::<_>::from_iter(programs.map(|content| content.code));
        codes.extend(self.originals.keys());
        for ChangedFile {
            path,
            content,
            symbols,
        } in unproven
        {
            let known = self.files.get(&path).map(|file| file.content.hash);
            let is_ours = content.as_ref().is_some_and(|content| {
                codes.contains(&content.code)
                    || known.is_some_and(|hash| hash == content.hash || author != Author::Unknown)
            });
            let is_program = content
                .as_ref()
                .is_some_and(|it| it.kind == FileKind::Program);
            if author == Author::Build && is_program && !is_ours && symbols == SymbolMatch::Absent {
                self.unidentified.insert(path.clone(), self.round);
            }
            match is_ours {
                true => written.extend(self.take(path, content, author, &planned)),
                false => others.push(path),
            }
        }
        // Somebody has put a file of their own where one of the build's was.
        for path in others {
            self.files.remove(&path);
            self.tested.remove(&path);
        }
        self.trace_copies(&written);

        match author {
            Author::Abandoned | Author::Unknown => self.doubt_jobs_of(&written),
            // Any of the new files may have been made from the stale one.
            _ if !self.stale_files().is_empty() => self.change(&written, |file| file.made_in = 0),
            _ => {}
        }
    }

    /// Notes one file, and gives its path if it is newly made. `planned` has the hashes of what
    /// jobs wrote under a plan.
    fn take(
        &mut self,
        path: PathBuf,
        content: Option<Content>,
        author: Author,
        planned: &HashSet<u64>,
    ) -> Option<PathBuf> {
        let Some(content) = content else {
            let file = self.files.get_mut(&path)?;
            if file.presence == Presence::Present {
                file.presence = Presence::Deleted;
            }
            return None;
        };
        let in_test = author == Author::Test;
        let is_new = !self.files.contains_key(&path);
        // Some targets' objects cannot hold a tag, and some tools remove it.
        let may_be_planned = content.tags.is_empty()
            && match content.is_stripped && author != Author::Unknown {
                true => !planned.is_empty(),
                false => planned.contains(&content.hash),
            };
        let file = self.files.entry(path.clone()).or_default();
        let was_present = !is_new && file.presence == Presence::Present;
        let is_same = was_present && file.content.hash == content.hash;
        file.content = content;
        if is_same {
            return None;
        }
        let was_aside = std::mem::take(&mut file.presence) == Presence::Aside;
        file.is_rewritten &= was_present;
        file.is_planned = !file.content.tags.is_empty() || may_be_planned;
        if matches!(author, Author::Abandoned | Author::Unknown) {
            file.made_in = 0;
            return Some(path);
        }
        file.made_in = self.round;
        file.in_test = in_test && (is_new || file.in_test || file.remaking == Remaking::Forgotten);
        // A clean removes stamps too, so what is made after one shows nothing of the build.
        let is_incremental = !self.was_cleaned && (was_aside || (self.is_complete && is_new));
        file.remaking = match (author, file.remaking) {
            (_, Remaking::NeedsClean) => Remaking::NeedsClean,
            (Author::Build, _) if is_incremental => Remaking::Incremental,
            (_, Remaking::Unused | Remaking::Forgotten) => Remaking::Unknown,
            (_, known) => known,
        };
        Some(path)
    }

    /// Finds the originals of new programs. A stripped copy is planned just if its original is.
    fn trace_copies(&mut self, written: &Paths) {
        let linked = HashSet::<_>::from_iter(self.jobs.values().flat_map(|job| job.outputs()));
        let mut programs = Vec::from_iter(self.files());
        programs.retain(|(_, file)| file.is_program());
        programs.sort_by_key(|(path, file)| {
            let content = &file.content;
            (content.code, !linked.contains(path), content.is_stripped)
        });
        let mut copies = Vec::new();
        for same in programs.chunk_by(|a, b| a.1.content.code == b.1.content.code) {
            let (original, first) = same[0];
            let is_copy = |path: &&PathBuf| written.contains(*path) && !linked.contains(path);
            // Without a link that was seen, there is no telling which of them is the original.
            for copy in same[1..].iter().map(|&(path, _)| path).filter(is_copy) {
                let original = linked.contains(original).then(|| original.clone());
                copies.push((copy.clone(), original, first.clone()));
            }
        }
        if self.was_cleaned {
            self.originals.clear();
        }
        for (copy, original, first) in copies {
            self.originals
                .extend(original.map(|path| (first.content.code, path)));
            if let Some(copy) = self.files.get_mut(&copy)
                && copy.content.is_stripped
                && !first.content.is_stripped
            {
                copy.is_planned = first.is_planned;
            }
        }
    }

    /// A job whose output somebody else has written must run again.
    fn doubt_jobs_of(&mut self, written: &Paths) {
        for job in self.jobs.values_mut() {
            if matches!(job.state, JobState::Built | JobState::ReplacedInPlace)
                && job.has_modules()
                && job.outputs().any(|path| written.contains(path))
            {
                job.state = JobState::Pending;
                job.untagged_changed_in = self.round + 1;
            }
        }
    }

    /// Gives the stale files, and marks them as moved aside.
    pub fn set_aside(&mut self) -> Paths {
        let stale = self.stale_files();
        self.change(&stale, |file| file.presence = Presence::Aside);
        stale
    }

    /// Marks the files that are still aside as back in their places.
    pub fn put_back(&mut self) {
        for file in self.files.values_mut() {
            if file.presence == Presence::Aside {
                file.presence = Presence::Present;
            }
        }
    }

    /// The files that must go for the tree to hold only what an ordinary build makes.
    pub fn planned_files(&self) -> Paths {
        let planned = self.files().filter(|(_, file)| file.is_planned);
        planned.map(|(path, _)| path.clone()).collect()
    }

    /// Whether a file that only the test makes is aside, or holds planned code.
    pub fn awaits_test(&self) -> bool {
        let is_due = |file: &TreeFile| match file.presence {
            Presence::Present => file.is_planned,
            presence => presence == Presence::Aside,
        };
        self.files.values().any(|file| file.in_test && is_due(file))
    }

    /// Notes that the planned files have gone.
    pub fn removed_planned(&mut self) {
        self.change(&self.planned_files(), |file| {
            file.presence = Presence::Removed;
        });
        for job in self.jobs.values_mut().filter(|job| job.is_planned()) {
            job.state = JobState::Pending;
        }
    }

    /// Notes that the build can do without the files that we removed, or that a clean would have too.
    pub(super) fn settle_removed(&mut self) {
        for file in self.files.values_mut() {
            if file.presence == Presence::Removed {
                file.presence = Presence::Deleted;
            }
        }
    }

    pub(super) fn change(&mut self, paths: &Paths, change: impl Fn(&mut TreeFile)) {
        for path in paths {
            self.files.get_mut(path).map(&change);
        }
    }
}
