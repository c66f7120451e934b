//! The kinds of program whose jobs are searched.

use serde::{Deserialize, Serialize};

/// The tools that run LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    /// clang.
    Clang,
    /// lld, for link-time optimisation.
    Lld,
    /// rustc.
    Rustc,
}
