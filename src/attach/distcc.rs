//! Keeps the build's own distcc on this machine, so that its compiler meets the hook.
//!
//! The launcher then sends the job away with a second distcc, which has the user's settings back.
//! No name on `PATH` is replaced, so it does not matter how the build finds distcc, and a configure
//! step finds nothing of ours to record.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::environment::{Environment, restore};

const HOSTS: &str = "DISTCC_HOSTS";
/// Holds the locks that count each host's jobs. If the two distccs shared them, the first could
/// take every slot that the second waits for.
const DIR: &str = "DISTCC_DIR";
/// distcc and distccd set this for every program that they run.
const SAFEGUARD: &str = "_DISTCC_SAFEGUARD";

/// More slots than a build will ask for, so that the second distcc is the one that limits it.
const THIS_MACHINE: &str = "--localslots=288 localhost/256";

fn locks() -> Result<PathBuf> {
    Ok(super::private_folder()?.join("distcc"))
}

pub(super) fn keep_local(environment: &mut Environment) -> Result<()> {
    let locks = locks()?;
    fs_err::create_dir_all(&locks)?;
    environment
        .displace(HOSTS, THIS_MACHINE)
        .displace(DIR, locks);
    Ok(())
}

/// Whether distcc or distccd started this process.
pub fn is_caller() -> bool {
    env::var_os(SAFEGUARD).is_some()
}

/// Whether the build has put a list of hosts in place of ours.
pub fn has_own_hosts() -> bool {
    env::var_os(HOSTS).is_none_or(|hosts| hosts != THIS_MACHINE)
}

/// Whether the first distcc took its slot from the locks that the second would use.
pub fn shares_locks() -> Result<bool> {
    Ok(env::var_os(DIR) != Some(locks()?.into()))
}

/// Gives the second distcc the settings that the user meant for the first.
pub fn restore_settings(command: &mut Command) -> &mut Command {
    if !has_own_hosts() {
        restore(HOSTS, command);
    }
    restore(DIR, command).env_remove(SAFEGUARD)
}
