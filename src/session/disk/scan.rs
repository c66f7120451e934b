//! Reads the code files that have changed, for the tree's model.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::content::{self, Owners};
use super::markers::is_backdated;
use super::symbols::{self, JobFunctions, Symbols};
use crate::files::FileVersion;
use crate::folder::Folder;
use crate::tree::{Author, ChangedFile, SymbolMatch, Tree};

/// Remembers what it has read, so that each version of a file is read once.
#[derive(Default)]
pub struct Scanner {
    read: HashMap<PathBuf, FileVersion>,
    pub functions: JobFunctions,
}

impl Scanner {
    /// The changes among the files that the tree knows of, and the `written` ones. A build or a test
    /// wrote those.
    pub fn changes(
        &mut self,
        tree: &Tree,
        written: &[PathBuf],
        author: Author,
        (owners, folder): (&Owners, &Folder),
    ) -> Vec<ChangedFile> {
        let known = BTreeSet::from_iter(tree.paths());
        let outputs = HashSet::<_>::from_iter(tree.known_jobs().flat_map(|job| job.outputs()));
        let look = |path: &&PathBuf| self.look(path, owners, true);
        let mut changed_files = Vec::from_iter(known.iter().filter_map(look));
        changed_files.extend(self.among(written, owners));
        for changed in &mut changed_files {
            // Symbols are slow to read, so they are the last evidence to be tried.
            let (path, content) = (&changed.path, changed.content.as_ref());
            let is_in_doubt = content.is_some_and(|content| {
                let is_replaced = author == Author::Unknown && !tree.holds(path, content);
                content.tags.is_empty()
                    && (is_replaced || !(tree.knows(path) || outputs.contains(path)))
            });
            if is_in_doubt {
                changed.symbols = self.match_symbols(path, tree, folder);
            }
        }
        changed_files
    }

    /// The code files among `paths` that have not been read as they are now.
    pub fn among(&mut self, paths: &[PathBuf], owners: &Owners) -> Vec<ChangedFile> {
        let changed_files = paths
            .iter()
            .filter_map(|path| self.look(path, owners, false));
        changed_files.filter(|it| it.content.is_some()).collect()
    }

    /// Compares the functions that the file defines with those that the jobs compiled.
    pub fn match_symbols(&mut self, path: &Path, tree: &Tree, folder: &Folder) -> SymbolMatch {
        let functions = self.functions.update(tree, folder);
        let bytes = std::fs::read(path).unwrap_or_default();
        let objects = symbols::objects(&bytes).into_iter().filter_map(Symbols::of);
        match &Vec::from_iter(objects)[..] {
            objects if objects.iter().any(|it| functions.made(it)) => SymbolMatch::Jobs,
            objects if objects.iter().any(|it| it.is_complete) => SymbolMatch::Other,
            _ => SymbolMatch::Absent,
        }
    }

    /// Makes the next look at these files read them.
    pub fn forget(&mut self, paths: &[PathBuf]) {
        let paths = HashSet::<_>::from_iter(paths);
        self.read.retain(|path, _| !paths.contains(path));
    }

    fn look(&mut self, path: &Path, owners: &Owners, is_code: bool) -> Option<ChangedFile> {
        let changed = |content| ChangedFile {
            path: path.to_owned(),
            content,
            symbols: SymbolMatch::Other,
        };
        // What stands in for a file that is aside is not that file.
        let found = path.symlink_metadata().ok();
        let Some(found) = found.filter(|found| found.is_file() && !is_backdated(found)) else {
            self.read.remove(path);
            return Some(changed(None));
        };
        let version = FileVersion::of(&found);
        (self.read.insert(path.to_owned(), version) != Some(version))
            .then(|| changed(content::read(path, owners, is_code)))
    }
}
