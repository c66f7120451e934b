//! The one action that any compiler can obey: whether a file is compiled at its `-O` level, or at `-O0`.

use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use shmbisect_client::llvm::COMPILE;
use shmbisect_client::tag::{self, Tag};
use shmbisect_client::{
    Client, Descriptor, JobId, Kind, LEVEL, MODULE_UNIT, ModuleId, env, region::Region,
};

use super::Launch;
use crate::files;

/// Asks the region about a job's [`LEVEL`] action, on behalf of its compiler.
pub struct Level {
    region: PathBuf,
    job: JobId,
    name: String,
    target: String,
    owner: u64,
    tweak: Option<u64>,
}

/// What a plan asks of one compile.
pub struct LevelDecision {
    /// The job's one module.
    pub module: ModuleId,
    /// Whether it keeps its level. If not, `-O0` must come last on its command line.
    pub optimises: bool,
    /// The string that the object must hold. `None`: it must be the ordinary object.
    pub tag: Option<Tag>,
}

impl Level {
    /// For the one module of a job that compiles for `target`, which may be empty.
    pub fn of(launch: &Launch, target: &str) -> Self {
        Self {
            region: launch.ticket.region.clone(),
            job: launch.result.job,
            name: launch.result.name.clone(),
            target: target.into(),
            owner: files::owner(&launch.ticket.root),
            tweak: launch.result.tweak,
        }
    }

    /// The variables that name its module to a recompile, for [`Self::of_recompile`].
    pub fn names(&self) -> [(&'static str, String); 2] {
        [
            (env::JOB, self.job.to_string()),
            (env::MODULE, self.name.clone()),
        ]
    }

    /// For a recompile, which the coordinator runs with a region and a request for tags of its own.
    pub fn of_recompile(target: &str) -> Result<Self> {
        Ok(Self {
            region: std::env::var_os(env::REGION).context("no region")?.into(),
            job: std::env::var(env::JOB)?.parse()?,
            name: std::env::var(env::MODULE)?,
            target: target.into(),
            owner: u64::from_str_radix(&std::env::var(env::TAG)?, 16)?,
            tweak: None,
        })
    }

    /// Records the action, and has `compile` obey it. The record stays open if that fails.
    pub fn obey(
        &self,
        compile: impl FnOnce(&LevelDecision) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        let module = Client::new(&Region::open(&self.region)?, self.job).open(&Descriptor {
            name: &self.name,
            stage: COMPILE,
            target: &self.target,
            ..Descriptor::default()
        })?;
        let (info, plan) = (module.info().zip(module.plan())).context("the region has no plan")?;
        let tag = tag::variant(plan.digest(), self.tweak).map(|variant| Tag {
            owner: self.owner,
            module: info.id,
            variant,
        });
        let pass = module.pass(Kind::Ir, LEVEL, "");
        let ticket = module.ask(pass, module.unit(MODULE_UNIT, None));
        let status = compile(&LevelDecision {
            module: info.id,
            optimises: ticket.run,
            tag,
        })?;
        if status.success() {
            module.finish(ticket, true);
            module.close();
        }
        Ok(status)
    }
}
