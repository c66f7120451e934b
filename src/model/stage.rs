//! How far down a build's pipeline a module is.

use serde::{Deserialize, Serialize};
use shmbisect_client::ModuleInfo;
use shmbisect_client::llvm::{LTO, THIN_LTO};

/// Stages compare in the order in which code passes through them. Their names do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// The compile of one source file or codegen unit.
    Compile,
    /// A ThinLTO back end.
    ThinLto,
    /// The merged module of full LTO.
    Lto,
}

impl Stage {
    /// The stage with this name. A client of the C API may give any name, and one that is not known
    /// counts as a compile, since no other module is known to come before it.
    pub fn named(name: &str) -> Self {
        match name {
            THIN_LTO => Self::ThinLto,
            LTO => Self::Lto,
            _ => Self::Compile,
        }
    }

    /// A module's stage.
    pub fn of(module: &ModuleInfo) -> Self {
        Self::named(&module.stage)
    }
}

#[test]
fn stages_sort_in_pipeline_order() {
    let stages = ["compile", "thin-lto", "lto"].map(Stage::named);
    assert!(stages.is_sorted_by(|a, b| a < b));
}
