//! Replaces objects inside static libraries too. `ar` and `ranlib` each load every linker plugin that
//! is installed, and so often take longer than the link.
//!
//! A library that is rewritten is newer than its objects, so the build tool leaves it alone.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::debug;
use xxhash_rust::xxh3::xxh3_64;

use crate::tree::{FileKind, Paths, Tree};
use crate::{archive, files};

/// The objects that have been replaced, by the hash that they had before.
pub type Replaced = HashMap<u64, Vec<PathBuf>>;

/// Rewrites each library that holds replaced objects, and otherwise only plain copies of current
/// ones. Any other is stale, and the build makes it again.
pub fn update(tree: &mut Tree, replaced: &Replaced) {
    let current = tree.jobs().filter(|job| job.is_current());
    let current = current.flat_map(|job| &job.result.written);
    let current =
        HashSet::<_>::from_iter(current.map(|&(_, hash)| hash).chain(tree.undiscovered()));
    let mut rewritten = Paths::new();
    for (path, file) in tree.files() {
        let members = &file.content.members;
        if file.content.kind == FileKind::Archive
            && members.iter().any(|hash| replaced.contains_key(hash))
            && (members.iter()).all(|hash| replaced.contains_key(hash) || current.contains(hash))
        {
            match rewrite(path, replaced) {
                Ok(()) => drop(rewritten.insert(path.clone())),
                Err(error) => debug!("{} is left to the build: {error:#}", path.display()),
            }
        }
    }
    tree.note_rewritten(&rewritten);
}

fn rewrite(library: &Path, replaced: &Replaced) -> Result<()> {
    let bytes = fs_err::read(library)?;
    let mut members = archive::members(&bytes)?;
    let mut fresh = Vec::new();
    for (place, &(name, data)) in members.iter().enumerate() {
        if let Some(objects) = replaced.get(&xxh3_64(data)) {
            let mut named = objects.iter().filter(|object| object.ends_with(name));
            let only = named.next().filter(|_| named.next().is_none());
            fresh.push((
                place,
                fs_err::read(only.context("a member is not one job's")?)?,
            ));
        }
    }
    for (place, data) in &fresh {
        members[*place].1 = data;
    }
    let mode = fs_err::metadata(library)?.permissions().mode();
    files::replace(library, &archive::write(&members)?, mode)
}
