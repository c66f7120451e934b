//! What the launcher does for a job of any tool: serve a stored variant, or compile; then
//! leave a receipt.

use std::ffi::OsString;
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use shmbisect_client::llvm::env::{ROOT, SAVE_BITCODE, SAVE_STAGE, SNAPSHOT_MODULE, SNAPSHOTS};
use shmbisect_client::llvm::{COMPILE, THIN_LTO, resume};
use shmbisect_client::{Record, env, region::Region, tag};

use super::{Job, Ticket, Tweak};
use crate::cache::{CacheEntry, Checked, Inputs, ReplayCommand, SavedBitcode, Variant};
use crate::files::{self, hash_file};
use crate::folder::Folder;
use crate::model::Wanted;
use crate::model::{JobEnd, JobResult, ModuleState, Tool};

const HEARTBEAT: Duration = Duration::from_millis(250);

/// Variables for the compiler, to set or unset.
pub type Variables = Vec<(&'static str, Option<OsString>)>;

/// Gives a command its variables, and runs it.
pub fn run_with(command: &mut Command, variables: &Variables) -> Result<ExitStatus> {
    with_variables(command, variables)
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Gives a command its variables.
pub fn with_variables<'a>(command: &'a mut Command, variables: &Variables) -> &'a mut Command {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

/// What differs from tool to tool.
pub trait Compiler {
    /// Runs the user's real command with the plugin, and any further flags.
    fn compile(&mut self, variables: &Variables, flags: &[String]) -> Result<ExitStatus>;

    /// What compiles the modules that [`Self::compile`] saved, if the tool can.
    fn recipe(&self) -> Option<ReplayCommand> {
        None
    }

    /// What [`Self::compile`] read.
    fn inputs(&self, _started: SystemTime) -> Inputs {
        Inputs::default()
    }

    /// The records of [`Self::compile`], if it did not use the build's region.
    fn records_from_afar(&mut self) -> Option<Vec<Record>> {
        None
    }
}

/// One job on its way through the launcher.
pub struct Launch {
    pub folder: Folder,
    pub ticket: Ticket,
    pub job: Job,
    /// Names the receipt. One command may run twice, and sandboxes reuse process ids.
    serial: u64,
    /// Filled in as the job goes on.
    pub receipt: JobResult,
}

impl Launch {
    /// Notes that the job has begun, before it can touch the tree. `command` is all of its command
    /// line that is the same in every build.
    pub fn begin(folder: Folder, mut ticket: Ticket, job: Job, command: &[String]) -> Result<Self> {
        ticket.end_with_build(&folder);
        let sandboxed = ticket.move_region_within_reach(&folder)?;
        let (id, flags_changed) = job.identify(&folder, &ticket.root, ticket.build)?;
        let compiler = files::hash(&files::stamp(&job.program));
        let receipt = JobResult {
            job: id,
            tool: Some(job.tool),
            name: job.name(&ticket.root),
            triggers: job.triggers.clone(),
            cwd: job.cwd.clone(),
            compiler,
            command: files::hash(&(id, compiler, command)),
            tweak: (ticket.tweak.as_ref())
                .and_then(|tweak| (tweak.job == id).then(|| files::hash(tweak))),
            unsteady: flags_changed,
            sandboxed,
            ..JobResult::default()
        };
        let launch = Self {
            folder,
            ticket,
            job,
            serial: RandomState::new().hash_one(()),
            receipt,
        };
        launch.write_receipt()?;
        Ok(launch)
    }

    /// Does work that may be slow but is not the job's, such as building the plugin. The
    /// coordinator takes a receipt that is written again as a sign that nothing has hung.
    pub fn meanwhile<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, done) = crossbeam::channel::bounded::<()>(0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while done
                    .recv_timeout(HEARTBEAT)
                    .is_err_and(|error| error.is_timeout())
                {
                    let _ = self.write_receipt();
                }
            });
            let _working = working;
            work()
        })
    }

    /// Does the job. An error goes into the receipt too, where the coordinator will see it.
    pub fn run(mut self, compiler: Result<impl Compiler>) -> Result<ExitStatus> {
        let began = SystemTime::now();
        let status = compiler.and_then(|mut compiler| self.produce(&mut compiler));
        self.receipt.span = Some((began, SystemTime::now()));
        if self.receipt.written.is_empty() {
            let stored = self.job.outputs.as_ref().map(|outputs| &outputs[..1]);
            let hashed = |path: &PathBuf| Some((path.clone(), hash_file(path)?));
            let paths = stored.unwrap_or(&self.job.triggers);
            self.receipt.written = paths.iter().filter_map(hashed).collect();
        }
        self.receipt.end = match &status {
            Ok(status) if status.success() => JobEnd::Done,
            Ok(status) if status.signal().is_some() => JobEnd::Crashed,
            Ok(_) => JobEnd::Failed,
            Err(error) => JobEnd::Refused(format!("{error:#}")),
        };
        self.write_receipt()?;
        status
    }

    fn write_receipt(&self) -> Result<()> {
        let name = format!("{:016x}-{:016x}.json", self.receipt.command, self.serial);
        files::save(
            &self.folder.receipts(self.ticket.build).join(name),
            &self.receipt,
        )
    }

    fn tweak(&self) -> Option<&Tweak> {
        self.ticket
            .tweak
            .as_ref()
            .filter(|_| self.receipt.tweak.is_some())
    }

    fn produce(&mut self, compiler: &mut impl Compiler) -> Result<ExitStatus> {
        let region = Region::open(&self.ticket.region)?;
        ensure!(
            region.trial() == self.ticket.build,
            "{} outlived the build that started it",
            self.receipt.name
        );
        let mut shelf =
            CacheEntry::open(&self.folder, self.receipt.command, &mut Checked::default())?;

        if let Some(tweak) = self.tweak() {
            let status = compiler.compile(&self.variables(None), &tweak.flags)?;
            self.receipt.exact = true;
            self.collect(&region, compiler)?;
            return Ok(status);
        }
        if self.ticket.use_store && self.serve(&shelf, &region)? {
            return Ok(ExitStatus::default());
        }
        let (status, variant) = self.compile(&mut shelf, &region, compiler)?;
        shelf.close(variant)?;
        Ok(status)
    }

    /// What asks the compiler to tag this job's objects.
    pub fn tag_request(&self) -> String {
        tag::request(files::owner(&self.ticket.root), self.receipt.tweak)
    }

    fn variables(&self, stage_to_save: Option<&str>) -> Variables {
        let bitcode = stage_to_save.map(|_| self.bitcode(resume::ID));
        let snapshots = self.tweak().and_then(|tweak| tweak.snapshots.as_ref());
        vec![
            (env::REGION, Some(self.ticket.region.clone().into())),
            (env::JOB, Some(self.receipt.job.to_string().into())),
            (
                env::MODULE,
                (self.job.tool != Tool::Rustc).then(|| self.receipt.name.clone().into()),
            ),
            (env::TAG, Some(self.tag_request().into())),
            (ROOT, Some(self.ticket.root.clone().into())),
            (SAVE_BITCODE, bitcode.map(Into::into)),
            (SAVE_STAGE, stage_to_save.map(Into::into)),
            (SNAPSHOTS, snapshots.map(|(_, folder)| folder.into())),
            (
                SNAPSHOT_MODULE,
                snapshots.map(|(module, _)| module.to_string().into()),
            ),
        ]
    }

    fn serve(&mut self, shelf: &CacheEntry, region: &Region) -> Result<bool> {
        let Some(outputs) = &self.job.outputs else {
            return Ok(false);
        };
        match shelf.index.find(|modules| self.wanted(modules, region))? {
            Some(variant) if shelf.serve(variant, outputs)? => {
                variant.describe(&mut self.receipt, outputs);
                self.receipt.stored = outputs.clone();
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn wanted(&self, modules: &[ModuleState], region: &Region) -> Result<Wanted> {
        Wanted::of(modules, self.ticket.fidelity, |module| {
            Ok(region.module_plan(module)?)
        })
    }

    fn compile(
        &mut self,
        shelf: &mut CacheEntry,
        region: &Region,
        compiler: &mut impl Compiler,
    ) -> Result<(ExitStatus, Option<Variant>)> {
        // The coordinator must not run outside a sandbox what the build runs inside one.
        let may_resume =
            self.ticket.use_store && !self.receipt.sandboxed && self.job.outputs.is_some();
        let recipe = compiler.recipe().filter(|_| may_resume);
        let stage = self
            .stage_to_save(shelf, region)?
            .filter(|_| recipe.is_some());
        // Whatever is there afterwards is then this compile's.
        let old = stage.and_then(|stage| shelf.index.origins.remove(stage));
        for saved in old.iter().flat_map(|origin| &origin.saved) {
            files::if_present(fs_err::remove_file(self.bitcode(saved.info.id)))?;
        }

        let started = SystemTime::now();
        let status = compiler.compile(&self.variables(stage), &[])?;
        self.receipt.exact = true;
        self.collect(region, compiler)?;
        shelf.index.inputs = compiler.inputs(started);
        let mut shared = None;
        if let (Some(recipe), Some(stage)) = (recipe, stage)
            && let Some(new) = SavedBitcode::of(self, &recipe, stage, status.success())
        {
            self.receipt.unsteady |=
                old.is_some_and(|old| old.upstream == new.upstream && old.saved != new.saved);
            // A real thin link ties the units' objects to each other.
            shared = (!new.is_early()).then(|| new.hash());
            shelf.index.origins.insert(stage.into(), new);
        }
        let variant = match status.success() {
            true => self.keep(shelf, region, shared)?,
            false => None,
        };
        Ok((status, variant))
    }

    /// What the front end made, at first. rustc's second stage is saved once that is being searched.
    fn stage_to_save(&self, shelf: &CacheEntry, region: &Region) -> Result<Option<&'static str>> {
        let earlier = shelf.index.variants.first();
        let mut thin = earlier.map_or(Vec::new(), |variant| variant.modules.clone());
        thin.retain(|module| module.info.stage == THIN_LTO);
        Ok(match thin.is_empty() {
            true => Some(COMPILE),
            false => (!self.wanted(&thin, region)?.all_off).then_some(THIN_LTO),
        })
    }

    fn bitcode(&self, module: impl Display) -> PathBuf {
        CacheEntry::bitcode(&self.folder, self.receipt.command, module)
    }

    fn collect(&mut self, region: &Region, compiler: &mut impl Compiler) -> Result<()> {
        let records = match compiler.records_from_afar() {
            Some(records) => records,
            None => region.records_of(self.receipt.job)?,
        };
        self.receipt.modules = self.folder.save_records(records)?;
        Ok(())
    }

    fn keep(
        &mut self,
        shelf: &CacheEntry,
        region: &Region,
        origin: Option<u64>,
    ) -> Result<Option<Variant>> {
        let modules = &self.receipt.modules;
        let whole = |outputs: &&Vec<PathBuf>| {
            !modules.is_empty() && outputs.iter().all(|path| files::is_regular(path))
        };
        let Some(outputs) = self.job.outputs.as_ref().filter(whole) else {
            // What clang's job triggers may be a link that is still to come.
            if self.job.tool != Tool::Clang {
                let hashes: Option<Vec<_>> = self
                    .job
                    .triggers
                    .iter()
                    .map(|path| hash_file(path))
                    .collect();
                self.receipt.outputs = hashes.map(|hashes| files::hash(&hashes));
            }
            return Ok(None);
        };
        let wanted = self.wanted(modules, region)?;
        let variant = Variant {
            modules: modules.clone(),
            files: shelf.copy_in(outputs)?,
            exact: self.receipt.exact,
            uniform: wanted.all_on || wanted.all_off,
            origin,
        };
        self.receipt.outputs = Some(files::hash(&variant.files));
        self.receipt.stored = outputs.clone();
        Ok(Some(variant))
    }
}

/// Whether a path belongs to a configure step's test of the compiler. Those run unattached: a plan
/// must not change what they find, and no build would run them again.
pub fn is_probe(cwd: &Path, path: &Path) -> bool {
    const PROBES: &[&str] = &[
        "conftest",
        "CMakeTmp",
        "CMakeScratch",
        "CompilerIdC",
        "CompilerIdCXX",
        "meson-private",
    ];
    let named = |part: &Path| {
        part.file_stem()
            .is_some_and(|stem| PROBES.iter().any(|probe| stem == *probe))
    };
    path == Path::new("/dev/null") || cwd.join(path).ancestors().any(named)
}
