//! Takes a build tree and an output folder for one command.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{self, flock};

use crate::{folder::Folder, report};

/// A killed run's locks are held for a moment more, while its children are ended and its planned
/// files are removed.
const PATIENCE: Duration = Duration::from_secs(3);

/// The byte of a folder that a search in that folder locks.
const HERE: i64 = 0;
/// The byte that a search in any folder below it locks.
const BELOW: i64 = 1;

/// Another command has the tree or the folder.
#[derive(Debug, thiserror::Error)]
#[error("another run holds {0}; wait for it to end")]
pub struct Busy(String);

/// Tries until `attempt` gives something, or the patience is spent.
fn patiently<T>(what: &Path, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let asked = Instant::now();
    loop {
        match attempt().with_context(|| format!("cannot lock {}", what.display()))? {
            Some(held) => return Ok(held),
            None if asked.elapsed() > PATIENCE => bail!(Busy(what.display().to_string())),
            // Two commands that start at once must not stay in step.
            None => {
                std::thread::sleep(Duration::from_millis(5 + u64::from(std::process::id() % 7)))
            }
        }
    }
}

/// Keeps other searches out of `root`, and of the folders above and below it, until the files are
/// dropped. The locks are on the folders themselves, so nothing is written and no clean removes them.
///
/// A folder takes only read locks, so each search takes its own and then looks for another's.
/// `flock` is left to the build, which may use it on its own folder.
pub fn take_tree(root: &Path) -> Result<Vec<File>> {
    let range = |kind: i32, start, length| flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: start,
        l_len: length,
        l_pid: 0,
    };
    patiently(root, || {
        let mut held = Vec::new();
        for folder in root.ancestors() {
            let (own, mut others) = match folder == root {
                true => (HERE, range(libc::F_WRLCK, HERE, 2)),
                false => (BELOW, range(libc::F_WRLCK, HERE, 1)),
            };
            let file = match File::open(folder) {
                // No search of this user's can be in a folder that they cannot read.
                Err(_) if folder != root => continue,
                file => file?,
            };
            fcntl(&file, FcntlArg::F_OFD_SETLK(&range(libc::F_RDLCK, own, 1)))?;
            fcntl(&file, FcntlArg::F_OFD_GETLK(&mut others))?;
            if i32::from(others.l_type) != libc::F_UNLCK {
                return Ok(None);
            }
            held.push(file);
        }
        Ok(Some(held))
    })
}

/// Makes the folder if need be, and locks it until the file is dropped.
pub fn take_folder(folder: &Folder) -> Result<File> {
    if !folder.lock().exists() {
        let mut ours = folder
            .kept()
            .into_iter()
            .chain([folder.work()])
            .chain(report::paths(folder.path()));
        if let Some(taken) = ours.find(|path| path.exists()) {
            bail!(
                "{} is not shmbisect's, and would be replaced; choose another --out",
                taken.display()
            );
        }
    }
    take_own_folder(folder)
}

/// The same, for a folder that is known to be ours.
pub fn take_own_folder(folder: &Folder) -> Result<File> {
    if !folder.path().exists() {
        fs_err::create_dir_all(folder.path())?;
        fs_err::write(folder.path().join(".gitignore"), "*\n")?;
    }
    let mut options = fs_err::OpenOptions::new();
    let lock = options
        .create(true)
        .append(true)
        .open(folder.lock())?
        .into_file();
    patiently(folder.path(), || match lock.try_lock() {
        Ok(()) => Ok(Some(())),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    })?;
    Ok(lock)
}
