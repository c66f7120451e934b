//! The compiler's warnings, for undefined behaviour that it folds away before any check.

use std::collections::HashSet;

use super::{CheckResult, Finding};
use crate::diagnose::subject::Subject;
use crate::model::Location;

const NAME: &str = "The compiler's warnings";

pub fn warnings(subject: &Subject) -> CheckResult {
    let mut findings = Vec::new();
    for source in &subject.sources {
        let table = source.check_flags().warnings;
        let Some(mut command) = source.job.command() else {
            return CheckResult::not_run(NAME, "the file is compiled in a sandbox");
        };
        command
            .env("LC_ALL", "C")
            .args(source.check_flags().only_warns)
            .args(table.iter().map(|(flag, _)| flag));
        let Some(output) = command.output().ok().filter(|it| it.status.success()) else {
            return CheckResult::not_run(NAME, "the file does not compile outside the build");
        };
        let finding = |line: &str| {
            // A warning's name leaves out its level.
            let name = line
                .strip_suffix(']')?
                .rsplit_once(" [")?
                .1
                .trim_suffix('=');
            let (flag, cause) =
                (table.iter()).find(|(flag, _)| flag.split('=').next() == Some(name))?;
            let (place, _column) = line.split_once(": warning: ")?.0.rsplit_once(':')?;
            let (file, line) = place.rsplit_once(':')?;
            let (file, line) = (file.into(), line.parse().ok()?);
            Some(Finding {
                observed: false,
                ..Finding::observed(
                    *cause,
                    vec![Location { file, line }],
                    format!("`{flag}` warns"),
                )
            })
        };
        findings.extend(
            String::from_utf8_lossy(&output.stderr)
                .lines()
                .filter_map(finding),
        );
    }
    // A template is warned of once for each instance, and a line once for each cast.
    let mut seen = HashSet::new();
    findings.retain(|it| seen.insert((it.places[0].key(), it.what.clone())));
    CheckResult {
        name: NAME,
        findings,
        gap: None,
        has_started: true,
    }
}
