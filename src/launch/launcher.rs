//! What the launcher does for a job of any tool: serve a stored variant, resume from saved
//! bitcode, or compile; then leave a receipt.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use shmbisect_client::llvm::env::{ROOT, SAVE_BITCODE, SNAPSHOT_MODULE, SNAPSHOTS};

use shmbisect_client::{Record, env, region::Region};

use super::store::{FrontEnd, Shelf, Variant, Wanted};
use super::{End, Inputs, Job, ModuleState, Receipt, Ticket, Tool, Tweak};
use crate::files::{self, hash_file};
use crate::folder::Folder;

/// A quicker front end than this is simply run again.
const WORTH_SAVING_SECONDS: f64 = 0.01;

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

    /// Makes the first output from the front end's saved module, if the tool can.
    fn resume(&mut self, _variables: &Variables, _bitcode: &Path) -> Result<bool> {
        Ok(false)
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
    pub receipt: Receipt,
}

impl Launch {
    /// Notes that the job has begun, before it can touch the tree. `command` is all of its command
    /// line that is the same in every build.
    pub fn begin(folder: Folder, mut ticket: Ticket, job: Job, command: &[String]) -> Result<Self> {
        ticket.end_with_build(&folder);
        let walled_in = ticket.move_region_within_reach(&folder)?;
        let (id, flags_changed) = job.identify(&folder, &ticket.root, ticket.build)?;
        let compiler = files::hash(&files::stamp(&job.program));
        let receipt = Receipt {
            job: id,
            tool: Some(job.tool),
            name: job.name(&ticket.root),
            triggers: job.triggers.clone(),
            compiler,
            command: files::hash(&(id, compiler, command)),
            tweaked: ticket.tweak.as_ref().is_some_and(|tweak| tweak.job == id),
            unsteady: flags_changed,
            walled_in,
            ..Receipt::default()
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
        let status = compiler.and_then(|mut compiler| self.produce(&mut compiler));
        self.receipt.end = match &status {
            Ok(status) if status.success() => End::Done,
            Ok(status) if status.signal().is_some() => End::Crashed,
            Ok(_) => End::Failed,
            Err(error) => End::Refused(format!("{error:#}")),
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
        self.ticket.tweak.as_ref().filter(|_| self.receipt.tweaked)
    }

    fn produce(&mut self, compiler: &mut impl Compiler) -> Result<ExitStatus> {
        let region = Region::open(&self.ticket.region)?;
        ensure!(
            region.trial() == self.ticket.build,
            "{} outlived the build that started it",
            self.receipt.name
        );
        let mut shelf = Shelf::open(self.folder.shelf(self.receipt.command))?;

        if let Some(tweak) = self.tweak() {
            let status = compiler.compile(&self.variables(None), &tweak.flags)?;
            self.collect(&region, compiler)?;
            return Ok(status);
        }
        if self.serve(&shelf, &region)? {
            return Ok(ExitStatus::default());
        }
        let status = if self.resume(&shelf, &region, compiler)? {
            ExitStatus::default()
        } else {
            self.compile(&mut shelf, compiler)?
        };
        self.collect(&region, compiler)?;
        let variant = if status.success() {
            self.keep(&shelf, &region)?
        } else {
            None
        };
        shelf.close(variant)?;
        Ok(status)
    }

    fn variables(&self, bitcode: Option<PathBuf>) -> Variables {
        let snapshots = self.tweak().and_then(|tweak| tweak.snapshots.as_ref());
        vec![
            (env::REGION, Some(self.ticket.region.clone().into())),
            (env::JOB, Some(self.receipt.job.to_string().into())),
            (
                env::MODULE,
                (self.job.tool != Tool::Rustc).then(|| self.receipt.name.clone().into()),
            ),
            (ROOT, Some(self.ticket.root.clone().into())),
            (SAVE_BITCODE, bitcode.map(Into::into)),
            (SNAPSHOTS, snapshots.map(|(_, folder)| folder.into())),
            (
                SNAPSHOT_MODULE,
                snapshots.map(|(module, _)| module.to_string().into()),
            ),
        ]
    }

    fn serve(&mut self, shelf: &Shelf, region: &Region) -> Result<bool> {
        let Some(outputs) = &self.job.outputs else {
            return Ok(false);
        };
        match shelf.find(|modules| self.wanted(modules, region))? {
            Some(variant) if shelf.serve(variant, outputs)? => {
                self.receipt.serve(variant);
                self.receipt.stored = outputs.clone();
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn wanted(&self, modules: &[ModuleState], region: &Region) -> Result<Wanted> {
        Wanted::of(modules, self.ticket.exact, |module| {
            Ok(region.module_plan(module)?)
        })
    }

    fn resume(&self, shelf: &Shelf, region: &Region, compiler: &mut impl Compiler) -> Result<bool> {
        let (Some(front_end), Some(earlier), Some(outputs)) = (
            shelf.front_end(),
            shelf.variants().first(),
            &self.job.outputs,
        ) else {
            return Ok(false);
        };
        let wanted = self.wanted(&earlier.modules, region)?;
        // Confirming a resumed compile takes a real one, which a small saving does not pay for.
        let pays = front_end.seconds > WORTH_SAVING_SECONDS
            && (wanted.all_off || front_end.seconds > front_end.rest_seconds / 5.0);
        Ok(pays
            && !wanted.exact
            && hash_file(&shelf.bitcode()) == Some(front_end.hash)
            // The other outputs come from the front end, and are the same in every variant.
            && shelf.serve(earlier, outputs)?
            && compiler.resume(&self.variables(None), &shelf.bitcode())?)
    }

    fn compile(&mut self, shelf: &mut Shelf, compiler: &mut impl Compiler) -> Result<ExitStatus> {
        let started = SystemTime::now();
        let bitcode = (self.job.tool == Tool::Clang).then(|| shelf.bitcode());
        let status = compiler.compile(&self.variables(bitcode), &[])?;
        let front_end = front_end(&shelf.bitcode(), started);
        if let (Some(old), Some(new)) = (shelf.front_end(), front_end) {
            self.receipt.unsteady |= old.hash != new.hash;
        }
        shelf.set_origin(compiler.inputs(started), front_end);
        self.receipt.exact = true;
        Ok(status)
    }

    fn collect(&mut self, region: &Region, compiler: &mut impl Compiler) -> Result<()> {
        let records = match compiler.records_from_afar() {
            Some(records) => records,
            None => region.records_of(self.receipt.job)?,
        };
        self.receipt.modules = ModuleState::save_all(records, &self.folder)?;
        Ok(())
    }

    fn keep(&mut self, shelf: &Shelf, region: &Region) -> Result<Option<Variant>> {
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
        };
        self.receipt.outputs = Some(files::hash(&variant.files));
        self.receipt.stored = outputs.clone();
        Ok(Some(variant))
    }
}

/// The plugin writes the bitcode as the front end finishes, so the file's time divides the compile.
fn front_end(bitcode: &Path, started: SystemTime) -> Option<FrontEnd> {
    let written = bitcode.metadata().ok()?.modified().ok()?;
    Some(FrontEnd {
        hash: hash_file(bitcode)?,
        seconds: written
            .duration_since(started)
            .unwrap_or_default()
            .as_secs_f64(),
        rest_seconds: written.elapsed().unwrap_or_default().as_secs_f64(),
    })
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
