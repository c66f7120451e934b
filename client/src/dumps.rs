//! The code around an action, as text, from a compiler whose IR is not LLVM's.
//!
//! They are asked for as [snapshots](crate::llvm::snapshots) are, and go in the same folder.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

/// The files for the code before and after the action with this [key](crate::llvm::action_key).
/// The second is missing if the compiler died in the action.
pub fn paths(folder: &Path, key: &str) -> [PathBuf; 2] {
    let name = xxh3_64(key.as_bytes());
    ["before", "after"].map(|side| folder.join(format!("{name:016x}.{side}.txt")))
}
