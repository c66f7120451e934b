//! Takes the dumps around actions, from a compiler whose IR is not LLVM's.

use anyhow::Result;
use shmbisect_client::{Action, ModuleInfo, dumps, plan::Plan};

use super::Lab;
use super::subject::{key_of, take_snapshots};
use crate::files;

/// The code around one action.
pub struct Dump {
    /// As the action found it.
    pub before: String,
    /// As it left it, unless the compiler died.
    pub after: Option<String>,
}

/// Compiles `module` under `plan`, for the dump of each of `actions` that has one. For more than
/// one action, all that run are dumped.
pub fn take_dumps(
    lab: &mut impl Lab,
    plan: &Plan,
    module: &ModuleInfo,
    actions: &[&Action],
) -> Result<Vec<Option<Dump>>> {
    let only = actions.first().copied().filter(|_| actions.len() == 1);
    let folder = take_snapshots(lab, plan, module, only)?;
    let read = |action: &&Action| {
        let [before, after] = dumps::paths(&folder, &key_of(action)).map(|path| {
            files::if_present(fs_err::read(path)).map(|it| it.map(String::from_utf8_lossy_owned))
        });
        let after = after?;
        Ok(before?.map(|before| Dump { before, after }))
    };
    let taken = actions.iter().map(read).collect();
    fs_err::remove_dir_all(folder)?;
    taken
}
