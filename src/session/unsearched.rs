//! Finds the code in the tested programs that no plan can reach.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

use super::Workspace;
use super::disk::roots::Roots;
use super::disk::symbols::{self, JobFunctions, Symbols};
use super::disk::{content, walk};
use crate::model::{JobResult, Unsearched};
use crate::names;
use crate::tree::{JobState, Tree, TreeFile};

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

const NOT_REBUILT: &str = "it was up to date or prebuilt; if the build can make it, add --clean";
const BY_GCC: &str = "gcc compiled it, and gcc is not searched; build it with CC=clang";
const OLD_BY_GCC: &str =
    "gcc compiled it before this build; if the build can make it, use CC=clang and --clean";
const NOT_ATTACHED: &str = "the compiler that made it did not attach";

/// What was not searched. If the list `must_be_whole`, it also has the programs whose parts are
/// not known.
pub fn find(workspace: &mut Workspace, must_be_whole: bool) -> Vec<Unsearched> {
    let tree = &workspace.state.tree;
    workspace.scanner.functions.update(tree, &workspace.folder);
    let current = tree.jobs().filter(|job| job.has_modules());
    let mut survey = Survey {
        workspace,
        tree,
        functions: &workspace.scanner.functions,
        roots: Roots::of(&workspace.state.setup.root, tree),
        objects: current
            .flat_map(|job| &job.result.written)
            .map(|it| it.1)
            .collect(),
        found: BTreeMap::new(),
        must_be_whole,
    };
    survey.jobs();
    // A compiler that dies has no program.
    if !workspace.state.compiler_dies() {
        survey.programs();
    }
    let root = &workspace.state.setup.root;
    let entry = |(path, reason): (PathBuf, String)| Unsearched {
        file: path
            .strip_prefix(root)
            .unwrap_or(&path)
            .display()
            .to_string(),
        reason,
    };
    survey.found.into_iter().map(entry).collect()
}

/// One line for each reason.
pub fn describe(unsearched: &[Unsearched]) -> impl Iterator<Item = String> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for Unsearched { file, reason } in unsearched {
        files.entry(reason).or_default().push(file.clone());
    }
    let line = |(reason, files)| format!("Not searched: {} ({reason}).", names::some_of(files));
    files.into_iter().map(line)
}

struct Survey<'a> {
    workspace: &'a Workspace,
    tree: &'a Tree,
    functions: &'a JobFunctions,
    roots: Roots,
    /// The hashes of the jobs' outputs.
    objects: HashSet<u64>,
    found: BTreeMap<PathBuf, String>,
    must_be_whole: bool,
}

impl<'a> Survey<'a> {
    fn add(&mut self, path: impl Into<PathBuf>, reason: &str) {
        self.found
            .entry(path.into())
            .or_insert_with(|| reason.to_owned());
    }

    /// The jobs that were seen, and that a plan cannot change.
    fn jobs(&mut self) {
        for job in self.tree.jobs() {
            let result = &job.result;
            match &result.unattached {
                _ if job.state == JobState::Unreachable
                    && self.workspace.state.setup.clean.is_none() =>
                {
                    self.add(
                        &result.name,
                        "the build does not compile it again; add --clean",
                    );
                }
                _ if job.state == JobState::Unreachable => {
                    self.add(
                        &result.name,
                        "the build does not compile it again, even after --clean",
                    );
                }
                Some(reason) if result.link_inputs.is_none() || job.has_modules() => {
                    self.add(&result.name, reason)
                }
                _ => {}
            }
        }
    }

    fn programs(&mut self) {
        let (tree, watched) = (self.tree, &self.workspace.state.watched);
        for mapped in watched {
            // Elsewhere, a program that runs beside the build's is one of the test's tools.
            let is_with_ours = mapped.iter().any(|path| tree.knows(path));
            for path in mapped.iter().filter(|path| !tree.knows(path)) {
                let symbols = std::fs::read(path)
                    .ok()
                    .and_then(|bytes| Symbols::of(&bytes));
                let symbols = symbols.unwrap_or_default();
                if is_with_ours || self.roots.contains(path) || self.functions.made(&symbols) {
                    self.add(path, self.reason(path, &symbols));
                }
            }
        }
        let is_tested = |(path, file): &(&PathBuf, &TreeFile)| {
            file.is_program() && (tree.tested().is_empty() || tree.tested().contains(*path))
        };
        let mut unlinked = Vec::new();
        for (path, file) in tree.files().filter(is_tested) {
            let symbols = self.symbols_of(file);
            let link = self.link_of(file);
            self.check_lto(path, link);
            match link.and_then(|link| link.link_inputs.as_ref()) {
                Some(inputs) => inputs.iter().for_each(|input| self.input(input, &symbols)),
                None => unlinked.push((path, symbols)),
            }
        }
        if !unlinked.is_empty() {
            self.guess_inputs(&unlinked);
        }
    }

    /// The files that have the same code as a program, itself among them.
    fn copies(&self, program: &'a TreeFile) -> impl Iterator<Item = &'a PathBuf> + use<'a> {
        let same =
            (self.tree.files()).filter(|(_, file)| file.content.code == program.content.code);
        same.map(|(path, _)| path)
    }

    /// A program's symbols, from a copy that is not stripped if there is one.
    fn symbols_of(&self, program: &'a TreeFile) -> Symbols {
        let read = |path| Symbols::of(&std::fs::read(path).ok()?);
        let all = self.copies(program).filter_map(read);
        all.max_by_key(|symbols| symbols.is_complete)
            .unwrap_or_default()
    }

    fn link_of(&self, program: &'a TreeFile) -> Option<&'a JobResult> {
        let copies = BTreeSet::from_iter(self.copies(program));
        let links = self
            .tree
            .jobs()
            .filter(|job| job.result.link_inputs.is_some());
        let mut links = links.filter(|job| job.outputs().any(|path| copies.contains(path)));
        links.next().map(|job| &job.result)
    }

    /// Notes a program whose linker optimised it with no plugin.
    fn check_lto(&mut self, program: &Path, link: Option<&JobResult>) {
        let mut jobs = self.tree.jobs().map(|job| &job.result);
        let has_lto_link = match link {
            Some(link) => !link.modules.is_empty(),
            None => {
                (self.tree.jobs()).any(|job| job.has_modules() && job.result.link_inputs.is_some())
            }
        };
        let reads = |job: &JobResult| {
            let inputs = link.and_then(|link| link.link_inputs.as_ref());
            let is_job = |input: &PathBuf| job.written.iter().any(|(path, _)| path == input);
            let holds_job = |(path, file): (&PathBuf, &TreeFile)| {
                inputs.is_some_and(|inputs| inputs.contains(path))
                    && job
                        .written
                        .iter()
                        .any(|(_, hash)| file.content.members.contains(hash))
            };
            inputs.is_none_or(|inputs| inputs.iter().any(is_job))
                || self.tree.files().any(holds_job)
        };
        if !has_lto_link && jobs.any(|job| job.defers_to_linker && reads(job)) {
            let why = link.and_then(|link| link.unattached.as_deref());
            let why = why.unwrap_or("link with clang and -fuse-ld=lld");
            self.add(
                program,
                &format!("its link-time optimisation was not searched; {why}"),
            );
        }
    }

    /// Looks at one file that the linker of a program was given.
    fn input(&mut self, path: &Path, program: &Symbols) {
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
        let content = content::read(path, &self.workspace.state.owners, false);
        // A shared library counts if the test loads it, and a linker script holds no code.
        if content.is_none_or(|content| content.kind == crate::tree::FileKind::Program) {
            return;
        }
        let objects = symbols::objects(&bytes);
        // All of an object is linked, but only the members of a library that are needed.
        let is_whole = objects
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
                symbols => self.add(path, self.reason(path, &symbols.unwrap_or_default())),
            }
        }
    }

    /// For programs whose links were not seen, looks for their functions in the tree's objects.
    fn guess_inputs(&mut self, programs: &[(&PathBuf, Symbols)]) {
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
            let mut objects = symbols::objects(&bytes);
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
                    self.add(&path, self.reason(&path, &object));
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
        let is_derived = !object.producers.contains("GCC:")
            && self.tree.knows(path)
            && (self.functions.made(object) || functions.all(|name| self.functions.contains(name)));
        self.workspace.is_new(path) && (is_assembled || is_derived)
    }

    fn reason(&self, path: &Path, symbols: &Symbols) -> &'static str {
        // A program names GCC for its start files, whatever compiled the rest.
        let is_gcc = symbols.producers.contains("GCC:")
            && !["clang", "rustc"]
                .iter()
                .any(|name| symbols.producers.contains(name));
        match self.workspace.is_new(path) {
            true if is_gcc => BY_GCC,
            true if !self.tree.knows(path) => NOT_ATTACHED,
            false if is_gcc => OLD_BY_GCC,
            // A library that is new may still have old members.
            true | false => NOT_REBUILT,
        }
    }
}

fn defined(program: &Symbols) -> HashSet<&str> {
    (program.exported.iter().chain(&program.others))
        .map(String::as_str)
        .collect()
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    (path.extension()).is_some_and(|extension| extensions.iter().any(|it| extension == *it))
}

fn file_name(source: &str) -> String {
    source.rsplit('/').next().unwrap_or(source).to_owned()
}
