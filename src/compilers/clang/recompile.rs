//! Compiles saved bitcode with clang, which takes it as it takes a source.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use shmbisect_client::llvm::recompile::Slot;

use super::Clang;
use crate::cache::recompile::VariantOrder;
use crate::compilers::Recompile;

impl Recompile for Clang {
    fn saved_all(&self, modules: usize, _: bool) -> bool {
        modules == 1
    }

    fn takes_several_jobs(&self) -> bool {
        true
    }

    /// The driver would start a process for each input, but `-cc1` takes them in turn. Given no name
    /// for its output, it writes each beside its input.
    fn add_inputs(
        &self,
        command: &mut Command,
        _: &Path,
        slots: &[Slot],
        _: &VariantOrder,
    ) -> Result<()> {
        command.args(["-x", "ir", "-c"]).arg(slots[0].bitcode());
        for slot in &slots[1..] {
            command.arg("-Xclang").arg(slot.bitcode());
        }
        match slots {
            [only] => command.arg("-o").arg(only.bitcode().with_extension("o")),
            _ => command.args(["-o", ""]),
        };
        Ok(())
    }

    fn objects(&self, _: &Path, slots: &[Slot]) -> Result<Vec<Vec<u8>>> {
        let object = |slot: &Slot| {
            let mut paths =
                (["o", "bc", "s", "ll"].iter()).map(|end| slot.bitcode().with_extension(end));
            (paths.find_map(|path| std::fs::read(path).ok())).context("clang wrote nothing")
        };
        slots.iter().map(object).collect()
    }
}
