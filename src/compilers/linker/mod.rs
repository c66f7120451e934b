//! The linker that clang's driver runs. lld, or LLVMgold in any other, does link-time optimisation
//! with the plugin.

mod evidence;
pub(super) mod gold;
pub(super) mod inputs;
mod job;
mod real;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Result, bail};

use super::{Compiler, FlagSyntax, Input, Plugin, llvm};
use crate::attach::{Environment, Hooks};
use crate::toolchain::{FeatureCheck, SampleRunner};

/// The name under which the launcher is clang's linker. CMake looks for it in the output of `-v`.
pub(super) const HOOK_NAME: &str = "ld";

pub struct Linker;

impl Compiler for Linker {
    fn recognises(&self, program: &Path) -> bool {
        let name = program.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"ld.lld")
    }

    fn installed(&self) -> Vec<PathBuf> {
        // Each clang is tried with its own lld.
        Vec::new()
    }

    fn attach(&self, hooks: &Hooks, _: &mut Environment) -> Result<()> {
        // clang's configuration names this link.
        hooks.link(HOOK_NAME)?;
        Ok(())
    }

    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>> {
        (name.ends_with(HOOK_NAME) && Hooks::holds(name)).then(|| job::launch(args))
    }

    fn plugin(&self, program: &Path) -> Result<Plugin> {
        llvm::plugin_for(program)
    }

    fn optimiser(&self, program: &Path, args: &[OsString]) -> PathBuf {
        // lld ignores an LLVMgold that the driver gives it.
        let gold = gold::clang(args).filter(|_| !job::is_lld_by_banner(program));
        gold.unwrap_or_else(|| program.to_owned())
    }

    fn examine(&self, _: &Path, _: &SampleRunner) -> Result<Vec<FeatureCheck>> {
        bail!("a linker is tried through its compiler: name the clang that runs it")
    }

    fn input(&self) -> Input {
        Input::Objects
    }

    fn flags(&self) -> &dyn FlagSyntax {
        self
    }
}
