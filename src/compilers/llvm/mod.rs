//! What clang, lld and rustc have in common: their LLVM, and the plugin for it.

mod installation;
pub(super) mod opt_bisect;
mod plugin;

use std::process::Command;

use anyhow::{Context, Result};
use shmbisect_client::Kind;

pub(super) use installation::major;
pub use installation::{INSTALL_LINE, release, version};
pub use plugin::{plugin_for, prebuilt_plugin};
pub(super) use plugin::{plugin_for_version, plugin_that_passes};

use super::Plugin;
use crate::model::Control;
use crate::toolchain::{BASICS, FeatureCheck, SampleRunner, abilities};

/// The checks that apply to any compiler, given a `command` that compiles a sample with the plugin.
pub(super) fn examine(
    plugin: &Plugin,
    runner: &SampleRunner,
    command: &mut Command,
) -> Result<Vec<FeatureCheck>> {
    let record = runner.record(command, Kind::Codegen)?;
    let counted = record.entries.iter().any(|entry| entry.transformations > 0);
    let counters = counted.then(|| "in passes with a debug counter".to_owned());
    Ok(vec![
        (
            BASICS,
            Ok(format!(
                "LLVM {}, {}",
                plugin.major,
                abilities(Control::Plugin)
            )),
        ),
        (
            "single transformations",
            counters.context("they take LLVM 22"),
        ),
    ])
}
