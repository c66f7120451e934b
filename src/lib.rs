//! Finds the optimisation step that breaks a program. `docs/architecture.md` is the map.

mod archive;
mod attach;
mod cache;
pub mod cli;
mod compilers;
mod diagnose;
mod files;
mod folder;
mod ir;
mod launch;
pub mod model;
pub mod names;
mod process;
mod progress;
pub mod report;
pub mod search;
mod session;
mod toolchain;
mod tree;

pub use process::keep_if_asked;
