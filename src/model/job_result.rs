//! The result of one job, which its launcher leaves for the coordinator.

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, ModuleInfo, plan::Plan};

use super::{Fallback, Tool};

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum JobEnd {
    /// It is still running, or was killed with its launcher.
    #[default]
    Running,
    /// It made its outputs.
    Done,
    /// It exited with an error.
    Failed,
    /// A signal killed it.
    Crashed,
    /// It could not be attached, for this reason.
    Refused(String),
}

/// One compilation of a module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModuleState {
    /// The module.
    pub info: ModuleInfo,
    /// The digest of the part of the plan that it obeyed.
    pub plan: u64,
    /// The hash under which its record is saved.
    pub record: u64,
    /// How many actions it asked about.
    pub actions: u32,
    /// How many of those ran.
    pub ran: u32,
    /// How many of those may have changed something.
    pub changed: u32,
    /// Whether the record is of a compile with everything off, since the ordinary object was in the
    /// tree before the search. It then shows the module's functions, and not what became of them.
    #[serde(default)]
    pub is_outline: bool,
}

impl ModuleState {
    /// An all-on state for a module whose only record is this one, from a compile with everything off.
    pub fn outline(&self) -> Self {
        Self {
            plan: Plan::default().digest(),
            ran: self.actions,
            changed: self.actions,
            is_outline: true,
            ..self.clone()
        }
    }
}

/// The module that stands for a crate's MIR passes. It is among the job's modules only under a plan
/// that asks for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MirModule {
    /// The module.
    pub info: ModuleInfo,
    /// The length of the crate's longest chain of dependencies.
    pub depth: u32,
}

/// One run of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobResult {
    /// The job.
    pub job: JobId,
    /// Its tool. `None` for clients that attached by themselves.
    pub tool: Option<Tool>,
    /// What people call it.
    pub name: String,
    /// The files whose absence makes the build run it again.
    pub triggers: Vec<PathBuf>,
    /// The folder that it ran in.
    pub cwd: PathBuf,
    /// When it began and when it ended, which shows how many jobs the build runs at once.
    pub span: Option<(SystemTime, SystemTime)>,
    /// The files that it wrote code to, each with the hash of what it held when the job ended.
    pub written: Vec<(PathBuf, u64)>,
    /// For a link, the objects and libraries that it read, less the system's.
    pub link_inputs: Option<Vec<PathBuf>>,
    /// How it ended.
    pub end: JobEnd,
    /// Its modules.
    pub modules: Vec<ModuleState>,
    /// For rustc, the module that a plan may add to those.
    pub mir: Option<MirModule>,
    /// Changes when its compiler does.
    pub compiler: u64,
    /// Names its entry in the store.
    pub command: u64,
    /// A hash of its outputs, where it knows them all.
    pub outputs: Option<u64>,
    /// Its outputs, if the store has them.
    pub stored: Vec<PathBuf>,
    /// Why its real command ran, for the debug log.
    pub why_run: String,
    /// Whether the outputs came from the store.
    pub served: bool,
    /// Whether they were made by the user's real command, and not from saved bitcode.
    pub exact: bool,
    /// A hash of the experiment that changed its command, if one did. It goes into its tags.
    pub tweak: Option<u64>,
    /// Whether it leaves part of the optimisation to the linker.
    pub defers_to_linker: bool,
    /// Whether the same inputs gave another module than last time.
    pub unsteady: bool,
    /// Whether it ran in a sandbox, and so used the spare region in the output folder.
    pub sandboxed: bool,
    /// Why plans do not reach it, as a clause in lower case that says what to do. If it has modules,
    /// they reach only a part. For a link, this matters only if an input is bitcode.
    pub unattached: Option<String>,
    /// What stood in for the plugin, if it had none.
    pub fallback: Option<Fallback>,
    /// Whether it was refused with [`CannotObey`](super::CannotObey).
    pub cannot_obey: bool,
}
