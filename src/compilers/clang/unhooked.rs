//! Jobs of a clang that can load no library, such as `zig cc`, which come through `shmbisect launch`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::Record;
use tempfile::TempDir;

use super::attach::{LIST_INCLUDES, OVERRIDE};
use super::cc1::{Cc1, Recorded, StepProperties};
use super::driver::parse_steps;
use super::inputs;
use super::step::StepFiles;
use super::stock::{self, StockCompile};
use crate::attach::user_value;
use crate::cache::Inputs;
use crate::compilers::other::CompilerCommand;
use crate::folder::Folder;
use crate::launch::{Answer, BuildTicket, Invocation, Launch, Variables, lossy, run_with};
use crate::model::{CannotObey, Fallback, JobChange, Tool};
use crate::toolchain::cache;

/// Does a job with stock flags.
pub fn launch(
    (folder, ticket): (Folder, BuildTicket),
    command: &CompilerCommand,
    files: StepFiles,
    fallback: Fallback,
) -> Result<ExitStatus> {
    let words = command.compiler.words();
    let program = command.compiler.program()?;
    let obstacle = command
        .obstacle(&files)
        .or(stock::obstacle(&lossy(&command.line), &files));
    let question = (
        "unhooked",
        words,
        crate::files::stamp(&program),
        command.args.shape(&files.source),
    );
    let shape = match obstacle {
        Some(_) => DriverAnswer::default(),
        None => Answer::to(&folder, &question).get_or(|| DriverAnswer::of(command, &files))?,
    };
    let program = match &shape.zig {
        Some((zig, options)) => named_script("clang", zig, options)?,
        None => script(&program, &words[1..])?,
    };
    let mut job = command.job(Tool::Clang, program, &files, &std::env::current_dir()?);
    job.outputs
        .take_if(|_| shape.properties.touches_unlisted_files);
    let mut launch = Launch::begin(folder, ticket, job, &(words, &command.line))?;
    let stock = StockCompile::new(&launch, &shape.properties, fallback.control);
    launch.result.fallback = Some(fallback);
    launch.result.defers_to_linker = shape.properties.defers_to_linker;
    if let Some(obstacle) = obstacle {
        launch.result.unattached = Some(obstacle.into());
        return launch.run_unattached(&mut command.ordinary());
    }
    let scratch = tempfile::tempdir()?;
    launch.run(Ok(Unhooked {
        command,
        files,
        shape,
        stock,
        scratch,
    }))
}

/// What the driver does with commands of one shape.
#[derive(Default, Serialize, Deserialize)]
struct DriverAnswer {
    properties: StepProperties,
    /// `zig cc` reads its options in its own way, and mishandles `-S -o -` and `-fsyntax-only`. So what
    /// a diagnosis runs outside the build goes to the clang inside it, which these words start.
    zig: Option<(PathBuf, Vec<String>)>,
}

impl DriverAnswer {
    fn of(command: &CompilerCommand, files: &StepFiles) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let mut dry_run = command.compiler.command();
        stock::keep_out_of_caches(&mut dry_run, scratch.path());
        dry_run.args(command.args.options(|operand| operand == files.source));
        dry_run
            .args(command.args.compiling(&files.source))
            .args(["-###", "-o"])
            .arg(scratch.path().join("sample.o"));
        let (steps, _) = parse_steps(&dry_run.output()?.stderr);
        let line = steps.first().map_or_default(|step| lossy(step));
        let Some(cc1) = Cc1::new(&line) else {
            let mut unknown = Self::default();
            unknown.properties.touches_unlisted_files = true;
            return Ok(unknown);
        };
        let properties = cc1.properties();
        let zig = Path::new(&line[0]).ends_with("zig").then(|| {
            let mut options = vec![
                "clang".into(),
                format!("--target={}", properties.triple()),
                "-nostdinc".into(),
            ];
            // A shape leaves out the build's own macros, so only zig's can be kept here.
            let is_own = |value: &str| {
                command
                    .args
                    .flags
                    .iter()
                    .any(|it| it.trim_prefix("-D") == value)
            };
            let added = line
                .windows(2)
                .filter(|pair| pair[0] == "-isystem" || pair[0] == "-D" && !is_own(&pair[1]));
            options.extend(added.flatten().cloned());
            (line[0].clone().into(), options)
        });
        Ok(Self { properties, zig })
    }
}

/// One file that starts `program` with `words` before its arguments.
pub fn script(program: &Path, words: &[OsString]) -> Result<PathBuf> {
    match words {
        [] => Ok(program.to_owned()),
        _ => named_script(
            &program.file_name().unwrap_or_default().to_string_lossy(),
            program,
            words,
        ),
    }
}

fn named_script(name: &str, program: &Path, words: &[impl AsRef<OsStr>]) -> Result<PathBuf> {
    let words = [program.as_os_str()]
        .into_iter()
        .chain(words.iter().map(AsRef::as_ref));
    let line = shlex::bytes::try_join(words.map(OsStr::as_bytes))?;
    cache::file(name, (&line, crate::files::stamp(program)), |path| {
        fs_err::write(
            path,
            [b"#!/bin/sh\nexec ", &line[..], b" \"$@\"\n"].concat(),
        )?;
        Ok(fs_err::set_permissions(
            path,
            PermissionsExt::from_mode(0o700),
        )?)
    })
}

struct Unhooked<'a> {
    command: &'a CompilerCommand,
    files: StepFiles,
    shape: DriverAnswer,
    stock: StockCompile,
    scratch: TempDir,
}

impl Unhooked<'_> {
    fn includes(&self) -> PathBuf {
        self.scratch.path().join("includes.dot")
    }
}

impl Invocation for Unhooked<'_> {
    fn compile(&mut self, _: &Variables, change: &JobChange) -> Result<ExitStatus> {
        ensure!(
            change.compiler.is_none(),
            CannotObey("this command cannot be given to another compiler".into())
        );
        let (given, files, includes) = (self.command, &self.files, self.includes());
        // zig would drop some of a check's options. Its clang reads this variable after that.
        let is_hidden = |flag: &&String| {
            self.shape.zig.is_some()
                && ["-fsanitize", "-fno-sanitize"]
                    .iter()
                    .any(|it| flag.starts_with(it))
        };
        let (hidden, flags): (Vec<_>, Vec<_>) = change.flags.iter().partition(is_hidden);
        let status = self
            .stock
            .compile(change, files.output.as_ref(), |additions| {
                let mut command = given.compiler.command();
                // One attempt must not be served to the next either.
                let cache = tempfile::tempdir_in(self.scratch.path())?.keep();
                stock::keep_out_of_caches(&mut command, &cache);
                if !hidden.is_empty() {
                    let mut edits = user_value(OVERRIDE).unwrap_or_else(|| "#".into());
                    edits.extend(
                        hidden
                            .iter()
                            .map(|flag| OsString::from(format!(" +{flag}"))),
                    );
                    command.env(OVERRIDE, edits);
                }
                match additions.ir {
                    Some(ir) => {
                        // Nothing is preprocessed, so clang would write no such file.
                        if let Some(depfile) = &files.depfile {
                            fs_err::write(depfile, format!("{}:\n", files.output))?;
                        }
                        command.args(given.args.options(|operand| operand == files.source));
                        command.args([
                            "-c".as_ref(),
                            ir.as_os_str(),
                            "-o".as_ref(),
                            files.output.as_ref(),
                        ])
                    }
                    None => command
                        .args(&given.given)
                        .args(LIST_INCLUDES)
                        .arg(&includes),
                };
                command
                    .args(&flags)
                    .args(additions.for_driver())
                    .arg("-fno-crash-diagnostics");
                Ok(command)
            })?;
        // The object names what was added. If it is meant to be the ordinary one, it is made again.
        if self.shape.properties.recorded != Recorded::Neither
            && status.success()
            && !self.stock.has_tagged
        {
            return run_with(given.ordinary().stderr(Stdio::null()), &Variables::new());
        }
        Ok(status)
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let args = &self.command.args;
        inputs::read(args, &args.flags, &self.files, &self.includes(), started)
    }

    fn records(&mut self, _: Vec<Record>) -> Vec<Record> {
        Vec::from_iter(self.stock.record.take())
    }
}
