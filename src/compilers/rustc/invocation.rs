//! Runs rustc on one crate under a plan: its MIR passes by flags, and LLVM by the plugin or by flags.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use anyhow::Result;
use shmbisect_client::llvm::COMPILE;
use shmbisect_client::plan::{MIR, Plan};

use shmbisect_client::{Client, Descriptor, ModuleId, Record};
use tempfile::TempDir;

use super::args::RustcArgs;
use super::lineage::Lineage;
use super::locate::{RustcInstallation, preload};
use super::mir::{BOOTSTRAP, Dumps, MirOptions};
use super::{Rustc, stock, tags};
use crate::cache::{Inputs, ReplayCommand, inputs};
use crate::compilers::FlagSyntax;
use crate::compilers::llvm::opt_bisect::{self, FirstAction, OptBisect};
use crate::files;
use crate::launch::{Invocation, JobContext, Launch, Variables, run_with, with_variables};
use crate::model::{CannotObey, Control, JobChange, MirModule};

/// How plans reach a crate's LLVM.
enum Llvm {
    /// The plugin, by this value of `LD_PRELOAD`. It takes itself out again.
    Plugin(OsString),
    /// `-opt-bisect` options.
    Stock(Control),
    /// They do not.
    Unreached,
}

/// One job's command.
pub struct Crate<'a> {
    program: PathBuf,
    args: &'a [OsString],
    parsed: RustcArgs,
    name: String,
    target: String,
    llvm: Llvm,
    /// The part of the plan for its MIR passes, if any rule asks for them.
    mir: Option<Plan>,
    /// The tags of its own MIR and of its dependencies'.
    mir_tags: Vec<String>,
    context: JobContext,
    /// The files that it writes code to.
    written: Vec<PathBuf>,
    scratch: TempDir,
    /// What LLVM did in the last compile, if the plugin did not record that.
    stock_record: Option<Record>,
}

impl<'a> Crate<'a> {
    /// Finds how the plan reaches this crate, and says so in the job's result.
    pub fn prepare(
        launch: &mut Launch,
        rustc: &Path,
        args: &'a [OsString],
        parsed: RustcArgs,
    ) -> Result<Self> {
        let rustc = launch.with_heartbeat(|| RustcInstallation::find(rustc))?;
        let llvm = match launch.with_heartbeat(|| rustc.plugin()) {
            Ok(plugin) => Llvm::Plugin(preload(&plugin.path)?),
            Err(_) if parsed.0.iter().any(|arg| opt_bisect::conflicts_with(arg)) => {
                launch.result.unattached = Some(opt_bisect::CONFLICT.into());
                Llvm::Unreached
            }
            Err(error) => Llvm::Stock(
                launch
                    .result
                    .fallback
                    .insert(rustc.fallback(&error))
                    .control,
            ),
        };

        let mut this = Self {
            name: parsed.crate_name(),
            target: (parsed.values("--target").last().unwrap_or(rustc.host())).into(),
            program: rustc.program,
            args,
            parsed,
            llvm,
            mir: None,
            mir_tags: Vec::new(),
            context: JobContext::of(launch),
            written: launch.job.triggers.clone(),
            scratch: tempfile::tempdir_in(launch.folder.work())?,
            stock_record: None,
        };
        this.prepare_mir(launch)?;
        Ok(this)
    }

    fn prepare_mir(&mut self, launch: &mut Launch) -> Result<()> {
        let info = self.descriptor(MIR).info(self.context.job);
        let region = self.context.region()?;
        let mut lineage = Lineage::inherited(&launch.folder, &self.parsed);
        // The whole plan is decoded only for a crate whose MIR it reaches.
        let digest = region.module_plan(&info)?.digest();
        if digest != Plan::default().digest() {
            self.mir = Some(region.plan()?.narrowed(&info));
            lineage.tags.extend(self.tag(info.id, digest));
        }
        lineage.save(&launch.folder, &self.parsed)?;
        // The store takes a crate's metadata to be the same under every plan.
        if !lineage.tags.is_empty() {
            launch.job.outputs = None;
        }
        let depth = lineage.depth;
        launch.result.mir = Some(MirModule { info, depth });
        self.mir_tags = Vec::from_iter(lineage.tags);
        Ok(())
    }

    fn descriptor(&self, stage: &'static str) -> Descriptor<'_> {
        Descriptor {
            name: &self.name,
            stage,
            target: &self.target,
            identity: &[],
        }
    }

    fn tag(&self, module: ModuleId, digest: u64) -> Option<String> {
        Some(self.context.tag(module, digest)?.to_string())
    }

    fn bare_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if let Llvm::Plugin(preload) = &self.llvm {
            command.env("LD_PRELOAD", preload);
        }
        command
    }

    /// The user's command, as an experiment may change it.
    fn command(&self, variables: &Variables, change: &JobChange) -> Result<Command> {
        let mut command = self.bare_command();
        with_variables(command.args(self.args).args(&change.flags), variables);
        if change.flags.iter().any(|flag| flag.starts_with("-Z")) {
            command.env(BOOTSTRAP.0, BOOTSTRAP.1);
        }
        // The incremental cache cannot see plans. An empty one splits the crate just as a full one does.
        if self.parsed.codegen("incremental").is_some() {
            let cache = tempfile::tempdir_in(&self.scratch)?.keep();
            command.arg(format!("-Cincremental={}", cache.display()));
        }
        Ok(command)
    }

    /// Runs `command`, with its MIR passes as the plan says.
    fn run(&self, mut command: Command, change: &JobChange) -> Result<ExitStatus> {
        let Some(plan) = &self.mir else {
            return run_with(&mut command, &Variables::new());
        };
        let (options, descriptor) = (MirOptions::of(plan)?, self.descriptor(MIR));
        let (job, wanted) = (self.context.job, change.snapshots.as_ref());
        let dumps = (wanted.filter(|it| it.module == descriptor.id(job))).and_then(Dumps::of);
        command.args(dumps.iter().flat_map(Dumps::flags));
        let module = Client::new(&self.context.region()?, job).open(&descriptor)?;
        let has_our_log = matches!(self.llvm, Llvm::Stock(_));
        let status = options.obey(command, module, |line| {
            !(has_our_log && line.starts_with(b"BISECT: "))
        })?;
        dumps.iter().try_for_each(Dumps::collect)?;
        Ok(status)
    }

    /// Compiles with no plugin. The whole crate is then one module of LLVM's.
    fn run_stock(
        &self,
        control: Control,
        variables: &Variables,
        change: &JobChange,
    ) -> Result<(ExitStatus, Record)> {
        let flags = Rustc.code_flags(&[&self.parsed.0[..], &change.flags].concat());
        let first = (Rustc.level(&flags) != '0').then_some(FirstAction::BackEnd);
        let bisect = OptBisect::new(&self.context, self.descriptor(COMPILE), control, first)?;
        let command = |options: &[String]| {
            let mut command = self.command(variables, change)?;
            stock::steer(&mut command, options)?;
            Ok(command)
        };
        if self.mir.is_none() {
            let obeyed = bisect.obey_with_snapshots(change.snapshots.as_ref(), command)?;
            return Ok((obeyed.status, obeyed.record));
        }
        // The two logs share one stream, so LLVM's cannot be checked.
        let options = bisect.uniform_options().ok_or(CannotObey(
            "this plan cannot be built: with no plugin, a crate whose MIR passes are steered must have LLVM's all on or all off".into(),
        ))?;
        Ok((self.run(command(&options)?, change)?, bisect.unlogged()))
    }

    fn run_and_tag(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let mut tags = self.mir_tags.clone();
        let status = match self.llvm {
            Llvm::Stock(control) => {
                let (status, record) = self.run_stock(control, variables, change)?;
                tags.extend(self.tag(record.module.id, record.plan_digest));
                // A crate that stops at an error in its source has no module.
                let has_module = status.success() || !record.entries.is_empty();
                self.stock_record = has_module.then_some(record);
                status
            }
            _ => self.run(self.command(variables, change)?, change)?,
        };
        if status.success() && !tags.is_empty() {
            let mut written = self.written.iter().filter(|path| files::is_regular(path));
            written.try_for_each(|path| tags::add(path, &tags))?;
        }
        Ok(status)
    }
}

impl Invocation for Crate<'_> {
    const NAMES_MODULE: bool = false;

    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let status = self.run_and_tag(variables, change);
        // What an attempt left holds neither the plan's code nor its tag.
        if status.is_err() {
            let metadata = self.parsed.output("lib", ".rmeta");
            let outputs = self.written.iter().chain([&metadata]);
            (outputs.filter(|path| files::is_regular(path))).try_for_each(fs_err::remove_file)?;
        }
        status
    }

    fn records(&mut self, mut records: Vec<Record>) -> Vec<Record> {
        // The region has only what was shown of LLVM's log in case the compiler had hung.
        if let Some(record) = &self.stock_record {
            records.retain(|other| other.module != record.module);
            records.push(record.clone());
        }
        records
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        // An incremental build's units have no numbers, and LTO's are not yet objects.
        let is_for_lto = self
            .parsed
            .values("-C")
            .any(|option| option.starts_with("linker-plugin-lto"));
        let has_plugin = matches!(self.llvm, Llvm::Plugin(_));
        if !has_plugin || is_for_lto || self.parsed.codegen("incremental").is_some() {
            return None;
        }
        let mut command = self.bare_command();
        command
            .args(self.parsed.for_another_source())
            .arg("--cap-lints=allow");
        ReplayCommand::new(&self.program, &command)
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let depfile = std::fs::read_to_string(self.parsed.output("", ".d")).unwrap_or_default();
        let crates = self.parsed.externs().map(String::from);
        let paths = inputs::prerequisites(&depfile).into_iter().chain(crates);
        let variables = depfile
            .lines()
            .filter_map(|line| line.strip_prefix("# env-dep:")?.split('=').next());
        Inputs::read(paths, variables.map(String::from).collect(), started)
            .incomplete_unless(!depfile.is_empty())
    }
}
