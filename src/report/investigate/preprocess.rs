//! The preprocessed source that a compiler's developers ask for, and a stock command for it.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;

use super::scrub::Scrubber;
use super::stock::seconds;
use crate::diagnose::{Diagnosis, JobCommand, is_crash};
use crate::model::Cause;
use crate::report::{evidence::Preprocessed, file, prose::shell};
use crate::toolchain::unattached;

/// Writes the source into `folder`, inside `out`. `None` unless the command then takes it.
pub(super) fn save(
    job: &JobCommand,
    diagnosis: &Diagnosis,
    scrubber: &Scrubber,
    (out, folder): (&Path, &str),
) -> Result<Option<Preprocessed>> {
    let Some(mut command) = job.command().filter(|_| job.flags().checks().is_some()) else {
        return super::rust::save(job, diagnosis, scrubber, (out, folder));
    };
    // Line markers would name the user's folders.
    let output = command
        .args(["-w", "-E", "-P", "-o", "-"])
        .stdin(Stdio::null())
        .output();
    let Some(mut source) = output
        .ok()
        .filter(|it| it.status.success())
        .map(|it| it.stdout)
    else {
        return Ok(None);
    };
    scrubber.scrub_source(&mut source);
    let name = job
        .program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let is_c = !name.contains("++")
        && job
            .args
            .last()
            .is_some_and(|it| Path::new(it).extension() == Some("c".as_ref()));
    let file = if is_c {
        file::C_SOURCE
    } else {
        file::CXX_SOURCE
    };
    let mut flags = scrubber.public_flags(job);
    let words = [flags.clone(), vec!["-c".into(), file.into()]].concat();

    // Only a crash is worth a whole compile: wrong code would not show in one.
    flags.extend((diagnosis.cause != Cause::CompilerCrash).then(|| "-fsyntax-only".into()));
    let Some(crashes) = crashes(job, &flags, (file, &source))? else {
        return Ok(None);
    };
    fs_err::create_dir_all(out.join(folder))?;
    crate::files::replace(&out.join(folder).join(file), &source, 0o600)?;
    Ok(Some(Preprocessed {
        bug: diagnosis.bug,
        file: format!("{folder}/{file}"),
        compiler: job.version(),
        command: shell([name.into_owned()].into_iter().chain(words)),
        crashes,
        text: Vec::new(),
    }))
}

/// Whether the job's compiler crashes on a source of this name. `None` if it fails in another way.
pub(super) fn crashes(
    job: &JobCommand,
    flags: &[String],
    (name, source): (&str, &[u8]),
) -> Result<Option<bool>> {
    let scratch = tempfile::tempdir()?;
    fs_err::write(scratch.path().join(name), source)?;
    let mut command = unattached("timeout".as_ref());
    command
        .arg("--foreground")
        .arg(seconds(&String::from_utf8_lossy(source)).to_string());
    command.arg(&job.program).args(flags).args(["-c", name]);
    command.args(job.flags().checks().map_or_default(|it| it.no_crash_files));
    let ran = command
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .current_dir(scratch.path())
        .output()?;
    let has_dumped = is_crash(&String::from_utf8_lossy(&ran.stderr));
    let crashes = has_dumped || ran.status.signal().is_some() || ran.status.code() > Some(128);
    Ok((crashes || ran.status.success()).then_some(crashes))
}
