//! The Rust side of the LLVM plugin, which holds all its policy. `docs/internals/llvm.md` describes it.

mod bridge;
mod compilation;
mod counters;
mod host;
mod identity;
mod inputs;
pub mod marks;
mod names;
mod passes;
pub mod recompile;
pub mod snapshots;

pub use identity::{COMPILE, LTO, THIN_LTO};
pub use names::{codegen_unit, described_function};

/// The plugin's file name and SONAME.
pub const PLUGIN_FILE: &str = "libshmbisect-llvm.so";

/// The environment variables that only the plugin reads.
pub mod env {
    /// A file for a module's bitcode, before its pipeline. See [`ID`](super::recompile::ID).
    pub const SAVE_BITCODE: &str = "SHMBISECT_SAVE_BITCODE";
    /// The stage whose modules are saved, if not `compile`.
    pub const SAVE_STAGE: &str = "SHMBISECT_SAVE_STAGE";
    /// A folder of modules to [recompile](super::recompile).
    pub const RECOMPILE: &str = "SHMBISECT_RECOMPILE";
    /// A folder for [snapshots](super::snapshots).
    pub const SNAPSHOTS: &str = "SHMBISECT_SNAPSHOTS";
    /// The id of the module to take snapshots of.
    pub const SNAPSHOT_MODULE: &str = "SHMBISECT_SNAPSHOT_MODULE";
    /// The [key](super::action_key) of the one action to take snapshots of, if not of all.
    pub const SNAPSHOT_ACTION: &str = "SHMBISECT_SNAPSHOT_ACTION";
    /// The key of an action after which a function's cached analyses are dropped, or `*` for all.
    pub const DROP_ANALYSES: &str = "SHMBISECT_DROP_ANALYSES";
    /// The project's folder. Paths under it are made relative in the names and ids of modules.
    pub const ROOT: &str = "SHMBISECT_ROOT";
}

/// How those variables name an action.
pub fn action_key(pass: &str, unit: &str, instance: u32) -> String {
    format!("{pass} {instance} {unit}")
}

/// The sort of IR that a pass runs on, as `opt -passes=` nests them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum UnitKind {
    /// The whole module.
    Module,
    /// One cycle of the call graph.
    Cgscc,
    /// One function.
    Function,
    /// One loop.
    Loop,
}
