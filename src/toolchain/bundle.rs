//! The files that the executable carries. `build.rs` makes them.

use std::path::PathBuf;

use anyhow::Result;

use super::cache;

/// One file inside the executable.
pub struct Bundled {
    /// Its file name.
    pub name: &'static str,
    /// A hash of its content.
    pub digest: u64,
    /// Its content.
    pub bytes: &'static [u8],
}

impl Bundled {
    /// Where it is in the cache, after putting it there if need be.
    pub fn unpack(&self) -> Result<PathBuf> {
        cache::file(self.name, self.digest, |path| {
            Ok(fs_err::write(path, self.bytes)?)
        })
    }
}

#[allow(missing_docs)]
mod files {
    use super::Bundled;
    include!(concat!(env!("OUT_DIR"), "/bundle.rs"));
}
pub use files::*;
