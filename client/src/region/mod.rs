//! Region files: making, opening and reading them. This is the coordinator's side.

pub(crate) mod codec;
pub(crate) mod mapping;
mod place;
mod records;

use std::{
    fs::{self, File, Metadata},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    process,
    sync::Arc,
};

use nix::unistd::geteuid;
use shmbisect_layout::{self as layout, Notice};

pub use place::Place;

use crate::{
    Error, JobId, ModuleInfo, Problem, Record, error,
    plan::{ModulePlan, Plan},
};
use mapping::Mapping;

/// The shared memory of one trial: its plan, and what each compilation did.
#[derive(Debug)]
pub struct Region {
    pub(crate) mapping: Arc<Mapping>,
    file: File,
    trial: u64,
}

impl Region {
    /// Makes a fresh, private region and renames it over `path`. Clients of the region that was
    /// there keep their own, so one that outlives its trial cannot spoil the next.
    pub fn create(path: impl AsRef<Path>, trial: u64, plan: &Plan) -> Result<Self, Error> {
        let path = path.as_ref();
        let draft = path.with_added_extension(format!("{}.new", process::id()));
        error::at(path, || {
            let file = File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&draft)?;
            let publish = || {
                let mapping = Mapping::format(&file, path, trial)?;
                layout::post(&mapping, Notice::Plan, &plan.encode())?;
                fs::rename(&draft, path)?;
                Ok(Arc::new(mapping))
            };
            let mapping = publish().inspect_err(|_: &Problem| drop(fs::remove_file(&draft)))?;
            Ok(Self {
                mapping,
                file,
                trial,
            })
        })
    }

    /// Opens the region at `path`, which must be whole and private to this user.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        error::at(path, || {
            let file = File::options().read(true).write(true).open(path)?;
            check_file(&file)?;
            let mapping = Mapping::new(&file, path)?;
            check_version(&mapping)?;
            let trial = layout::trial(&mapping)?;
            Ok(Self {
                mapping: Arc::new(mapping),
                file,
                trial,
            })
        })
    }

    /// The number that the region was made with.
    pub fn trial(&self) -> u64 {
        self.trial
    }

    /// The whole plan.
    pub fn plan(&self) -> Result<Plan, Error> {
        self.read(|mapping| Plan::decode(&checked_plan(mapping)?).map_err(|_| Problem::Damaged))
    }

    /// The part of the plan that `module` obeys. The cost does not depend on other modules' rules.
    pub fn module_plan(&self, module: &ModuleInfo) -> Result<ModulePlan, Error> {
        self.read(|mapping| module_plan(mapping, module))
    }

    /// One record for each compilation, by job and then in the order they were opened. A job's
    /// free-form keys are one record, in sorted order.
    ///
    /// An error means that the trial is void.
    pub fn records(&self) -> Result<Vec<Record>, Error> {
        self.read(|mapping| {
            checked_plan(mapping)?;
            records::copy(mapping, &layout::compilations(mapping)?)
        })
    }

    /// The records of one job. Apart from checking the plan, the cost does not depend on other jobs.
    ///
    /// An error means that the trial is void.
    pub fn records_of(&self, job: JobId) -> Result<Vec<Record>, Error> {
        self.read(|mapping| {
            // A client reads only its own part of the plan, so it cannot verify the checksum.
            checked_plan(mapping)?;
            records::copy(mapping, &layout::compilations_of(mapping, job.0)?)
        })
    }

    /// Runs `work` if the region is still sound. The file may have changed since it was opened.
    fn read<T>(&self, work: impl FnOnce(&Mapping) -> Result<T, Problem>) -> Result<T, Error> {
        let mapping = &*self.mapping;
        mapping.blame(|| {
            check_file(&self.file)?;
            check_version(mapping)?;
            layout::health(mapping)?;
            if let Some(complaint) = layout::notice(mapping, Notice::Complaint)? {
                return Err(Problem::Complaint(codec::text(complaint.read(mapping)?)?));
            }
            work(mapping)
        })
    }
}

pub(crate) fn module_plan(mapping: &Mapping, module: &ModuleInfo) -> Result<ModulePlan, Problem> {
    ModulePlan::decode(mapping.plan_bytes()?, module).map_err(|_| Problem::Damaged)
}

fn checked_plan(mapping: &Mapping) -> Result<Vec<u8>, Problem> {
    let plan = layout::notice(mapping, Notice::Plan)?.ok_or(Problem::Damaged)?;
    Ok(plan.read(mapping)?)
}

fn check_file(file: &File) -> Result<(), Problem> {
    let metadata = file.metadata()?;
    if metadata.len() != mapping::SIZE {
        return Err(Problem::NotARegion);
    }
    check_private(&metadata, geteuid().as_raw())
}

fn check_private(metadata: &Metadata, user: u32) -> Result<(), Problem> {
    if metadata.uid() != user {
        return Err(Problem::Owner(metadata.uid()));
    }
    if metadata.mode() & 0o077 != 0 {
        return Err(Problem::NotPrivate(metadata.mode() & 0o777));
    }
    Ok(())
}

fn check_version(mapping: &Mapping) -> Result<(), Problem> {
    match layout::version(mapping) {
        Some(layout::VERSION) => Ok(()),
        Some(other) => Err(Problem::Version(other)),
        None => Err(Problem::NotARegion),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_users_file_is_refused() {
        let metadata = tempfile::tempfile().unwrap().metadata().unwrap();
        let refusal = check_private(&metadata, metadata.uid() + 1);
        assert!(matches!(refusal, Err(Problem::Owner(owner)) if owner == metadata.uid()));
    }
}
