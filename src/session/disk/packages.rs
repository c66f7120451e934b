//! Finds the packages that a build has made. They are compressed, so no tag shows what they hold.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{has_extension, roots::Roots, walk};
use crate::files;
use crate::tree::Paths;

const DEBIAN: [&str; 3] = ["deb", "ddeb", "udeb"];
const OTHERS: [&str; 6] = ["apk", "jar", "rpm", "tgz", "whl", "zip"];

/// The packages that were last written `during` some time. dpkg puts its own beside the `root`.
pub fn written(root: &Path, roots: &Roots, during: Range<SystemTime>) -> Paths {
    let beside = root.parent().filter(|_| root.join("debian").is_dir());
    let mut beside = beside.map_or_default(|it| files::list(it).unwrap_or_default());
    beside.retain(|path| has_extension(path, &DEBIAN));
    let paths = walk::written(roots, during.start).into_iter();
    let is_wanted = |path: &PathBuf| {
        is_package(path)
            && (path.metadata()).is_ok_and(|it| during.contains(&walk::changed_at(&it)))
    };
    paths.chain(beside).filter(is_wanted).collect()
}

fn is_package(path: &Path) -> bool {
    has_extension(path, &DEBIAN)
        || has_extension(path, &OTHERS)
        || has_extension(&path.with_extension(""), &["tar"])
}
