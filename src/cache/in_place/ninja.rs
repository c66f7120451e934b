//! Asks Ninja whether the files that it generated depend on objects.
//!
//! Their times cannot tell: a header that is generated half-way through a build is newer than half
//! of the objects.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use crate::files;

/// If Ninja says that none of `written` depends on any of `objects`, the time at which it last ran a
/// command in `folder`. Its answer says nothing of files that were written after that.
pub fn independent_until(
    folder: &Path,
    written: &BTreeSet<PathBuf>,
    objects: &BTreeSet<&OsStr>,
) -> Option<SystemTime> {
    let (_, until) = files::stamp(&folder.join(".ninja_log"))?;
    // Another version of Ninja may discard the build's logs, so it is sent elsewhere for them.
    let scratch = tempfile::tempdir().ok()?;
    let manifest = scratch.path().join("ask.ninja");
    let logs = scratch.path().to_str()?.replace('$', "$$");
    std::fs::write(
        &manifest,
        format!("include build.ninja\nbuilddir = {logs}\n"),
    )
    .ok()?;
    let ask = |words: &[&str]| {
        let mut ninja = Command::new("ninja");
        ninja.current_dir(folder).arg("-f").arg(&manifest).arg("-t");
        let output = ninja.args(words).stdin(Stdio::null()).output().ok()?;
        String::from_utf8(output.stdout)
            .ok()
            .filter(|_| output.status.success())
    };

    let targets = ask(&["targets", "all"])?;
    let targets = targets
        .lines()
        .filter_map(|line| Some(line.rsplit_once(": ")?.0));
    let written: BTreeSet<_> = written.iter().filter_map(|path| path.file_name()).collect();
    let named_in = |names: &BTreeSet<&OsStr>, path: &str| {
        (Path::new(path).file_name()).is_some_and(|name| names.contains(name))
    };
    let generated = targets.filter(|target| named_in(&written, target));
    let query = Vec::from_iter(["query"].into_iter().chain(generated));
    // A target that is no file may stand for any objects.
    let is_harmless = |input: &str| folder.join(input).is_file() && !named_in(objects, input);
    (query.len() == 1 || inputs(&ask(&query)?).all(is_harmless)).then_some(until)
}

/// The inputs in the answer to `-t query`, less those that only order the build.
fn inputs(answer: &str) -> impl Iterator<Item = &str> {
    let mut is_input = false;
    answer.lines().filter_map(move |line| {
        let Some(path) = line.strip_prefix("    ") else {
            is_input = line.starts_with("  input:");
            return None;
        };
        (is_input && !path.starts_with("|| ")).then(|| path.trim_start_matches("| "))
    })
}
