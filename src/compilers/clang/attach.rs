//! Makes every clang read a configuration file that loads the hook.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use shmbisect_client::llvm::PLUGIN_FILE;

use crate::attach::{Environment, Hooks, restore, user_value};
use crate::compilers::linker;
use crate::files;
use crate::toolchain::bundle;

/// Names the executable that the hook becomes.
const LAUNCHER: &str = "SHMBISECT_LAUNCHER";
/// That executable is a link with this name, since valgrind and emulators overwrite `argv[0]`.
pub const HOOK_NAME: &str = "shmbisect-hook";
/// Where clang lists the files that it included. The hook opens it.
pub const INCLUDES: &str = "/proc/self/fd/251";
/// The options that make it do so, in the file that follows them.
pub const LIST_INCLUDES: [&str; 3] = ["-Xclang", "-dependency-dot", "-Xclang"];

/// Holds edits that clang's driver makes to its own command line.
pub const OVERRIDE: &str = "CCC_OVERRIDE_OPTIONS";

pub fn attach(hooks: &Hooks, environment: &mut Environment) -> Result<()> {
    let hook = bundle::HOOK.unpack()?;
    // Unlike `-B`, this holds whatever `-fuse-ld` says, and leaves `-print-prog-name` alone.
    let linker = format!("--ld-path={}", text(&hooks.path().join(linker::HOOK_NAME))?);
    let options = [
        &format!("-fplugin={}", text(&hook)?),
        &format!("-fpass-plugin={PLUGIN_FILE}"),
        "-fno-crash-diagnostics",
        &linker,
    ];
    let quoted = |option: &&str| {
        let escaped = option.replace('\\', "\\\\").replace('"', "\\\"");
        format!("\"{escaped}\"\n")
    };
    let lines: String = options
        .iter()
        .chain(&LIST_INCLUDES)
        .chain([&INCLUDES])
        .map(quoted)
        .collect();
    let config = hooks.path().join("clang.cfg");
    files::replace(&config, lines.as_bytes(), 0o600)?;

    let user = user_value(OVERRIDE).unwrap_or_default();
    // `#` silences clang's echo of the edits, and each `^` puts a word first. The last edit replaces
    // the build's own `--ld-path`, which would win over the configuration file's.
    let edits = format!(
        "# ^{} ^--config {} s/^--ld-path=.*/{linker}/",
        config.display(),
        user.to_string_lossy().trim_start_matches('#')
    );
    environment
        .set(LAUNCHER, hooks.link(HOOK_NAME)?)
        .set(OVERRIDE, edits)
        .save(OVERRIDE, user);
    Ok(())
}

/// Keeps a clang that the launcher starts from loading the hook again.
pub fn unhook(command: &mut Command) -> &mut Command {
    restore(OVERRIDE, command)
}

fn text(path: &Path) -> Result<&str> {
    path.to_str()
        .with_context(|| format!("the path {} is not UTF-8", path.display()))
}
