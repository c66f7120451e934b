//! Finds the optimisation step that breaks a program. `docs/architecture.md` is the map.
//!
//! The modules are private, so that rustc reports whatever none of them uses.

mod archive;
mod attach;
mod cache;
mod cli;
mod compilers;
mod diagnose;
mod files;
mod folder;
mod ir;
mod launch;
mod libtool;
mod model;
mod names;
mod process;
mod progress;
mod report;
mod search;
mod session;
mod toolchain;
mod tree;
mod unmatched;

/// Runs the command line, or the keeper or the launcher if this process was started as one.
pub fn main() -> std::process::ExitCode {
    process::keep_if_asked().unwrap_or_else(cli::main)
}
