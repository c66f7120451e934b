//! What an investigation asks of the session.

use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use shmbisect_client::{ModuleId, plan::Plan};

use crate::model::Tool;
use crate::search::Verdict;

/// Runs experiments on the user's build. Each one is a real build, so they are few.
pub trait Lab {
    /// The command that compiles a module, if a launcher saw it.
    fn job(&self, module: ModuleId) -> Option<JobCommand>;

    /// The words of the user's own commands, and the arguments of every job. The values that they
    /// define are kept out of the IR, which at link time comes from many jobs.
    fn all_commands(&self) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// Builds under `plan`, with `flags` added at the end of the command of the module's job, and
    /// tests. A flaky test is repeated until a pass can be trusted.
    fn try_flags(&mut self, plan: &Plan, module: ModuleId, flags: &[String]) -> Result<Verdict>;

    /// Compiles the module's job under `plan`, and returns the folder of its snapshots, also when
    /// the compiler crashed or hung.
    fn snapshots(&mut self, plan: &Plan, module: ModuleId) -> Result<PathBuf>;
}

/// One run of a compiler or linker, as the user's build gives it.
#[derive(Clone, Debug)]
pub struct JobCommand {
    /// Which tool it is.
    pub tool: Tool,
    /// The executable.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// The folder it runs in.
    pub cwd: PathBuf,
}
