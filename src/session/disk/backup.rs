//! Keeps the output folder safe from commands such as `git clean -xdf` and `rm -rf *`.
//!
//! Before each command, its files are linked or copied into the user's cache. If a clean command
//! removes the folder, it is put back. If the build or the test does, it would do so in every trial,
//! while the launchers need it. So the search moves into the copy, and fills the folder at the end.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use walkdir::{WalkDir, os::unix::MetadataExt};

use crate::{files, folder::Folder, report, toolchain::cache};

/// The copy of one output folder.
pub struct Backup {
    copy: Folder,
    /// Whether the store is worth its space here, since cleaning has removed it before.
    has_store: bool,
    /// What each file was when it was last copied, by its path inside the folder.
    copied: HashMap<PathBuf, Option<CopiedAs>>,
}

type CopiedAs = (u64, u64, SystemTime);

/// Where the copy of `out` is.
fn place(out: &Folder) -> Result<Folder> {
    let name = format!("folders/{:016x}", files::hash(&out.path().as_os_str()));
    Folder::new(&cache::dir()?.join(name))
}

/// The folder that holds the session of `out`: the copy, if the search has moved into it.
pub fn live_folder(out: &Folder) -> Folder {
    let copy = place(out).ok().filter(|copy| copy.lock().exists());
    copy.unwrap_or_else(|| out.clone())
}

impl Backup {
    pub fn new(out: &Folder) -> Result<Self> {
        Ok(Self {
            copy: place(out)?,
            has_store: false,
            copied: HashMap::new(),
        })
    }

    pub fn folder(&self) -> &Folder {
        &self.copy
    }

    /// Brings the copy up to date.
    pub fn update(&mut self, out: &Folder, for_clean: bool) -> Result<()> {
        mirror(
            out,
            &self.copy,
            self.has_store && for_clean,
            &mut self.copied,
        )
    }

    /// Whether a command has removed any file of the folder's that [`Self::update`] saw.
    pub fn misses_any(&self, out: &Folder) -> bool {
        (self.copied.keys()).any(|name| !out.path().join(name).exists())
    }

    /// Puts back the files that the folder has lost.
    pub fn put_back(&mut self, out: &Folder) -> Result<()> {
        self.has_store = true;
        mirror(&self.copy, out, true, &mut HashMap::new())
    }

    pub fn remove(&mut self) -> Result<()> {
        self.copied.clear();
        files::if_present(fs_err::remove_dir_all(self.copy.path())).map(drop)
    }
}

/// Makes `to` have our files of `from`, and loses those that `from` had last time and no longer has.
fn mirror(
    from: &Folder,
    to: &Folder,
    with_store: bool,
    copied: &mut HashMap<PathBuf, Option<CopiedAs>>,
) -> Result<()> {
    let is_aside = |path: &Path| {
        path.parent() == Some(&from.work())
            && (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(b"aside"))
    };
    let mut tops = from.kept();
    tops.extend(report::paths(from.path()));
    tops.extend(
        files::list(&from.work())?
            .into_iter()
            .filter(|it| is_aside(it)),
    );
    tops.extend(with_store.then(|| from.store()));
    let entries = tops
        .iter()
        .flat_map(|top| WalkDir::new(top).into_iter().flatten());

    let mut before = std::mem::take(copied);
    let immutable = [from.records(), from.commands()];
    for entry in entries.filter(|entry| entry.file_type().is_file()) {
        let (source, name) = (entry.path(), entry.path().strip_prefix(from.path())?);
        let version = match immutable.iter().any(|folder| source.starts_with(folder)) {
            true => None,
            false => (entry.metadata().ok())
                .and_then(|found| Some((found.ino(), found.len(), found.modified().ok()?))),
        };
        if before.remove(name) != Some(version) {
            let target = to.path().join(name);
            fs_err::create_dir_all(target.parent().unwrap_or(&target))?;
            files::if_present(fs_err::remove_file(&target))?;
            // A large program is not worth copying in each trial: a build that removes the folder
            // starts from nothing, and makes the program again.
            let is_worth_copying = !is_aside(source) || source.extension().is_some();
            if std::fs::hard_link(source, &target).is_err() && is_worth_copying && source.exists() {
                files::copy(source, &target)?;
            }
        }
        copied.insert(name.to_owned(), version);
    }
    for name in before.into_keys() {
        files::if_present(fs_err::remove_file(to.path().join(name)))?;
    }
    Ok(())
}
