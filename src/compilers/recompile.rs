//! What the cache asks of a compiler in order to compile saved bitcode.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use shmbisect_client::llvm::recompile::Slot;

use crate::cache::{CacheEntry, recompile::VariantOrder};

/// Compiles the modules that a real compile saved.
pub trait Recompile {
    /// Whether a compile that saved `modules` modules, and succeeded or not, saved all that it has.
    fn saved_all(&self, modules: usize, succeeded: bool) -> bool;

    /// Whether one process can compile the modules of several jobs.
    fn takes_several_jobs(&self) -> bool;

    /// Completes a replay command, so that it compiles `slots`, which are in `scratch`. `first` is
    /// the first order of the batch.
    fn add_inputs(
        &self,
        command: &mut Command,
        scratch: &Path,
        slots: &[Slot],
        first: &VariantOrder,
    ) -> Result<()>;

    /// The objects that this command made, in the order of the slots.
    fn objects(&self, scratch: &Path, slots: &[Slot]) -> Result<Vec<Vec<u8>>>;

    /// The job's main output, given a new object for each of the order's modules. By default the
    /// job has one module, and its output is that object.
    fn output(
        &self,
        _order: &VariantOrder,
        objects: Vec<Vec<u8>>,
        _entry: &CacheEntry,
    ) -> Result<Vec<u8>> {
        objects
            .into_iter()
            .next()
            .context("the compiler wrote nothing")
    }
}
