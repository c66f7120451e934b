//! GCC's driver: the command that it was given, and where it keeps its programs.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::attach::{self, VARIABLE};
use crate::attach::Hooks;
use crate::compilers::clang::DriverArgs;
use crate::folder::Folder;
use crate::launch::{Ancestor, Answer, BuildTicket, lossy, response};
use crate::toolchain::{output, unattached};

/// One run of a driver.
pub struct GccDriver {
    /// The executable, under the name that it was given: `g++` is not `gcc`.
    pub program: PathBuf,
    /// Its arguments, with response files expanded and without the launcher's own.
    pub line: Vec<OsString>,
    pub args: DriverArgs,
    /// The option with which it was sent to the launcher, if it had one.
    hook: Option<String>,
    /// The search that this process is attached to, in which the answers are kept.
    session: Option<(Folder, BuildTicket)>,
}

impl GccDriver {
    /// A driver that the user named, with no arguments.
    pub fn named(program: &Path) -> Result<Self> {
        Ok(Self {
            program: which::which(program)
                .with_context(|| format!("cannot find {}", program.display()))?,
            line: Vec::new(),
            args: DriverArgs::default(),
            hook: None,
            session: None,
        })
    }

    /// The driver that led to this process. It has no arguments unless it is the parent. If there
    /// is none, a script has asked `gcc` for the path of one of its programs, and run that.
    pub fn running() -> Result<Self> {
        let name = env::var_os("COLLECT_GCC").unwrap_or("gcc".into());
        let mut driver = Self::named(name.as_ref())?;
        driver.session = BuildTicket::current()?;
        let parent = Ancestor::parent();
        if parent.program().ok() == driver.program.canonicalize().ok() {
            driver.line = response::expand(&parent.line()?[1..], response::gnu);
            let hooks =
                (driver.line).extract_if(.., |it| it.to_str().is_some_and(attach::is_option));
            driver.hook = hooks.last().map(|it| it.to_string_lossy().into_owned());
            driver.args = DriverArgs::parse(&lossy(&driver.line));
        }
        Ok(driver)
    }

    /// The session that a job of GCC's reports to. A compile or a link that another job runs is part
    /// of that job.
    pub fn session(&self) -> Option<(Folder, BuildTicket)> {
        let is_nested = env::var_os(shmbisect_client::env::JOB).is_some();
        self.session.clone().filter(|_| !is_nested)
    }

    /// The options that say where its programs and files are.
    fn search_options(&self) -> Vec<String> {
        let mut flags = self.args.flags.iter();
        let mut search_options = Vec::new();
        while let Some(flag) = flags.next() {
            if ["-B", "--sysroot"].contains(&flag.as_str()) {
                search_options.extend([flag].into_iter().chain(flags.next()).cloned());
            } else if ["-B", "--sysroot=", "-m32", "-mx32"]
                .iter()
                .any(|it| flag.starts_with(it))
            {
                search_options.push(flag.clone());
            }
        }
        search_options
    }

    /// The same driver with no launcher, for a question or a sample.
    pub fn command(&self) -> Command {
        let mut command = unattached(&self.program);
        command.args(self.search_options());
        command
    }

    /// What it prints, given one option.
    pub fn print(&self, option: &str) -> Result<String> {
        Ok(output(self.command().arg(option))?.trim_end().to_owned())
    }

    pub fn major(&self) -> Result<u32> {
        let version = self.print("-dumpversion")?;
        let major = version.split('.').next().and_then(|it| it.parse().ok());
        major.with_context(|| format!("{} is not GCC", self.program.display()))
    }

    /// The answer to a question about this driver, which is asked once in a search.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        question: &str,
        ask: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some((folder, _)) = &self.session else {
            return ask();
        };
        let search_options = self.search_options();
        // A relative `-B` depends on the working folder.
        let cwd = (!search_options.is_empty())
            .then(env::current_dir)
            .transpose()?;
        let program = (self.program.as_os_str(), crate::files::stamp(&self.program));
        let variables = ["PATH", "GCC_EXEC_PREFIX"].map(env::var_os);
        let hooks = (&self.hook, crate::attach::user_value(VARIABLE));
        let cwd = cwd.map(PathBuf::into_os_string);
        Answer::to(
            folder,
            &(question, program, search_options, cwd, variables, hooks),
        )
        .get_or(ask)
    }

    /// The program that it would have run under this name.
    pub fn real(&self, name: &str) -> Result<PathBuf> {
        self.remembered(name, || {
            let path = self.print(&format!("-print-prog-name={name}"))?;
            which::which(&path).with_context(|| format!("cannot find GCC's program {path}"))
        })
    }

    /// Whether it runs the launcher under this name.
    pub fn is_hooked(&self, name: &str) -> Result<bool> {
        self.remembered(&format!("is {name} hooked"), || {
            let mut command = Command::new(&self.program);
            command.args(&self.hook).args(self.search_options());
            let path = output(command.arg(format!("-print-prog-name={name}")))?;
            Ok(Hooks::holds(path.as_ref()))
        })
    }

    /// Its own command again, with the programs in `folder` first.
    pub fn command_with_links(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.arg0(env::var_os("COLLECT_GCC").unwrap_or_default());
        command.arg(attach::option(folder)).args(&self.line);
        command
    }

    /// Whether what the assembler writes is final, and nothing else reads what it is given.
    pub fn only_assembles(&self) -> bool {
        let others = [
            "-save-temps",
            "--save-temps",
            "-gsplit-dwarf",
            "-fcompare-debug",
        ];
        let is_other = |flag: &String| others.iter().any(|it| flag.starts_with(it));
        !self.args.has(&["-S", "--assemble"]) && !self.args.flags.iter().any(is_other)
    }
}
