//! The user's cache: files that are made once, and never change.

use std::fs::DirBuilder;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use xxhash_rust::xxh3::Xxh3Default;

/// Names another cache.
const VARIABLE: &str = "SHMBISECT_CACHE";

/// The cache that this process was told to use, and one to look in first and never write to.
static CHOSEN: OnceLock<(PathBuf, Option<PathBuf>)> = OnceLock::new();

/// Makes this process use `dir`, whatever its environment says. Only the first call counts.
pub fn choose(dir: PathBuf, read_only: Option<PathBuf>) {
    CHOSEN.get_or_init(|| (dir, read_only));
}

fn usual_dir() -> Result<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|base| base.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("there is no home folder for the cache: set XDG_CACHE_HOME")?;
    Ok(base.join("shmbisect"))
}

/// The chosen cache, or else [`VARIABLE`], `$XDG_CACHE_HOME/shmbisect` or `~/.cache/shmbisect`.
pub fn dir() -> Result<PathBuf> {
    let chosen = CHOSEN.get().map(|(dir, _)| dir.clone());
    let dir = chosen
        .or_else(|| std::env::var_os(VARIABLE).map(Into::into))
        .map_or_else(usual_dir, Ok)?;
    let metadata = std::fs::metadata(&dir)
        .or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            std::fs::metadata(&dir)
        })
        .with_context(|| format!("cannot make {}: set XDG_CACHE_HOME", dir.display()))?;
    // Compilers load code from here.
    ensure!(
        metadata.uid() == nix::unistd::geteuid().as_raw() && metadata.mode() & 0o022 == 0,
        "others can write to the cache {}: remove it, or set XDG_CACHE_HOME",
        dir.display()
    );
    Ok(dir)
}

/// The file called `name` for `key`. If it is missing, one caller runs `make`, which writes to
/// the path that it is given, while any others wait.
pub fn file(name: &str, key: impl Hash, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut hasher = Xxh3Default::new();
    (name, key).hash(&mut hasher);
    let entry = format!("{:016x}", hasher.finish());
    let folder = dir()?.join(&entry);
    let path = folder.join(name);
    let shared = CHOSEN.get().and_then(|(_, read_only)| read_only.as_ref());
    let shared = shared.map(|cache| cache.join(entry).join(name));
    if let Some(found) = shared.iter().chain([&path]).find(|path| path.exists()) {
        return Ok(found.clone());
    }
    fs::create_dir_all(&folder)?;
    let lock = fs::File::open(&folder)?;
    lock.file().lock()?;
    if !path.exists() {
        // A maker that was killed may have left a child that still writes, so each has its own.
        let scratch = tempfile::tempdir_in(&folder)?;
        let made = scratch.path().join(name);
        make(&made)?;
        fs::File::open(&made)?.sync_all()?;
        fs::rename(made, &path)?;
    }
    Ok(path)
}

/// What `ask` says of `tool`, remembered until that file changes.
pub fn fact(name: &str, tool: &Path, ask: impl FnOnce() -> Result<String>) -> Result<String> {
    let metadata = fs::metadata(tool)?;
    let key = (
        tool,
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    );
    let path = file(name, key, |path| Ok(fs::write(path, ask()?)?))?;
    Ok(fs::read_to_string(path)?)
}
