//! What a launcher needs in order to obey a plan on behalf of a compiler, where no plugin does.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shmbisect_client::llvm::env::DROP_ANALYSES;
use shmbisect_client::tag::{self, Tag};
use shmbisect_client::{JobId, ModuleId, env, region::Region};

use super::Launch;
use crate::files;

/// One job's plan, and what goes into its tags.
pub struct JobContext {
    /// The job.
    pub job: JobId,
    /// Its name, which is also that of its module if it has just one.
    pub name: String,
    /// Whether an experiment asks for what only the LLVM plugin can do: see [`DROP_ANALYSES`].
    pub drops_analyses: bool,
    region: PathBuf,
    owner: u64,
    tweak: Option<u64>,
}

impl JobContext {
    /// That of a job of the build.
    pub fn of(launch: &Launch) -> Self {
        let tweak = launch.result.tweak.and(launch.ticket.tweak.as_ref());
        Self {
            job: launch.result.job,
            name: launch.result.name.clone(),
            drops_analyses: tweak.is_some_and(|it| it.variables.contains_key(DROP_ANALYSES)),
            region: launch.ticket.region.clone(),
            owner: files::owner(&launch.ticket.root),
            tweak: launch.result.tweak,
        }
    }

    /// The variables that name the job to [`Self::of_recompile`].
    pub fn recompile_variables(&self) -> [(&'static str, String); 2] {
        [
            (env::JOB, self.job.to_string()),
            (env::MODULE, self.name.clone()),
        ]
    }

    /// That of a recompile. The coordinator sets the variables for its region and its tags.
    pub fn of_recompile() -> Result<Self> {
        Ok(Self {
            job: std::env::var(env::JOB)?.parse()?,
            name: std::env::var(env::MODULE)?,
            drops_analyses: false,
            region: std::env::var_os(env::REGION).context("no region")?.into(),
            owner: u64::from_str_radix(&std::env::var(env::TAG)?, 16)?,
            tweak: None,
        })
    }

    /// Opens the region that holds the plan.
    pub fn region(&self) -> Result<Region> {
        Ok(Region::open(&self.region)?)
    }

    /// The tag for a module whose part of the plan has this `digest`. `None` for an ordinary object.
    pub fn tag(&self, module: ModuleId, digest: u64) -> Option<Tag> {
        Some(Tag {
            owner: self.owner,
            module,
            variant: tag::variant(digest, self.tweak)?,
        })
    }
}
