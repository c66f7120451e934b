//! Does a step from other IR than its source gives, or with another clang, for an experiment.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use shmbisect_client::tag::{self, Tag};

use super::attach::unhook;
use super::cc1::Cc1;
use super::driver::Driver;
use super::step::Cc1Step;
use crate::launch::lossy;
use crate::toolchain::unattached;

/// Makes a `-cc1` line read `ir` in place of its source.
pub fn ir(line: &mut Vec<OsString>, ir: &Path) -> Result<()> {
    let words = lossy(line);
    let cc1 = Cc1::new(&words).context("clang lists no compile")?;
    // Nothing is preprocessed, so clang would write no such file, and a build may go on to move it.
    if let (Some(path), Some(target)) = (cc1.value("-dependency-file"), cc1.value("-MT")) {
        fs_err::write(path, format!("{target}:\n"))?;
    }
    let language = line.iter().rposition(|word| word == "-x");
    let language = language.context("clang names no language")?;
    line.splice(language + 1..language + 3, ["ir".into(), ir.into()]);
    Ok(())
}

/// Makes the step's object again with another clang. It keeps the tag of the one that it replaces,
/// by which the build's files are proven to hold it, and are removed afterwards.
pub fn compiler(other: &Path, driver: &Driver, step: &Cc1Step) -> Result<ExitStatus> {
    let object = fs_err::read(&step.files.output)?;
    let start = memchr::memmem::find(&object, tag::PREFIX.as_bytes());
    let tag = start.and_then(|start| Tag::read(&object[start..]));
    let (tag, options) = (tag.zip(step.options.as_ref()))
        .context("this command cannot be given to another compiler")?;
    let header = tempfile::NamedTempFile::new()?;
    fs_err::write(&header, format!("__asm__(\".ident \\\"{tag}\\\"\");\n"))?;

    let mut command = unattached(other);
    if driver.name().to_string_lossy().contains("++") {
        command.arg("--driver-mode=g++");
    }
    unhook(&mut command).args(options);
    command.args(["-w", "-fno-crash-diagnostics", "-include"]);
    command.arg(header.path());
    command.args(driver.args.compiling(&step.subject));
    command.args(["-o", &step.files.output]);
    let status = command.status()?;
    if !status.success() {
        crate::files::if_present(fs_err::remove_file(&step.files.output))?;
    }
    Ok(status)
}
