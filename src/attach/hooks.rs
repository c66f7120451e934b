//! The folder that holds the launcher's other names, and the files that compilers are told to read.

use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::getuid;

use crate::files;
use crate::toolchain::{bundle, cache};

const PREFIX: &str = "/tmp/shmbisect-hooks-";

/// That folder, for one copy of the executable and one plugin cache.
pub struct Hooks {
    path: PathBuf,
    launcher: PathBuf,
}

impl Hooks {
    /// The folder for this executable, made if need be.
    pub fn create() -> Result<Self> {
        let (launcher, cache) = (std::env::current_exe()?, cache::dir()?);
        let key = (launcher.as_os_str(), cache.as_os_str(), bundle::HOOK.digest);
        let path = private_folder()?.join(format!("{:016x}", files::hash(&key)));
        fs_err::create_dir_all(&path)?;
        Ok(Self { path, launcher })
    }

    /// Whether `path` is in such a folder.
    pub fn holds(path: &Path) -> bool {
        (path.as_os_str().as_encoded_bytes()).starts_with(PREFIX.as_bytes())
    }

    /// The folder. Its path has no space in it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the launcher another name, and returns its path.
    pub fn link(&self, name: &str) -> Result<PathBuf> {
        let link = self.path.join(name);
        fs_err::create_dir_all(link.with_file_name(""))?;
        // Another run may make the same link at the same moment.
        symlink(&self.launcher, &link)
            .or_else(|error| link.read_link().map(drop).or(Err(error)))?;
        Ok(link)
    }
}

/// This user's folder for what the environment names.
///
/// It is in `/tmp` because the path of clang's configuration file cannot hold a space, and outlives
/// the session because a shell may still name it.
pub fn private_folder() -> Result<PathBuf> {
    let path = PathBuf::from(format!("{PREFIX}{}", getuid()));
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)
        .with_context(|| format!("cannot make {}", path.display()))?;
    let found = fs_err::symlink_metadata(&path)?;
    ensure!(
        found.is_dir() && found.uid() == getuid().as_raw() && found.mode() & 0o022 == 0,
        "{} is not a folder that only you can write to; remove it",
        path.display()
    );
    Ok(path)
}
