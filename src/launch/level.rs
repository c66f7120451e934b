//! The one action that any compiler can obey: whether a file is compiled at its `-O` level, or at `-O0`.

use std::process::ExitStatus;

use anyhow::{Context, Result};
use shmbisect_client::{Action, Client, Descriptor, ModuleId};
use shmbisect_client::{llvm::COMPILE, plan::Decision, tag::Tag};

use super::JobContext;

/// What a plan asks of one compile.
pub struct LevelDecision {
    /// The job's one module.
    pub module: ModuleId,
    /// Whether it keeps its level. If not, `-O0` must come last on its command line.
    pub optimises: bool,
    /// The string that the object must hold. `None`: it must be the ordinary object.
    pub tag: Option<Tag>,
}

impl JobContext {
    /// Records the [level](Action::level) of the job's one module, and has `compile` obey it. The
    /// record stays open if that fails. `target` may be empty.
    ///
    /// If the compiler `has_plugin`, rules about its passes count too. Without one, keeping a single
    /// pass would turn all of them on.
    pub fn obey_level(
        &self,
        target: &str,
        has_plugin: bool,
        compile: impl FnOnce(&LevelDecision) -> Result<ExitStatus>,
    ) -> Result<ExitStatus> {
        let module = Client::new(&self.region()?, self.job).open(&Descriptor {
            name: &self.name,
            stage: COMPILE,
            target,
            ..Descriptor::default()
        })?;
        let (info, plan) = (module.info().zip(module.plan())).context("the region has no plan")?;
        let Action {
            pass,
            unit,
            instance,
        } = Action::level();
        let optimises = match has_plugin {
            true => plan.runs_level(),
            false => plan.decide(&pass, &unit, instance) == Decision::Run,
        };
        let ticket = module.record(&pass, &unit, optimises);
        let status = compile(&LevelDecision {
            module: info.id,
            optimises,
            tag: self.tag(info.id, plan.digest()),
        })?;
        if status.success() {
            module.finish(ticket, true);
            module.close();
        }
        Ok(status)
    }
}
