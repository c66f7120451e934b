//! Chooses the files whose jobs are to be discovered, and finds what holds those jobs' old code.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Pattern;

use super::survey::{Code, Existing, Survey, SymbolHash, name};
use crate::model::{Hints, Only};
use crate::tree::{FileKind, Holder, Paths};

/// How much of the tree is searched. Each takes in the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// The objects of which the test ran a function.
    Ran,
    /// Those in the programs that it ran, which may matter by their data.
    Linked,
    /// All that the build makes, since one program can generate another's source.
    All,
}

impl Scope {
    pub fn wider(self) -> Option<Self> {
        [Self::Linked, Self::All].into_iter().find(|&it| it > self)
    }
}

/// A program of the build's that the test ran.
struct TestedProgram<'s> {
    code: u64,
    /// From a copy that is not stripped, if there is one.
    symbols: Option<&'s Code>,
    is_watched: bool,
}

pub struct Selector<'s> {
    survey: &'s Survey,
    tested: Vec<TestedProgram<'s>>,
    ran: HashSet<(SymbolHash, u64)>,
    /// The hashes of the objects that lie in the tree as files.
    loose: HashSet<u64>,
    /// Globs over the stems of the sources that `--only` may mean.
    stems: Vec<Pattern>,
}

impl<'s> Selector<'s> {
    /// `is_built` says whether a job of this search has written a file.
    pub fn new(
        survey: &'s Survey,
        hints: &Hints,
        only: &Only,
        is_built: impl Fn(&Path) -> bool,
    ) -> Self {
        let in_tree = || survey.files.values().filter(|file| file.is_in_tree);
        let tested = |path: &PathBuf| {
            let tested = &survey.files[path];
            let copies = || in_tree().filter(|it| it.content.code == tested.content.code);
            let mut parts = [tested]
                .into_iter()
                .chain(copies())
                .flat_map(|it| &it.parts);
            let symbols = parts.find(|part| part.has_symbols);
            let mut objects = in_tree()
                .filter(|it| !it.is_program())
                .flat_map(|it| &it.parts);
            // The others are the test's tools.
            let is_ours = is_built(path)
                || copies().next().is_some()
                || symbols.is_some_and(|program| objects.any(|it| it.is_linked_into(program)));
            is_ours.then_some(TestedProgram {
                code: tested.content.code,
                symbols,
                is_watched: hints.watched.contains(path),
            })
        };
        let sizes = hints.ran.iter();
        let ran = sizes.flat_map(|(it, sizes)| sizes.iter().map(|&size| (name(it), size)));
        let loose = in_tree().filter(|file| file.content.kind == FileKind::Object);
        Self {
            tested: survey.tested.iter().filter_map(tested).collect(),
            ran: ran.collect(),
            loose: loose.map(|file| file.content.hash).collect(),
            stems: stems(only, &survey.others),
            survey,
        }
    }

    /// The narrowest scope that what was seen of the test allows.
    pub fn narrowest(&self) -> Scope {
        let tested = &self.tested;
        if tested.is_empty() || tested.iter().any(|it| it.symbols.is_none()) {
            Scope::All
        } else if tested.iter().any(|it| it.is_watched) {
            Scope::Ran
        } else {
            Scope::Linked
        }
    }

    /// The files that the build must make again for the jobs of `scope` to show.
    pub fn files(&self, scope: Scope) -> Paths {
        let is_chosen = |(path, file): &(&PathBuf, &'s Existing)| {
            let mut parts = self.own_parts(file);
            match file.is_program() {
                _ if !file.is_candidate => false,
                // One command may compile and link it, with no object in between.
                true => parts.next().is_some() && (scope == Scope::All || self.is_tested(file)),
                false => parts.any(|part| self.is_in(scope, part) && self.is_suspected(path, part)),
            }
        };
        let chosen = self.survey.files.iter().filter(is_chosen);
        chosen.map(|(path, _)| path.clone()).collect()
    }

    /// The objects and libraries that a wider scope could still take in, with their hashes.
    pub fn undiscovered(&self, tried: &Paths) -> BTreeMap<PathBuf, u64> {
        let is_left = |(path, file): &(&PathBuf, &Existing)| {
            let is_loose = |part: &Code| self.loose.contains(&part.hash);
            let is_whole =
                file.content.kind == FileKind::Object || !file.parts.iter().any(is_loose);
            file.is_candidate && is_whole && !(file.is_program() || tried.contains(*path))
        };
        let left = self.survey.files.iter().filter(is_left);
        left.map(|(path, it)| (path.clone(), it.content.hash))
            .collect()
    }

    /// The files that hold old code of those that jobs have `replaced`, and that are `unchanged`.
    pub fn holders(&self, replaced: &Paths, unchanged: &Paths) -> Vec<Holder> {
        let files = &self.survey.files;
        let (programs, objects): (Vec<_>, Vec<_>) =
            (replaced.iter().map(|path| &files[path])).partition(|file| file.is_program());
        let objects = Vec::from_iter(objects.iter().flat_map(|file| self.own_parts(file)));
        let hashes = HashSet::<_>::from_iter(objects.iter().map(|object| object.hash));
        let relinked = HashSet::<_>::from_iter(programs.iter().map(|it| it.content.code));
        let holds_any = |program: &Code| objects.iter().any(|it| it.is_linked_into(program));

        let may_be_tested = |file: &&Existing| {
            file.is_program() && (self.tested.is_empty() || self.is_tested(file))
        };
        // A stripped program shows nothing, but it may be the one under test if no other is.
        let holds = |file: &&Existing| match &file.parts[..] {
            [program] if program.has_symbols => holds_any(program),
            _ => file.is_in_tree && relinked.is_empty() && !objects.is_empty(),
        };
        let linked = files.values().filter(may_be_tested).filter(holds);
        let linked = HashSet::<_>::from_iter(linked.map(|file| file.content.code));

        let holder = |path: &PathBuf| {
            let (file, code) = (&files[path], files[path].content.code);
            let is_holder = match file.is_program() {
                true => relinked.contains(&code) || linked.contains(&code),
                false => file.parts.iter().any(|part| hashes.contains(&part.hash)),
            };
            is_holder.then(|| Holder {
                path: path.clone(),
                content: file.content.clone(),
                is_required: self.survey.tested.contains(path) && relinked.contains(&code),
            })
        };
        unchanged.iter().filter_map(holder).collect()
    }

    /// A file's parts, less the members of a library that have files of their own.
    fn own_parts(&self, file: &'s Existing) -> impl Iterator<Item = &'s Code> {
        let is_library = file.content.kind == FileKind::Archive;
        (file.parts.iter()).filter(move |it| !is_library || !self.loose.contains(&it.hash))
    }

    fn is_tested(&self, program: &Existing) -> bool {
        (self.tested.iter()).any(|tested| tested.code == program.content.code)
    }

    fn is_in(&self, scope: Scope, object: &Code) -> bool {
        // Any object that has a copy of an inline function that ran is taken, and not only the one
        // whose copy was linked. Switching the others off can change which that is.
        let ran = || object.functions.iter().any(|it| self.ran.contains(it));
        let is_in = |tested: &TestedProgram| {
            (tested.symbols).is_none_or(|program| object.is_linked_into(program))
                && (scope == Scope::Linked || !tested.is_watched || ran())
        };
        scope == Scope::All || object.is_opaque || self.tested.iter().any(is_in)
    }

    /// Whether `--only` may cover an object. Objects name their sources without the folders.
    fn is_suspected(&self, path: &Path, object: &Code) -> bool {
        let own = path.to_string_lossy();
        let mut names = object.sources.iter().map(|it| &**it).chain([&*own]);
        self.stems.is_empty()
            || names.any(|it| self.stems.iter().any(|glob| glob.matches(stem(it))))
    }
}

/// The stems of the files in the tree that `only` covers, or else of its own patterns.
fn stems(only: &Only, files: &[PathBuf]) -> Vec<Pattern> {
    let mut stems = Vec::new();
    for typed in &only.0 {
        let (one, known) = (Only(vec![typed.clone()]), stems.len());
        let globs = Vec::from_iter(one.globs());
        let paths = files.iter().filter_map(|path| path.to_str());
        let covered = paths.filter(|path| globs.iter().any(|glob| glob.matches(path)));
        stems.extend(covered.map(|path| Pattern::exact(stem(path))));
        let own = stem(typed);
        match stems.len() == known && !typed.contains(['.', '*', '?']) && !own.is_empty() {
            // A crate, or a folder of sources that lies outside the build's.
            true if typed.contains('/') => stems.push(Pattern::glob("*")),
            _ => stems.extend([own, &own.replace('-', "_")].map(Pattern::glob)),
        }
    }
    stems
}

fn stem(path: &str) -> &str {
    let name = path
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}
