//! Tries a GCC's features.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use shmbisect_client::Kind;

use super::driver::GccDriver;
use super::installation::{GccInstallation, load};
use crate::toolchain::{BASICS, FeatureCheck, SampleRunner};

const SAMPLE: &str =
    "int f(int *p, int n) { int k = 4, s = 0; while (n--) s += k * *p++; return s; }";

pub fn examine(gcc: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
    let driver = GccDriver::named(gcc)?;
    let GccInstallation { major, plugin, .. } = GccInstallation::of(&driver)?;
    let mut checks = vec![("files", Ok(format!("GCC {major}, by optimisation level")))];
    let source = runner.source("sample.c", SAMPLE)?;
    match plugin {
        Err(reason) => checks.push((BASICS, Err(anyhow!(reason)))),
        Ok(plugin) => {
            let record = |flags: &[&str]| {
                let mut command = driver.command();
                command
                    .arg(&source)
                    .arg(load(&plugin))
                    .arg("-O2")
                    .args(flags);
                runner.record(&mut command, Kind::Codegen)
            };
            let entries = record(&["-S"])?.entries;
            let counted = entries.iter().any(|entry| entry.transformations > 0);
            let counters = counted.then(|| "in passes with a debug counter".to_owned());
            let lto = record(&["-flto", "-shared", "-fPIC", "-nostdlib"]);
            checks.extend([
                (
                    BASICS,
                    Ok("GIMPLE, IPA and RTL passes, and the calls of each function".into()),
                ),
                (
                    "single transformations",
                    counters.context("they take GCC 12"),
                ),
                ("LTO", lto.map(|_| "with any linker".into())),
            ]);
        }
    }
    checks.push(("attaching by environment", by_environment(&driver)));
    let reducer = which::which("cvise").context("it takes C-Vise: sudo apt install cvise");
    checks.push(("reducing", reducer.map(|_| "with C-Vise".into())));
    Ok(checks)
}

/// Says which of its programs the variable can take the place of.
fn by_environment(driver: &GccDriver) -> Result<String> {
    let mut environment = crate::attach::Environment::default();
    super::attach::attach(&crate::attach::Hooks::create()?, &mut environment)?;
    let is_hooked = |name: &str| {
        let mut command = driver.command();
        environment
            .apply(&mut command)
            .arg(format!("-print-prog-name={name}"));
        crate::toolchain::output(&mut command).map(|it| crate::attach::Hooks::holds(it.as_ref()))
    };
    const LAUNCH: &str = "put `shmbisect launch` before the compiler";
    match (is_hooked("cc1")?, is_hooked(super::attach::ASSEMBLER)?) {
        (true, _) => Ok("compiles and links".into()),
        (false, true) => Ok(format!(
            "commands with -c, each compiled twice. For speed, crashes and LTO, {LAUNCH}"
        )),
        (false, false) => Err(anyhow!(
            "it looks for its programs elsewhere first: {LAUNCH}"
        )),
    }
}
