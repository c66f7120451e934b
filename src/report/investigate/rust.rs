//! The code that rust-lang/rust's tracker asks for, where the crate is one file that needs no other.

use std::path::Path;

use anyhow::Result;

use super::scrub::Scrubber;
use crate::diagnose::{Diagnosis, JobCommand};
use crate::launch::lossy;
use crate::report::{evidence::SavedSource, file, prose::shell};
use crate::toolchain::{output, unattached};

/// The longest source that goes into the text of an issue.
const MOST_LINES: usize = 150;

/// Copies the source into `folder`, inside `out`. `None` unless stock rustc then takes it by itself.
pub(super) fn save(
    job: &JobCommand,
    diagnosis: &Diagnosis,
    scrubber: &Scrubber,
    (out, folder): (&Path, &str),
) -> Result<Option<SavedSource>> {
    let args = lossy(&job.args);
    let root = args
        .iter()
        .find(|arg| arg.ends_with(".rs") && !arg.starts_with('-'));
    let source = root.and_then(|path| std::fs::read(job.cwd.join(path)).ok());
    let Some(mut source) = source.filter(|_| !job.is_sandboxed) else {
        return Ok(None);
    };
    scrubber.scrub_source(&mut source);
    let mut words = scrubber.public_flags(job);
    let mut rest = args.iter();
    while let Some(option) = rest.next() {
        match option.split_once('=').map_or(&**option, |(name, _)| name) {
            "--test" => words.push(option.clone()),
            "--edition" | "--crate-type" if option.contains('=') => words.push(option.clone()),
            "--edition" | "--crate-type" => {
                words.extend(rest.next().map(|value| format!("{option}={value}")));
            }
            _ => {}
        }
    }
    words.push(file::RUST_SOURCE.into());

    let scratch = tempfile::tempdir()?;
    fs_err::write(scratch.path().join(file::RUST_SOURCE), &source)?;
    let mut check = unattached(&job.program);
    check.current_dir(scratch.path()).args(&words);
    if output(check.arg("--emit=metadata")).is_err() {
        return Ok(None);
    }
    fs_err::create_dir_all(out.join(folder))?;
    crate::files::replace(&out.join(folder).join(file::RUST_SOURCE), &source, 0o600)?;
    let lines = Vec::from_iter(String::from_utf8_lossy(&source).lines().map(String::from));
    Ok(Some(SavedSource {
        bug: diagnosis.bug,
        file: format!("{folder}/{}", file::RUST_SOURCE),
        compiler: job.version(),
        command: shell(["rustc".to_owned()].into_iter().chain(words)),
        crashes: false,
        text: if lines.len() <= MOST_LINES {
            lines
        } else {
            Vec::new()
        },
    }))
}
