//! What the coordinator tells the launchers of one build, beside the plan.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, ModuleId};

use crate::{attach, files, folder::Folder};

/// The terms of one build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    /// Numbers the build. Its region carries the same number.
    pub build: u64,
    /// The folder that module names are relative to.
    pub root: PathBuf,
    /// The region, which holds the plan.
    pub region: PathBuf,
    /// Whether modules that are optimised at all must come from the user's real command.
    pub exact: bool,
    /// Whether a coordinator holds the folder's lock for as long as the ticket is good.
    pub attended: bool,
    /// A change to one job.
    pub tweak: Option<Tweak>,
}

/// Makes one job compile differently, once. What it makes is never stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tweak {
    /// The job.
    pub job: JobId,
    /// Flags to add to its command.
    pub flags: Vec<String>,
    /// A module whose IR is to be written out, and the folder for it.
    pub snapshots: Option<(ModuleId, PathBuf)>,
}

impl Ticket {
    /// The session that this process is attached to, unless it has ended.
    pub fn current() -> Result<Option<(Folder, Self)>> {
        let Some(path) = std::env::var_os(attach::SESSION) else {
            return Ok(None);
        };
        let folder = Folder::new(path.as_ref())?;
        Ok(Self::of(&folder)?.map(|ticket| (folder, ticket)))
    }

    /// The ticket in `folder`. One that a killed coordinator left must not reach later builds.
    pub fn of(folder: &Folder) -> Result<Option<Self>> {
        let abandoned =
            || std::fs::File::open(folder.lock()).is_ok_and(|lock| lock.try_lock_shared().is_ok());
        Ok(files::load::<Self>(&folder.ticket())?
            .filter(|ticket| !(ticket.attended && abandoned())))
    }
}
