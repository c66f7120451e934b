//! Finds the code in the tested programs that no plan can reach.

mod inputs;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::Workspace;
use super::disk::roots::Roots;
use super::disk::symbols::{JobFunctions, Symbols};
use crate::model::{JobResult, Unsearched};
use crate::names;
use crate::tree::{JobState, Tree, TreeFile};

const NOT_REBUILT: &str = "it was up to date or prebuilt; if the build can make it, add --clean";
const LEFT_OUT: &str = "--only leaves it out";
const NOT_ATTACHED: &str =
    "the compiler that made it did not attach; put `shmbisect launch` before it";

/// What was not searched. If the list `must_be_whole`, it also has the programs whose parts are
/// not known.
pub fn find(workspace: &mut Workspace, must_be_whole: bool) -> Vec<Unsearched> {
    let tree = &workspace.state.tree;
    workspace.scanner.functions.update(tree, &workspace.folder);
    let current = tree.jobs().filter(|job| job.has_modules());
    let mut finder = Finder {
        workspace,
        tree,
        functions: &workspace.scanner.functions,
        roots: Roots::of(&workspace.state.setup.root, tree),
        objects: current
            .flat_map(|job| &job.result.written)
            .map(|it| it.1)
            .collect(),
        undiscovered: tree.undiscovered().collect(),
        searched: HashSet::new(),
        found: BTreeMap::new(),
        must_be_whole,
    };
    finder.jobs();
    // A compiler that dies has no program.
    if !workspace.state.compiler_dies() {
        finder.programs();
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
    finder.found.into_iter().map(entry).collect()
}

/// One line for each reason that the user does not know already.
pub fn describe(unsearched: &[Unsearched]) -> impl Iterator<Item = String> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for Unsearched { file, reason } in unsearched.iter().filter(|it| it.reason != LEFT_OUT) {
        files.entry(reason).or_default().push(file.clone());
    }
    let line = |(reason, files)| format!("Not searched: {} ({reason}).", names::some_of(files));
    files.into_iter().map(line)
}

struct Finder<'a> {
    workspace: &'a Workspace,
    tree: &'a Tree,
    functions: &'a JobFunctions,
    roots: Roots,
    /// The hashes of the jobs' outputs.
    objects: HashSet<u64>,
    /// Those of the files whose jobs the search has not needed to look for.
    undiscovered: HashSet<u64>,
    /// The linker inputs that hold nothing else.
    searched: HashSet<PathBuf>,
    found: BTreeMap<PathBuf, String>,
    must_be_whole: bool,
}

impl<'a> Finder<'a> {
    fn add(&mut self, path: impl Into<PathBuf>, reason: &str) {
        self.found
            .entry(path.into())
            .or_insert_with(|| reason.to_owned());
    }

    /// The jobs that were seen, and that a plan cannot change.
    fn jobs(&mut self) {
        for job in self.tree.jobs() {
            let result = &job.result;
            let only = &self.workspace.state.setup.only;
            match &result.unattached {
                _ if job.has_modules()
                    && !result.modules.iter().any(|it| only.covers(&it.info.name)) =>
                {
                    self.add(&result.name, LEFT_OUT);
                }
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
            // An interpreter that loads the build's code is like one of the system's, wherever it is.
            let interpreter = mapped.iter().find_map(|path| self.installation(path));
            for path in mapped.iter().filter(|path| !tree.knows(path)) {
                let is_interpreters = interpreter.is_some_and(|it| path.starts_with(it));
                let symbols = std::fs::read(path)
                    .ok()
                    .and_then(|bytes| Symbols::of(&bytes));
                let symbols = symbols.unwrap_or_default();
                if (is_with_ours && !is_interpreters)
                    || self.roots.contains(path)
                    || self.functions.made(&symbols)
                {
                    self.add(path, self.reason(path));
                }
            }
        }
        if self.must_be_whole && tree.tested().is_empty() {
            // Nothing shows which of these the test runs.
            let old = self.workspace.state.not_remade.iter();
            old.filter(|path| !tree.knows(path))
                .for_each(|path| self.add(path, NOT_REBUILT));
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
                Some(inputs) => inputs
                    .iter()
                    .for_each(|input| self.input(input, &symbols, false)),
                None => unlinked.push((path, symbols)),
            }
        }
        if !unlinked.is_empty() {
            self.guess_inputs(&unlinked);
        }
    }

    /// The prefix that a program is installed in, if it is nothing to do with the build.
    fn installation<'p>(&self, program: &'p Path) -> Option<&'p Path> {
        let prefix = program
            .parent()
            .filter(|it| it.ends_with("bin"))?
            .parent()?;
        let is_builds = self.tree.knows(program)
            || self.roots.contains(program)
            || self.workspace.state.setup.root.starts_with(prefix);
        (!is_builds).then_some(prefix)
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

    fn reason(&self, path: &Path) -> &'static str {
        // A library that the build has written may still have old members.
        match self.workspace.is_new(path) && !self.tree.knows(path) {
            true => NOT_ATTACHED,
            false => NOT_REBUILT,
        }
    }
}
