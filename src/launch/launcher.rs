//! What the launcher does for a job of any tool: serve a stored variant, or compile; then
//! write the job's result.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::Serialize;
use shmbisect_client::llvm::env::{
    ROOT, SAVE_BITCODE, SAVE_STAGE, SNAPSHOT_ACTION, SNAPSHOT_MODULE, SNAPSHOTS,
};
use shmbisect_client::llvm::{COMPILE, THIN_LTO, recompile};
use shmbisect_client::{env, region::Region, tag};

use super::identity::JobIdentity;
use super::invocation::Unattached;
use super::job::utf8;
use super::{BuildTicket, Invocation, Job, Variables, program};
use crate::cache::{CacheEntry, Checked, SavedBitcode, Variant};
use crate::files::{self, hash_file};
use crate::folder::Folder;
use crate::model::Wanted;
use crate::model::{CannotObey, JobChange, JobEnd, JobResult, ModuleState, Stage};

const NEVER_CALLED: &str = "its compiler never called the plugin: drop any -disable-llvm-passes, and run `shmbisect doctor`";

const HEARTBEAT: Duration = Duration::from_millis(250);

/// One job on its way through the launcher.
pub struct Launch {
    pub folder: Folder,
    pub ticket: BuildTicket,
    pub job: Job,
    /// Names the result's file. One command may run twice, and sandboxes reuse process ids.
    serial: u64,
    /// Filled in as the job goes on.
    pub result: JobResult,
}

impl Launch {
    /// Notes that the job has begun, before it can touch the tree. `command` is all of its command
    /// line that is the same in every build.
    pub fn begin(
        folder: Folder,
        mut ticket: BuildTicket,
        mut job: Job,
        command: &impl Serialize,
    ) -> Result<Self> {
        ticket.end_with_build(&folder);
        let sandboxed = ticket.use_spare_region_if_hidden(&folder)?;
        job.make_utf8();
        let JobIdentity {
            id,
            name,
            flags_changed,
        } = JobIdentity::of(
            &job,
            &folder,
            &ticket.root,
            ticket.build,
            ticket.began(&folder),
        )?;
        let compiler = program::version(&job.program, &folder, &ticket)?;
        let result = JobResult {
            job: id,
            tool: Some(job.tool),
            name,
            triggers: job.triggers.clone(),
            cwd: job.cwd.clone(),
            compiler,
            command: files::hash(&(id, files::stamp(&job.program), &job.cwd, command)),
            tweak: (ticket.tweak.as_ref())
                .and_then(|tweak| tweak.jobs.contains_key(&id).then(|| files::hash(tweak))),
            unsteady: flags_changed,
            sandboxed,
            ..JobResult::default()
        };
        let launch = Self {
            folder,
            ticket,
            job,
            serial: RandomState::new().hash_one(()),
            result,
        };
        launch.write_result()?;
        Ok(launch)
    }

    /// Does work that may be slow but is not the job's, such as building the plugin. The
    /// coordinator takes a result that is written again as a sign that nothing has hung.
    pub fn with_heartbeat<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, done) = crossbeam::channel::bounded::<()>(0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while done
                    .recv_timeout(HEARTBEAT)
                    .is_err_and(|error| error.is_timeout())
                {
                    let _ = self.write_result();
                }
            });
            let _working = working;
            work()
        })
    }

    /// Does the job. An error goes into the result too, where the coordinator will see it.
    pub fn run<I: Invocation>(mut self, compiler: Result<I>) -> Result<ExitStatus> {
        let began = SystemTime::now();
        let code_files = compiler.as_ref().ok().and_then(Invocation::code_files);
        let status = compiler.and_then(|mut compiler| self.produce(&mut compiler));
        self.result.span = Some((began, SystemTime::now()));
        if status.as_ref().is_ok_and(ExitStatus::success) && !self.result.served {
            self.note_written(code_files);
            if I::HAS_MODULES && self.result.modules.is_empty() {
                self.result.unattached.get_or_insert(NEVER_CALLED.into());
            }
        }
        self.result.cannot_obey = status.as_ref().is_err_and(|it| it.is::<CannotObey>());
        self.result.end = match &status {
            Ok(status) if status.success() => JobEnd::Done,
            Ok(status) if status.signal().is_some() => JobEnd::Crashed,
            Ok(_) => JobEnd::Failed,
            Err(error) => JobEnd::Refused(format!("{error:#}")),
        };
        self.write_result()?;
        status
    }

    /// Does a job that no plan can reach. The caller has put the reason in the result.
    pub fn run_unattached(self, command: &mut Command) -> Result<ExitStatus> {
        self.run(Ok(Unattached(command)))
    }

    fn note_written(&mut self, code_files: Option<Vec<PathBuf>>) {
        if code_files.is_none() {
            // The coordinator moves and deletes triggers, so none may be a file that was not made.
            self.result.triggers.retain(|path| path.exists());
        }
        let paths = code_files.unwrap_or_else(|| self.job.triggers.clone());
        let hashed = |path: &PathBuf| Some((utf8(path), hash_file(path)?));
        self.result.written = paths.iter().filter_map(hashed).collect();
        // Where a later step writes the triggers, this job does not know all that it leads to.
        if !paths.is_empty()
            && paths == self.job.triggers
            && paths.len() == self.result.written.len()
        {
            let hashes = Vec::from_iter(self.result.written.iter().map(|(_, hash)| hash));
            self.result.outputs.get_or_insert(files::hash(&hashes));
        }
    }

    fn write_result(&self) -> Result<()> {
        let name = format!("{:016x}-{:016x}.json", self.result.command, self.serial);
        files::save(
            &self.folder.results(self.ticket.build).join(name),
            &self.result,
        )
    }

    fn change(&self) -> Option<&JobChange> {
        self.ticket.tweak.as_ref()?.jobs.get(&self.result.job)
    }

    fn produce<I: Invocation>(&mut self, compiler: &mut I) -> Result<ExitStatus> {
        let region = Region::open(&self.ticket.region)?;
        ensure!(
            region.trial() == self.ticket.build,
            "{} outlived the build that started it",
            self.result.name
        );
        let mut entry =
            CacheEntry::open(&self.folder, self.result.command, &mut Checked::default())?;

        if let Some(change) = self.change() {
            let status = compiler.compile(&self.variables::<I>(None), change)?;
            self.result.exact = true;
            self.result.why_run = "an experiment changes its flags".into();
            self.save_records(&region, compiler)?;
            return Ok(status);
        }
        if self.ticket.use_store && self.serve(&entry, &region)? {
            return Ok(ExitStatus::default());
        }
        self.result.why_run = String::from(match &self.job.outputs {
            _ if !self.ticket.use_store => "--no-shortcuts leaves the store out",
            None => "it reads or writes files that cannot all be listed, so it is never stored",
            Some(_) if entry.index.variants.is_empty() => "its command or its inputs are new",
            Some(_) => "the store has nothing that will do for this plan",
        });
        let (status, variant) = self.compile(&mut entry, &region, compiler)?;
        entry.close(variant)?;
        Ok(status)
    }

    /// What asks the compiler to tag this job's objects.
    pub fn tag_request(&self) -> String {
        tag::request(files::owner(&self.ticket.root), self.result.tweak)
    }

    fn variables<I: Invocation>(&self, stage_to_save: Option<&str>) -> Variables {
        let bitcode = stage_to_save.map(|_| self.bitcode(recompile::ID));
        let snapshots = self.change().and_then(|change| change.snapshots.as_ref());
        vec![
            (env::REGION, Some(self.ticket.region.clone().into())),
            (env::JOB, Some(self.result.job.to_string().into())),
            (
                env::MODULE,
                I::NAMES_MODULE.then(|| self.result.name.clone().into()),
            ),
            (env::TAG, Some(self.tag_request().into())),
            (ROOT, Some(self.ticket.root.clone().into())),
            (SAVE_BITCODE, bitcode.map(Into::into)),
            (SAVE_STAGE, stage_to_save.map(Into::into)),
            (SNAPSHOTS, snapshots.map(|it| it.folder.clone().into())),
            (
                SNAPSHOT_MODULE,
                snapshots.map(|it| it.module.to_string().into()),
            ),
            (
                SNAPSHOT_ACTION,
                snapshots.and_then(|it| Some(it.action.clone()?.into())),
            ),
        ]
    }

    fn serve(&mut self, entry: &CacheEntry, region: &Region) -> Result<bool> {
        let Some(outputs) = &self.job.outputs else {
            return Ok(false);
        };
        match entry.index.find(|modules| self.wanted(modules, region))? {
            Some(variant) if entry.serve(variant, outputs)? => {
                variant.describe(&mut self.result, outputs);
                self.result.stored = outputs.clone();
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

    fn compile<I: Invocation>(
        &mut self,
        entry: &mut CacheEntry,
        region: &Region,
        compiler: &mut I,
    ) -> Result<(ExitStatus, Option<Variant>)> {
        // The coordinator must not run outside a sandbox what the build runs inside one.
        let may_recompile =
            self.ticket.use_store && !self.result.sandboxed && self.job.outputs.is_some();
        let replay = compiler.replay_command().filter(|_| may_recompile);
        let stage = self
            .stage_to_save(entry, region)?
            .filter(|_| replay.is_some());
        // Whatever is there afterwards is then this compile's.
        let old = stage.and_then(|stage| entry.index.origins.remove(&Stage::named(stage)));
        for saved in old.iter().flat_map(|origin| &origin.saved) {
            files::if_present(fs_err::remove_file(self.bitcode(saved.info.id)))?;
        }

        let started = SystemTime::now();
        let status = compiler.compile(&self.variables::<I>(stage), &JobChange::default())?;
        self.result.exact = true;
        self.save_records(region, compiler)?;
        entry.index.inputs = compiler.inputs(started);
        let mut shared = None;
        if let (Some(replay), Some(stage)) = (replay, stage)
            && let Some(new) = SavedBitcode::of(self, &replay, stage, status.success())
        {
            self.result.unsteady |=
                old.is_some_and(|old| old.upstream == new.upstream && old.saved != new.saved);
            // A real thin link ties the units' objects to each other.
            shared = (!new.is_early()).then(|| new.hash());
            entry.index.origins.insert(Stage::named(stage), new);
        }
        let variant = match status.success() {
            true => self.store_variant(entry, region, shared)?,
            false => None,
        };
        Ok((status, variant))
    }

    /// What the front end made, at first. rustc's second stage is saved once that is being searched.
    fn stage_to_save(&self, entry: &CacheEntry, region: &Region) -> Result<Option<&'static str>> {
        let earlier = entry.index.variants.first();
        let mut thin = earlier.map_or_default(|variant| variant.modules.clone());
        thin.retain(|module| module.info.stage == THIN_LTO);
        Ok(match thin.is_empty() {
            true => Some(COMPILE),
            false => (!self.wanted(&thin, region)?.all_off).then_some(THIN_LTO),
        })
    }

    fn bitcode(&self, module: impl Display) -> PathBuf {
        CacheEntry::bitcode(&self.folder, self.result.command, module)
    }

    fn save_records(&mut self, region: &Region, compiler: &mut impl Invocation) -> Result<()> {
        let records = compiler.records(region.records_of(self.result.job)?);
        let records = crate::compilers::of(self.job.tool).join_parts(records);
        self.result.modules = self.folder.save_records(records)?;
        Ok(())
    }

    fn store_variant(
        &mut self,
        entry: &CacheEntry,
        region: &Region,
        origin: Option<u64>,
    ) -> Result<Option<Variant>> {
        let modules = &self.result.modules;
        let is_storable = |outputs: &&Vec<PathBuf>| {
            !modules.is_empty() && outputs.iter().all(|path| files::is_regular(path))
        };
        let Some(outputs) = self.job.outputs.as_ref().filter(is_storable) else {
            return Ok(None);
        };
        let wanted = self.wanted(modules, region)?;
        let variant = Variant {
            modules: modules.clone(),
            files: entry.copy_in(outputs)?,
            exact: self.result.exact,
            uniform: wanted.all_on || wanted.all_off,
            origin,
        };
        self.result.outputs = Some(files::hash(&variant.files));
        self.result.stored = outputs.clone();
        Ok(Some(variant))
    }
}
