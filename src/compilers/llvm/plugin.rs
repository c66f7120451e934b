//! Builds the LLVM plugin on first use, once for each installation of LLVM.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use shmbisect_client::llvm::PLUGIN_FILE;

use super::installation::{self, Headers};
use crate::compilers::Plugin;
use crate::toolchain::{bundle, resolve};

/// Makes every LLVM do without the plugin, if it is not empty.
const NO_PLUGIN: &str = "SHMBISECT_NO_PLUGIN";

/// The plugin for a clang, lld, opt or llc. Once it is built, this starts no process.
pub fn plugin_for(tool: &Path) -> Result<Plugin> {
    let tool = resolve(tool)?;
    plugin_for_version(&tool, installation::version(&tool)?)
}

/// The plugin for one major version of LLVM. It serves clang, lld, opt, llc and rustc alike.
pub fn plugin_for_version(tool: &Path, major: u32) -> Result<Plugin> {
    first_that_passes(tool, major, |_| Ok(()))
}

/// The first plugin for a tool that passes a `check`. `tool` is its real path.
pub fn plugin_that_passes(tool: &Path, check: impl Fn(&Path) -> Result<()>) -> Result<Plugin> {
    first_that_passes(tool, installation::version(tool)?, check)
}

fn first_that_passes(
    tool: &Path,
    major: u32,
    check: impl Fn(&Path) -> Result<()>,
) -> Result<Plugin> {
    ensure!(
        std::env::var_os(NO_PLUGIN).is_none_or(|value| value.is_empty()),
        "{NO_PLUGIN} is set. Unset it to use the plugin"
    );
    if let Some(path) = prebuilt(major).filter(|path| check(path).is_ok()) {
        return Ok(Plugin { path, major });
    }
    let headers = Headers::find(tool, major)?;
    let path =
        build(&headers).with_context(|| format!("cannot build the plugin for LLVM {major}"))?;
    check(&path).with_context(|| {
        format!(
            "the plugin does not work in {}. If the headers in {} are not those that it was built \
             from, put those in DIR/include and set SHMBISECT_LLVM_PREFIX=DIR",
            tool.display(),
            headers.folders[0].display()
        )
    })?;
    Ok(Plugin { path, major })
}

/// The plugin that came with the executable, as in the release archive.
fn prebuilt(llvm: u32) -> Option<PathBuf> {
    let executable = std::env::current_exe().ok()?;
    let path = prebuilt_plugin(executable.ancestors().nth(2)?, llvm);
    path.is_file().then_some(path)
}

/// Where an installation keeps its plugin for one major version.
pub fn prebuilt_plugin(prefix: &Path, llvm: u32) -> PathBuf {
    prefix.join(format!("lib/shmbisect/llvm-{llvm}/{PLUGIN_FILE}"))
}

/// The plugin names no LLVM library: it takes LLVM from whichever tool loads it.
fn build(headers: &Headers) -> Result<PathBuf> {
    let compile = |scratch: &Path, object: &Path| {
        headers.compile(|command| {
            command
                .current_dir(scratch)
                .args(["-c", "-std=c++17", "-O2", "-DNDEBUG", "-fPIC"])
                .args(["-fno-rtti", "-fno-exceptions", "-ffunction-sections"])
                .args(["-fvisibility-inlines-hidden", "plugin.cpp"])
                .args(headers.folders.iter().flat_map(|it| [Path::new("-I"), it]))
                .args([Path::new("-o"), object])
        })
    };
    let link = |scratch: &Path, args: &[&OsStr]| {
        headers.compile(|command| {
            command
                .current_dir(scratch)
                .args(args)
                .arg(format!("-Wl,-soname,{PLUGIN_FILE}"))
                // LLVM keeps pointers into the plugin until the process ends.
                .arg("-Wl,-z,nodelete")
        })
    };
    bundle::build_plugin(PLUGIN_FILE, bundle::PLUGIN, headers, compile, link)
}
