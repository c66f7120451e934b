//! rustc. Cargo runs the launcher as its `RUSTC_WRAPPER`, and that preloads the plugin.

mod args;
mod evidence;
mod job;
mod locate;
mod outputs;
mod recompile;
mod wrap;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;

use super::{Compiler, FlagSyntax, Plugin, Recompile, llvm};
use crate::attach::{Environment, Hooks};
use crate::toolchain::{Check, Probe, unattached};

const WRAPPER: &str = "RUSTC_WRAPPER";
/// The name under which the launcher is the compiler for the user's own wrappers.
const HOOK_NAME: &str = "rustc";
/// The name under which the launcher is Cargo's `RUSTC_WRAPPER`.
const WRAPPER_NAME: &str = "shmbisect-rustc";

const SAMPLE: &str = "fn g(x: u8) -> u8 { x / 3 } #[no_mangle] pub fn f(x: u8) -> u8 { g(x) + 1 }";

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
        Ok(locate::find(program)?.plugin)
    }

    fn examine(&self, program: &Path, probe: &Probe) -> Result<Vec<Check>> {
        let found = locate::find(program)?;
        let mut command = unattached(&found.program);
        command
            .arg(probe.source("probe.rs", SAMPLE)?)
            .args(["-O", "--crate-type=lib", "--emit=obj"])
            .env("LD_PRELOAD", &found.preload);
        llvm::examine(&found.plugin, probe, &mut command)
    }

    fn recompile(&self) -> Option<&dyn Recompile> {
        Some(self)
    }

    fn flags(&self) -> &dyn FlagSyntax {
        self
    }
}
