//! Finds the programs and libraries that a build linked. No build tool is asked, so any will do.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

/// The files under `roots`, outside `except`, that were written since `since`.
pub fn written(
    roots: &BTreeSet<PathBuf>,
    except: &Path,
    since: SystemTime,
) -> impl Iterator<Item = PathBuf> {
    let outermost = roots
        .iter()
        .filter(|root| !root.ancestors().skip(1).any(|outer| roots.contains(outer)));
    let wanted = move |entry: &DirEntry| entry.file_name() != ".git" && entry.path() != except;
    let entries = outermost.flat_map(move |root| {
        WalkDir::new(root)
            .same_file_system(true)
            .into_iter()
            .filter_entry(wanted)
    });
    let paths = entries
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .map(DirEntry::into_path);
    paths.filter(move |path| path.to_str().is_some() && written_since(path, since))
}

/// Whether the file exists, and was written at `since` or later.
pub fn written_since(path: &Path, since: SystemTime) -> bool {
    path.metadata()
        .and_then(|found| found.modified())
        .is_ok_and(|modified| modified >= since)
}

/// Whether the file is a program or a library.
pub fn is_linked(path: &Path) -> bool {
    let mut head = [0; 18];
    if std::fs::File::open(path)
        .and_then(|mut file| file.read_exact(&mut head))
        .is_err()
    {
        return false;
    }
    // An ELF file's type is 1, in either byte order, for an object that is yet to be linked.
    let is_object = head[16] | head[17] == 1;
    (head.starts_with(b"\x7fELF") && !is_object)
        || head.starts_with(b"!<arch>\n")
        || head.starts_with(b"!<thin>\n")
        || path.extension().is_some_and(|extension| extension == "la")
}
