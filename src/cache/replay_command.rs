//! The command that compiles a job's saved modules, in the environment that the job had.
//!
//! An environment may hold secrets, so replay commands live beside the region, in a private folder that
//! goes when the coordinator does. They never reach the output folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::files;

/// These name the job server of a build that will be over.
const JOB_SERVERS: [&str; 3] = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"];

/// A command with no inputs and no outputs. Jobs with the same flags share one.
#[derive(Serialize, Deserialize)]
pub struct ReplayCommand {
    program: OsString,
    /// Inside a container, that path may name another compiler.
    stamp: Option<(u64, SystemTime)>,
    name: OsString,
    args: Vec<OsString>,
    cwd: OsString,
    environment: BTreeMap<OsString, OsString>,
}

impl ReplayCommand {
    /// What `command` would be if this process started it as `name`.
    pub fn new(name: impl Into<OsString>, command: &Command) -> Option<Self> {
        let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
        let unset = JOB_SERVERS.map(|name| (name.as_ref(), None));
        for (name, value) in command.get_envs().chain(unset) {
            match value {
                Some(value) => environment.insert(name.into(), value.into()),
                None => environment.remove(name),
            };
        }
        Some(Self {
            program: command.get_program().into(),
            stamp: files::stamp(command.get_program().as_ref()),
            name: name.into(),
            args: command.get_args().map(Into::into).collect(),
            cwd: std::env::current_dir().ok()?.into(),
            environment,
        })
    }

    /// Saves it under its hash, which it returns.
    pub fn save(&self, region: &Path) -> Result<u64> {
        let bytes = postcard::to_vec(self)?;
        let hash = xxh3_64(&bytes);
        let path = path(region, hash);
        if !path.exists() {
            files::replace(&path, &bytes, 0o600)?;
        }
        Ok(hash)
    }

    pub fn load(region: &Path, hash: u64) -> Result<Self> {
        let replay: Self = postcard::from_bytes(&fs_err::read(path(region, hash))?)?;
        ensure!(
            files::stamp(replay.program.as_ref()) == replay.stamp,
            "{} is not the compiler that the build ran",
            replay.program.display()
        );
        Ok(replay)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .arg0(&self.name)
            .args(&self.args)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(&self.environment);
        command
    }
}

fn path(region: &Path, hash: u64) -> PathBuf {
    region.with_file_name(format!("replay-{hash:016x}"))
}
