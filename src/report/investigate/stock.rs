//! Runs LLVM's own tools, and writes the scripts with which the user runs them.

use std::{
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use askama::Template;
use fs_err as fs;
use tempfile::TempDir;

use crate::{
    diagnose::JobCommand,
    report::{
        evidence::{CulpritEvidence, Reproducer, Shows},
        file,
        prose::shell,
    },
    toolchain,
};

/// The exit status of `timeout` when the time is up.
const TIMED_OUT: i32 = 124;
/// The most IR that goes into a report. GitHub takes 65,536 characters in all.
const LONGEST_INPUT: usize = 24_000;

/// The tools of the job's LLVM, and the folder that a reproducer goes in.
pub(super) struct LlvmTools {
    bin: PathBuf,
    folder: PathBuf,
    scratch: TempDir,
}

/// How a run of a tool ended.
pub(super) enum ToolResult {
    Done {
        stdout: String,
        stderr: String,
    },
    /// It exited with an error.
    Failed,
    /// With [`Shows::Crash`] or [`Shows::Hang`].
    Died(Shows),
}

/// A reproducer that has not been run yet.
pub(super) struct Draft<'a> {
    pub input: &'a str,
    /// The tool and its arguments, without the input.
    pub command: Vec<String>,
    pub shows: Shows,
    pub check: ScriptCheck,
    pub earlier_steps: usize,
}

/// What the script looks for.
pub(super) enum ScriptCheck {
    /// The command crashes or hangs.
    Death,
    /// The input runs well, and the command's output does not.
    Runs,
    /// The input runs well under `lli` with these arguments, and not under the command.
    RunsWith(String),
    /// The output has this line and the input does not; or the reverse, if not `added`.
    Line { text: String, added: bool },
    /// The command succeeds.
    Success,
}

#[derive(Template)]
#[template(path = "reproduce.sh.txt")]
struct Reproduce<'a> {
    bin: &'a str,
    seconds: usize,
    command: &'a str,
    check: &'a ScriptCheck,
    shows: Shows,
}

impl Reproduce<'_> {
    fn quote(&self, text: &str) -> String {
        shell([text])
    }
}

#[derive(Template)]
#[template(path = "reduce.sh.txt")]
struct Reduce<'a> {
    bin: &'a str,
}

impl LlvmTools {
    /// Prefers the tools beside the compiler. rustc has none, so those of its major version serve.
    pub(super) fn find(job: &JobCommand, folder: &Path) -> Result<Self> {
        let opt = match toolchain::sibling(&job.optimiser(), "opt") {
            Some(opt) => opt,
            None => {
                let major = job
                    .llvm()
                    .context("the compiler's LLVM version is unknown")?;
                let missing =
                    || format!("opt-{major} is not installed; it is in the package llvm-{major}");
                fs::canonicalize(which::which(format!("opt-{major}")).with_context(missing)?)?
            }
        };
        Ok(Self {
            bin: opt.with_file_name(""),
            folder: std::path::absolute(folder)?,
            scratch: TempDir::new()?,
        })
    }

    /// Runs a tool, with its arguments, on IR.
    pub(super) fn run(&self, command: &[impl AsRef<str>], input: &str) -> Result<ToolResult> {
        fs::write(self.scratch.path().join(file::BEFORE), input)?;
        let output = self
            .command("timeout")
            .args(["--foreground", &time_limit_seconds(input).to_string()])
            .arg(self.bin.join(command[0].as_ref()))
            .args(command[1..].iter().map(AsRef::as_ref))
            .arg(file::BEFORE)
            .output()
            .context("cannot run `timeout`")?;
        Ok(match output.status.code() {
            Some(0) => ToolResult::Done {
                stdout: String::from_utf8_lossy_owned(output.stdout),
                stderr: String::from_utf8_lossy_owned(output.stderr),
            },
            Some(TIMED_OUT) => ToolResult::Died(Shows::Hang),
            code if code > Some(128) || output.status.signal().is_some() => {
                ToolResult::Died(Shows::Crash)
            }
            _ => ToolResult::Failed,
        })
    }

    /// What a tool prints, if it succeeds.
    pub(super) fn output(
        &self,
        command: &[impl AsRef<str>],
        input: &str,
    ) -> Result<Option<String>> {
        Ok(match self.run(command, input)? {
            ToolResult::Done { stdout, .. } => Some(stdout),
            ToolResult::Failed | ToolResult::Died(_) => None,
        })
    }

    /// A module with only one function's body, and what that refers to. `None` if there is no
    /// function, or `llvm-extract` fails.
    pub(super) fn extract(&self, function: Option<&str>, ir: &str) -> Result<Option<String>> {
        let Some(function) = function else {
            return Ok(None);
        };
        let function = format!("--func={function}");
        self.output(&["llvm-extract", "-S", "--keep-const-init", &function], ir)
    }

    /// The path of one of the tools.
    pub(super) fn tool(&self, name: &str) -> PathBuf {
        self.bin.join(name)
    }

    pub(super) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        // Symbolising a crash takes seconds, and nobody reads it.
        command
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .env_remove("LLVM_BIN");
        command
            .current_dir(self.scratch.path())
            .stdin(Stdio::null());
        command
    }

    /// Writes a file for the user, and lists it in the report.
    pub(super) fn save(
        &self,
        name: &str,
        text: &str,
        evidence: &mut CulpritEvidence,
    ) -> Result<()> {
        self.write(name, text)?;
        if !evidence.files.iter().any(|listed| listed == name) {
            evidence.files.push(name.to_owned());
        }
        Ok(())
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        fs::create_dir_all(&self.folder)?;
        fs::write(&path, text)?;
        if text.starts_with("#!") {
            fs::set_permissions(&path, PermissionsExt::from_mode(0o755))?;
        }
        Ok(path)
    }

    /// Writes the draft's script and runs it. Only one that reproduces gets into the report.
    pub(super) fn offer(&self, draft: Draft, evidence: &mut CulpritEvidence) -> Result<bool> {
        let (bin, command) = (
            shell([self.bin.to_string_lossy().trim_end_matches('/')]),
            shell(&draft.command),
        );
        let script = Reproduce {
            bin: &bin,
            seconds: time_limit_seconds(draft.input),
            command: &command,
            check: &draft.check,
            shows: draft.shows,
        };
        let script = script.render()? + "\n";
        self.save(file::BEFORE, draft.input, evidence)?;
        let path = self.write(file::REPRODUCE, &script)?;
        if !self.command("sh").arg(path).output()?.status.success() {
            return Ok(false);
        }

        self.save(file::REPRODUCE, &script, evidence)?;
        let reducible = !matches!(draft.check, ScriptCheck::Success);
        if reducible {
            self.save(
                file::REDUCE,
                &(Reduce { bin: &bin }.render()? + "\n"),
                evidence,
            )?;
        }
        evidence.reproducer = Some(Reproducer {
            command: format!("{command} {}", file::BEFORE),
            shows: draft.shows,
            passes_with: match draft.check {
                ScriptCheck::RunsWith(arguments) => Some(format!("lli {arguments}")),
                _ => None,
            },
            earlier_steps: draft.earlier_steps,
            input: (draft.input.len() <= LONGEST_INPUT).then(|| draft.input.to_owned()),
            reducible,
        });
        Ok(true)
    }
}

/// How long a tool may take before it counts as hung.
pub(super) fn time_limit_seconds(input: &str) -> usize {
    10 + input.len() / 100_000
}

/// A command from its words.
pub(super) fn command<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}
