//! The preprocessed source that a compiler's developers ask for, and a stock command for it.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;

use super::scrub::Scrubber;
use super::stock::time_limit_seconds;
use crate::diagnose::{Diagnosis, JobCommand, is_crash};
use crate::model::Cause;
use crate::report::{evidence::SavedSource, file, prose::shell};
use crate::toolchain::unattached;

/// Writes the source into `folder`, inside `out`. `None` unless the command then takes it.
pub(super) fn save(
    job: &JobCommand,
    diagnosis: &Diagnosis,
    scrubber: &Scrubber,
    (out, folder): (&Path, &str),
) -> Result<Option<SavedSource>> {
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
    let is_c = !program_name(job).contains("++")
        && (job.args.last()).is_some_and(|it| Path::new(it).extension() == Some("c".as_ref()));
    let file = if is_c {
        file::C_SOURCE
    } else {
        file::CXX_SOURCE
    };
    let mut flags = scrubber.public_flags(job);
    // Only a crash is worth a whole compile: wrong code would not show in one.
    flags.extend((diagnosis.cause != Cause::CompilerCrash).then(|| "-fsyntax-only".into()));
    let Some(crashes) = crashes(job, &flags, (file, &source))? else {
        return Ok(None);
    };
    fs_err::create_dir_all(out.join(folder))?;
    crate::files::replace(&out.join(folder).join(file), &source, 0o600)?;
    Ok(Some(SavedSource {
        bug: diagnosis.bug,
        file: format!("{folder}/{file}"),
        compiler: job.version(),
        command: stock_command(job, scrubber, file),
        crashes,
        text: Vec::new(),
    }))
}

fn program_name(job: &JobCommand) -> String {
    (job.program.file_name()).map_or_default(|name| name.display().to_string())
}

/// The shell command that compiles `file` with the job's compiler and flags.
pub(super) fn stock_command(job: &JobCommand, scrubber: &Scrubber, file: &str) -> String {
    let (program, input) = (vec![program_name(job)], vec!["-c".into(), file.into()]);
    shell([program, scrubber.public_flags(job), input].concat())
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
        .arg(time_limit_seconds(&String::from_utf8_lossy(source)).to_string());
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
