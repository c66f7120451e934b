//! Saving modules before their pipeline, and compiling them again later with no front end.
//!
//! The folder that [`RECOMPILE`] names holds `N.saved` for each module, and `N.STAGE` with its identity
//! at each stage that it has yet to go through. clang reads the bitcode as its input. rustc cannot,
//! so it compiles a stub, whose codegen unit N is replaced as it reaches the first of those stages.

use std::path::{Path, PathBuf};
use std::{fs, io, process};

use super::env::{RECOMPILE, SAVE_BITCODE, SAVE_STAGE};
use super::host::{Ir, Pipeline};
use super::identity::{self, COMPILE, THIN_LTO};
use crate::client::say;
use crate::region::codec;
use crate::{ModuleId, ModuleInfo, env};

/// Stands for the module's id in [`SAVE_BITCODE`]'s file name.
pub const ID: &str = "%m";

/// The file that a value of [`SAVE_BITCODE`] names for one module.
pub fn saved_path(template: &Path, module: ModuleId) -> PathBuf {
    let name = template.file_name().unwrap_or_default().to_string_lossy();
    template.with_file_name(name.replace(ID, &module.to_string()))
}

/// Saves the module, if the environment asks for that.
pub(super) fn save(module: &ModuleInfo, ir: Ir) {
    let stage = env::get(SAVE_STAGE).unwrap_or(COMPILE.into());
    if let Some(path) = env::get(SAVE_BITCODE).filter(|_| stage == *module.stage) {
        // Saved bitcode only shortens later trials, so they do without if this fails.
        let _ = ir.write_bitcode(&saved_path(path.as_ref(), module.id));
    }
}

/// One place in a folder of modules to recompile.
pub struct Slot(PathBuf);

impl Slot {
    /// The place with this number, from 0.
    pub fn new(folder: &Path, number: usize) -> Self {
        Self(folder.join(number.to_string()))
    }

    /// Where its bitcode goes.
    pub fn bitcode(&self) -> PathBuf {
        self.0.with_extension("saved")
    }

    /// Says which module that is, at one stage.
    pub fn label(&self, module: &ModuleInfo) -> io::Result<()> {
        fs::write(
            self.0.with_extension(&module.stage),
            codec::write_about(module, 0),
        )
    }

    /// The slot of the module that the compiler calls `identifier`, if this process is recompiling.
    pub(super) fn of(identifier: &str) -> Option<Self> {
        let folder = env::get(RECOMPILE)?;
        let number = number(identifier).unwrap_or_else(|| give_up(identifier));
        Some(Self::new(folder.as_ref(), number))
    }

    /// Its module at a stage, if it goes through that.
    pub(super) fn module(&self, stage: &str) -> Option<ModuleInfo> {
        let label = fs::read(self.0.with_extension(stage)).ok()?;
        Some(codec::read_about(&label)?.0)
    }
}

/// Puts the saved module in place of a stub's.
pub(super) fn replace_stub(identifier: &str, pipeline: Pipeline, ir: Ir) {
    let Some(slot) = Slot::of(identifier).filter(|slot| slot.bitcode() != Path::new(identifier))
    else {
        return;
    };
    let stages = [COMPILE, THIN_LTO].into_iter();
    let stages = Vec::from_iter(stages.filter(|stage| slot.module(stage).is_some()));
    // A thin link that is still to come knows only what the stub exports.
    if stages.first() == Some(&identity::stage(pipeline))
        && !ir.replace(&slot.bitcode(), stages.len() > 1)
    {
        give_up(identifier)
    }
}

/// The N in `N.saved`, in a codegen unit's `crate.HASH-cgu.N`, or in the name of its object.
pub fn number(name: &str) -> Option<usize> {
    let name = name.trim_end_matches(".saved").trim_end_matches(".rcgu.o");
    name.rsplit(['/', '.']).next()?.parse().ok()
}

/// Fails the recompile, which leaves the job to the user's own command.
pub(super) fn give_up<T>(what: &str) -> T {
    say(format_args!("error: cannot recompile {what}"));
    process::exit(2)
}
