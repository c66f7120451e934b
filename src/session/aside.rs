//! Moves outputs out of the build's sight, under a journal, so that it makes them again.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{files, folder::Folder};

fn journal(folder: &Folder) -> PathBuf {
    folder.work().join("aside.json")
}

fn kept(folder: &Folder, index: usize) -> PathBuf {
    folder.work().join(format!("aside-{index}"))
}

/// Moves aside those of `paths` that are files. The last lot must have been settled.
pub fn set(folder: &Folder, paths: BTreeSet<PathBuf>) -> Result<()> {
    let paths: Vec<_> = paths
        .into_iter()
        .filter(|path| files::is_regular(path))
        .collect();
    if !paths.is_empty() {
        files::save_durably(&journal(folder), &paths)?;
    }
    paths
        .iter()
        .enumerate()
        .try_for_each(|(index, path)| relocate(path, &kept(folder, index)))
}

/// Puts back each file that the build did not make again, and drops the others.
pub fn settle(folder: &Folder) -> Result<()> {
    let paths: Vec<PathBuf> = files::load(&journal(folder))?.unwrap_or_default();
    for (index, path) in paths.iter().enumerate() {
        let kept = kept(folder, index);
        if kept.exists() && !path.exists() && path.parent().is_some_and(Path::exists) {
            relocate(&kept, path)?;
        }
        files::if_present(fs_err::remove_file(kept))?;
    }
    files::if_present(fs_err::remove_file(journal(folder))).map(drop)
}

/// Moves a file, with its time, even to another file system.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    match fs_err::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let partial = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
            fs_err::copy(from, &partial)?;
            partial
                .as_file()
                .set_modified(fs_err::metadata(from)?.modified()?)?;
            partial.persist(to)?;
            Ok(fs_err::remove_file(from)?)
        }
        other => Ok(other?),
    }
}
