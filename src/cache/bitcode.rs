//! The bitcode that a real compile saved, from which the job can be recompiled.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shmbisect_client::ModuleInfo;

use crate::cache::{CacheEntry, ReplayCommand};
use crate::compilers::{self, Recompile};
use crate::files;
use crate::launch::Launch;
use crate::model::{ModuleState, Stage, Tool};

/// A module as it was before its pipeline.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedModule {
    pub info: ModuleInfo,
    /// The hash and the size of its bitcode.
    pub hash: u64,
    pub bytes: u64,
    /// The same codegen unit in rustc's ThinLTO, if that is still to come.
    pub later: Option<ModuleInfo>,
}

impl SavedModule {
    /// The module at each stage that it has yet to go through.
    pub fn stages(&self) -> impl Iterator<Item = &ModuleInfo> {
        [&self.info].into_iter().chain(&self.later)
    }
}

/// What a real compile left, from which other variants can be made.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedBitcode {
    pub tool: Tool,
    /// Names its [`super::ReplayCommand`].
    pub replay: u64,
    /// The modules of one stage, each of which gives one object. There is at least one.
    pub saved: Vec<SavedModule>,
    /// Those of earlier stages, which made them what they are.
    pub upstream: Vec<ModuleState>,
}

impl SavedBitcode {
    /// What a compile has just saved of `stage`, if that accounts for the whole job.
    pub fn of(
        launch: &Launch,
        replay: &ReplayCommand,
        stage: &str,
        ended_well: bool,
    ) -> Option<Self> {
        let modules = &launch.result.modules;
        let (these, others): (Vec<_>, Vec<_>) =
            (modules.iter().cloned()).partition(|module| module.info.stage == stage);
        let (upstream, later): (Vec<_>, Vec<_>) =
            (others.into_iter()).partition(|module| Stage::of(&module.info) == Stage::Compile);
        let saved = |module: ModuleState| {
            let path = CacheEntry::bitcode(&launch.folder, launch.result.command, module.info.id);
            let later = later.iter().find(|it| it.info.name == module.info.name);
            Some(SavedModule {
                hash: files::hash_file(&path)?,
                bytes: path.metadata().ok()?.len(),
                later: later.map(|module| module.info.clone()),
                info: module.info,
            })
        };
        let saved: Vec<_> = these.into_iter().map(saved).collect::<Option<_>>()?;
        let covered = saved.iter().flat_map(SavedModule::stages).count() + upstream.len();
        let compiler = compilers::of(launch.job.tool).recompile()?;
        let is_whole = compiler.saved_all(saved.len(), ended_well);
        Some(Self {
            tool: launch.job.tool,
            saved: (is_whole && covered == modules.len()).then_some(saved)?,
            replay: replay.save(&launch.ticket.region).ok()?,
            upstream,
        })
    }

    /// What compiles it.
    pub fn compiler(&self) -> Result<&'static dyn Recompile> {
        (compilers::of(self.tool).recompile()).context("its compiler takes no bitcode")
    }

    pub fn hash(&self) -> u64 {
        files::hash(&self.saved)
    }

    /// Whether ThinLTO is still to come. A recompiled unit goes through it alone, and only if it is off.
    pub fn is_early(&self) -> bool {
        self.saved[0].later.is_some()
    }
}
