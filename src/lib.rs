//! Finds the optimisation step that breaks a program. `docs/architecture.md` is the map.

mod archive;
mod attach;
pub mod cli;
mod demo;
mod files;
mod folder;
pub mod inlining;
mod launch;
pub mod list;
pub mod names;
mod package;
pub mod plan_options;
mod process;
mod progress;
pub mod report;
mod resume;
pub mod search;
mod session;
pub mod stamp;
pub mod toolchain;
