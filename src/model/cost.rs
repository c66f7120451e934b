//! The work that a run does.

use serde::{Deserialize, Serialize};

/// How much work a run did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    /// Runs of the build command.
    pub builds: u64,
    /// Jobs that really compiled.
    pub compiles: u64,
    /// Runs of the test command.
    pub tests: u64,
}
