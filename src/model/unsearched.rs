//! Code that a search could not switch off.

use serde::{Deserialize, Serialize};

/// A file whose code is in the tested program, and that no plan reaches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unsearched {
    /// The file, as seen from the folder that the search ran in.
    pub file: String,
    /// Why it was not searched and what would change that, as a clause in lower case.
    pub reason: String,
}
