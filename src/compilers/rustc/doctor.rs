//! Tries each way to steer a rustc, on a sample.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::locate::{RustcInstallation, preload};
use super::{mir, stock};
use crate::compilers::llvm::{self, opt_bisect::log};
use crate::toolchain::{FeatureCheck, SampleRunner, abilities, unattached};

const SAMPLE: &str = "fn g(x: u8) -> u8 { x / 3 } #[no_mangle] pub fn f(x: u8) -> u8 { g(x) + 1 }";

pub fn examine(rustc: &RustcInstallation, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
    let source = runner.source("sample.rs", SAMPLE)?;
    let folder = source.with_file_name("");
    let sample = || {
        let mut command = unattached(&rustc.program);
        command.current_dir(&folder).arg(&source);
        command.args(["-O", "--crate-type=lib", "--emit=obj"]);
        command
    };
    let mut checks = match rustc.plugin() {
        Ok(plugin) => {
            let preload = preload(&plugin.path)?;
            llvm::examine(&plugin, runner, sample().env("LD_PRELOAD", preload))?
        }
        Err(error) => {
            let mut command = sample();
            stock::steer(&mut command, &["-opt-bisect-limit=1".into()])?;
            let lines = log::parse(&printed(&mut command).with_context(|| format!("{error:#}"))?);
            ensure!(
                lines.iter().map(|line| line.ran).take(2).eq([true, false]),
                "it does not obey -opt-bisect-limit, and {error:#}"
            );
            let how = abilities(rustc.fallback(&error).control);
            let passes = format!("LLVM {}, {how}", rustc.major);
            vec![("passes", Ok(passes)), ("the plugin", Err(error))]
        }
    };
    let mut command = sample();
    command.env(mir::BOOTSTRAP.0, mir::BOOTSTRAP.1);
    let mir = printed(command.arg("-Zmir-opt-bisect-limit=1")).ok();
    let mir = mir.filter(|text| text.lines().any(|line| mir::log::parse(line).is_some()));
    let mir = mir.map(|_| "with stock flags, down to the pass and function".to_owned());
    checks.push((
        "MIR passes",
        mir.context("it has no -Zmir-opt-bisect-limit: update Rust"),
    ));
    Ok(checks)
}

/// What a compile that must succeed prints on stderr.
fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let text = String::from_utf8_lossy_owned(output.stderr);
    ensure!(output.status.success(), "{}", text.trim_end());
    Ok(text)
}
