//! What the coordinator tells the launchers of one build, beside the plan.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::{plan::Plan, region::Region};

use crate::model::{Fidelity, Tweak};
use crate::{attach, files, folder::Folder, toolchain::cache};

/// How soon a job notices that its build is over.
const POLL: Duration = Duration::from_millis(250);

/// The settings of one build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildTicket {
    /// Numbers the build. Its region carries the same number.
    pub build: u64,
    /// The folder that module names are relative to.
    pub root: PathBuf,
    /// The region, which holds the plan.
    pub region: PathBuf,
    /// The coordinator's cache, for jobs that have lost the variables that locate it.
    pub cache: PathBuf,
    /// Which stored variants may be served.
    pub fidelity: Fidelity,
    /// Whether the store is used at all.
    pub use_store: bool,
    /// Whether a coordinator holds the folder's lock for as long as the build is open.
    pub attended: bool,
    /// What an experiment changes.
    pub tweak: Option<Tweak>,
}

impl BuildTicket {
    /// The session that this process is attached to, unless it has ended. The process then uses
    /// that session's cache.
    pub fn current() -> Result<Option<(Folder, Self)>> {
        let Some(path) = std::env::var_os(attach::SESSION) else {
            return Ok(None);
        };
        let folder = Folder::new(path.as_ref())?;
        let ticket = Self::of(&folder)?.inspect(|ticket| ticket.choose_cache(&folder));
        Ok(ticket.map(|ticket| (folder, ticket)))
    }

    /// Uses the coordinator's plugins, since a build may change `HOME`. Where a sandbox hides them or
    /// makes them read-only, what is missing is built once for the search.
    pub(super) fn choose_cache(&self, folder: &Folder) {
        match files::is_writable(&self.cache) {
            true => cache::choose(self.cache.clone(), None),
            false => cache::choose(folder.work().join("cache"), Some(self.cache.clone())),
        }
    }

    /// The ticket in `folder`. One that a killed coordinator left must not reach later builds.
    pub fn of(folder: &Folder) -> Result<Option<Self>> {
        let abandoned =
            || std::fs::File::open(folder.lock()).is_ok_and(|lock| lock.try_lock_shared().is_ok());
        Ok(files::load::<Self>(&folder.ticket())?
            .filter(|ticket| !(ticket.attended && abandoned())))
    }

    /// When the build began, by the clock that stamps files. Some file systems cannot say.
    pub(super) fn began(&self, folder: &Folder) -> Option<SystemTime> {
        folder.results(self.build).metadata().ok()?.created().ok()
    }

    /// Ends this job once its build is over. The coordinator's signals do not reach one that runs
    /// in a session of its own, as under sccache's server.
    pub(super) fn end_with_build(&self, folder: &Folder) {
        let (folder, build) = (folder.clone(), self.build);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(POLL);
                if Self::of(&folder).is_ok_and(|now| now.is_none_or(|now| now.build != build)) {
                    // The compiler that the hook paused dies with us.
                    std::process::exit(2);
                }
            }
        });
    }

    /// Where a sandbox hides the region, changes to one with the same plan that all such jobs
    /// share. Says whether it did.
    pub(super) fn use_spare_region_if_hidden(&mut self, folder: &Folder) -> Result<bool> {
        if files::is_writable(&self.region) {
            return Ok(false);
        }
        self.region = folder.spare_region(self.build);
        let lock = fs_err::File::open(folder.results(self.build))?;
        lock.file().lock()?;
        if !self.region.exists() {
            let plan = Plan::decode(&fs_err::read(folder.plan())?)?;
            Region::create(&self.region, self.build, &plan)?;
        }
        Ok(true)
    }
}
