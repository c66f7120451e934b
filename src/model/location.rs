//! A line of source.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// The file.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
}

impl Location {
    /// Equal for two tools' names of one line. Each spells the folder in its own way, and a build
    /// may map it to another.
    pub fn key(&self) -> (String, u32) {
        let name = Path::new(&self.file).file_name().unwrap_or_default();
        (name.to_string_lossy().into_owned(), self.line)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
