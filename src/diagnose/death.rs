//! Examines a compiler that crashes or hangs.

use anyhow::Result;
use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, Plan};

use super::{Diagnosis, Fault, Lab, Symptom, crash};
use crate::model::{Cause, FailureKind, JobChange, Tweak};

/// Blames a compiler that crashes or hangs on a module under a plan.
pub(super) fn examine_death(
    lab: &mut impl Lab,
    (plan, module): (&Plan, &ModuleInfo),
    symptom: &Symptom,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    if symptom.failure.way == FailureKind::Hang {
        diagnosis.blame(Fault::Compiler, Cause::CompilerHang, true);
        diagnosis
            .reasons
            .push("The compiler was still running at the time limit.".into());
        return Ok(());
    }
    let has_driver = lab
        .job(module.job)
        .is_some_and(|job| job.flags().checks().is_some());
    let mut crash_with = |flags: &[&str]| -> Result<String> {
        let change = JobChange::flags(flags.iter().copied());
        lab.trial(
            "Reading the crash",
            plan,
            &Tweak::of([(module.job, change)]),
        )?;
        Ok(lab.output())
    };
    let mut output = crash_with(&[])?;
    // clang's driver cannot report an overflow of its own stack. With any flag, another process compiles.
    if has_driver && !crash::is_crash(&output) {
        output = crash_with(&["-w"])?;
    }
    if symptom.failure.way != FailureKind::Signal && !crash::is_crash(&output) {
        let doubt = "The compiler stops with an error, and does not crash. Read that error: it may be about the program.";
        diagnosis.doubts.push(doubt.into());
        return Ok(());
    }
    diagnosis.blame(Fault::Compiler, Cause::CompilerCrash, true);
    diagnosis
        .reasons
        .push("The compiler crashes, and reports no error in the program.".into());
    diagnosis.component = crash::recursing_class(&output);
    if let Some(class) = &diagnosis.component {
        diagnosis
            .reasons
            .push(format!("Its stack overflows in `{class}`."));
    } else if plan
        .narrowed(module)
        .rules
        .iter()
        .all(|rule| rule.decision == Decision::Skip)
    {
        diagnosis.component = crash::running_pass(&output);
    }
    Ok(())
}
