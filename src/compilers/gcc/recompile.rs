//! Compiles a source again outside the build, so that the next trial can be compiled during this one.
//!
//! GCC cannot save its IR, so the front end runs each time. What stands for the saved bitcode is empty.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use shmbisect_client::{gcc::PLUGIN_FILE, llvm::recompile::Slot};

use super::Gcc;
use super::compile::{add_tag, obey};
use crate::cache::{ReplayCommand, recompile::VariantOrder};
use crate::compilers::Recompile;
use crate::launch::JobContext;

/// The name under which the launcher does a recompile.
pub const NAME: &str = "recompile";

/// The two steps of a job. Neither names a file that it writes.
pub struct ReplaySteps {
    pub target: String,
    pub compiler: Vec<OsString>,
    pub assembler: Vec<OsString>,
}

impl ReplaySteps {
    /// `links` is the folder of the launcher's links for GCC.
    pub fn replay_command(&self, context: &JobContext, links: &Path) -> Option<ReplayCommand> {
        let mut command = Command::new(std::env::current_exe().ok()?);
        let words = [&self.compiler, &self.assembler].map(|it| it.iter());
        command.args([&self.target, &self.compiler.len().to_string()]);
        command
            .args(words.into_iter().flatten())
            .envs(context.recompile_variables());
        ReplayCommand::new(links.join(NAME), &command)
    }
}

/// `args` are those of the replay command, and then the object to write.
pub fn launch(args: &[OsString]) -> Result<ExitStatus> {
    let read = || {
        let ([target, count], rest) = args.split_first_chunk()?;
        let (object, words) = rest.split_last()?;
        let (compiler, assembler) = words.split_at_checked(count.to_str()?.parse().ok()?)?;
        Some((
            target.to_str()?,
            compiler.split_first()?,
            assembler.split_first()?,
            object,
        ))
    };
    let (target, compiler, assembler, object) = read().context("this is no replay command")?;
    let assembly = Path::new(object).with_extension("s");
    let has_plugin = compiler
        .1
        .iter()
        .any(|it| Path::new(it).ends_with(PLUGIN_FILE));
    let status = JobContext::of_recompile()?.obey_level(target, has_plugin, |decision| {
        let mut command = Command::new(compiler.0);
        command.args(compiler.1).arg("-o").arg(&assembly);
        let status = obey(&mut command, decision).status()?;
        if status.success() {
            add_tag(&assembly, decision)?;
        }
        Ok(status)
    })?;
    if !status.success() {
        return Ok(status);
    }
    let mut command = Command::new(assembler.0);
    Ok(command
        .args(assembler.1)
        .arg("-o")
        .arg(object)
        .arg(assembly)
        .status()?)
}

impl Recompile for Gcc {
    fn saved_all(&self, modules: usize, succeeded: bool) -> bool {
        modules == 1 && succeeded
    }

    fn takes_several_jobs(&self) -> bool {
        false
    }

    fn add_inputs(
        &self,
        command: &mut Command,
        _: &Path,
        slots: &[Slot],
        _: &VariantOrder,
    ) -> Result<()> {
        command.arg(slots[0].bitcode().with_extension("o"));
        Ok(())
    }

    fn objects(&self, _: &Path, slots: &[Slot]) -> Result<Vec<Vec<u8>>> {
        Ok(vec![fs_err::read(slots[0].bitcode().with_extension("o"))?])
    }
}
