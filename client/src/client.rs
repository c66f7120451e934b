//! A process's attachment to a region or a plan.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    path::Path,
    process,
    sync::{Arc, OnceLock},
};

use nix::sys::memfd::{MFdFlags, memfd_create};
use shmbisect_layout::{self as layout, Fault};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    Error, JobId, Module, ModuleId, ModuleInfo, env, error,
    plan::{ModulePlan, Plan},
    region::{self, Region, mapping::Mapping},
};

/// What tells a module from all others of its job. Any part may be empty, but each must be the
/// same in every trial: use no addresses, process ids or temporary names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Descriptor<'a> {
    /// What people call it, such as a source path.
    pub name: &'a str,
    /// Where in the pipeline it is, if it is compiled in several stages.
    pub stage: &'a str,
    /// What it is compiled for.
    pub target: &'a str,
    /// Tells apart modules that agree in the rest, such as a JIT's nameless ones: an identity of
    /// the client's own, or the module's content before optimisation. Only its hash is kept.
    pub identity: &'a [u8],
}

impl Descriptor<'_> {
    /// The id that this module has in `job`.
    pub fn id(&self, job: JobId) -> ModuleId {
        let parts = [
            self.stage.as_bytes(),
            self.target.as_bytes(),
            self.name.as_bytes(),
            self.identity,
        ];
        ModuleId(
            parts
                .iter()
                .fold(job.0, |seed, part| xxh3_64_with_seed(part, seed)),
        )
    }

    /// The id and the names that this module has in `job`.
    pub fn info(&self, job: JobId) -> ModuleInfo {
        ModuleInfo {
            id: self.id(job),
            job,
            name: self.name.into(),
            stage: self.stage.into(),
            target: self.target.into(),
        }
    }
}

/// Where modules get their decisions. Most programs need only [`Module::open`].
#[derive(Debug)]
pub struct Client {
    source: PlanSource,
    job: JobId,
    /// See [`env::MODULE`].
    module_name: Option<String>,
}

#[derive(Debug)]
enum PlanSource {
    Region(Arc<Mapping>),
    Plan(Plan),
}

impl Client {
    /// A client that records in `region`, as part of `job`.
    pub fn new(region: &Region, job: JobId) -> Self {
        Self {
            source: PlanSource::Region(region.mapping.clone()),
            job,
            module_name: None,
        }
    }

    /// A client that obeys `plan` and leaves no record. It knows its job from the environment.
    pub fn with_plan(plan: Plan) -> Result<Self, Error> {
        Self::in_this_job(PlanSource::Plan(plan))
    }

    /// The client that the [environment](env) asks for, if any.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let source = match (env::get(env::REGION), env::get(env::PLAN)) {
            (Some(path), _) => PlanSource::Region(Region::open(path)?.mapping),
            (None, Some(path)) => PlanSource::Plan(Plan::load(path)?),
            (None, None) => return Ok(None),
        };
        Self::in_this_job(source).map(Some)
    }

    fn in_this_job(source: PlanSource) -> Result<Self, Error> {
        let text = |name| env::get(name).map(|value| value.to_string_lossy().into_owned());
        let job = text(env::JOB).map(|job| job.trim().parse().map_err(|_| Error::Job(job)));
        Ok(Self {
            source,
            job: job.transpose()?.unwrap_or_default(),
            module_name: text(env::MODULE),
        })
    }

    /// This process's client, from the environment as it was at the first call.
    ///
    /// A region that cannot be used gets a warning, and the process runs unattached: the
    /// coordinator will miss its record. With a plan file there is no coordinator to notice, and the
    /// plan may be what keeps a miscompile out of a product, so a bad one exits with status 2.
    pub fn global() -> Option<&'static Self> {
        static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
        CLIENT
            .get_or_init(|| Self::from_env().unwrap_or_else(give_up))
            .as_ref()
    }

    /// Starts a compilation of a module.
    pub fn open(&self, descriptor: &Descriptor) -> Result<Module, Error> {
        let name = match &self.module_name {
            Some(name) if descriptor.stage == "compile" => name,
            _ => descriptor.name,
        };
        self.open_as(
            Descriptor {
                name,
                ..*descriptor
            }
            .info(self.job),
        )
    }

    pub(crate) fn open_as(&self, info: ModuleInfo) -> Result<Module, Error> {
        match &self.source {
            PlanSource::Region(mapping) => {
                let plan = mapping.blame(|| region::module_plan(mapping, &info));
                let plan = plan.inspect_err(|_| layout::flag(&**mapping, Fault::Damaged))?;
                Module::register(mapping.clone(), info, plan)
            }
            PlanSource::Plan(plan) => {
                let plan = ModulePlan::new(plan, &info);
                Module::register(Arc::new(scratch_region()?), info, plan)
            }
        }
    }
}

/// A nameless region, in which a module under a plan file counts its instances.
fn scratch_region() -> Result<Mapping, Error> {
    let path = Path::new("in memory");
    error::at(path, || {
        let file = memfd_create("shmbisect", MFdFlags::MFD_CLOEXEC).map_err(io::Error::from)?;
        Mapping::format(&File::from(file), path, 0)
    })
}

/// Handles a failure to attach, as [`Client::global`] describes.
pub(crate) fn give_up<T>(error: Error) -> Option<T> {
    if env::get(env::REGION).is_none() {
        say(format_args!("error: {error}"));
        process::exit(2);
    }
    say(format_args!("warning: not attached: {error}"));
    None
}

/// Unlike `eprintln!`, this does not panic in a compiler whose stderr is closed.
pub(crate) fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("shmbisect: {message}\n").as_bytes());
}
