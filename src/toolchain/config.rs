//! `shmbisect config`: where the header, the libraries and the plugins are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};

use super::bundle;
use crate::compilers;

/// What Rust's standard library needs of the system, where glibc keeps them apart.
const SYSTEM_LIBRARIES: [&str; 3] = ["-lpthread", "-ldl", "-lm"];

/// The options of `shmbisect config`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
#[command(group = ArgGroup::new("wanted").required(true).multiple(true))]
pub struct ConfigOptions {
    /// The flags that find shmbisect.h
    #[arg(long, group = "wanted")]
    cflags: bool,
    /// The flags that link the C library, statically
    #[arg(long, group = "wanted")]
    libs: bool,
    /// With --libs, link the shared library
    #[arg(long, requires = "libs")]
    shared: bool,
    /// The path of the plugin for a clang, ld.lld, opt, llc, gcc or rustc, built if need be
    #[arg(long, value_name = "TOOL", group = "wanted", conflicts_with_all = ["cflags", "libs"])]
    plugin: Option<PathBuf>,
}

impl ConfigOptions {
    /// The line to print: a bare path, or flags that are quoted where a shell would need that.
    pub fn line(&self) -> Result<String> {
        if let Some(tool) = &self.plugin {
            let plugin = compilers::named(tool).plugin(tool)?;
            return Ok(plugin.path.display().to_string());
        }
        let mut flags = Vec::new();
        if self.cflags {
            flags.push(format!("-I{}", folder(&bundle::HEADER.unpack()?)?));
        }
        if self.shared {
            let folder = folder(&bundle::SHARED_LIBRARY.unpack()?)?;
            flags.extend([
                format!("-L{folder}"),
                format!("-Wl,-rpath,{folder}"),
                "-lshmbisect".into(),
            ]);
        } else if self.libs {
            let folder = folder(&bundle::STATIC_LIBRARY.unpack()?)?;
            flags.extend([format!("-L{folder}"), "-lshmbisect".into()]);
            flags.extend(SYSTEM_LIBRARIES.map(String::from));
        }
        Ok(flags.join(" "))
    }
}

fn folder(file: &Path) -> Result<String> {
    let folder = file.parent().and_then(Path::to_str);
    let folder = folder.context("the cache's path is not UTF-8: set XDG_CACHE_HOME")?;
    Ok(shlex::try_quote(folder)?.into_owned())
}
