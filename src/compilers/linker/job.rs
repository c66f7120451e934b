//! lld's jobs. clang finds the launcher as `ld.lld` in the folder that its configuration file names.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use crate::compilers::clang::{DriverArgs, unhook};
use crate::compilers::llvm;
use crate::launch::{self, Invocation, Job, Launch, Ticket, Variables};
use crate::launch::{is_probe, lossy, response, run_with};
use crate::model::Tool;

/// Links in place of the linker called `name`.
pub fn launch(name: &str, args: &[OsString]) -> Result<ExitStatus> {
    let program = real_linker(name)?;
    let mut command = Command::new(&program);
    command.args(args);
    let cwd = env::current_dir()?;
    let args = response::expand(lossy(args), response::gnu);
    let output = args
        .windows(2)
        .rfind(|pair| pair[0] == "-o")
        .map(|pair| PathBuf::from(&pair[1]));
    let (Some((folder, ticket)), Some(output)) = (
        Ticket::current()?,
        output.filter(|path| !is_probe(&cwd, path)),
    ) else {
        return launch::replace_with(&mut command);
    };

    let triggers = vec![cwd.join(&output)];
    // Its inputs are not all on its command line, so a link is never served from the store.
    let job = Job {
        tool: Tool::Lld,
        program: program.clone(),
        args,
        cwd,
        subject: output,
        flags: Vec::new(),
        triggers,
        outputs: None,
    };
    let mut launch = Launch::begin(folder, ticket, job, &[])?;
    match launch.meanwhile(|| llvm::plugin_for(&program)) {
        Ok(plugin) => {
            // The ThinLTO cache cannot see plans. The last option wins, and no folder means no cache.
            command
                .arg("--thinlto-cache-dir=")
                .arg("--load-pass-plugin")
                .arg(plugin.path);
        }
        // Most links optimise nothing, and need no plugin.
        Err(error) => launch.result.unattached = Some(format!("{error:#}")),
    }
    launch.run(Ok(Lld(command)))
}

/// Asks the driver that started us which linker it would have run.
fn real_linker(name: &str) -> Result<PathBuf> {
    let (program, line) = launch::parent()?;
    let line = response::expand(line, response::gnu);
    // libtool and the like keep the answer to `-print-prog-name`, and run it themselves.
    let from_clang = program
        .file_name()
        .is_some_and(|file| file.to_string_lossy().contains("clang"));
    let mut found = name.to_owned();
    if from_clang && let Some((driver, args)) = line.split_first() {
        let mut ask = Command::new(program);
        ask.arg0(driver)
            .args(DriverArgs::parse(args).flags)
            .arg(format!("-print-prog-name={name}"));
        found = String::from_utf8(unhook(&mut ask).output()?.stdout)?;
    }
    which::which(found.trim_end()).with_context(|| format!("cannot find the linker {name}"))
}

struct Lld(Command);

impl Invocation for Lld {
    fn compile(&mut self, variables: &Variables, flags: &[String]) -> Result<ExitStatus> {
        run_with(self.0.args(flags), variables)
    }
}
