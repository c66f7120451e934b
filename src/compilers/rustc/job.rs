//! rustc's jobs. Cargo runs the launcher as its `RUSTC_WRAPPER`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::USER_WRAPPER;
use super::locate::{self, Installation};
use crate::cache::{Inputs, ReplayCommand, inputs};
use crate::launch::{Invocation, Job, Launch, Ticket, Variables};
use crate::launch::{lossy, replace_with, response, run_with};
use crate::model::Tool;

/// Carries the real compiler past the user's own wrappers.
const WRAPPED: &str = "SHMBISECT_RUSTC";

/// Runs `args`, which are any workspace wrapper, then rustc and its arguments.
///
/// The plugin must be preloaded into rustc alone. So the user's wrappers run first, and are told
/// that the launcher's other name, `rustc`, is the compiler.
pub fn wrap(wrapper: &Path, args: &[OsString]) -> Result<ExitStatus> {
    let named = |arg: &OsString, name: &str| Path::new(arg).file_stem() == Some(name.as_ref());
    let position = args
        .iter()
        .take(2)
        .position(|arg| named(arg, "rustc"))
        .unwrap_or(0);
    let (rustc, rest) = args[position..]
        .split_first()
        .context("no compiler was named")?;
    // sccache cannot see plans, so it is left out.
    let user = env::var_os(USER_WRAPPER).filter(|user| !user.is_empty() && !named(user, "sccache"));
    let mut wrappers = user.iter().chain(&args[..position]);
    let Some(first) = wrappers.next() else {
        return launch(rustc, rest);
    };
    let mut command = Command::new(first);
    replace_with(
        command
            .args(wrappers)
            .arg(wrapper.with_file_name("rustc"))
            .args(rest)
            .env(WRAPPED, rustc),
    )
}

/// Runs the job that [`wrap`] sent through the user's wrappers.
pub fn launch_wrapped(args: &[OsString]) -> Result<ExitStatus> {
    launch(
        &env::var_os(WRAPPED).context("a rustc wrapper dropped the environment")?,
        args,
    )
}

fn launch(rustc: &OsStr, args: &[OsString]) -> Result<ExitStatus> {
    let cwd = env::current_dir()?;
    let parsed = RustcArgs(lossy(&response::expand(args, response::lines)));
    let (Some((folder, ticket)), Some(job)) = (Ticket::current()?, parsed.job(rustc, &cwd)) else {
        return replace_with(Command::new(rustc).args(args));
    };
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

struct RustcArgs(Vec<String>);

impl RustcArgs {
    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .enumerate()
            .filter_map(move |(index, arg)| match arg.strip_prefix(name)? {
                "" => self.0.get(index + 1).map(String::as_str),
                joined if name.len() == 2 => Some(joined),
                joined => joined.strip_prefix('='),
            })
    }

    fn codegen(&self, name: &str) -> Option<&str> {
        self.values("-C")
            .filter_map(|option| option.strip_prefix(name)?.strip_prefix('='))
            .last()
    }

    fn source(&self) -> Option<&str> {
        self.0
            .iter()
            .map(String::as_str)
            .find(|arg| arg.ends_with(".rs") && Path::new(arg).is_file())
    }

    /// All but the source, where its outputs go, and the cap on its lints.
    fn for_another_source(&self) -> impl Iterator<Item = &String> {
        let is_dropped = |name: &str| ["--out-dir", "--cap-lints"].contains(&name);
        let (source, mut is_value) = (self.source(), false);
        self.0.iter().filter(move |arg| {
            !(std::mem::replace(&mut is_value, is_dropped(arg))
                || arg.split('=').next().is_some_and(is_dropped)
                || Some(arg.as_str()) == source)
        })
    }

    fn lists(&self, name: &'static str) -> Vec<&str> {
        self.values(name).flat_map(|list| list.split(',')).collect()
    }

    /// One of the crate's files in the output folder.
    fn output(&self, prefix: &str, suffix: &str) -> PathBuf {
        let stem = || Path::new(self.source()?).file_stem()?.to_str();
        let name = self
            .values("--crate-name")
            .next()
            .or_else(stem)
            .unwrap_or_default();
        let extra = self.codegen("extra-filename").unwrap_or_default();
        Path::new(self.values("--out-dir").next().unwrap_or_default())
            .join(format!("{prefix}{name}{extra}{suffix}"))
    }

    /// `None` if the command generates no code.
    fn job(&self, rustc: &OsStr, cwd: &Path) -> Option<Job> {
        let (emits, types) = (self.lists("--emit"), self.lists("--crate-type"));
        let source = self
            .source()
            .filter(|_| emits.is_empty() || emits.contains(&"link"))?;
        let file = |kind: &&str| match *kind {
            "lib" | "rlib" => self.output("lib", ".rlib"),
            "staticlib" => self.output("lib", ".a"),
            "bin" => self.output("", ""),
            _ => self.output("lib", ".so"),
        };
        let triggers = match self.values("-o").next() {
            Some(path) => vec![path.into()],
            None if types.is_empty() => vec![file(&"bin")],
            None => types.iter().map(file).collect::<Vec<PathBuf>>(),
        };
        // Anything that links, or bundles a native library, reads files that rustc does not list.
        let storable = matches!(types[..], ["lib" | "rlib"])
            && emits == ["dep-info", "metadata", "link"]
            && self.values("-l").chain(self.values("-o")).next().is_none()
            && self
                .codegen("split-debuginfo")
                .is_none_or(|mode| mode == "off");
        let outputs = [
            self.output("lib", ".rlib"),
            self.output("lib", ".rmeta"),
            self.output("", ".d"),
        ];
        // Cargo's `metadata` stands for the package and its profile, whatever the checkout's place.
        let flags = match self.codegen("metadata") {
            Some(metadata) if env::var_os("CARGO_PKG_NAME").is_some() => vec![metadata.to_owned()],
            _ => self.0.clone(),
        };
        Some(Job {
            tool: Tool::Rustc,
            program: which::which(rustc).unwrap_or_else(|_| rustc.into()),
            args: self.0.clone(),
            cwd: cwd.to_owned(),
            subject: source.into(),
            flags,
            triggers: triggers.iter().map(|path| cwd.join(path)).collect(),
            outputs: storable.then(|| outputs.map(|path| cwd.join(path)).into()),
        })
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
        command.env("LD_PRELOAD", &self.rustc.plugin.path);
        command
    }
}

impl Invocation for Crate<'_> {
    const NAMES_MODULE: bool = false;

    fn compile(&mut self, variables: &Variables, flags: &[String]) -> Result<ExitStatus> {
        let mut command = self.command();
        command.args(self.args).args(flags);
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
