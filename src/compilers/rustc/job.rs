//! A run of the real rustc as a job.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;

use super::args::RustcArgs;
use super::invocation::Crate;
use super::outputs;
use crate::folder::Folder;
use crate::launch::{BuildTicket, Job, Launch, lossy, replace_with, response};
use crate::model::Tool;

pub fn launch(
    folder: Folder,
    ticket: BuildTicket,
    rustc: &OsStr,
    args: &[OsString],
) -> Result<ExitStatus> {
    let parsed = RustcArgs(lossy(&response::expand(args, response::lines)));
    let program = which::which(rustc).unwrap_or_else(|_| rustc.into());
    let source = parsed.source().filter(|_| outputs::generates_code(&parsed));
    let Some(source) = source else {
        return replace_with(Command::new(rustc).args(args));
    };
    // If rustc rejects the question it rejects the command too, and says why itself.
    let written = outputs::code_files(&folder, &program, args, &parsed).unwrap_or_default();
    let job = job(
        &parsed,
        program,
        source.as_ref(),
        &written,
        &env::current_dir()?,
    );
    let mut launch = Launch::begin(folder, ticket, job, &parsed.0)?;
    let compiler = Crate::prepare(&mut launch, rustc.as_ref(), args, parsed);
    launch.run(compiler)
}

fn job(args: &RustcArgs, program: PathBuf, source: &Path, written: &[PathBuf], cwd: &Path) -> Job {
    let (emits, types) = (args.lists("--emit"), args.lists("--crate-type"));
    // Anything that links, or bundles a native library, reads files that rustc does not list.
    let storable = matches!(types[..], ["lib" | "rlib"])
        && emits == ["dep-info", "metadata", "link"]
        && args.values("-l").chain(args.values("-o")).next().is_none()
        && args
            .codegen("split-debuginfo")
            .is_none_or(|mode| mode == "off");
    let outputs = [
        args.output("lib", ".rlib"),
        args.output("lib", ".rmeta"),
        args.output("", ".d"),
    ];
    // Cargo's `metadata` stands for the package and its profile, whatever the checkout's place.
    let flags = match args.codegen("metadata") {
        Some(metadata) if env::var_os("CARGO_PKG_NAME").is_some() => vec![metadata.to_owned()],
        _ => args.0.clone(),
    };
    Job {
        tool: Tool::Rustc,
        program,
        args: args.0.clone(),
        cwd: cwd.to_owned(),
        subject: source.into(),
        flags,
        triggers: written.iter().map(|path| cwd.join(path)).collect(),
        outputs: (storable && written == &outputs[..1])
            .then(|| outputs.map(|path| cwd.join(path)).into()),
    }
}
