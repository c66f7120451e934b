//! C compilers that no hook reaches. `shmbisect launch` is their launcher.
//!
//! One that obeys LLVM's options, as `zig cc` does, is steered by those. Any other has one action for
//! each file: its optimisation level.

mod by_level;
mod command;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use shmbisect_client::ModuleInfo;

pub(super) use command::{CompilerCommand, CompilerWords};

use super::evidence::select;
use super::{Compiler, FlagSyntax, Plugin, clang};
use crate::attach::{Environment, Hooks};
use crate::files;
use crate::folder::Folder;
use crate::launch::{Answer, BuildTicket, JobContext, Launch, replace_with};
use crate::model::{Control, Fallback, Tool};
use crate::toolchain::{FeatureCheck, SampleRunner, SampleSource, output};
use by_level::ByLevel;

/// Options, by prefix, with which compilers commonly read or write files that they do not list.
const UNLISTED_FILES: [&str; 7] = [
    "--coverage",
    "-fprofile",
    "-fstack-usage",
    "-ftest-coverage",
    "-gsplit-dwarf",
    "-save-temps",
    "-Wa,",
];

pub struct Other;

/// Does the job in `words`, unless a hook will see it. `attached` starts a program with the hooks.
pub fn launch_unhooked(
    folder: &Folder,
    ticket: &BuildTicket,
    words: &[OsString],
    attached: impl Fn() -> Command,
) -> Result<Option<ExitStatus>> {
    let Some(command) = CompilerCommand::parse(words) else {
        return Ok(None);
    };
    let compiler = &command.compiler;
    let program = compiler.program()?;
    let question = (
        "hooked",
        compiler.words(),
        program.as_os_str(),
        files::stamp(&program),
    );
    let fallback = Answer::to(folder, &question).get_or(|| {
        // What cannot compile a sample may yet start a compiler that a hook reaches.
        Ok(if is_hooked(compiler, attached())? {
            None
        } else {
            fallback(compiler).ok()
        })
    })?;
    let Some(fallback) = fallback else {
        return Ok(None);
    };
    let cwd = std::env::current_dir()?;
    let Some(files) = command.files(&cwd) else {
        return replace_with(&mut command.ordinary()).map(Some);
    };
    let session = (folder.clone(), ticket.clone());
    if fallback.control != Control::Level {
        return clang::launch_unhooked(session, &command, files, fallback).map(Some);
    }
    let mut job = command.job(
        Tool::Other,
        clang::script(&program, &compiler.words()[1..])?,
        &files,
        &cwd,
    );
    let is_unlisted = |flag: &String| UNLISTED_FILES.iter().any(|start| flag.starts_with(start));
    job.outputs
        .take_if(|_| command.args.flags.iter().any(is_unlisted));
    let mut launch = Launch::begin(
        session.0,
        session.1,
        job,
        &(compiler.words(), &command.line),
    )?;
    launch.result.fallback = Some(fallback);
    if let Some(obstacle) = command.obstacle(&files) {
        launch.result.unattached = Some(obstacle.into());
        return launch.run_unattached(&mut command.ordinary()).map(Some);
    }
    let context = JobContext::of(&launch);
    launch
        .run(Ok(ByLevel {
            context,
            command: &command,
            files,
        }))
        .map(Some)
}

/// Whether the compiler that `attached` starts loads one of the hooks. clang and GCC both name their
/// folder under `-v`, and a clang that can load no library fails.
pub(super) fn is_hooked(compiler: &CompilerWords, mut attached: Command) -> Result<bool> {
    let (sample, hooks) = (SampleSource::new()?, Hooks::create()?);
    let ran = attached
        .args(&compiler.words()[1..])
        .args(["-v", "-E"])
        .arg(&sample.source)
        .output()?;
    let hooks = hooks.path().as_os_str().as_encoded_bytes();
    Ok(ran.status.success() && memchr::memmem::find(&ran.stderr, hooks).is_some())
}

/// The best way to steer a compiler that loads no hook. It is an error if it compiles no C.
pub(super) fn fallback(compiler: &CompilerWords) -> Result<Fallback> {
    let (control, reason) = match clang::stock_control(|| compiler.command()) {
        Ok(control) => (
            control,
            "it loads no library here. A clang that does, with its headers, gives more",
        ),
        Err(_) => {
            let sample = SampleSource::new()?;
            output(compiler.command().args(["-O0", "-c"]).args([
                &sample.source,
                Path::new("-o"),
                &sample.object,
            ]))?;
            let object = std::fs::read(&sample.object).ok();
            (object.and_then(|it| crate::toolchain::with_comment(it, "")))
                .context("it makes no ELF object of a sample of C")?;
            (
                Control::Level,
                "it is no clang or GCC that a hook reaches. If one of those has the same failure, search that",
            )
        }
    };
    Ok(Fallback {
        compiler: compiler.name(),
        control,
        reason: reason.into(),
    })
}

impl Compiler for Other {
    fn recognises(&self, _: &Path) -> bool {
        false
    }

    fn installed(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn attach(&self, _: &Hooks, _: &mut Environment) -> Result<()> {
        Ok(())
    }

    fn launch(&self, _: &Path, _: &[OsString]) -> Option<Result<ExitStatus>> {
        None
    }

    fn plugin(&self, program: &Path) -> Result<Plugin> {
        bail!("{} takes no plugin", program.display())
    }

    fn examine(&self, program: &Path, _: &SampleRunner) -> Result<Vec<FeatureCheck>> {
        bail!("{} takes no plugin", program.display())
    }

    fn flags(&self) -> &dyn FlagSyntax {
        self
    }

    fn has_llvm_ir(&self, _: &ModuleInfo) -> bool {
        false
    }

    fn writes_objects(&self) -> bool {
        true
    }
}

impl FlagSyntax for Other {
    fn code_flags(&self, args: &[String]) -> Vec<String> {
        select(args, &[], &["-O", "-f", "-m", "-std="])
    }

    fn optimiser_option(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

#[test]
fn the_level_for_debugging_is_a_low_one() {
    assert_eq!(Other.level(&["-Og".into()]), '1');
}
