//! The environment that routes a build's compilers to the launcher, with no edit to the build.

pub mod distcc;
mod environment;
mod hooks;
pub mod sccache;

use std::path::Path;

use anyhow::Result;

pub use environment::{Environment, restore, user_value};
pub use hooks::{Hooks, private_folder};

use crate::{compilers, folder::Folder};

/// The output folder of the session that jobs report to.
pub const SESSION: &str = "SHMBISECT_SESSION";

/// What attaches a build to the session in `folder`.
pub fn environment(folder: &Folder, region: &Path) -> Result<Environment> {
    let mut environment = Environment::default();
    environment
        .set(shmbisect_client::env::REGION, region)
        .set(SESSION, folder.path())
        // ccache cannot see plans: it would serve stale objects, and keep miscompiled ones.
        .set("CCACHE_DISABLE", "1")
        // Icecream's workers have no hook, so its jobs are compiled on this machine.
        .set("ICECC", "disable");
    let hooks = Hooks::create()?;
    for compiler in compilers::ALL {
        compiler.attach(&hooks, &mut environment)?;
    }
    sccache::divert(&mut environment, folder)?;
    distcc::keep_local(&mut environment)?;
    Ok(environment)
}
