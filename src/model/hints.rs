//! What one watched run of the failing test showed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Hints only order the search: a bug can be in data, or far from where it shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hints {
    /// The programs and libraries whose functions were watched.
    pub watched: BTreeSet<PathBuf>,
    /// The functions that ran, each with its sizes in bytes. Static functions can share a name.
    pub ran: BTreeMap<String, BTreeSet<u64>>,
    /// Those that have a symbol and did not run. A copy that was inlined still may have.
    pub idle: BTreeSet<String>,
    /// The functions on the stack when a signal struck, innermost first.
    pub stack: Vec<String>,
}

impl Hints {
    /// The size of a function, if it ran.
    pub fn size(&self, function: &str) -> Option<u64> {
        self.ran.get(function)?.last().copied()
    }

    /// A function's place on the stack.
    pub fn frame(&self, function: &str) -> Option<usize> {
        self.stack.iter().position(|name| name == function)
    }
}
