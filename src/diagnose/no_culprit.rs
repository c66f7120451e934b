//! Diagnoses a failure that has no culprit.
//!
//! If it stays with every action skipped, little is left to blame: what the front end assumes, as
//! that a function returns; what instruction selection may do to floating point; and a pass that
//! cannot be skipped. A search also ends so if the program fails in another way in each build, which
//! is usual for undefined behaviour.

use anyhow::Result;
use shmbisect_client::{ModuleInfo, plan::Plan};

use super::death::examine_death;
use super::experiments::{Effect, Examiner, halve};
use super::subject::{MOST_SOURCES, Source, Subject, checkable};
use super::workaround::Workarounds;
use super::{Diagnosis, Fault, Lab, Symptom, checks, versions};
use crate::model::{Cause, JobChange, Tweak};
use crate::search::Verdict;

/// `whole` is the user's own plan, and `failing` skips everything if that fails in the same way.
/// The search may have left some `suspects`.
pub fn without_culprit(
    lab: &mut impl Lab,
    (failing, whole): (&Plan, &Plan),
    suspects: &[ModuleInfo],
    symptom: &Symptom,
) -> Result<Diagnosis> {
    let mut diagnosis = Diagnosis {
        bug: 1,
        cause: Cause::Unknown,
        ..Diagnosis::default()
    };
    let mut subject = Subject {
        failing: failing.clone(),
        ..Subject::default()
    };
    let at_fault = if symptom.failure.stops_compiler() {
        let module = lab
            .modules()
            .into_iter()
            .find(|it| symptom.failure.modules.contains(&it.id));
        if let Some(module) = &module {
            examine_death(lab, (failing, module), symptom, &mut diagnosis)?;
        }
        Vec::from_iter(module.filter(|_| diagnosis.fault == Fault::Compiler))
    } else {
        let index = match (1..=MOST_SOURCES).contains(&suspects.len()) {
            true => examine_suspects(lab, &mut subject, (suspects, symptom), &mut diagnosis)?,
            false => examine_all(lab, &mut subject, &mut diagnosis)?,
        };
        let modules = subject.sources.iter().map(|source| source.module.clone());
        let file = diagnosis.file.clone().unwrap_or_default();
        // A header's function may be in any of them.
        match index.filter(|&it| {
            !subject.sources[it].map.0.is_empty() || subject.sources[it].module.name == file
        }) {
            Some(index) => vec![subject.sources[index].module.clone()],
            None => modules.filter(|_| index.is_some()).collect(),
        }
    };
    if let Some(job) = at_fault.first().and_then(|module| lab.job(module.job)) {
        diagnosis.doubts.clear();
        if diagnosis.fault == Fault::Compiler {
            diagnosis.versions = versions::compare(lab, whole, &at_fault[0], &job)?;
        }
        let workarounds = Workarounds {
            subject: &subject,
            modules: at_fault,
            actions: Vec::new(),
            job,
        };
        workarounds.find(lab, whole, &mut diagnosis)?;
    }
    Ok(diagnosis)
}

fn examine_suspects(
    lab: &mut impl Lab,
    subject: &mut Subject,
    (suspects, symptom): (&[ModuleInfo], &Symptom),
    diagnosis: &mut Diagnosis,
) -> Result<Option<usize>> {
    let mut modules = Vec::from_iter(checkable(lab).into_iter().map(|(module, _)| module));
    modules.retain(|module| suspects.contains(module));
    if modules.is_empty() {
        return Ok(None);
    }
    subject.take_whole(lab, &modules)?;
    diagnosis.checked = modules.into_iter().map(|module| module.name).collect();
    Examiner::new(lab, subject, diagnosis).examine_program(symptom, None)
}

fn examine_all(
    lab: &mut impl Lab,
    subject: &mut Subject,
    diagnosis: &mut Diagnosis,
) -> Result<Option<usize>> {
    let source = |(module, job)| Source::unread(module, job);
    subject.sources = checkable(lab).into_iter().map(source).collect();
    let Some(flags) = subject
        .sources
        .first()
        .and_then(|it| it.job.flags().checks())
    else {
        return Ok(None);
    };
    diagnosis.checked = subject
        .sources
        .iter()
        .map(|it| it.module.name.clone())
        .collect();
    let checked = checks::undefined(lab, subject)?;
    let mut examiner = Examiner::new(lab, subject, diagnosis);
    if let Some(source) = examiner.weigh_unoptimised(checked) {
        return Ok(Some(source));
    }
    if examiner.try_flags(flags.strict_floating_point)? != Effect::Cures {
        return Ok(None);
    }
    let modules = Vec::from_iter(subject.sources.iter().map(|it| it.module.clone()));
    let needed = halve(&modules, |some| {
        let change = JobChange::flags(flags.strict_floating_point.iter().copied());
        let tweak = Tweak::of(some.iter().map(|module| (module.job, change.clone())));
        Ok(lab.trial("Finding the file", &subject.failing, &tweak)? == Verdict::Good)
    })?;
    subject.take_whole(lab, needed)?;
    diagnosis.checks.pop();
    Examiner::new(lab, subject, diagnosis).examine_floating_point()
}
