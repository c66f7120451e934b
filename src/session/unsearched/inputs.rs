//! Which of the objects that went into a program are no job's.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

use super::Finder;
use crate::session::disk::symbols::{self, Symbols};
use crate::session::disk::{content, has_extension, walk};
use crate::tree::FileKind;

/// The files that a linker takes code from.
const LINKER_INPUTS: [&str; 4] = ["o", "a", "obj", "rlib"];
/// The sources that a compiler optimises, as assembly is not.
const SOURCES: [&str; 10] = ["c", "cc", "cpp", "cxx", "c++", "C", "f", "f90", "F", "F90"];
/// The start-up code that the system adds to every program.
const START_FILES: [&str; 5] = [
    "abi-note.c",
    "crtstuff.c",
    "elf-init.c",
    "init.c",
    "static-reloc.c",
];

impl Finder<'_> {
    /// Looks at one file that the linker of a program was given. A thin archive's members are files
    /// of their own, so only `is_member` tells them from objects.
    pub(super) fn input(&mut self, path: &Path, program: &Symbols, is_member: bool) {
        // Most inputs are shared by many programs, and are known to hold only the jobs' objects.
        if self.searched.contains(path) {
            return;
        }
        let mut outputs = self.tree.jobs().flat_map(|job| job.outputs());
        let Ok(bytes) = std::fs::read(path) else {
            // The driver deletes its temporary objects, and of those only assembly is no job.
            if self.must_be_whole && !outputs.any(|output| output == path) {
                self.add(
                    path,
                    "it was linked and then deleted, and no attached compiler made it",
                );
            }
            return;
        };
        if let Some(members) = symbols::thin_members(path, &bytes) {
            return members
                .iter()
                .for_each(|member| self.input(member, program, true));
        }
        let content = content::read(path, &self.workspace.state.owners, false);
        // A shared library counts if the test loads it, and a linker script holds no code.
        if content.is_none_or(|content| content.kind == FileKind::Program) {
            return;
        }
        let objects = self.discovered_objects(path, &bytes);
        if objects.iter().all(|object| self.is_searched(object)) {
            self.searched.insert(path.to_owned());
            return;
        }
        // All of an object is linked, but only the members of a library that are needed.
        let is_whole = !is_member
            && objects
                .first()
                .is_some_and(|first| first.len() == bytes.len());
        let defined = defined(program);
        let is_linked = |object: &Symbols| {
            is_whole
                || !program.is_complete
                || object.exported.iter().any(|it| defined.contains(&**it))
        };
        for object in objects {
            match Symbols::of(object) {
                _ if self.is_searched(object) => {}
                Some(symbols) if !is_linked(&symbols) || self.is_harmless(path, &symbols) => {}
                _ => self.add(path, self.reason(path)),
            }
        }
    }

    /// For programs whose links were not seen, looks for their functions in the tree's objects.
    pub(super) fn guess_inputs(&mut self, programs: &[(&PathBuf, Symbols)]) {
        let mut foreign = HashSet::new();
        for (path, program) in programs {
            foreign.extend(
                defined(program)
                    .into_iter()
                    .filter(|it| !self.functions.contains(it)),
            );
            if !program.is_complete && self.must_be_whole {
                self.add(
                    path,
                    "it is stripped and its link did not attach, so what it holds is not known",
                );
            }
        }
        let mut explained = BTreeSet::from_iter(START_FILES.map(String::from));
        let names = self
            .tree
            .jobs()
            .filter_map(|job| Path::new(&job.result.name).file_name());
        explained.extend(names.map(|name| name.to_string_lossy().into_owned()));
        let files = walk::written(&self.roots, SystemTime::UNIX_EPOCH).into_iter();
        for path in Vec::from_iter(files.filter(|path| has_extension(path, &LINKER_INPUTS))) {
            let bytes = std::fs::read(&path).unwrap_or_default();
            let mut objects = self.discovered_objects(&path, &bytes);
            if objects.is_empty() {
                let all = symbols::objects(&bytes).into_iter().filter_map(Symbols::of);
                explained.extend(all.flat_map(|it| it.sources).map(|it| file_name(&it)));
            }
            objects.retain(|object| !self.is_searched(object));
            let mut objects = Vec::from_iter(objects.into_iter().filter_map(Symbols::of));
            // An rlib is a job's output, and may also hold a native library's objects.
            if self.is_searched(&bytes) {
                objects.retain(|object| !object.producers.contains("rustc"));
            }
            for object in objects {
                if object.exported.iter().any(|it| foreign.contains(&**it))
                    && !self.is_harmless(&path, &object)
                {
                    self.add(&path, self.reason(&path));
                    explained.extend(object.sources.iter().map(|it| file_name(it)));
                }
            }
        }
        // An object that was deleted, or lies outside the tree, leaves only its source's name.
        let sources = programs.iter().flat_map(|(_, program)| &program.sources);
        for source in sources.filter(|it| has_extension(it.as_ref(), &SOURCES)) {
            if !explained.contains(&file_name(source)) {
                self.add(
                    source,
                    "it is in the program, and no attached compiler built it",
                );
            }
        }
    }

    /// A file's objects, less those whose jobs the search would still look for if it needed to.
    fn discovered_objects<'b>(&mut self, path: &Path, bytes: &'b [u8]) -> Vec<&'b [u8]> {
        let is_left = |bytes| self.undiscovered.contains(&xxh3_64(bytes));
        let (left, objects): (Vec<_>, Vec<_>) = match is_left(bytes) {
            true => (vec![bytes], Vec::new()),
            false => symbols::objects(bytes)
                .into_iter()
                .partition(|it| is_left(it)),
        };
        if !left.is_empty() && !self.workspace.state.setup.only.is_everything() {
            self.add(path, super::LEFT_OUT);
        }
        objects
    }

    /// Whether an object is a job's output, as it was written.
    fn is_searched(&self, object: &[u8]) -> bool {
        self.objects.contains(&xxh3_64(object))
            || !content::tags(object, &self.workspace.state.owners)
                .1
                .is_empty()
    }

    /// Whether an object that is no job's output holds no code that some other compiler optimised:
    /// this build assembled it, or made it from the jobs' objects.
    fn is_harmless(&self, path: &Path, object: &Symbols) -> bool {
        let is_compiled = |source: &String| has_extension(source.as_ref(), &SOURCES);
        let is_assembled = object.producers.is_empty() && !object.sources.iter().any(is_compiled);
        let mut functions = object.exported.iter();
        let is_derived = self.tree.knows(path)
            && (self.functions.made(object) || functions.all(|name| self.functions.contains(name)));
        self.workspace.is_new(path) && (is_assembled || is_derived)
    }
}

fn defined(program: &Symbols) -> HashSet<&str> {
    (program.exported.iter().chain(&program.others))
        .map(String::as_str)
        .collect()
}

fn file_name(source: &str) -> String {
    source.rsplit('/').next().unwrap_or(source).to_owned()
}
