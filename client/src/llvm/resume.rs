//! Saving modules before their pipeline, and compiling them again later with no front end.
//!
//! The folder that [`RESUME`] names holds `N.saved` for each module, and `N.module` with its identity.
//! clang reads the bitcode as its input. rustc cannot, so it compiles a stub, and the module of the
//! stub's codegen unit N is replaced as it reaches the saved module's stage.

use std::path::{Path, PathBuf};
use std::{fs, io, process};

use super::env::{RESUME, SAVE_BITCODE, SAVE_STAGE};
use super::host::{Ir, Pipeline};
use super::identity::{self, COMPILE};
use crate::client::say;
use crate::region::codec;
use crate::{ModuleInfo, env};

/// Stands for the module's id in [`SAVE_BITCODE`]'s file name.
pub const ID: &str = "%m";

/// Saves the module, if the environment asks for that.
pub(super) fn save(module: &ModuleInfo, ir: Ir) {
    let stage = env::get(SAVE_STAGE).unwrap_or(COMPILE.into());
    if let Some(path) = env::get(SAVE_BITCODE).filter(|_| stage == *module.stage) {
        let path = Path::new(&path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Saved bitcode only shortens later trials, so they do without if this fails.
        let _ = ir.write_bitcode(&path.with_file_name(name.replace(ID, &module.id.to_string())));
    }
}

/// One place in a folder of modules to resume.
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

    /// Says which module that is.
    pub fn label(&self, module: &ModuleInfo) -> io::Result<()> {
        fs::write(
            self.0.with_extension("module"),
            codec::write_about(module, 0),
        )
    }

    /// The slot of the module that the compiler calls `identifier`, if this process is resuming.
    pub(super) fn of(identifier: &str) -> Option<Self> {
        let folder = env::get(RESUME)?;
        let number = number(identifier).unwrap_or_else(|| give_up(identifier));
        Some(Self::new(folder.as_ref(), number))
    }

    /// Its module, unless that is for another pipeline than this.
    pub(super) fn module(&self, pipeline: Pipeline) -> Option<ModuleInfo> {
        let label = fs::read(self.0.with_extension("module")).ok();
        let about = label.and_then(|label| codec::read_about(&label));
        let (module, _) = about.unwrap_or_else(|| give_up(&self.0.to_string_lossy()));
        (module.stage == identity::stage(pipeline)).then_some(module)
    }
}

/// Puts the saved module in place of a stub's.
pub(super) fn replace_stub(identifier: &str, pipeline: Pipeline, ir: Ir) {
    if let Some(slot) = Slot::of(identifier)
        && slot.bitcode() != Path::new(identifier)
        && slot.module(pipeline).is_some()
        && !ir.replace(&slot.bitcode())
    {
        give_up(identifier)
    }
}

/// The N in `N.saved`, in a codegen unit's `crate.HASH-cgu.N`, or in the name of its object.
pub fn number(name: &str) -> Option<usize> {
    let name = name.trim_end_matches(".saved").trim_end_matches(".rcgu.o");
    name.rsplit(['/', '.']).next()?.parse().ok()
}

/// The user's own command will do the job instead.
fn give_up<T>(what: &str) -> T {
    say(format_args!("error: cannot resume {what}"));
    process::exit(2)
}
