//! Where a compiler's bugs are filed.

use serde::{Deserialize, Serialize};

/// A bug tracker, and what it asks to be told of the compiler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracker {
    /// Its address.
    pub address: String,
    /// The command whose output it wants, such as `gcc -v`.
    pub command: String,
    /// The lines of that output.
    pub output: Vec<String>,
}
