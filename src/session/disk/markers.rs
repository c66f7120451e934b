//! Files that hold no code, and by which a build tool decides that some code is up to date.
//!
//! Moving an object aside does nothing if the build looks only at its marker. So the marker is made
//! to look old. It is never moved or deleted.

use std::fs::{self, File, FileTimes, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use crate::libtool;

/// make gives the first seconds a meaning of their own, and reproducible builds use them for sources.
fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1000)
}

/// Makes a file look older than all that it is made from.
pub fn backdate(path: &Path) -> Result<()> {
    set_modified(path, long_ago())
}

/// Whether this process may set the file's time, and replace the file.
pub fn may_backdate(path: &Path) -> bool {
    let user = nix::unistd::geteuid();
    (path.metadata()).is_ok_and(|found| user.is_root() || found.uid() == user.as_raw())
        && path.parent().is_some_and(crate::files::is_writable)
}

/// The same as [`backdate`], for a file that is open.
pub fn backdate_open(file: &File) -> std::io::Result<()> {
    file.set_modified(long_ago())
}

pub fn set_modified(path: &Path, time: SystemTime) -> Result<()> {
    fs::set_times(path, FileTimes::new().set_modified(time))
        .with_context(|| format!("cannot set the time of {}", path.display()))
}

/// Whether [`backdate`] was the last to touch the file.
pub fn is_backdated(found: &Metadata) -> bool {
    found.modified().is_ok_and(|time| time == long_ago())
}

/// The markers that stand for one code file.
pub fn of(path: &Path) -> impl Iterator<Item = PathBuf> {
    libtool::target(path)
        .into_iter()
        .chain(cargo_build_script(path))
}

/// Cargo runs a build script again if its recorded output is older than the script. That lies
/// beside `OUT_DIR`: in `run/stdout`, or with older Cargos in `output`.
fn cargo_build_script(path: &Path) -> Option<PathBuf> {
    let out_dirs = path.ancestors().filter(|folder| folder.ends_with("out"));
    let mut outputs =
        out_dirs.flat_map(|out| ["run/stdout", "output"].map(|name| out.with_file_name(name)));
    outputs.find(|output| output.with_file_name("root-output").is_file())
}

/// Whether this says that CMake's `ExternalProject` has built a project, which may be anywhere.
pub fn is_external_build_stamp(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    let project = name.and_then(|name| name.strip_suffix("-build"));
    project.is_some_and(|project| {
        path.with_file_name(format!("{project}-configure")).exists()
            && path.metadata().is_ok_and(|found| found.len() == 0)
    })
}
