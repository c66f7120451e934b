//! clang. A configuration file makes it load a hook, which hands each job to the launcher.

mod args;
mod attach;
mod cc1;
mod distcc;
mod doctor;
mod driver;
mod evidence;
mod inputs;
mod job;
mod local;
mod paused;
mod recompile;
mod steering;
mod step;
mod stock;
mod substitute;
mod unhooked;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::Result;

pub(super) use args::DriverArgs;
pub(super) use attach::OVERRIDE;
pub(super) use driver::{Driver, with_temporaries};

pub(super) use step::StepFiles;
pub(super) use stock::control as stock_control;
pub(super) use unhooked::{launch as launch_unhooked, script};

use super::{Compiler, FlagSyntax, Plugin, Recompile, llvm};
use crate::attach::{Environment, Hooks};
use crate::toolchain::{self, FeatureCheck, SampleRunner};

pub struct Clang;

impl Compiler for Clang {
    fn recognises(&self, program: &Path) -> bool {
        toolchain::is_version_of("clang", program)
    }

    fn installed(&self) -> Vec<PathBuf> {
        toolchain::on_path("clang", |real| self.recognises(real))
    }

    fn attach(&self, hooks: &Hooks, environment: &mut Environment) -> Result<()> {
        attach::attach(hooks, environment)
    }

    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>> {
        if name.ends_with(attach::HOOK_NAME) {
            return Some(job::launch(args));
        }
        let is_worker = crate::attach::distcc::is_caller() && !Hooks::holds(name);
        is_worker.then(|| distcc::serve(args))
    }

    fn plugin(&self, program: &Path) -> Result<Plugin> {
        llvm::plugin_for(program)
    }

    fn examine(&self, program: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
        doctor::examine(program, runner)
    }

    fn recompile(&self) -> Option<&dyn Recompile> {
        Some(self)
    }

    fn flags(&self) -> &dyn FlagSyntax {
        self
    }

    fn writes_objects(&self) -> bool {
        true
    }
}
