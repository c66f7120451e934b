//! Turns the build's sccache away from the user's server, to one that stores nothing.
//!
//! sccache cannot see plans, and older releases cannot be told not to cache. Its server chooses the
//! storage as it starts, but runs each compiler in the client's environment, and so with the hook.

use std::env;

use anyhow::Result;

use super::Environment;
use crate::{files, folder::Folder};

/// Below the ports that Linux gives to outgoing connections.
const FIRST_PORT: u64 = 20_000;
const PORTS: u64 = 12_000;

pub(super) fn divert(environment: &mut Environment, folder: &Folder) -> Result<()> {
    // Any of these may name a remote store, a socket or a compile farm.
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|name| name.starts_with("SCCACHE_")) {
        environment.unset(&name);
    }
    let port = FIRST_PORT + files::hash(&folder.path().as_os_str()) % PORTS;
    environment
        .set("SCCACHE_SERVER_PORT", port.to_string())
        .set("SCCACHE_CONF", "/dev/null")
        .set("SCCACHE_DIR", super::private_folder()?.join("sccache"))
        .set("SCCACHE_CACHE_SIZE", "0K")
        .set("SCCACHE_IDLE_TIMEOUT", "60")
        // For a build that names a server of its own: the first stops reads, and in releases that
        // know it, the second stops writes. The others write under keys that hash the hook's
        // CCC_OVERRIDE_OPTIONS, which no ordinary build asks for.
        .set("SCCACHE_RECACHE", "1")
        .set("SCCACHE_NO_CACHE", "1");
    Ok(())
}
