//! Reads the code files that the tree has, and that no job of this search wrote.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use shmbisect_client::stable_symbol;
use xxhash_rust::xxh3::xxh3_64;

use crate::files;
use crate::launch::is_probe;
use crate::session::Workspace;
use crate::session::disk::content;
use crate::session::disk::symbols::{self, Symbols};
use crate::session::disk::{has_extension, markers, roots::Roots, walk};
use crate::tree::{Content, FileKind, Paths};

/// Only these, shared libraries and executables are opened: most of a tree is source.
const EXTENSIONS: [&str; 10] = [
    "a", "bc", "dll", "exe", "lo", "o", "obj", "os", "rlib", "wasm",
];

/// Stands for a symbol's name. A large tree has millions.
pub type SymbolHash = u64;

pub fn name(symbol: &str) -> SymbolHash {
    xxh3_64(stable_symbol(symbol).as_bytes())
}

/// What an object, a member of a library, or a program defines.
#[derive(Default)]
pub struct Code {
    pub hash: u64,
    /// Its functions, each with its size.
    pub functions: HashSet<(SymbolHash, u64)>,
    /// Its global functions and data that no other object can define, less `main`. Of a program, all
    /// its symbols.
    pub names: HashSet<SymbolHash>,
    pub sources: Vec<String>,
    pub is_by_gcc: bool,
    /// Whether it is in a format whose symbols cannot be read, as bitcode is.
    pub is_opaque: bool,
    /// Whether it has all its symbols.
    pub has_symbols: bool,
}

/// One code file.
pub struct Existing {
    pub content: Content,
    pub parts: Vec<Code>,
    /// Whether it is in a folder of the build's.
    pub is_in_tree: bool,
    /// Whether it is also from before the search, and this user's to have made again.
    pub is_candidate: bool,
}

#[derive(Default)]
pub struct Survey {
    pub files: BTreeMap<PathBuf, Existing>,
    /// The programs and libraries that the test ran. They are among `files` wherever they are.
    pub tested: Paths,
    /// The hashes of the crates' metadata, which one job writes and others read.
    pub metadata: BTreeMap<PathBuf, u64>,
    /// Every other file below the roots.
    pub others: Vec<PathBuf>,
}

impl Survey {
    pub fn of(roots: &Roots, workspace: &Workspace) -> Self {
        let (tree, owners) = (&workspace.state.tree, &workspace.state.owners);
        let tested = Paths::from_iter(workspace.state.watched.iter().flatten().cloned());
        let mut survey = Self::default();
        let mut paths = Paths::from_iter(walk::written(roots, SystemTime::UNIX_EPOCH));
        paths.retain(|path| !tree.knows(path) && !is_from_configuring(path));
        for path in &paths | &tested {
            let is_tested = tested.contains(&path);
            let content =
                (is_tested || may_be_code(&path)).then(|| content::read(&path, owners, false));
            let Some(content) = content.flatten() else {
                if path.extension().is_some_and(|it| it == "rmeta") {
                    (survey.metadata).extend(files::hash_file(&path).map(|it| (path.clone(), it)));
                }
                survey.others.push(path);
                continue;
            };
            let existing = Existing {
                parts: parts(&path, content.kind),
                is_in_tree: paths.contains(&path),
                is_candidate: paths.contains(&path)
                    && !workspace.is_new(&path)
                    && markers::may_backdate(&path),
                content,
            };
            survey.tested.extend(is_tested.then(|| path.clone()));
            survey.files.insert(path, existing);
        }
        survey
    }
}

impl Existing {
    pub fn is_program(&self) -> bool {
        self.content.kind == FileKind::Program
    }
}

impl Code {
    /// Whether this object's code is in the program.
    pub fn is_linked_into(&self, program: &Self) -> bool {
        // Every program has a `main`, and many objects have the same inline functions.
        let is_own =
            |(function, _): &&(SymbolHash, u64)| self.names.is_empty() || *function == name("main");
        self.names.iter().any(|it| program.names.contains(it))
            || (self.functions.iter().filter(is_own)).any(|it| program.functions.contains(it))
    }
}

/// Whether a configure step left the file, so that no build makes it again and no test runs it.
fn is_from_configuring(path: &Path) -> bool {
    let is_cmakes = path.iter().any(|folder| folder == "CMakeFiles");
    is_probe("".as_ref(), path) || (is_cmakes && path.extension().is_some_and(|it| it == "bin"))
}

fn may_be_code(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS)
        || (path.file_name()).is_some_and(|name| name.to_string_lossy().contains(".so"))
        || path.metadata().is_ok_and(|found| found.mode() & 0o111 != 0)
}

fn parts(path: &Path, kind: FileKind) -> Vec<Code> {
    let bytes = std::fs::read(path).unwrap_or_default();
    let code = |bytes: &[u8]| {
        let symbols = Symbols::of(bytes);
        let (is_opaque, symbols) = (symbols.is_none(), symbols.unwrap_or_default());
        let functions = symbols.exported.iter().filter(|it| *it != "main");
        let others = symbols.others.iter().chain(&symbols.other_data);
        let names = (functions.chain(&symbols.exported_data))
            .chain(others.filter(|_| kind == FileKind::Program));
        Code {
            hash: xxh3_64(bytes),
            functions: (symbols.sizes.iter().map(|(it, size)| (name(it), *size))).collect(),
            names: names.map(|it| name(it)).collect(),
            is_by_gcc: symbols.is_by_gcc(),
            is_opaque,
            has_symbols: symbols.is_complete,
            sources: symbols.sources,
        }
    };
    symbols::objects(&bytes).into_iter().map(code).collect()
}
