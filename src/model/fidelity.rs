//! How closely a trial must follow the user's own build.

use serde::{Deserialize, Serialize};

/// Which shortcuts a trial may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fidelity {
    /// It may recompile from bitcode, replace objects in place, and reuse the verdict of a trial with identical outputs.
    Any,
    /// The test really runs.
    Rerun,
    /// The test really runs, and each module that is optimised at all comes from the user's own
    /// compile command. Modules that are wholly off may be compiled from saved bitcode.
    Confirm,
    /// No shortcut: the user's own build puts in place what the user's own commands compiled.
    Strict,
}
