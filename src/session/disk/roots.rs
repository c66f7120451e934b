//! The folders that a build writes in.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::libc::S_ISVTX;

use crate::tree::Tree;

/// Cargo and others mark the top of a build folder with this.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Folders to walk, none of which is reached from another.
#[derive(PartialEq)]
pub struct Roots(Vec<PathBuf>);

impl Roots {
    /// The folder that the commands run in, and those of the jobs' outputs and the tested programs.
    pub fn of(root: &Path, tree: &Tree) -> Self {
        Self::new(root, folders(root, tree))
    }

    /// The same, with some more.
    pub fn with(root: &Path, tree: &Tree, more: &BTreeSet<PathBuf>) -> Self {
        Self::new(root, &folders(root, tree) | more)
    }

    /// The same, with the installation prefixes around them. Those can be large, so they are
    /// walked only to restore the tree.
    pub fn with_prefixes(root: &Path, tree: &Tree) -> Self {
        let mut folders = folders(root, tree);
        let is_installed = |folder: &&Path| {
            let name = folder.file_name().unwrap_or_default();
            ["bin", "sbin", "lib", "lib64", "libexec"]
                .iter()
                .any(|it| name == *it)
        };
        let prefixes =
            (folders.iter()).filter_map(|it| it.ancestors().find(is_installed)?.parent());
        folders.extend(Vec::from_iter(prefixes.map(Path::to_owned)));
        Self::new(root, folders)
    }

    fn new(root: &Path, mut folders: BTreeSet<PathBuf>) -> Self {
        folders.retain(|folder| !is_shared(folder));
        folders.insert(root.to_owned());
        let device = |path: &Path| path.metadata().ok().map(|found| found.dev());
        let is_reached = |folder: &&PathBuf| {
            let mut above = folder.ancestors().skip(1);
            above.any(|outer| folders.contains(outer) && device(outer) == device(folder))
        };
        Self(Vec::from_iter(
            folders.iter().filter(|it| !is_reached(it)).cloned(),
        ))
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.iter().any(|root| path.starts_with(root))
    }

    pub fn iter(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter()
    }
}

fn folders(root: &Path, tree: &Tree) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for job in tree.known_jobs() {
        // A job may run among its sources, as Cargo's do, and write somewhere else.
        let (cwd, outputs) = (&*job.result.cwd, job.outputs());
        let folder = |output: &'_ PathBuf| match output.starts_with(cwd) && cwd.is_absolute() {
            true => Some(cwd.to_owned()),
            false => output.parent().map(Path::to_owned),
        };
        folders.extend(outputs.filter_map(folder));
    }
    folders.extend((tree.tested().iter()).filter_map(|path| path.parent().map(Path::to_owned)));
    let outside = folders.iter().filter(|folder| !folder.starts_with(root));
    let tops = outside.filter_map(|it| it.ancestors().find(|top| top.join(CACHE_TAG).exists()));
    folders.extend(Vec::from_iter(tops.map(Path::to_owned)));
    folders
}

/// The top of the build folder that a program lies in, if it shows to be one.
pub fn build_folder(program: &Path) -> Option<PathBuf> {
    const TOPS: [&str; 4] = [CACHE_TAG, "CMakeCache.txt", "build.ninja", "config.status"];
    let is_top = |folder: &&Path| TOPS.iter().any(|name| folder.join(name).exists());
    let beside = program.parent().filter(|it| it.join("Makefile").exists());
    let top = program.ancestors().skip(1).find(is_top).or(beside);
    top.map(Path::to_owned)
}

/// Whether the file lies in the folder of one of Cargo's profiles.
pub fn is_in_cargo_folder(path: &Path) -> bool {
    let locks = [".cargo-lock", ".cargo-build-lock"];
    (path.ancestors().skip(1)).any(|folder| locks.iter().any(|lock| folder.join(lock).exists()))
}

/// Whether the folder holds far more than any one build, as `/tmp` and `/usr` do.
fn is_shared(folder: &Path) -> bool {
    folder.parent().is_none()
        || is_system(folder)
        || std::env::home_dir().is_some_and(|home| home == folder)
        || folder
            .metadata()
            .is_ok_and(|found| found.mode() & S_ISVTX != 0)
}

/// Whether the path belongs to the operating system's packages.
pub fn is_system(path: &Path) -> bool {
    let is_under = |tops: &[&str]| tops.iter().any(|top| path.starts_with(top));
    is_under(&[
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib32",
        "/lib64",
        "/nix/store",
    ]) && !is_under(&["/usr/local", "/usr/src"])
}
