//! Writing and reading the files that other processes may open at any moment.

use nix::time::ClockId;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

/// Replaces a file in one step, so that a kill leaves the old contents or the new.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    replace_then(path, bytes, mode, |_| Ok(()))
}

/// Like [`replace`], and survives a power cut too.
pub fn replace_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_then(path, bytes, 0o666, File::sync_data)
}

/// Like [`replace`], and the file keeps its time.
pub fn replace_keeping_time(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let modified = fs_err::metadata(path)?.modified()?;
    replace_then(path, bytes, mode, |file| file.set_modified(modified))
}

/// Like [`replace`], and calls `finish` on the new file before the rename.
pub fn replace_then(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    finish: impl Fn(&File) -> std::io::Result<()>,
) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::Builder::new()
            .prefix(".shmbisect")
            .permissions(PermissionsExt::from_mode(mode))
            .tempfile_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        finish(file.as_file())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Copies a file, with its time, in one step.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let partial = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    fs_err::copy(from, &partial)?;
    let modified = fs_err::metadata(from)?.modified()?;
    partial.as_file().set_modified(modified)?;
    partial.persist(to)?;
    Ok(())
}

/// Replaces a file with a value, as JSON.
pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec(value)?, 0o666)
}

/// Like [`save`], through [`replace_durably`].
pub fn save_durably(path: &Path, value: &impl Serialize) -> Result<()> {
    replace_durably(path, &serde_json::to_vec(value)?)
}

/// Now, by the coarse clock that stamps files: nothing written from here on can seem older.
pub fn now() -> SystemTime {
    let now = ClockId::CLOCK_REALTIME_COARSE
        .now()
        .expect("Linux has this clock");
    SystemTime::UNIX_EPOCH + std::time::Duration::from(now)
}

/// Waits for that clock's next tick, so that nothing written before can seem as new.
pub fn next_tick() -> SystemTime {
    let exact = SystemTime::now();
    while now() <= exact && exact.elapsed().is_ok() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    now()
}

/// Reads what [`save`] wrote, if it did.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = if_present(fs_err::read(path))? else {
        return Ok(None);
    };
    serde_json::from_slice(&bytes).with_context(|| format!("{} is damaged", path.display()))
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(result: std::io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// What a folder holds, if it exists.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    if_present(fs_err::read_dir(folder))?
        .into_iter()
        .flatten()
        .map(|entry| Ok(entry?.path()))
        .collect()
}

/// Changes whenever a file is written, and is far cheaper than a hash. `touch` cannot forge ctime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct FileVersion(u64, u64, i64, i64);

impl FileVersion {
    /// That of the file that was `found`.
    pub fn of(found: &std::fs::Metadata) -> Self {
        Self(found.ino(), found.len(), found.ctime(), found.ctime_nsec())
    }
}

/// A file's size and time, which survive a move but not a write.
pub fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let found = path.metadata().ok()?;
    Some((found.len(), found.modified().ok()?))
}

/// Whether the path itself is a regular file: not `/dev/null`, a pipe or a link.
pub fn is_regular(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}

/// Whether the path exists, and this process may write to it.
pub fn is_writable(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
}

/// A hash of a regular file's contents.
pub fn hash_file(path: &Path) -> Option<u64> {
    let bytes = is_regular(path)
        .then(|| std::fs::read(path).ok())
        .flatten()?;
    Some(xxhash_rust::xxh3::xxh3_64(&bytes))
}

/// A hash of any value that can be serialised. Job ids are such hashes, and plans store those.
pub fn hash(value: &impl Serialize) -> u64 {
    let bytes = postcard::to_vec(value).expect("hashed values are plain data");
    xxhash_rust::xxh3::xxh3_64(&bytes)
}

/// The number that identifies the tree at `root` in tags.
pub fn owner(root: &Path) -> u64 {
    hash(&root.as_os_str())
}

#[cfg(test)]
mod tests {
    #[test]
    fn hashes_stay_the_same_between_releases() {
        assert_eq!(super::hash(&("src", "x.c", ["-O2"])), 0xe503c1aa1f208534);
    }
}
