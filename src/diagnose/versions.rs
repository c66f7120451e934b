//! Tries the culprit's file with the other versions of its compiler that are installed.

use anyhow::Result;
use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, Plan, Rule};

use super::{JobCommand, Lab, Version};
use crate::compilers;
use crate::model::{JobChange, Tweak};
use crate::search::Verdict;

/// Each costs a real compile, so only the nearest are tried.
const MOST: usize = 3;

/// Each version's verdict on the build of `whole`, the job's own included. Empty if there is no other.
pub fn compare(
    lab: &mut impl Lab,
    whole: &Plan,
    module: &ModuleInfo,
    job: &JobCommand,
) -> Result<Vec<Version>> {
    let compiler = compilers::of(job.tool);
    // Bitcode would go on to the linker's own version.
    let defers = job
        .code_flags()
        .iter()
        .any(|flag| flag.starts_with("-flto"));
    // Only clang compiles for any target.
    let has_others = job.has_llvm_ir(module) || module.target.starts_with(std::env::consts::ARCH);
    let can_compare = job.flags().checks().is_some() && has_others && !defers && !job.is_sandboxed;
    let Some(own) = job.major().filter(|_| can_compare) else {
        return Ok(Vec::new());
    };
    let with_major = |path: std::path::PathBuf| Some((compiler.major(&path).ok()?, path));
    let mut others = Vec::from_iter(compiler.installed().into_iter().filter_map(with_major));
    others.retain(|(major, _)| *major != own);
    others.sort_by_key(|(major, _)| (major.abs_diff(own), *major));
    others.dedup_by_key(|(major, _)| *major);

    // The job's own compiler runs first, for the record, and has nothing to do.
    let mut plan = whole.clone();
    plan.rules.push(Rule::module(Decision::Skip, module.id));
    let mut versions = Vec::new();
    for (major, path) in others.into_iter().take(MOST) {
        let change = JobChange {
            compiler: Some(path),
            ..JobChange::default()
        };
        let verdict = lab.trial(
            &format!("Trying version {major}"),
            &plan,
            &Tweak::of([(module.job, change)]),
        )?;
        versions.push(Version { major, verdict });
    }
    if versions.iter().all(|it| it.verdict == Verdict::Untestable) {
        versions.clear();
    }
    versions.extend((!versions.is_empty()).then_some(Version {
        major: own,
        verdict: Verdict::Bad,
    }));
    versions.sort_by_key(|version| version.major);
    Ok(versions)
}
