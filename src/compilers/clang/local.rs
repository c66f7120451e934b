//! Runs one of clang's steps on this machine.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use shmbisect_client::{Record, tag};

use super::attach::{LIST_INCLUDES, unhook};
use super::cc1::Recorded;
use super::driver::with_temporaries;
use super::job::HookedClang;
use super::paused::Paused;
use super::step::{Cc1Step, position};
use super::stock::{Additions, StockCompile};
use super::{inputs, substitute};
use crate::cache::{Inputs, ReplayCommand};
use crate::files;
use crate::launch::{Invocation, Variables, is_stream, lossy, run_with};
use crate::model::JobChange;

const NO_DRIVER: &str = "a -cc1 command cannot be changed";

/// What makes a step obey its plan.
pub enum Mechanism {
    Plugin(PathBuf),
    Flags(Box<StockCompile>),
}

/// A step that is ready to run.
pub struct LocalCompile {
    hooked: HookedClang,
    step: Cc1Step,
    paused: Option<Paused>,
    /// The file in which the compiler lists what it included.
    includes: PathBuf,
    mechanism: Mechanism,
}

fn plugin_option(plugin: &Path) -> OsString {
    OsString::from_iter(["-fpass-plugin=".as_ref(), plugin.as_os_str()])
}

fn cc1_command(program: &Path, line: &[OsString]) -> Command {
    let mut command = Command::new(program);
    command.arg0(&line[0]).args(&line[1..]);
    command
}

impl LocalCompile {
    pub fn new(hooked: HookedClang, step: Cc1Step, paused: Paused, mechanism: Mechanism) -> Self {
        Self {
            includes: paused.includes(),
            paused: Some(paused),
            hooked,
            step,
            mechanism,
        }
    }

    /// The `-cc1` line that the driver would run for this step with no hook, given more `flags`.
    fn ordinary_line(&self, flags: &[String]) -> Result<Vec<OsString>> {
        let HookedClang {
            line,
            is_child,
            driver,
            ..
        } = &self.hooked;
        if *is_child
            && flags.is_empty()
            && (driver.is_none() || self.step.properties.recorded == Recorded::Neither)
        {
            return Ok(line.clone());
        }
        let driver = driver.as_ref().context(NO_DRIVER)?;
        let mut steps = driver.steps(flags)?;
        let listed = Vec::from_iter(steps.iter().map(|step| lossy(step)));
        let index = position(&listed, &lossy(line)).context("clang lists no compile")?;
        let mut line = with_temporaries(steps.swap_remove(index), line);
        // clang refuses a header that was precompiled with other flags, even `-w` or another level.
        // It holds only the syntax tree, so its code is still generated under the new ones.
        if !flags.is_empty() && line.contains(&"-include-pch".into()) {
            line.push("-fno-validate-pch".into());
        }
        Ok(line)
    }

    fn is_tagged(&self) -> Result<bool> {
        let output = fs_err::read(&self.step.files.output)?;
        Ok(memchr::memmem::find(&output, tag::PREFIX.as_bytes()).is_some())
    }

    /// clang writes `x.o` as `x-1a2b3c4d.o.tmp`, which a crash leaves behind, once for each trial.
    fn remove_temporary_output(&self, since: SystemTime) -> Option<()> {
        let output = std::path::absolute(&self.step.files.output).ok()?;
        let stem = format!("{}-", output.file_stem()?.to_str()?);
        let suffix = format!(".{}.tmp", output.extension()?.to_str()?);
        let is_ours = |path: &PathBuf| {
            let name = path.file_name().and_then(|it| it.to_str());
            let random = name.and_then(|it| it.strip_circumfix(&*stem, &*suffix));
            random.is_some_and(|it| it.len() == 8 && u32::from_str_radix(it, 16).is_ok())
                && files::stamp(path).is_some_and(|(_, written)| written >= since)
        };
        let left = files::list(output.parent()?)
            .ok()?
            .into_iter()
            .find(is_ours)?;
        std::fs::remove_file(left).ok()
    }

    fn run(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let (recorded, flags) = (self.step.properties.recorded, &change.flags);
        // The paused compiler has the hook's options on its command line, and cannot take more.
        let can_resume = flags.is_empty()
            && (&change.ir, &change.compiler) == (&None, &None)
            && recorded == Recorded::Neither
            && !self.hooked.needs_hooks_descriptor();
        let paused = self.paused.take().filter(|_| can_resume);
        let (hooked, output) = (&self.hooked, Path::new(&self.step.files.output));
        match (paused, &mut self.mechanism) {
            (Some(paused), Mechanism::Plugin(plugin)) => return paused.resume(plugin, variables),
            // Asking the driver for its `-cc1` line would start clang once more.
            (Some(paused), Mechanism::Flags(stock))
                if !hooked.is_child && !hooked.line.contains(&"--".into()) =>
            {
                drop(paused);
                return stock.compile(change, output, |additions| {
                    let mut command = hooked.ordinary();
                    command
                        .args(additions.for_driver())
                        .arg("-fno-crash-diagnostics");
                    command.args(LIST_INCLUDES).arg(&self.includes);
                    Ok(command)
                });
            }
            _ => {}
        }
        let line = self.ordinary_line(flags)?;
        let attached = |ir: Option<&Path>| {
            let mut line = line.clone();
            if let Some(ir) = ir {
                substitute::ir(&mut line, ir)?;
            }
            let mut command = cc1_command(&hooked.program, &line);
            command.arg("-dependency-dot").arg(&self.includes);
            anyhow::Ok(command)
        };
        let status = match &mut self.mechanism {
            Mechanism::Plugin(plugin) => run_with(
                attached(change.ir.as_deref())?.arg(plugin_option(plugin)),
                variables,
            )?,
            Mechanism::Flags(stock) => {
                stock.compile(change, output, |Additions { options, ir }| {
                    let mut command = attached(*ir)?;
                    command.args(options);
                    Ok(command)
                })?
            }
        };
        if let Some(compiler) = change.compiler.as_ref().filter(|_| status.success()) {
            let driver = self.hooked.driver.as_ref();
            return substitute::compiler(compiler, driver.context(NO_DRIVER)?, &self.step);
        }

        // The output names what was added. If it is meant to be the ordinary one, it is made again.
        let can_repeat = !self.step.files.uses_stream();
        if recorded == Recorded::Cc1 && can_repeat && status.success() && !self.is_tagged()? {
            return run_with(
                cc1_command(&hooked.program, &line).stderr(Stdio::null()),
                &Variables::new(),
            );
        }
        Ok(status)
    }
}

impl Invocation for LocalCompile {
    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let began = files::now();
        let status = self.run(variables, change)?;
        if status.signal().is_some() {
            self.remove_temporary_output(began);
        }
        Ok(status)
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        let Mechanism::Plugin(plugin) = &self.mechanism else {
            return None;
        };
        let mut command = Command::new(&self.hooked.program);
        command
            .args(self.step.options.as_ref()?)
            .arg(plugin_option(plugin));
        unhook(&mut command).args(["-Qunused-arguments", "-fno-crash-diagnostics"]);
        ReplayCommand::new(self.hooked.driver.as_ref()?.name(), &command)
    }

    fn code_files(&self) -> Option<Vec<PathBuf>> {
        let output = &self.step.files.output;
        let path = std::path::absolute(output)
            .ok()
            .filter(|_| !is_stream(output.as_ref()));
        (self.step.product.as_ref() != Some(output)).then(|| Vec::from_iter(path))
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let Some(driver) = self.hooked.driver.as_ref().map(|driver| &driver.args) else {
            return Inputs::default();
        };
        let options = self.step.options.as_ref().unwrap_or(&driver.flags);
        inputs::read(driver, options, &self.step.files, &self.includes, started)
    }

    fn records(&mut self, in_region: Vec<Record>) -> Vec<Record> {
        match &mut self.mechanism {
            Mechanism::Plugin(_) => in_region,
            Mechanism::Flags(stock) => Vec::from_iter(stock.record.take()),
        }
    }
}
