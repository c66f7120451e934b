//! UndefinedBehaviorSanitizer.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, de::IntoDeserializer};

use super::{CheckResult, Finding, NO_RUNTIME};
use crate::diagnose::Lab;
use crate::diagnose::runtime::{self, LogEntry, RuntimeLog};
use crate::diagnose::subject::Subject;
use crate::model::{Cause, JobChange, Location, Tweak};

const NAME: &str = "UndefinedBehaviorSanitizer";

pub fn undefined(lab: &mut impl Lab, subject: &Subject) -> Result<CheckResult> {
    let plan = subject.unoptimised();
    let log = RuntimeLog::new(lab, &(NAME, plan.digest()))?;
    let (mut tweak, mut runtimes) = (Tweak::sanitized(), HashMap::new());
    for source in &subject.sources {
        // With no culprit there may be thousands of sources, for one target.
        let target = (
            &source.job.program,
            &source.module.target,
            runtime::machine_flags(&source.job),
        );
        if !runtimes.contains_key(&target) {
            let Some(assembly) = runtime::assembly(source, runtime::UNDEFINED, &log)? else {
                return Ok(CheckResult::not_run(NAME, NO_RUNTIME));
            };
            runtimes.insert(target.clone(), runtime::before_source(lab, &assembly)?);
        }
        let checks = source.check_flags();
        let mut change = JobChange::flags([checks.undefined, checks.native].concat());
        change.flags.extend(runtimes[&target].clone());
        tweak.jobs.insert(source.module.job, change);
    }
    let verdict = lab.trial("Checking with UBSan", &plan, &tweak)?;
    let findings = log
        .read()?
        .map(|entries| entries.into_iter().filter_map(finding).collect());
    Ok(CheckResult::ran(NAME, verdict, findings))
}

fn finding(
    LogEntry {
        kind,
        numbers,
        file,
    }: LogEntry,
) -> Option<Finding> {
    let cause: Result<_, serde::de::value::Error> =
        Cause::deserialize(kind.as_str().into_deserializer());
    let (cause, line) = (cause.ok()?, numbers[0]);
    Some(Finding {
        is_never_harmless: matches!(cause, Cause::MissingReturn | Cause::ReachedUnreachable),
        ..Finding::observed(
            cause,
            vec![Location { file, line }],
            format!("{NAME} reported `{kind}`"),
        )
    })
}
