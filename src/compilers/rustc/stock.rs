//! Gives `-opt-bisect` options to the LLVM of a rustc that has no plugin.
//!
//! `-Cllvm-args` would do, but it goes into the crate's hash. Every crate that uses this one would then
//! be compiled again in each trial, and no compile with a log would make the ordinary bytes. So the
//! preloaded hook hands the options to LLVM itself: see `client/hook/rustc.rs`.

use std::process::Command;

use anyhow::Result;

use super::locate::preload;
use crate::toolchain::bundle;

/// Holds the options for the hook, one to a line.
const OPTIONS: &str = "SHMBISECT_LLVM_OPTIONS";

/// Makes `command` give LLVM these options, and compile one codegen unit at a time. The process has
/// one counter of passes, so the whole crate is then one module with one order.
pub fn steer(command: &mut Command, options: &[String]) -> Result<()> {
    command
        .env("LD_PRELOAD", preload(&bundle::RUSTC_HOOK.unpack()?)?)
        .env(OPTIONS, options.join("\n"));
    Ok(())
}
