//! Finds the real rustc, and the plugin to preload into it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::compilers::{Plugin, llvm};
use crate::model::{Control, Fallback};
use crate::toolchain::{cache, output, resolve, unattached};

/// The first LLVM whose `-opt-bisect` takes ranges.
const RANGES_FROM: u32 = 22;

/// One copy of rustc.
pub struct RustcInstallation {
    /// The compiler itself. rustup's proxy has no LLVM for a preloaded plugin to bind to.
    pub program: PathBuf,
    /// What `rustc -vV` prints.
    pub banner: String,
    /// The major version of its LLVM.
    pub major: u32,
}

impl RustcInstallation {
    /// The compiler that `rustc` stands for here and now.
    pub fn find(rustc: &Path) -> Result<Self> {
        let program = real(rustc)?;
        let banner = cache::fact("version", &program, || {
            output(unattached(&program).arg("-vV"))
        })?;
        let major = llvm::major(&banner)
            .with_context(|| format!("{} does not use LLVM", program.display()))?;
        Ok(Self {
            program,
            banner,
            major,
        })
    }

    /// Its plugin, built if need be.
    pub fn plugin(&self) -> Result<Plugin> {
        llvm::plugin_for_version(&self.program, self.major)
    }

    /// The target that it compiles for unless it is given another.
    pub fn host(&self) -> &str {
        let mut lines = self.banner.lines();
        (lines.find_map(|line| line.strip_prefix("host: "))).unwrap_or_default()
    }

    /// What it gets in place of the plugin, which `error` kept from it.
    pub fn fallback(&self, error: &anyhow::Error) -> Fallback {
        Fallback {
            compiler: self.banner.split(" (").take(1).collect(),
            control: match self.major >= RANGES_FROM {
                true => Control::Ranges,
                false => Control::Limit,
            },
            reason: format!("{error:#}"),
        }
    }
}

/// The value of `LD_PRELOAD` that loads `library`, and then the user's own libraries.
pub fn preload(library: &Path) -> Result<OsString> {
    ensure!(
        !library.to_string_lossy().contains([' ', ':']),
        "LD_PRELOAD cannot name {}: set XDG_CACHE_HOME to a path with no space or colon",
        library.display()
    );
    let user = std::env::var_os("LD_PRELOAD").filter(|list| !list.is_empty());
    Ok(Vec::from_iter([library.into()].into_iter().chain(user)).join(":".as_ref()))
}

/// Whether a real path is the compiler itself, and not a proxy or a script that stands for it.
pub fn in_sysroot(program: &Path) -> bool {
    program.ends_with("rustc") && program.with_file_name("../lib/rustlib").is_dir()
}

fn real(rustc: &Path) -> Result<PathBuf> {
    let found = resolve(rustc)?;
    if in_sysroot(&found) {
        return Ok(found);
    }
    // A proxy's answer depends on the folder and the environment, so it is not remembered.
    let sysroot = output(unattached(rustc).args(["--print", "sysroot"]))?;
    resolve(&Path::new(sysroot.trim_end()).join("bin/rustc"))
}
