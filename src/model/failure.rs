//! The kinds of failure that a trial can have.

use serde::{Deserialize, Serialize};

/// The two commands of a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// The build.
    Build,
    /// The test.
    Test,
}

/// The ways in which a command fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// It exited with an error status.
    Exit,
    /// A signal killed it.
    Signal,
    /// It ran out of time.
    Hang,
}
