//! One copy of GCC, and the plugin that is built for it on first use.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::gcc::PLUGIN_FILE;

use super::driver::GccDriver;
use crate::toolchain::{bundle, output, unattached};

#[derive(Serialize, Deserialize)]
pub struct GccInstallation {
    pub target: String,
    pub major: u32,
    /// The plugin, or why there is none and what would give it, in sentences.
    pub plugin: Result<PathBuf, String>,
}

impl GccInstallation {
    pub fn of(driver: &GccDriver) -> Result<Self> {
        driver.remembered("installation", || {
            let (target, major) = (driver.print("-dumpmachine")?, driver.major()?);
            let plugin = headers(driver, &target, major).and_then(|headers| {
                build(driver, &headers, &target)
                    .with_context(|| format!("The plugin does not work with GCC {major}"))
            });
            Ok(Self {
                plugin: plugin.map_err(|error| format!("{error:#}")),
                target,
                major,
            })
        })
    }
}

/// The option that loads the plugin.
pub fn load(plugin: &Path) -> String {
    format!("-fplugin={}", plugin.display())
}

fn headers(driver: &GccDriver, target: &str, major: u32) -> Result<PathBuf> {
    let folder = Path::new(&driver.print("-print-file-name=plugin")?).join("include");
    let package = match target.starts_with(std::env::consts::ARCH) && target.contains("linux") {
        true => format!("gcc-{major}-plugin-dev"),
        false => format!("gcc-{major}-plugin-dev-{target}"),
    };
    ensure!(
        folder.is_absolute() && folder.join("gcc-plugin.h").is_file(),
        "GCC {major} has no plugin headers. To get them: sudo apt install {package} \
         (Fedora: gcc-plugin-devel)."
    );
    Ok(folder)
}

/// The plugin takes GCC's functions from whichever of `cc1`, `f951` and `lto1` loads it.
fn build(driver: &GccDriver, headers: &Path, target: &str) -> Result<PathBuf> {
    let version = fs_err::read(headers.join("plugin-version.h"))?;
    let compiler = || {
        let compiler =
            which::which("c++").context("it takes a C++ compiler: sudo apt install g++")?;
        anyhow::Ok(unattached(&compiler))
    };
    let compile = |scratch: &Path, object: &Path| {
        // GCC's headers need gmp.h, which a toolchain outside the system may have of its own.
        let own = driver.program.with_file_name("../include");
        output(
            compiler()?
                .current_dir(scratch)
                .args(["-c", "-std=c++14", "-O1", "-fPIC"])
                .args(["-fno-rtti", "-fno-exceptions"])
                .arg(format!("-DTARGET_TRIPLE=\"{target}\""))
                .args(["-isystem".as_ref(), headers, "-idirafter".as_ref(), &own])
                .args(["plugin.cpp".as_ref(), "-o".as_ref(), object]),
        )
        .map(drop)
    };
    let link = |scratch: &Path, args: &[&OsStr]| {
        output(
            compiler()?
                .current_dir(scratch)
                .args(args)
                .arg("-Wl,--as-needed"),
        )?;
        // A GCC that is linked statically has headers, and loads nothing.
        let sample = ["-S", "-xc", "/dev/null", "-o", "/dev/null"];
        output(
            driver
                .command()
                .arg(load(&scratch.join(PLUGIN_FILE)))
                .args(sample),
        )
        .map(drop)
    };
    bundle::build_plugin(
        PLUGIN_FILE,
        bundle::GCC_PLUGIN,
        (version, target),
        compile,
        link,
    )
}
