//! Runs one of clang's steps on this machine, with the plugin.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use shmbisect_client::tag;

use super::attach::unhook;
use super::cc1::Recorded;
use super::driver::with_temporaries;
use super::job::Stopped;
use super::paused::Paused;
use super::step::{Cc1Step, position};
use super::substitute;
use crate::cache::{Inputs, ReplayCommand, inputs};
use crate::launch::{Invocation, Variables, is_stream, lossy, run_with};
use crate::model::JobChange;

const NO_DRIVER: &str = "a -cc1 command cannot be changed";

/// A step that is ready to run.
pub struct Local {
    stopped: Stopped,
    step: Cc1Step,
    paused: Option<Paused>,
    /// The file in which the compiler lists what it included.
    includes: PathBuf,
    plugin: PathBuf,
}

impl Local {
    pub fn new(stopped: Stopped, step: Cc1Step, paused: Paused, plugin: PathBuf) -> Self {
        Self {
            includes: paused.includes(),
            paused: Some(paused),
            stopped,
            step,
            plugin,
        }
    }

    fn plugin_option(&self) -> OsString {
        OsString::from_iter(["-fpass-plugin=".as_ref(), self.plugin.as_os_str()])
    }

    /// The `-cc1` line that the driver would run for this step with no hook, given more `flags`.
    fn ordinary_line(&self, flags: &[String]) -> Result<Vec<OsString>> {
        let Stopped {
            line,
            is_child,
            driver,
            ..
        } = &self.stopped;
        if *is_child
            && flags.is_empty()
            && (driver.is_none() || self.step.traits.recorded == Recorded::Neither)
        {
            return Ok(line.clone());
        }
        let driver = driver.as_ref().context(NO_DRIVER)?;
        let mut steps = driver.steps(flags)?;
        let listed = Vec::from_iter(steps.iter().map(|step| lossy(step)));
        let index = position(&listed, &lossy(line)).context("clang lists no compile")?;
        Ok(with_temporaries(steps.swap_remove(index), line))
    }

    fn is_tagged(&self) -> Result<bool> {
        let output = fs_err::read(&self.step.files.output)?;
        Ok(memchr::memmem::find(&output, tag::PREFIX.as_bytes()).is_some())
    }
}

impl Invocation for Local {
    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let (recorded, flags) = (self.step.traits.recorded, &change.flags);
        // The paused compiler has the hook's options on its command line, and cannot take more.
        let will_do = flags.is_empty()
            && (&change.ir, &change.compiler) == (&None, &None)
            && recorded == Recorded::Neither
            && !self.stopped.needs_hooks_descriptor();
        if let Some(paused) = self.paused.take().filter(|_| will_do) {
            return paused.resume(&self.plugin, variables);
        }
        let mut line = self.ordinary_line(flags)?;
        if let Some(ir) = &change.ir {
            substitute::ir(&mut line, ir)?;
        }
        let ordinary = || {
            let mut command = Command::new(&self.stopped.program);
            command.arg0(&line[0]).args(&line[1..]);
            command
        };
        let mut attached = ordinary();
        attached
            .arg(self.plugin_option())
            .arg("-dependency-dot")
            .arg(&self.includes);
        let status = run_with(&mut attached, variables)?;
        if let Some(compiler) = change.compiler.as_ref().filter(|_| status.success()) {
            let driver = self.stopped.driver.as_ref();
            return substitute::compiler(compiler, driver.context(NO_DRIVER)?, &self.step);
        }

        // The output names the plugin. If it is meant to be the ordinary one, it is made again.
        let files = &self.step.files;
        let can_repeat = ![&files.source, &files.output]
            .iter()
            .any(|it| is_stream(it.as_ref()));
        if recorded == Recorded::Cc1 && can_repeat && status.success() && !self.is_tagged()? {
            return run_with(ordinary().stderr(Stdio::null()), &Variables::new());
        }
        Ok(status)
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        let mut command = Command::new(&self.stopped.program);
        command
            .args(self.step.options.as_ref()?)
            .arg(self.plugin_option());
        unhook(&mut command).args(["-Qunused-arguments", "-fno-crash-diagnostics"]);
        ReplayCommand::new(self.stopped.driver.as_ref()?.name(), &command)
    }

    fn code_files(&self) -> Option<Vec<PathBuf>> {
        let output = &self.step.files.output;
        let path = std::path::absolute(output)
            .ok()
            .filter(|_| !is_stream(output.as_ref()));
        (self.step.product.as_ref() != Some(output)).then(|| Vec::from_iter(path))
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let Some(driver) = self.stopped.driver.as_ref().map(|driver| &driver.args) else {
            return Inputs::default();
        };
        let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
        let files = &self.step.files;
        // Reading a stream would take its contents from whoever they are for.
        if [&files.source]
            .into_iter()
            .chain(&files.depfile)
            .any(|it| is_stream(it.as_ref()))
        {
            return Inputs::default();
        }
        let mut paths = vec![files.source.clone()];
        paths.extend(
            files
                .depfile
                .iter()
                .flat_map(|path| inputs::prerequisites(&read(path.as_ref()))),
        );

        // The graph's labels have lost the sysroot, which is `/` unless a flag says otherwise.
        let sysroots: Vec<_> = ["", "/"]
            .into_iter()
            .chain(driver.values("--sysroot"))
            .chain(driver.values("-isysroot"))
            .collect();
        let graph = read(&self.includes);
        let mut complete = graph.ends_with("}\n");
        for label in graph
            .lines()
            .filter_map(|line| line.split_once("label=\"")?.1.strip_suffix("\"];"))
        {
            let before = paths.len();
            paths.extend(
                sysroots
                    .iter()
                    .map(|root| format!("{root}{label}"))
                    .filter(|path| is_file(path)),
            );
            complete &= paths.len() > before;
        }
        // A forced include is in the graph only if it includes something itself.
        for forced in ["-include", "--include", "-imacros", "--imacros"]
            .into_iter()
            .flat_map(|name| driver.values(name))
        {
            complete &= is_file(forced) || paths.iter().any(|path| path.ends_with(forced));
            paths.extend(
                [".pch", ".gch"]
                    .map(|suffix| format!("{forced}{suffix}"))
                    .into_iter()
                    .filter(|path| is_file(path)),
            );
        }
        // Profiles, ignore lists, precompiled headers and other plugins.
        let options = self.step.options.as_ref().unwrap_or(&driver.flags);
        let named = options
            .iter()
            .filter_map(|option| option.rsplit('=').next());
        paths.extend(named.filter(|path| is_file(path)).map(String::from));

        Inputs::read(paths, Vec::new(), started).incomplete_unless(complete)
    }
}

fn is_file(path: &str) -> bool {
    Path::new(path).is_file()
}
