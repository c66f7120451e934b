//! The compiler's warnings, for undefined behaviour that it folds away before any check.

use super::{Checked, Finding};
use crate::diagnose::subject::Subject;
use crate::model::Place;

const NAME: &str = "The compiler's warnings";

const PLAIN: [&str; 6] = [
    "-fsyntax-only",
    "-Wno-error",
    "-Wno-everything",
    "-fno-color-diagnostics",
    "-fno-caret-diagnostics",
    "-fdiagnostics-format=clang",
];

pub fn warnings(subject: &Subject) -> Checked {
    let mut findings = Vec::new();
    for source in &subject.sources {
        let table = source.check_flags().warnings;
        let Some(mut command) = source.job.command() else {
            return Checked::not_run(NAME, "the file is compiled in a sandbox");
        };
        command.args(PLAIN).args(table.iter().map(|(flag, _)| flag));
        let Some(output) = command.output().ok().filter(|it| it.status.success()) else {
            return Checked::not_run(NAME, "the file does not compile outside the build");
        };
        let finding = |line: &str| {
            let (flag, cause) = table
                .iter()
                .find(|(flag, _)| line.ends_with(&format!("[{flag}]")))?;
            let (place, _column) = line.split_once(": warning: ")?.0.rsplit_once(':')?;
            let (file, line) = place.rsplit_once(':')?;
            let (file, line) = (file.into(), line.parse().ok()?);
            Some(Finding {
                observed: false,
                ..Finding::observed(
                    *cause,
                    vec![Place { file, line }],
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
    Checked {
        name: NAME,
        findings,
        gap: None,
        has_started: true,
    }
}
