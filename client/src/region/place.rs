//! Where a session's region lives, and the clearing away of dead ones.
//!
//! Each user has a private folder, and each place is a folder in it. A place is alive while a
//! process holds its lock, which the kernel drops however the process ends, or while its anchor
//! exists. The user's folder is locked while places are claimed or removed.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, symlink},
    path::{self, Path, PathBuf},
};

use nix::{
    sys::statfs::{TMPFS_MAGIC, statfs},
    sys::statvfs::statvfs,
    unistd::{AccessFlags, access, geteuid},
};
use xxhash_rust::xxh3::xxh3_64;

use super::check_private;
use crate::{Error, Problem, error};

const MEMORY: &str = "/dev/shm";
const DISK: &str = "/var/tmp";

/// The free bytes that make [`MEMORY`] worth using. Containers often give it only 64 MB.
const ENOUGH_SPACE: u64 = 1 << 30;

const REGION: &str = "region";
const ANCHOR: &str = "anchor";

/// A private path for one session's regions. Dropping it removes them, unless it is [kept].
///
/// [kept]: Place::keep_while
#[derive(Debug)]
pub struct Place {
    folder: PathBuf,
    region: PathBuf,
    lock: File,
}

impl Place {
    /// Takes the place for `key`, and clears away the places of this user's dead runs.
    pub fn claim(key: &str) -> Result<Self, Error> {
        // Sweep first: a dead run's region may be what leaves no room.
        for parent in [MEMORY, DISK] {
            let home = home_in(parent.as_ref());
            if home.exists() {
                error::at(&home, || sweep(&home, &enter(&home)?))?;
            }
        }
        Self::take(parent_for(key), key)
    }

    /// Like [`Place::claim`], in a folder of the caller's choice.
    pub fn claim_in(parent: &Path, key: &str) -> Result<Self, Error> {
        let home = home_in(parent);
        error::at(&home, || sweep(&home, &enter(&home)?))?;
        Self::take(parent, key)
    }

    fn take(parent: &Path, key: &str) -> Result<Self, Error> {
        let (home, folder) = (home_in(parent), folder_in(parent, key));
        error::at(&folder, || {
            let _home = enter(&home)?;
            make_private(&folder)?;
            let lock = try_lock(&folder)?.ok_or(Problem::Busy)?;
            Ok(Self {
                region: folder.join(REGION),
                folder: folder.clone(),
                lock,
            })
        })
    }

    /// The path that the place for `key` has, or would get now.
    pub fn path_for(key: &str) -> PathBuf {
        folder_in(parent_for(key), key).join(REGION)
    }

    /// The path to give [`Region::create`](super::Region::create).
    pub fn path(&self) -> &Path {
        &self.region
    }

    /// Keeps the place for as long as `anchor` exists, even when no process holds it.
    /// A search by hand anchors it to its session's folder. On a disk, only the region is kept: the
    /// files beside it may hold secrets, and would outlast a reboot.
    pub fn keep_while(&self, anchor: &Path) -> Result<(), Error> {
        let link = self.folder.join(ANCHOR);
        error::at(&self.folder, || {
            if link.is_symlink() {
                fs::remove_file(&link)?;
            }
            Ok(symlink(path::absolute(anchor)?, &link)?)
        })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if !statfs(&self.folder).is_ok_and(|fs| fs.filesystem_type() == TMPFS_MAGIC) {
            for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                if entry.file_name() != REGION && entry.file_name() != ANCHOR {
                    let _ = fs::remove_file(entry.path());
                }
            }
        }
        // A child between fork and exec shares the descriptor, so closing it would not be enough.
        let _ = self.lock.unlock();
        // What cannot be removed now is left to the next sweep.
        if let Some(home) = self.folder.parent() {
            let _ = enter(home).and_then(|lock| sweep(home, &lock));
        }
    }
}

fn home_in(parent: &Path) -> PathBuf {
    parent.join(format!("shmbisect-{}", geteuid()))
}

fn folder_in(parent: &Path, key: &str) -> PathBuf {
    home_in(parent).join(format!("{:016x}", xxh3_64(key.as_bytes())))
}

/// Where the place already is, or else memory if there is enough of it.
fn parent_for(key: &str) -> &'static Path {
    let [memory, disk] = [MEMORY, DISK].map(Path::new);
    let existing = [memory, disk]
        .into_iter()
        .find(|parent| folder_in(parent, key).exists());
    let has_space = || {
        access(memory, AccessFlags::W_OK).is_ok()
            && statvfs(memory)
                .is_ok_and(|fs| fs.blocks_available() * fs.fragment_size() >= ENOUGH_SPACE)
    };
    existing.unwrap_or_else(|| if has_space() { memory } else { disk })
}

fn make_private(folder: &Path) -> Result<(), Problem> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(e) if e.kind() != ErrorKind::AlreadyExists => Err(e.into()),
        // Anyone can make a name in a shared folder first, and point it anywhere.
        _ => check_private(&fs::symlink_metadata(folder)?, geteuid().as_raw()),
    }
}

/// Makes the user's folder, and locks it until the result is dropped.
fn enter(home: &Path) -> Result<File, Problem> {
    make_private(home)?;
    let lock = File::open(home)?;
    lock.lock()?;
    Ok(lock)
}

fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    let lock = File::open(folder)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(e)) => Err(e),
    }
}

/// Removes the dead places in `home`.
fn sweep(home: &Path, _lock: &File) -> Result<(), Problem> {
    for entry in fs::read_dir(home)? {
        let entry = entry?;
        let folder = entry.path();
        if entry.file_type()?.is_dir()
            && !folder.join(ANCHOR).exists()
            && try_lock(&folder)?.is_some()
        {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}
