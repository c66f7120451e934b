//! Swaps objects inside static libraries too. `ar` and `ranlib` each load every linker plugin that
//! is installed, and so often take longer than the link.
//!
//! A library that is rewritten is newer than its objects, so the build tool leaves it alone.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use shmbisect_client::JobId;

use crate::session::tree::{JobState, Jobs};
use crate::{archive, files};

/// The jobs' objects, by the name that a library would give them.
pub struct Objects<'t>(HashMap<&'t OsStr, Vec<(JobId, &'t Path)>>);

impl<'t> Objects<'t> {
    pub fn of(jobs: impl Iterator<Item = &'t JobState>) -> Self {
        let mut objects = HashMap::<_, Vec<_>>::new();
        for job in jobs {
            for path in &job.receipt.triggers {
                let name = path.file_name().unwrap_or_default();
                let object = (job.receipt.job, path.as_path());
                objects.entry(name).or_default().push(object);
            }
        }
        Self(objects)
    }

    /// The jobs of a library's members, if each is a plain copy of just one job's object.
    pub fn jobs_in(&self, library: &Path) -> Option<Jobs> {
        // Programs can be far larger, and are not worth reading.
        let is_library = library.extension().is_some_and(|end| end == "a");
        let bytes = is_library.then(|| std::fs::read(library).ok())??;
        let members = archive::members(&bytes).ok()?;
        let job = |&(name, data): &archive::Member| {
            let named = self.0.get(OsStr::new(name))?.iter();
            let mut same = named.filter(|(_, path)| std::fs::read(path).is_ok_and(|b| b == data));
            Some(same.next().filter(|_| same.next().is_none())?.0)
        };
        members.iter().map(job).collect()
    }

    /// Gives a library these objects as they are now. Fails if a name does not say which member.
    pub fn put_in(&self, library: &Path) -> Result<()> {
        let bytes = fs_err::read(library)?;
        let mut members = archive::members(&bytes)?;
        let mut fresh = HashMap::new();
        for (place, &(name, _)) in members.iter().enumerate() {
            if let Some(objects) = self.0.get(OsStr::new(name)) {
                let twin = fresh.insert(name, (place, fs_err::read(objects[0].1)?));
                ensure!(twin.is_none(), "two members have one name");
            }
        }
        ensure!(fresh.len() == self.0.len(), "a member is gone");
        for (place, data) in fresh.values() {
            members[*place].1 = data;
        }
        let mode = fs_err::metadata(library)?.permissions().mode();
        files::replace(library, &archive::write(&members)?, mode)
    }
}
