//! The linker that clang's driver runs. lld does link-time optimisation with the plugin.

mod evidence;
mod job;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Result, bail};

use super::{Compiler, Flags, Plugin, llvm};
use crate::attach::{Environment, Hooks};
use crate::toolchain::{Check, Probe};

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
        let versioned = (16..=30).map(|version| format!("ld.lld-{version}"));
        for name in versioned.chain(["ld.lld".into()]) {
            hooks.link(&name)?;
        }
        Ok(())
    }

    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>> {
        let file = name.file_name()?.to_str()?;
        self.recognises(name).then(|| job::launch(file, args))
    }

    fn plugin(&self, program: &Path) -> Result<Plugin> {
        llvm::plugin_for(program)
    }

    fn examine(&self, _: &Path, _: &Probe) -> Result<Vec<Check>> {
        bail!("a linker is tried through its compiler: name the clang that runs it")
    }

    fn flags(&self) -> &dyn Flags {
        self
    }
}
