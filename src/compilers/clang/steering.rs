//! Chooses how plans reach a clang that has loaded the hook: by the plugin, or else by stock flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::{Kind, Outcome};

use super::stock;
use crate::compilers::{Plugin, llvm};
use crate::folder::Folder;
use crate::launch::Answer;
use crate::model::Fallback;
use crate::toolchain::{SAMPLE, SampleRunner, cache, output, resolve, unattached};

/// How plans reach one clang.
#[derive(Serialize, Deserialize)]
pub enum Steering {
    Plugin(PathBuf),
    Flags(Fallback),
}

impl Steering {
    /// The best way that works.
    pub fn of(clang: &Path) -> Result<Self> {
        let why = match checked_plugin(clang) {
            Ok(plugin) => return Ok(Self::Plugin(plugin.path)),
            Err(error) => format!("{error:#}"),
        };
        let control = stock::control(|| unattached(clang))
            .with_context(|| format!("{why}\nNor can stock flags stand in for the plugin"))?;
        Ok(Self::Flags(Fallback {
            compiler: clang
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            control,
            reason: why,
        }))
    }

    /// The same, decided once for a search: a plugin that does not build takes seconds to fail.
    pub fn in_search(clang: &Path, folder: &Folder) -> Result<Self> {
        let answer = Answer::to(
            folder,
            &("steering", clang.as_os_str(), crate::files::stamp(clang)),
        );
        match answer.get_or(|| Self::of(clang))? {
            // The cache may have been cleared between the commands of a search by hand.
            Self::Plugin(path) if !path.exists() => Self::of(clang),
            known => Ok(known),
        }
    }
}

/// The plugin, once this clang has been seen to work with it.
pub fn checked_plugin(clang: &Path) -> Result<Plugin> {
    let clang = resolve(clang)?;
    llvm::plugin_that_passes(&clang, |plugin| {
        let name = format!(
            "obeys-{:016x}",
            crate::files::hash(&(plugin, crate::files::stamp(plugin)))
        );
        cache::fact(&name, &clang, || {
            check(&clang, plugin).map(|()| String::new())
        })
        .map(drop)
    })
}

/// A plugin may build and yet not fit, as when a vendor has changed LLVM, or its headers are of another revision.
fn check(clang: &Path, plugin: &Path) -> Result<()> {
    let runner = SampleRunner::new()?;
    let source = runner.source("sample.c", SAMPLE)?;
    let command = |flags: &[&str], name: &str| {
        let mut command = unattached(clang);
        command
            .args(["-O2", "-S", "-fno-crash-diagnostics"])
            .args(flags);
        command
            .arg(&source)
            .arg("-o")
            .arg(source.with_file_name(name));
        command
    };
    let made = |name| fs_err::read(source.with_file_name(name));
    let load = format!("-fpass-plugin={}", plugin.display());

    output(&mut command(&[], "ordinary.s"))?;
    let record = runner.record(&mut command(&[&load], "on.s"), Kind::Codegen)?;
    ensure!(
        record.closed && record.passes.iter().any(|it| it.kind == Kind::Ir),
        "its record of a sample is not whole"
    );
    ensure!(
        made("ordinary.s")? == made("on.s")?,
        "it changes a sample's code with every action on"
    );

    let mut plan = Plan::default();
    plan.rules.push(Rule::parse(Decision::Skip, "kind=ir")?);
    let record = runner.record_under(
        &plan,
        &mut command(&[&load, "-emit-llvm"], "off.ll"),
        Kind::Ir,
    )?;
    ensure!(
        record
            .entries
            .iter()
            .any(|it| it.outcome == Outcome::Skipped)
            && memchr::memmem::find(&made("off.ll")?, b" alloca ").is_some(),
        "it does not keep passes from running on a sample"
    );
    Ok(())
}
