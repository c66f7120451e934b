//! Reads `state.json` of format 1. The session's other files have not changed since.
//!
//! That format had no tags, and knew its planned files by their sizes and times. Those files are
//! listed, to be removed before the next build.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::Deserialize;
use shmbisect_client::{JobId, tag};

use super::hand::Pending;
use super::{Setup, State, state};
use crate::files;
use crate::model::{Cost, JobEnd, JobResult, ModuleState, Tool};
use crate::tree::{Jobs, Paths};

#[derive(Deserialize)]
struct OldState {
    setup: Setup,
    started: SystemTime,
    cost: Cost,
    builds: u64,
    open: Option<OldBuild>,
    pending: Option<Pending>,
    last_exec: Option<String>,
    tree: OldTree,
}

#[derive(Deserialize)]
struct OldBuild {
    began: SystemTime,
    awaited: Jobs,
}

#[derive(Deserialize)]
struct OldTree {
    jobs: BTreeMap<JobId, OldJob>,
    products: Option<Paths>,
    tainted_since: Option<SystemTime>,
}

#[derive(Deserialize)]
struct OldJob {
    receipt: OldResult,
    in_test: bool,
    doubtful: bool,
    /// A hash of its outputs' sizes and times.
    stamp: Option<u64>,
}

#[derive(Deserialize)]
struct OldResult {
    tool: Option<Tool>,
    name: String,
    triggers: Vec<PathBuf>,
    modules: Vec<ModuleState>,
    compiler: u64,
    command: u64,
    tweaked: bool,
    records_command: bool,
}

impl OldJob {
    /// Whether it wrote other outputs than an ordinary build's, and they are still there.
    fn is_planned(&self) -> bool {
        let result = &self.receipt;
        let stamps = Vec::from_iter(result.triggers.iter().map(|path| files::stamp(path)));
        let has_plan = |module: &ModuleState| tag::variant(module.plan, None).is_some();
        (result.modules.iter().any(has_plan)
            || self.doubtful
            || result.tweaked
            || result.records_command)
            && self.stamp.is_none_or(|stamp| stamp == files::hash(&stamps))
    }
}

pub fn from_format_1(path: &Path) -> Result<Option<State>> {
    let Some(old) = files::load::<OldState>(path)? else {
        return Ok(None);
    };
    let is_since = |path: &Path, since| files::stamp(path).is_some_and(|(_, time)| time >= since);
    let mut state = State::default();
    if let Some(since) = old.tree.tainted_since {
        let products = old.tree.products.into_iter().flatten();
        (state.untagged).extend(
            products
                .filter(|it| is_since(it, since))
                .map(|it| (it, false)),
        );
    }
    for (id, job) in old.tree.jobs {
        let awaiting = old.open.as_ref().filter(|open| open.awaited.contains(&id));
        for path in &job.receipt.triggers {
            // An output that is aside now comes back before it is removed.
            if job.is_planned()
                || awaiting.is_some_and(|open| is_since(path, open.began) || !path.exists())
            {
                state.untagged.insert(path.clone(), true);
            }
        }
        let result = JobResult {
            job: id,
            tool: job.receipt.tool,
            name: job.receipt.name,
            triggers: job.receipt.triggers,
            end: JobEnd::Done,
            modules: job.receipt.modules,
            compiler: job.receipt.compiler,
            command: job.receipt.command,
            ..JobResult::default()
        };
        state.tree.accept_all(vec![result], job.in_test);
    }
    state.tree.distrust_jobs();
    state.owners.insert(files::owner(&old.setup.root));
    // That format's `reset` built in whatever environment it had.
    state.environment = state::environment();
    (state.setup, state.started, state.cost) = (old.setup, old.started, old.cost);
    (state.builds, state.pending, state.last_exec) = (old.builds, old.pending, old.last_exec);
    Ok(Some(state))
}
