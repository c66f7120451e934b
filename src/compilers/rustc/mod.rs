//! rustc. Cargo runs the launcher as its `RUSTC_WRAPPER`, and that preloads the plugin.

mod evidence;
mod job;
mod locate;
mod recompile;

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;

use super::{Compiler, Flags, Plugin, Recompile, llvm};
use crate::attach::{Environment, Hooks};
use crate::toolchain::{Check, Probe, unattached};

/// The `RUSTC_WRAPPER` that the user had.
const USER_WRAPPER: &str = "SHMBISECT_RUSTC_WRAPPER";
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
        // A broken Cargo configuration is for Cargo to report.
        let configured = || cargo_config2::Config::load().ok()?.build.rustc_wrapper;
        let user = env::var_os(USER_WRAPPER).or_else(|| configured().map(Into::into));
        hooks.link("rustc")?;
        environment
            .set("RUSTC_WRAPPER", hooks.link(WRAPPER_NAME)?)
            .set(USER_WRAPPER, user.unwrap_or_default());
        Ok(())
    }

    fn command(&self, hooks: &Hooks, program: &OsStr) -> Command {
        let mut command = Command::new(hooks.path().join(WRAPPER_NAME));
        command.arg(program);
        command
    }

    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>> {
        match name.file_name()?.to_str()? {
            WRAPPER_NAME => Some(job::wrap(name, args)),
            "rustc" => Some(job::launch_wrapped(args)),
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
            .env("LD_PRELOAD", &found.plugin.path);
        llvm::examine(&found.plugin, probe, &mut command)
    }

    fn recompile(&self) -> Option<&dyn Recompile> {
        Some(self)
    }

    fn flags(&self) -> &dyn Flags {
        self
    }

    fn runs_in_build_folder(&self) -> bool {
        // It runs where a crate's sources are, which may be Cargo's cache.
        false
    }
}
