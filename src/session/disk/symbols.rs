//! Symbol tables, which say whose code a file holds where it has no tag and is no plain copy.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};
use shmbisect_client::ModuleId;

use super::content::COMMENT;
use crate::{folder::Folder, tree::Tree};

/// More symbols than an object of GCC's IR has.
const SLIM_SYMBOLS: usize = 64;

/// What one object or program defines.
#[derive(Default)]
pub struct Symbols {
    /// Its global functions, less the weak ones, which any object may have a copy of.
    pub exported: Vec<String>,
    /// Its other functions.
    pub others: Vec<String>,
    /// All its functions, each with its size.
    pub sizes: Vec<(String, u64)>,
    /// Its global data, less the weak.
    pub exported_data: Vec<String>,
    pub other_data: Vec<String>,
    /// The source files that it names.
    pub sources: Vec<String>,
    /// What its compilers and its linker call themselves.
    pub producers: String,
    /// Whether it has more than a dynamic symbol table.
    pub is_complete: bool,
}

impl Symbols {
    /// `None` for a format that is not understood, such as bitcode.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        // GCC's IR is in an object with this symbol, and with none of its own.
        if file
            .symbols()
            .take(SLIM_SYMBOLS)
            .any(|it| it.name() == Ok("__gnu_lto_slim"))
        {
            return None;
        }
        let comment = file.section_by_name(COMMENT);
        let comment = comment.and_then(|section| section.data().ok());
        let mut symbols = Self {
            producers: String::from_utf8_lossy(comment.unwrap_or_default()).into_owned(),
            is_complete: file.symbols().next().is_some(),
            ..Self::default()
        };
        let table = match symbols.is_complete {
            true => file.symbols(),
            false => file.dynamic_symbols(),
        };
        for symbol in table {
            let Some(name) = symbol
                .name()
                .ok()
                .filter(|_| !symbol.is_undefined() || symbol.kind() == SymbolKind::File)
            else {
                continue;
            };
            let is_exported = symbol.is_global() && !symbol.is_weak();
            let list = match symbol.kind() {
                SymbolKind::File => &mut symbols.sources,
                SymbolKind::Text if is_exported => &mut symbols.exported,
                SymbolKind::Text => &mut symbols.others,
                SymbolKind::Data | SymbolKind::Tls if is_exported => &mut symbols.exported_data,
                SymbolKind::Data | SymbolKind::Tls => &mut symbols.other_data,
                _ => continue,
            };
            list.push(name.to_owned());
            if symbol.kind() == SymbolKind::Text {
                symbols.sizes.push((name.to_owned(), symbol.size()));
            }
        }
        // A Windows library has only its exports.
        if file.format() == BinaryFormat::Pe {
            let exports = file.exports().into_iter().flatten().flatten();
            let names = exports.filter_map(|export| export.into_name().into_name());
            (symbols.exported)
                .extend(names.map(|name| String::from_utf8_lossy(&name).into_owned()));
        }
        Some(symbols)
    }

    /// A program names GCC for its start files, whatever compiled the rest.
    pub fn is_by_gcc(&self) -> bool {
        let names = |compiler| self.producers.contains(compiler);
        names("GCC:") && !names("clang") && !names("rustc")
    }
}

/// An archive's members, or else the file itself.
pub fn objects(bytes: &[u8]) -> Vec<&[u8]> {
    match ArchiveFile::parse(bytes) {
        Ok(archive) => (archive.members().flatten())
            .filter_map(|member| member.data(bytes).ok())
            .collect(),
        Err(_) => vec![bytes],
    }
}

/// The files that a thin archive at `path` stands for. `None` for any other file.
pub fn thin_members(path: &Path, bytes: &[u8]) -> Option<Vec<PathBuf>> {
    let archive = ArchiveFile::parse(bytes)
        .ok()
        .filter(ArchiveFile::is_thin)?;
    let names = archive
        .members()
        .flatten()
        .map(|it| OsStr::from_bytes(it.name()));
    Some(names.map(|name| path.with_file_name(name)).collect())
}

/// The names of the functions that the jobs compiled.
#[derive(Default)]
pub struct JobFunctions {
    names: HashSet<String>,
    modules: HashSet<ModuleId>,
    /// The file names of the sources that define `main`.
    main_sources: HashSet<OsString>,
}

impl JobFunctions {
    /// Reads the records of the modules that are new. One that is damaged only gives no evidence,
    /// since the tree must be restored all the same.
    pub fn update(&mut self, tree: &Tree, folder: &Folder) -> &Self {
        for module in tree.modules().filter(|it| self.modules.insert(it.info.id)) {
            let units = folder.load_record(module.record).unwrap_or_default().units;
            if units
                .iter()
                .any(|it| it.function.as_deref() == Some("main"))
            {
                let source = Path::new(&module.info.name).file_name();
                self.main_sources.extend(source.map(Into::into));
            }
            let functions = units.into_iter().filter_map(|unit| unit.function);
            // Every Rust program has the allocator's entry points, by the same names.
            (self.names).extend(functions.filter(|name| !name.contains("___rustc")));
        }
        self
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether the jobs made the code that has these symbols. One name may match by chance, so
    /// most must, unless it is an executable, to which the system's libraries add their own.
    /// Every executable has a `main`, so that counts only with its source's name and its compiler's.
    pub fn made(&self, symbols: &Symbols) -> bool {
        let (mains, names): (Vec<_>, Vec<_>) =
            symbols.exported.iter().partition(|name| *name == "main");
        let ours = names.iter().filter(|name| self.contains(name)).count();
        if mains.is_empty() {
            return ours > names.len() / 2;
        }
        let mut sources = (symbols.sources.iter()).filter_map(|it| Path::new(it).file_name());
        ours > 0
            || (symbols.producers.contains("clang")
                && sources.any(|name| self.main_sources.contains(name)))
    }
}
