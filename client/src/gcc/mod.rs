//! The Rust side of the GCC plugin, which holds all its policy. `docs/reference/gcc.md` describes it.

mod bridge;
mod compilation;
mod counters;
mod host;
pub mod passes;

/// The plugin's file name.
pub const PLUGIN_FILE: &str = "shmbisect_gcc.so";
