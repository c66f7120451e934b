//! Finds the real rustc, and the plugin to preload into it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::compilers::{Plugin, llvm};
use crate::toolchain::{cache, output, resolve, unattached};

/// A rustc that can be attached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installation {
    /// The compiler itself. rustup's proxy has no LLVM for a preloaded plugin to bind to.
    pub program: PathBuf,
    /// What to put in its `LD_PRELOAD`.
    pub plugin: Plugin,
}

/// The compiler that `rustc` stands for here and now, and its plugin.
pub fn find(rustc: &Path) -> Result<Installation> {
    let program = real(rustc)?;
    let banner = cache::fact("version", &program, || {
        output(unattached(&program).arg("-vV"))
    })?;
    let major =
        llvm::major(&banner).with_context(|| format!("{} does not use LLVM", program.display()))?;
    let plugin = llvm::plugin_for_version(&program, major)?;
    ensure!(
        !plugin.path.to_string_lossy().contains([' ', ':']),
        "LD_PRELOAD cannot name {}: set XDG_CACHE_HOME to a path with no space or colon",
        plugin.path.display()
    );
    Ok(Installation { program, plugin })
}

fn real(rustc: &Path) -> Result<PathBuf> {
    let found = resolve(rustc)?;
    let in_sysroot = |prefix: &Path| prefix.join("lib/rustlib").is_dir();
    if found.ends_with("bin/rustc") && found.ancestors().nth(2).is_some_and(in_sysroot) {
        return Ok(found);
    }
    // A proxy's answer depends on the folder and the environment, so it is not remembered.
    let sysroot = output(unattached(rustc).args(["--print", "sysroot"]))?;
    resolve(&Path::new(sysroot.trim_end()).join("bin/rustc"))
}
