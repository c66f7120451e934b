//! A run of the real rustc as a job.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use anyhow::Result;

use super::args::RustcArgs;
use super::locate::{self, Installation};
use super::outputs;
use crate::cache::{Inputs, ReplayCommand, inputs};
use crate::folder::Folder;
use crate::launch::{BuildTicket, Invocation, Job, Launch, Variables};
use crate::launch::{lossy, replace_with, response, run_with};
use crate::model::{JobChange, Tool};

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
    // The incremental cache cannot see plans. An empty one splits the crate just as a full one does.
    let scratch = tempfile::tempdir_in(folder.work())?;
    let launch = Launch::begin(folder, ticket, job, &parsed.0)?;
    let rustc = launch.meanwhile(|| locate::find(rustc.as_ref()));
    launch.run(rustc.map(|rustc| Crate {
        rustc,
        args,
        parsed,
        scratch,
    }))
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

struct Crate<'a> {
    rustc: Installation,
    args: &'a [OsString],
    parsed: RustcArgs,
    scratch: tempfile::TempDir,
}

impl Crate<'_> {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.rustc.program);
        command.env("LD_PRELOAD", &self.rustc.preload);
        command
    }
}

impl Invocation for Crate<'_> {
    const NAMES_MODULE: bool = false;

    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let mut command = self.command();
        command.args(self.args).args(&change.flags);
        if self.parsed.codegen("incremental").is_some() {
            command.arg(format!("-Cincremental={}", self.scratch.path().display()));
        }
        run_with(&mut command, variables)
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        // An incremental build's units have no numbers, and LTO's are not yet objects.
        let is_for_lto = self
            .parsed
            .values("-C")
            .any(|option| option.starts_with("linker-plugin-lto"));
        if is_for_lto || self.parsed.codegen("incremental").is_some() {
            return None;
        }
        let mut command = self.command();
        command
            .args(self.parsed.for_another_source())
            .arg("--cap-lints=allow");
        ReplayCommand::new(&self.rustc.program, &command)
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let depfile = std::fs::read_to_string(self.parsed.output("", ".d")).unwrap_or_default();
        let crates = self
            .parsed
            .values("--extern")
            .filter_map(|spec| Some(spec.split_once('=')?.1.to_owned()));
        let paths = inputs::prerequisites(&depfile).into_iter().chain(crates);
        let variables = depfile
            .lines()
            .filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
        Inputs::read(paths, variables.map(String::from).collect(), started)
            .incomplete_unless(!depfile.is_empty())
    }
}
