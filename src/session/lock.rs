//! Takes an output folder for one command.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::{folder::Folder, report};

/// The children of a killed run hold its lock for a second, while they are ended.
const PATIENCE: Duration = Duration::from_millis(2500);

/// Makes the folder if need be, and locks it until the file is dropped.
pub fn take(folder: &Folder) -> Result<File> {
    let shown = folder.path().display();
    if !folder.path().exists() {
        fs_err::create_dir_all(folder.path())?;
        fs_err::write(folder.path().join(".gitignore"), "*\n")?;
    } else if !folder.lock().exists() {
        let ours = [
            folder.logs(),
            folder.session(),
            folder.work(),
            folder.tainted(),
        ];
        if let Some(taken) = ours
            .into_iter()
            .chain(report::paths(folder.path()))
            .find(|path| path.exists())
        {
            bail!(
                "{} is not shmbisect's, and would be replaced; choose another --out",
                taken.display()
            );
        }
    }
    let lock = fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(folder.lock())?
        .into_file();
    let asked = Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if asked.elapsed() < PATIENCE => {
                std::thread::sleep(PATIENCE / 50)
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another run holds {shown}; wait for it, or choose another --out")
            }
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {shown}"));
            }
        }
    }
}
