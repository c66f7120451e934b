//! rustc. Cargo runs the launcher as its `RUSTC_WRAPPER`, and that preloads the plugin.

mod args;
mod doctor;
mod evidence;
mod invocation;
mod job;
mod lineage;
mod locate;
mod mir;
mod outputs;
mod recompile;
mod stock;
mod tags;
mod wrap;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use shmbisect_client::{ModuleInfo, plan::MIR};

use super::{Compiler, FlagSyntax, Input, Plugin, Recompile};
use crate::attach::{Environment, Hooks};
use crate::model::Tracker;
use crate::toolchain::{FeatureCheck, SampleRunner};
use locate::RustcInstallation;

const WRAPPER: &str = "RUSTC_WRAPPER";
/// The name under which the launcher is the compiler for the user's own wrappers.
const HOOK_NAME: &str = "rustc";
/// The name under which the launcher is Cargo's `RUSTC_WRAPPER`.
const WRAPPER_NAME: &str = "shmbisect-rustc";

pub struct Rustc;

impl Compiler for Rustc {
    fn recognises(&self, program: &Path) -> bool {
        program.ends_with("rustc")
    }

    fn installed(&self) -> Vec<PathBuf> {
        Vec::from_iter(which::which("rustc"))
    }

    fn attach(&self, hooks: &Hooks, environment: &mut Environment) -> Result<()> {
        // In a shell that is attached already, the user's wrapper has been saved.
        if let Some(user) = env::var_os(WRAPPER).filter(|user| !Hooks::holds(user.as_ref())) {
            environment.set(wrap::USER_WRAPPER, user);
        }
        hooks.link(HOOK_NAME)?;
        environment.set(WRAPPER, hooks.link(WRAPPER_NAME)?);
        Ok(())
    }

    fn command(&self, hooks: &Hooks, program: &OsStr) -> Command {
        let mut command = Command::new(hooks.path().join(WRAPPER_NAME));
        // Cargo's wrappers are not for a command that the build runs by itself.
        command.arg(program).env(wrap::USER_WRAPPER, "");
        command
    }

    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>> {
        match name.file_name()?.to_str()? {
            WRAPPER_NAME => Some(wrap::wrap(&name.with_file_name(HOOK_NAME), args)),
            HOOK_NAME => Some(wrap::wrapped(args)),
            _ => None,
        }
    }

    fn plugin(&self, program: &Path) -> Result<Plugin> {
        RustcInstallation::find(program)?.plugin()
    }

    fn examine(&self, program: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
        doctor::examine(&RustcInstallation::find(program)?, runner)
    }

    fn has_llvm_ir(&self, module: &ModuleInfo) -> bool {
        module.stage != MIR
    }

    fn tracker(&self, program: &Path) -> Option<Tracker> {
        let banner = RustcInstallation::find(program).ok()?.banner;
        Some(Tracker {
            address: "https://github.com/rust-lang/rust/issues".into(),
            command: "rustc --version --verbose".into(),
            output: banner.lines().map(String::from).collect(),
        })
    }

    fn recompile(&self) -> Option<&dyn Recompile> {
        Some(self)
    }

    fn input(&self) -> Input {
        Input::Rust
    }

    fn flags(&self) -> &dyn FlagSyntax {
        self
    }
}
