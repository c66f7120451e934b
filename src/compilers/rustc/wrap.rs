//! The way from Cargo to the real rustc, through the user's own wrappers and scripts.
//!
//! The plugin must be preloaded into rustc alone, and must see the flags that those add. So they run
//! first, and the job starts when they come to the compiler.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use cargo_config2::{Config, ResolveOptions};

use super::locate::{in_sysroot, preload};
use super::{HOOK_NAME, WRAPPER, job};
use crate::attach::Hooks;
use crate::launch::{Ancestor, BuildTicket, replace_with};
use crate::toolchain::{bundle, resolve};

/// The user's own `RUSTC_WRAPPER`. As for Cargo, an empty one overrides the configuration.
pub const USER_WRAPPER: &str = "SHMBISECT_RUSTC_WRAPPER";
/// Carries the compiler past the user's wrappers.
const COMPILER: &str = "SHMBISECT_RUSTC";
/// Tells the preloaded hook which launcher to become.
const HOOK: &str = "SHMBISECT_RUSTC_HOOK";

/// Runs as Cargo's wrapper. `args` are any workspace wrapper, then rustc and its arguments. The
/// user's wrappers are told that `hook`, the launcher's other name, is the compiler.
pub fn wrap(hook: &Path, args: &[OsString]) -> Result<ExitStatus> {
    let named = |arg: &OsString, name: &str| Path::new(arg).file_stem() == Some(name.as_ref());
    let position = args.iter().take(2).position(|arg| named(arg, "rustc"));
    let (workspace, args) = args.split_at(position.unwrap_or(0));
    let (rustc, args) = args.split_first().context("no compiler was named")?;
    // sccache cannot see plans, so it is left out.
    let user = env::var_os(USER_WRAPPER).or_else(configured_wrapper);
    let user = user.filter(|user| !user.is_empty() && !named(user, "sccache"));
    let mut wrappers = user.iter().chain(workspace);
    let Some(first) = wrappers.next() else {
        return start(rustc, args);
    };
    let mut command = Command::new(first);
    command.args(wrappers).arg(hook).args(args);
    replace_with(command.env(COMPILER, rustc))
}

/// Runs as the compiler, after a wrapper or the preloaded hook.
pub fn wrapped(args: &[OsString]) -> Result<ExitStatus> {
    let rustc = env::var_os(COMPILER).context("a rustc wrapper dropped the environment")?;
    start(&rustc, args)
}

/// The wrapper in Cargo's configuration. That depends on the folder that Cargo was started in,
/// which need not be the one in which it runs rustc. A broken configuration is for Cargo to report.
fn configured_wrapper() -> Option<OsString> {
    let variables = env::vars_os().filter(|(name, _)| name != WRAPPER);
    let options = ResolveOptions::default().env(variables);
    let config = Config::load_with_options(Ancestor::parent().cwd().ok()?, options).ok()?;
    Some(config.build.rustc_wrapper?.into())
}

fn start(rustc: &OsStr, args: &[OsString]) -> Result<ExitStatus> {
    let mut command = Command::new(rustc);
    command.args(args);
    let Some((folder, ticket)) = BuildTicket::current()? else {
        return replace_with(&mut command);
    };
    if in_sysroot(&resolve(rustc.as_ref())?) {
        return job::launch(folder, ticket, rustc, args);
    }
    command
        .env("LD_PRELOAD", preload(&bundle::RUSTC_HOOK.unpack()?)?)
        .env(HOOK, Hooks::create()?.link(HOOK_NAME)?);
    replace_with(&mut command)
}
