//! Points the build's sccache at a server that stores nothing, in place of the user's.
//!
//! sccache cannot see plans, and older releases cannot be told not to cache. Its server chooses the
//! storage as it starts, but runs each compiler in the client's environment, and so with the hook.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::Path;

use anyhow::{Context, Result};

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
    let store = super::private_folder()?.join("sccache");
    let port = port(folder, &store)?;
    environment
        .set("SCCACHE_SERVER_PORT", port.to_string())
        .set("SCCACHE_CONF", "/dev/null")
        .set("SCCACHE_DIR", store)
        .set("SCCACHE_CACHE_SIZE", "0K")
        .set("SCCACHE_IDLE_TIMEOUT", "60")
        // For a build that names a server of its own: the first stops reads, and in releases that
        // know it, the second stops writes. The others write under keys that hash the hook's
        // CCC_OVERRIDE_OPTIONS, which no ordinary build asks for.
        .set("SCCACHE_RECACHE", "1")
        .set("SCCACHE_NO_CACHE", "1");
    Ok(())
}

/// Whether a command that printed `output` failed because sccache's server did not start. Jobs that
/// all start it at once can make it so (sccache issue 340), and one of them then leaves it running.
pub fn lost_race_for_server(output: &str) -> bool {
    let mut errors = output.lines().filter(|it| it.contains("sccache: error: "));
    errors.any(|line| line.to_ascii_lowercase().contains("server startup"))
}

/// A client sends its whole environment to whoever listens. So the port is free or has our own
/// server on it, and no other user can work out which it will be.
fn port(folder: &Folder, store: &Path) -> Result<u16> {
    let path = store.with_file_name("sccache-key");
    let key = match files::load::<u64>(&path)? {
        Some(key) => key,
        None => {
            let key = RandomState::new().hash_one(());
            files::replace(&path, key.to_string().as_bytes(), 0o600)?;
            key
        }
    };
    let port = |attempt| {
        let hash = files::hash(&(key, folder.path().as_os_str(), attempt));
        (FIRST_PORT + hash % PORTS) as u16
    };
    let is_free = |port| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_or_else(
            |error| error.kind() != std::io::ErrorKind::AddrInUse,
            |_| true,
        )
    };
    let found = (0..100)
        .map(port)
        .find(|&port| is_free(port) || is_our_server(port, store));
    found.context("no loopback port is free for sccache")
}

/// Whether this user runs a server on `port` that an attached build started.
fn is_our_server(port: u16, store: &Path) -> bool {
    let port = format!("SCCACHE_SERVER_PORT={port}");
    let store = [b"SCCACHE_DIR=", store.as_os_str().as_bytes()].concat();
    let wanted = [b"SCCACHE_START_SERVER=1", port.as_bytes(), &store];
    let is_mine = |process: &Path| {
        process
            .metadata()
            .is_ok_and(|it| it.uid() == nix::unistd::geteuid().as_raw())
    };
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .map(|entry| entry.path())
        .filter(|process| is_mine(process))
        .any(|process| {
            let variables = std::fs::read(process.join("environ")).unwrap_or_default();
            wanted
                .iter()
                .all(|wanted| variables.split(|&byte| byte == 0).any(|it| it == *wanted))
        })
}
