//! Builds and tests a GCC workload under random plans, none of which may break it.

#[path = "../../../tests/e2e/gcc/random_plan.rs"]
mod random_plan;

use anyhow::{Context, Result};
use fs_err as fs;

use super::{home, quote};
use crate::shell::{output, sh, shmbisect};
use crate::workloads::Workload;

/// `GCC_FLAGS` adds to the workload's own flags, as `-O3` or `-flto` may.
pub fn try_all(workload: &Workload, seeds: impl Iterator<Item = u64>) -> Result<()> {
    let plan = home().join("random.plan");
    let attach = format!(
        r#"export SHMBISECT_PLAN={} GCC_FLAGS="$GCC_FLAGS -fchecking -fplugin=$({} config --plugin gcc-12)""#,
        quote(&plan)?,
        quote(shmbisect()?)?
    );
    for seed in seeds {
        fs::write(&plan, random_plan::random_plan(seed))?;
        let script = format!("{attach}\n{}\n{}", workload.build(), workload.test);
        output(&mut sh(&workload.clean_tree()?, &script))
            .with_context(|| format!("{} breaks under {}", workload.name, plan.display()))?;
        eprintln!("{} passes under plan {seed}", workload.name);
    }
    workload.clean_tree().map(drop)
}
