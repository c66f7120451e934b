//! Finds the files that have been written, without reading every folder after every build.
//!
//! Times here are inode change times, which no tool can set, and which have the kernel's full
//! resolution. They only decide which files are worth reading.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::roots::Roots;
use crate::{files, folder::Folder};

/// When the file was last written, moved or linked.
pub fn changed_at(found: &Metadata) -> SystemTime {
    let seconds = found.ctime().try_into().unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(seconds, found.ctime_nsec().try_into().unwrap_or(0))
}

/// The regular files below `roots` that have changed since `since`, less those of Git and of any
/// output folder.
pub fn written(roots: &Roots, since: SystemTime) -> Vec<PathBuf> {
    Walker::new(since).written(roots, since)
}

/// Remembers the folders between walks. In one that has gained and lost no file, it looks only at
/// the files that have been written since the search began: whatever is made from a job's code was
/// written when that job first ran.
pub struct Walker {
    began: SystemTime,
    listings: HashMap<PathBuf, Listing>,
}

struct Listing {
    /// When the folder was read.
    read_at: SystemTime,
    folders: Vec<PathBuf>,
    /// Those of its files that have been written since the search began.
    files: Vec<PathBuf>,
}

impl Walker {
    pub fn new(began: SystemTime) -> Self {
        Self {
            began,
            listings: HashMap::new(),
        }
    }

    /// See [`written`].
    pub fn written(&mut self, roots: &Roots, since: SystemTime) -> Vec<PathBuf> {
        let (mut before, mut written) = (std::mem::take(&mut self.listings), Vec::new());
        let mut folders = Vec::from_iter(roots.iter().map(|root| (root.clone(), None)));
        while let Some((folder, device)) = folders.pop() {
            let found = folder.metadata().ok();
            let Some(found) = found.filter(|it| device.is_none_or(|device| device == it.dev()))
            else {
                continue;
            };
            let listing = before
                .remove(&folder)
                .filter(|it| changed_at(&found) < it.read_at);
            let listing = listing.unwrap_or_else(|| self.read(&folder));
            let is_written =
                |path: &&PathBuf| path.metadata().is_ok_and(|it| changed_at(&it) >= since);
            written.extend(listing.files.iter().filter(is_written).cloned());
            folders.extend(
                listing
                    .folders
                    .iter()
                    .map(|it| (it.clone(), Some(found.dev()))),
            );
            self.listings.insert(folder, listing);
        }
        written
    }

    fn read(&self, folder: &Path) -> Listing {
        let mut listing = Listing {
            read_at: files::now(),
            folders: Vec::new(),
            files: Vec::new(),
        };
        // A session's state is JSON, which has no way to write a name that is not UTF-8.
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name().to_str().is_some()) {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else {
                continue;
            };
            if kind.is_dir() && !path.ends_with(".git") && !Folder::is_own_subfolder(&path) {
                listing.folders.push(path);
            } else if kind.is_file()
                && entry
                    .metadata()
                    .is_ok_and(|it| changed_at(&it) >= self.began)
            {
                listing.files.push(path);
            }
        }
        listing
    }
}
