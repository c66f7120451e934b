//! Moves stale files out of the tree, under a journal, so that the build makes them again.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use shmbisect_client::tag;

use super::markers;
use crate::tree::{Paths, Tree};
use crate::{archive, files, folder::Folder};

/// The files that are aside, in the order of their numbers. Paths are relative to the root where
/// they can be, so that a copy of the tree restores itself and not the original.
fn journal(folder: &Folder) -> PathBuf {
    folder.work().join("aside.json")
}

/// The markers that are backdated, with the times that they had.
fn marker_journal(folder: &Folder) -> PathBuf {
    folder.work().join("aside-markers.json")
}

fn kept(folder: &Folder, index: usize) -> PathBuf {
    folder.work().join(format!("aside-{index}"))
}

/// Where a run keeps the ordinary program that was at `path`, for when no build restores the tree.
pub fn ordinary_program(folder: &Folder, root: &Path, path: &Path) -> PathBuf {
    let name = files::hash(&path.trim_prefix(root).as_os_str());
    folder.work().join(format!("ordinary-{name:016x}"))
}

/// Moves `paths` aside, and backdates `markers`. The last lot must have been settled.
pub fn set(
    folder: &Folder,
    root: &Path,
    tree: &Tree,
    paths: &Paths,
    markers: &Paths,
) -> Result<()> {
    let relative = |path: &'_ PathBuf| path.trim_prefix(root).to_owned();
    let time = |path: &PathBuf| Some((relative(path), files::stamp(path)?.1));
    let times = BTreeMap::from_iter(markers.iter().filter_map(time));
    if !times.is_empty() {
        files::save_durably(&marker_journal(folder), &times)?;
    }
    if !paths.is_empty() {
        files::save_durably(
            &journal(folder),
            &Vec::from_iter(paths.iter().map(relative)),
        )?;
    }
    times
        .keys()
        .try_for_each(|path| markers::backdate(&root.join(path)))?;
    let taker = Taker::new(tree);
    (paths.iter().enumerate()).try_for_each(|(index, path)| taker.take(path, &kept(folder, index)))
}

/// Puts back each file that the build did not make again, and drops the others.
pub fn settle(folder: &Folder, root: &Path) -> Result<()> {
    let is_remade =
        |path: &Path| (path.symlink_metadata()).is_ok_and(|found| !markers::is_backdated(&found));
    let paths: Vec<PathBuf> = files::load(&journal(folder))?.unwrap_or_default();
    for (index, path) in paths.iter().enumerate() {
        let (kept, path) = (kept(folder, index), root.join(path));
        // A folder that is gone was cleaned away, as the file would have been.
        if kept.exists() && !is_remade(&path) && path.parent().is_some_and(Path::exists) {
            relocate(&kept, &path)?;
        }
        files::if_present(fs_err::remove_file(kept))?;
    }
    let times: BTreeMap<PathBuf, SystemTime> =
        files::load(&marker_journal(folder))?.unwrap_or_default();
    for (path, time) in times {
        let path = root.join(path);
        if path.exists() && !is_remade(&path) {
            markers::set_modified(&path, time)?;
        }
    }
    for journal in [journal(folder), marker_journal(folder)] {
        files::if_present(fs_err::remove_file(journal))?;
    }
    Ok(())
}

/// Takes code files out of the tree.
pub struct Taker<'t> {
    tree: &'t Tree,
    /// For the name of each job's output, the folders that such jobs ran in.
    outputs: BTreeMap<&'t std::ffi::OsStr, BTreeSet<&'t Path>>,
}

impl<'t> Taker<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        let mut outputs = BTreeMap::<_, BTreeSet<_>>::new();
        for job in tree.known_jobs() {
            for name in job.outputs().filter_map(|path| path.file_name()) {
                outputs.entry(name).or_default().insert(&*job.result.cwd);
            }
        }
        Self { tree, outputs }
    }

    /// Moves a file to `to`. A library that the build could not make whole again leaves a stand-in.
    pub fn take(&self, path: &Path, to: &Path) -> Result<()> {
        let stand_in = self.stand_in(path);
        let mode = fs_err::metadata(path)?.permissions().mode();
        relocate(path, to)?;
        if let Some(bytes) = stand_in {
            files::replace_then(path, &bytes, mode, markers::backdate_open)?;
        }
        Ok(())
    }

    /// A build may add to a library that was there before it, or that several makefiles add to.
    /// Such a library keeps its other members. The stale ones are emptied and not removed, so that
    /// `ar` keeps their order.
    fn stand_in(&self, path: &Path) -> Option<Vec<u8>> {
        path.extension().filter(|extension| *extension == "a")?;
        if self.outputs.contains_key(path.file_name()?) {
            return None;
        }
        let bytes = std::fs::read(path).ok()?;
        let mut members = archive::members(&bytes).ok()?;
        let present = self.tree.files().map(|(_, file)| file.content.hash);
        let present = BTreeSet::from_iter(present);
        let known = BTreeSet::from_iter(self.tree.paths().filter_map(|path| path.file_name()));
        let (mut folders, mut has_foreign) = (BTreeSet::<&Path>::new(), false);
        for (name, data) in &mut members {
            let name = std::ffi::OsStr::new(name);
            let is_tagged = memchr::memmem::find(data, tag::PREFIX.as_bytes()).is_some();
            if !known.contains(name) && !is_tagged {
                has_foreign = true;
                continue;
            }
            folders.extend(self.outputs.get(name).and_then(|all| all.first().copied()));
            if !present.contains(&xxhash_rust::xxh3::xxh3_64(data)) {
                *data = &[];
            }
        }
        (has_foreign || folders.len() > 1).then(|| archive::write(&members).ok())?
    }
}

/// Moves a file, with its time, even to another file system.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    match fs_err::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            files::copy(from, to)?;
            Ok(fs_err::remove_file(from)?)
        }
        other => Ok(other?),
    }
}
