//! `shmbisect launch`: attaches one command, in a build that cleared the environment or put the
//! job in a sandbox, or whose compiler loads no hook. All that it needs of the coordinator is in the
//! output folder.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::BuildTicket;
use crate::{attach, compilers, files, folder::Folder};

/// Becomes the command in `words`, attached to the build that is open in `folder`, if one is.
pub fn attached(folder: &Folder, words: &[OsString]) -> Result<ExitStatus> {
    let (program, args) = words.split_first().context("no compiler was given")?;
    let mut command = Command::new(program);
    if let Some(ticket) = BuildTicket::of(folder)? {
        ensure!(
            ticket.root.exists() && files::is_writable(&folder.work()),
            "a sandbox must show {} at that same path, and let its jobs write to {}",
            ticket.root.display(),
            folder.path().display()
        );
        ticket.choose_cache(folder);
        let (hooks, environment) = (
            attach::Hooks::create()?,
            attach::environment(folder, &ticket.region)?,
        );
        let attached = || {
            let mut command = compilers::named(Path::new(program)).command(&hooks, program);
            environment.apply(&mut command);
            command
        };
        if let Some(status) = compilers::launch_unhooked(folder, &ticket, words, attached)? {
            return Ok(status);
        }
        command = attached();
    }
    super::replace_with(command.args(args))
}
