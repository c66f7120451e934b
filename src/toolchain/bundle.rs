//! The files that the executable carries. `build.rs` makes them.

use std::ffi::OsStr;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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

/// The plugin called `name`, built from C++ `sources` and the client's library unless the cache has
/// it. `key` stands for the headers that it is built against.
///
/// Both steps are given the folder that holds the sources. `compile` is given the object to write,
/// and `link` the arguments that every plugin's link has.
pub fn build_plugin(
    name: &str,
    sources: &[Bundled],
    key: impl Hash,
    compile: impl FnOnce(&Path, &Path) -> Result<()>,
    link: impl FnOnce(&Path, &[&OsStr]) -> Result<()>,
) -> Result<PathBuf> {
    let key = (key, Vec::from_iter(sources.iter().map(|file| file.digest)));
    cache::file(name, (&key, STATIC_LIBRARY.digest), |plugin| {
        let scratch = plugin.parent().context("the cache has no folder")?;
        for file in sources.iter().chain([&STATIC_LIBRARY]) {
            fs_err::write(scratch.join(file.name), file.bytes)?;
        }
        // The slow step is kept apart, so that a change to the Rust side costs only a link.
        let object = cache::file("plugin.o", &key, |object| compile(scratch, object))?;
        let mut args = vec![object.as_os_str(), STATIC_LIBRARY.name.as_ref()];
        args.extend(["-shared", "-pthread", "-ldl", "-o", name].map(OsStr::new));
        args.push("-Wl,--version-script=exports.map,--gc-sections,--strip-debug".as_ref());
        link(scratch, &args)
    })
}

#[allow(missing_docs)]
mod files {
    use super::Bundled;
    include!(concat!(env!("OUT_DIR"), "/bundle.rs"));
}
pub use files::*;
