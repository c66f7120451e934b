//! The processes that led to this one, as `/proc` shows them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// A process that is waiting for this one.
pub struct Ancestor(PathBuf);

impl Ancestor {
    /// The one that started this process.
    pub fn parent() -> Self {
        Self(format!("/proc/{}", nix::unistd::getppid()).into())
    }

    /// Its own parent.
    pub fn started_by(&self) -> Result<Self> {
        let status = fs_err::read_to_string(self.0.join("status"))?;
        let id = status.lines().find_map(|line| line.strip_prefix("PPid:"));
        Ok(Self(self.0.with_file_name(
            id.context("a process has no parent")?.trim(),
        )))
    }

    /// Its executable.
    pub fn program(&self) -> Result<PathBuf> {
        Ok(fs_err::read_link(self.0.join("exe"))?)
    }

    /// Its working folder.
    pub fn cwd(&self) -> Result<PathBuf> {
        Ok(fs_err::read_link(self.0.join("cwd"))?)
    }

    /// Its command line.
    pub fn line(&self) -> Result<Vec<OsString>> {
        let line = fs_err::read(self.0.join("cmdline"))?;
        let words = line
            .strip_suffix(&[0])
            .unwrap_or(&line)
            .split(|&byte| byte == 0);
        Ok(words.map(|word| OsStr::from_bytes(word).into()).collect())
    }
}
