//! Resuming clang's jobs: it takes bitcode as it takes a source.

use std::process::Command;

use anyhow::{Context, Result};
use shmbisect_client::llvm::resume::Slot;

/// The driver would start a process for each input, but `-cc1` takes them in turn. Given no name
/// for its output, it writes each beside its input.
pub fn add_inputs(command: &mut Command, slots: &[Slot]) {
    command.args(["-x", "ir", "-c"]).arg(slots[0].bitcode());
    for slot in &slots[1..] {
        command.arg("-Xclang").arg(slot.bitcode());
    }
    match slots {
        [only] => command.arg("-o").arg(only.bitcode().with_extension("o")),
        _ => command.args(["-o", ""]),
    };
}

pub fn objects(slots: &[Slot]) -> Result<Vec<Vec<u8>>> {
    let object = |slot: &Slot| {
        let mut paths =
            (["o", "bc", "s", "ll"].iter()).map(|end| slot.bitcode().with_extension(end));
        (paths.find_map(|path| std::fs::read(path).ok())).context("clang wrote nothing")
    };
    slots.iter().map(object).collect()
}
