//! The environment that routes a build's compilers to the launcher, with no edit to the build.

pub mod distcc;
mod environment;
mod sccache;

use std::env;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::getuid;
use shmbisect_client::llvm::PLUGIN_FILE;

pub use environment::Environment;

use crate::{files, folder::Folder, toolchain};

/// The executable that the hook becomes.
const LAUNCHER: &str = "SHMBISECT_LAUNCHER";
/// Its name. It is a link, since valgrind and emulators put a program's path in `argv[0]`.
pub const HOOK_NAME: &str = "shmbisect-hook";
/// The output folder of the session that jobs report to.
pub const SESSION: &str = "SHMBISECT_SESSION";
/// The `RUSTC_WRAPPER` that the user had.
pub const USER_RUSTC_WRAPPER: &str = "SHMBISECT_RUSTC_WRAPPER";
/// The name under which the launcher is Cargo's `RUSTC_WRAPPER`.
pub const RUSTC_WRAPPER_NAME: &str = "shmbisect-rustc";
/// Where clang lists the files that it included. The hook opens it.
pub const INCLUDES: &str = "/proc/self/fd/251";
/// The options that make it do so.
pub const LIST_INCLUDES: [&str; 4] = ["-Xclang", "-dependency-dot", "-Xclang", INCLUDES];

const OVERRIDE: &str = "CCC_OVERRIDE_OPTIONS";

/// What attaches a build in `root` to the session in `folder`.
pub fn environment(folder: &Folder, region: &Path, root: &Path) -> Result<Environment> {
    let hooks = hooks(&env::current_exe()?)?;
    // In a shell that is attached already, the user's own values are the ones put by.
    let user_override = env::var(environment::put_by(OVERRIDE))
        .or_else(|_| env::var(OVERRIDE))
        .unwrap_or_default();
    let user_wrapper = match env::var_os(USER_RUSTC_WRAPPER) {
        Some(wrapper) => wrapper,
        None => cargo_wrapper(root).unwrap_or_default().into(),
    };
    // `#` silences clang's echo of the edits, and each `^` puts a word first.
    let edits = format!(
        "# ^{} ^--config {}",
        hooks.join("clang.cfg").display(),
        user_override.trim_start_matches('#')
    );
    let mut environment = Environment::default();
    environment
        .set(shmbisect_client::env::REGION, region)
        .set(SESSION, folder.path())
        .set(LAUNCHER, hooks.join(HOOK_NAME))
        .set(OVERRIDE, edits.trim_end())
        .set(&environment::put_by(OVERRIDE), user_override)
        .set("RUSTC_WRAPPER", hooks.join(RUSTC_WRAPPER_NAME))
        .set(USER_RUSTC_WRAPPER, user_wrapper)
        // ccache cannot see plans: it would serve stale objects, and keep miscompiled ones.
        .set("CCACHE_DISABLE", "1");
    sccache::divert(&mut environment, folder)?;
    distcc::keep_local(&mut environment)?;
    Ok(environment)
}

/// Keeps a clang that the launcher starts from loading the hook again.
pub fn unhook(command: &mut Command) -> &mut Command {
    environment::restore(OVERRIDE, command)
}

/// The launcher, under the name by which it wraps rustc.
pub fn rustc_wrapper() -> Result<PathBuf> {
    Ok(hooks(&env::current_exe()?)?.join(RUSTC_WRAPPER_NAME))
}

/// Cargo's own choice of wrapper. A broken Cargo configuration is for Cargo to report.
fn cargo_wrapper(root: &Path) -> Option<PathBuf> {
    cargo_config2::Config::load_with_cwd(root)
        .ok()?
        .build
        .rustc_wrapper
}

/// This user's folder for what the environment names.
///
/// It is in `/tmp` because the path of clang's configuration file cannot hold a space, and outlives
/// the session because a shell may still name it.
pub fn private_folder() -> Result<PathBuf> {
    let path = PathBuf::from(format!("/tmp/shmbisect-hooks-{}", getuid()));
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)
        .with_context(|| format!("cannot make {}", path.display()))?;
    let found = fs_err::symlink_metadata(&path)?;
    ensure!(
        found.is_dir() && found.uid() == getuid().as_raw() && found.mode() & 0o022 == 0,
        "{} is not a folder that only you can write to; remove it",
        path.display()
    );
    Ok(path)
}

/// The folder with clang's configuration file and the launcher's other names.
fn hooks(launcher: &Path) -> Result<PathBuf> {
    let hook = toolchain::hook()?;
    let hooks = private_folder()?.join(format!(
        "{:016x}",
        files::hash(&(text(launcher)?, text(&hook)?))
    ));
    fs_err::create_dir_all(&hooks)?;
    let linkers = (16..=30).map(|version| format!("ld.lld-{version}"));
    for name in linkers.chain(["ld.lld", "rustc", RUSTC_WRAPPER_NAME, HOOK_NAME].map(String::from))
    {
        let link = hooks.join(name);
        // Another run may make the same link at the same moment.
        symlink(launcher, &link).or_else(|error| link.read_link().map(drop).or(Err(error)))?;
    }
    let options = [
        &format!("-fplugin={}", text(&hook)?),
        &format!("-fpass-plugin={PLUGIN_FILE}"),
        "-fno-crash-diagnostics",
        &format!("-B{}", text(&hooks)?),
    ];
    let quoted = |option: &&str| {
        format!(
            "\"{}\"\n",
            option.replace('\\', "\\\\").replace('"', "\\\"")
        )
    };
    let lines: String = options.iter().chain(&LIST_INCLUDES).map(quoted).collect();
    files::replace(&hooks.join("clang.cfg"), lines.as_bytes(), 0o600)?;
    Ok(hooks)
}

fn text(path: &Path) -> Result<&str> {
    path.to_str()
        .with_context(|| format!("the path {} is not UTF-8", path.display()))
}
