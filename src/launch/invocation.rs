//! What the launcher asks of a compiler for one job.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result};
use shmbisect_client::Record;

use crate::cache::{Inputs, ReplayCommand};
use crate::model::JobChange;

/// Variables for the compiler, to set or unset.
pub type Variables = Vec<(&'static str, Option<OsString>)>;

/// Gives a command its variables, and runs it.
pub fn run_with(command: &mut Command, variables: &Variables) -> Result<ExitStatus> {
    with_variables(command, variables)
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Gives a command its variables.
pub fn with_variables<'a>(command: &'a mut Command, variables: &Variables) -> &'a mut Command {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

/// The user's command for one job, ready to run.
pub trait Invocation {
    /// Whether the job has one module that takes its name, and not many that the compiler names.
    const NAMES_MODULE: bool = true;

    /// Whether a job that succeeds with no module shows that the plugin was not called.
    const HAS_MODULES: bool = true;

    /// Runs the user's real command with the plugin, as an experiment may `change` it.
    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus>;

    /// What compiles the modules that [`Self::compile`] saved, if the compiler can.
    fn replay_command(&self) -> Option<ReplayCommand> {
        None
    }

    /// What [`Self::compile`] read.
    fn inputs(&self, _started: SystemTime) -> Inputs {
        Inputs::default()
    }

    /// The files that [`Self::compile`] writes code to, if those are not the job's triggers.
    fn code_files(&self) -> Option<Vec<PathBuf>> {
        None
    }

    /// The records of [`Self::compile`], given those that it left in the build's region.
    fn records(&mut self, in_region: Vec<Record>) -> Vec<Record> {
        in_region
    }
}

/// A command that runs with no plugin.
pub(super) struct Unattached<'a>(pub &'a mut Command);

impl Invocation for Unattached<'_> {
    fn compile(&mut self, _: &Variables, _: &JobChange) -> Result<ExitStatus> {
        run_with(self.0, &Variables::new())
    }
}
