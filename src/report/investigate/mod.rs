//! Gathers what a bug report needs: what each step did to the IR, a reproducer for stock tools, and
//! the preprocessed source.

mod dumps;
mod llc;
mod opt;
mod pipeline;
mod preprocess;
mod reduce;
mod rust;
mod scrub;
mod stock;
mod trail;

use std::path::Path;

use anyhow::Result;

pub use reduce::Reduction;

use super::{Evidence, evidence::CulpritEvidence, file, secrets::Secrets};
use crate::diagnose::{Fault, JobCommand, Lab};
use crate::search::{Conclusion, Culprit, Role};
use scrub::Scrubber;
use stock::LlvmTools;
use trail::ChainSnapshots;

/// Investigates each culprit, and writes its IR and reproducer into its folder in `out`. A fault of
/// the program's gets none: it would read like proof of a compiler bug.
///
/// A cause costs at most three compiles. What cannot be found out is said in the report. Only the
/// lab's errors and those of the disk are returned.
pub fn investigate(
    lab: &mut impl Lab,
    conclusion: &Conclusion,
    out: &Path,
    evidence: &mut Evidence,
) -> Result<()> {
    let scrubber = &Scrubber::new(secrets(lab));
    let mut culprits = Vec::new();
    for (index, culprit) in conclusion.culprits.iter().enumerate() {
        let diagnosis = evidence.diagnoses.iter().find(|it| it.bug == culprit.bug);
        let mut found = CulpritEvidence::default();
        if let Some(diagnosis) = diagnosis.filter(|_| culprit.role == Role::Cause) {
            found.cures.clone_from(&diagnosis.workarounds);
            found.back_end.clone_from(&diagnosis.back_end);
        }
        let job = lab.job(culprit.module.job);
        if let Some(job) = &job {
            found.compiler = job.version();
            found.tracker = crate::compilers::of(job.tool).tracker(&job.program);
            found.flags = scrubber.public_flags(job);
        }
        match job {
            _ if diagnosis.is_some_and(|it| it.fault.clears_compiler()) => {}
            Some(job) => gather(
                lab,
                (culprit, diagnosis.and_then(|it| it.component.as_deref())),
                &job,
                scrubber,
                &out.join(file::folder(index)),
                &mut found,
            )?,
            None => found.no_reproducer("no compile command is known for this module"),
        }
        culprits.push(found);
    }
    evidence.culprits = culprits;

    for diagnosis in evidence
        .diagnoses
        .iter()
        .filter(|it| it.fault == Fault::Compiler)
    {
        let index = conclusion
            .culprits
            .iter()
            .position(|it| it.bug == diagnosis.bug);
        let module = match index {
            Some(index) => Some(conclusion.culprits[index].module.clone()),
            None => lab
                .modules()
                .into_iter()
                .find(|it| diagnosis.workaround_for.contains(&it.name)),
        };
        if let Some(job) = module.and_then(|module| lab.job(module.job)) {
            let folder = file::folder(index.unwrap_or_default());
            evidence.preprocessed.extend(preprocess::save(
                &job,
                diagnosis,
                scrubber,
                (out, &folder),
            )?);
            if let Some(index) = index {
                evidence.culprits[index].note_masking(scrubber);
            }
        }
    }
    Ok(())
}

fn gather(
    lab: &mut impl Lab,
    (culprit, component): (&Culprit, Option<&str>),
    job: &JobCommand,
    scrubber: &Scrubber,
    folder: &Path,
    evidence: &mut CulpritEvidence,
) -> Result<()> {
    if job.has_llvm_ir(&culprit.module) {
        evidence.transformation = trail::transformation(lab, culprit, scrubber)?;
        if let Some(trail) = ChainSnapshots::take(lab, culprit)? {
            trail.describe(culprit, job, scrubber, evidence)?;
            reproduce(
                (culprit, component),
                job,
                &trail,
                scrubber,
                folder,
                evidence,
            )?;
        }
    } else {
        dumps::describe(lab, culprit, scrubber, folder, evidence)?;
    }
    evidence.note_masking(scrubber);
    Ok(())
}

/// The values that the culprits' IR may have been compiled with.
fn secrets(lab: &impl Lab) -> Secrets {
    let mut secrets = Secrets::of_environment();
    for words in lab.all_commands() {
        secrets.add_arguments(&words);
    }
    secrets
}

fn reproduce(
    (culprit, component): (&Culprit, Option<&str>),
    job: &JobCommand,
    trail: &ChainSnapshots,
    scrubber: &Scrubber,
    folder: &Path,
    evidence: &mut CulpritEvidence,
) -> Result<()> {
    let in_back_end = trail::in_back_end(culprit);
    match LlvmTools::find(job, folder) {
        Ok(tools)
            if (in_back_end || evidence.blames_back_end()) && trail.codegen_input.exists() =>
        {
            llc::reproduce(
                &tools,
                culprit,
                job,
                &scrubber.read(&trail.codegen_input)?,
                evidence,
            )?;
        }
        Ok(tools) if !in_back_end && !trail.steps.is_empty() => {
            opt::reproduce(
                &tools,
                culprit,
                job,
                (&trail.steps, component),
                scrubber,
                evidence,
            )?;
        }
        Ok(_) => evidence.no_reproducer("the compiler left no IR for this action"),
        Err(error) => evidence.no_reproducer(&error.to_string()),
    }
    Ok(())
}

impl CulpritEvidence {
    pub(super) fn blames_back_end(&self) -> bool {
        crate::diagnose::Experiment::passed(&self.back_end).is_some()
    }

    /// Says so, once, if the code that was last saved had a secret in it.
    fn note_masking(&mut self, scrubber: &Scrubber) {
        let gap = "In the saved code's strings, the values of macros and variables are overwritten with x.";
        if scrubber.take_masked() && !self.gaps.iter().any(|it| it == gap) {
            self.gaps.push(gap.to_owned());
        }
    }

    fn no_reproducer(&mut self, why: &str) {
        self.gaps.push(format!("There is no reproducer: {why}."));
    }
}
