//! Gathers the evidence that the search does not: what each step did to the IR, whether the back
//! end is to blame, which stock flag cures the build, and a reproducer for stock tools.

mod diff;
mod experiments;
mod ir;
mod job;
mod llc;
mod opt;
mod pipeline;
mod scrub;
mod stock;
mod trail;

use std::path::Path;

use anyhow::Result;

use super::{Evidence, JobCommand, Lab, evidence::CulpritEvidence, file, secrets::Secrets};
use crate::search::{Culprit, Finding, Role};
use experiments::Bench;
use scrub::Scrubber;
use stock::Stock;
use trail::Trail;

/// Investigates each culprit, and writes its IR and reproducer into its folder in `out`.
///
/// A cause costs at most three compiles for its IR, and six builds with tests. What cannot be
/// found out is said in the report. Only the lab's errors and those of the disk are returned.
pub fn investigate(lab: &mut impl Lab, finding: &Finding, out: &Path) -> Result<Evidence> {
    let scrubber = &Scrubber::new(secrets(lab, finding));
    // All IR is taken first, since an experiment's flags can change which modules a job has.
    let mut cases = Vec::new();
    for culprit in &finding.culprits {
        let (job, mut facts, mut trail) =
            (lab.job(culprit.module.id), CulpritEvidence::default(), None);
        if let Some(job) = &job {
            facts.compiler = job.version();
            facts.flags = job.code_flags();
            facts.flags.retain(|flag| !scrubber.is_secret_flag(flag));
            facts.transformation = trail::transformation(lab, culprit, scrubber)?;
            trail = Trail::take(lab, culprit)?;
        }
        cases.push((culprit, job, trail, facts));
    }

    let mut culprits = Vec::new();
    for (index, (culprit, job, trail, mut facts)) in cases.into_iter().enumerate() {
        let is_cause = culprit.role == Role::Cause;
        if let Some(job) = job.as_ref().filter(|_| is_cause) {
            let mut bench = Bench::new(lab, culprit, job);
            facts.back_end = bench.back_end()?;
            facts.cures = bench.cures()?;
        }
        match (&job, trail) {
            (Some(job), Some(trail)) => {
                trail.describe(culprit, job, scrubber, &mut facts)?;
                reproduce(
                    culprit,
                    job,
                    &trail,
                    scrubber,
                    &out.join(file::folder(index)),
                    &mut facts,
                )?;
            }
            (None, _) => facts.no_reproducer("no compile command is known for this module"),
            (_, None) if is_cause => facts.no_reproducer("no short chain was found"),
            (_, None) => {}
        }
        if scrubber.take_masked() {
            let gap =
                "In the IR's strings, the values of macros and variables are overwritten with x.";
            facts.gaps.push(gap.to_owned());
        }
        culprits.push(facts);
    }
    Ok(Evidence { culprits })
}

/// The values that the culprits' IR may have been compiled with.
fn secrets(lab: &impl Lab, finding: &Finding) -> Secrets {
    let mut secrets = Secrets::of_environment();
    let jobs = (finding.culprits.iter()).filter_map(|culprit| lab.job(culprit.module.id));
    for job in jobs {
        secrets.add_arguments(&crate::launch::lossy(&job.args));
    }
    for words in lab.all_commands() {
        secrets.add_arguments(&words);
    }
    secrets
}

fn reproduce(
    culprit: &Culprit,
    job: &JobCommand,
    trail: &Trail,
    scrubber: &Scrubber,
    folder: &Path,
    facts: &mut CulpritEvidence,
) -> Result<()> {
    let in_back_end = trail::in_back_end(culprit);
    match Stock::find(job, folder) {
        Ok(stock) if (in_back_end || facts.blames_back_end()) && trail.codegen_input.exists() => {
            llc::reproduce(
                &stock,
                culprit,
                job,
                &scrubber.read(&trail.codegen_input)?,
                facts,
            )?;
        }
        Ok(stock) if !in_back_end && !trail.steps.is_empty() => {
            opt::reproduce(&stock, culprit, job, &trail.steps, scrubber, facts)?;
        }
        Ok(_) => facts.no_reproducer("the compiler left no IR for this action"),
        Err(error) => facts.no_reproducer(&error.to_string()),
    }
    Ok(())
}

impl CulpritEvidence {
    fn no_reproducer(&mut self, why: &str) {
        self.gaps.push(format!("There is no reproducer: {why}."));
    }
}
