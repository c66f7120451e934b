//! How many instructions attaching adds to a real build, counted by cachegrind in every process.

use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;

use super::trace;
use crate::{
    shell::{output, sh},
    workloads::LUA,
};

/// The instructions of an attached, recording build of Lua over those of an ordinary one.
pub fn ratio() -> Result<f64> {
    // The first attached build may have to compile the plugin.
    trace::attached(&sh(&LUA.clean_tree()?, &LUA.build()))?;
    let ordinary = count(|build| output(build).map(drop))?;
    let attached = count(|build| trace::attached(build))?;
    Ok(attached as f64 / ordinary as f64)
}

fn count(run: impl FnOnce(&mut Command) -> Result<()>) -> Result<u64> {
    let counts = tempfile::tempdir()?;
    let cachegrind = r#"valgrind -q --tool=cachegrind --cache-sim=no --trace-children=yes --cachegrind-out-file="$0/%p""#;
    run(sh(&LUA.clean_tree()?, &format!("{cachegrind} {}", LUA.build())).arg(counts.path()))?;

    let mut total = 0;
    for file in fs::read_dir(counts.path())? {
        let report = fs::read(file?.path())?;
        let report = String::from_utf8_lossy(&report);
        let (_, summary) = report
            .rsplit_once("summary:")
            .context("cachegrind wrote no summary")?;
        total += summary.trim().parse::<u64>()?;
    }
    Ok(total)
}
