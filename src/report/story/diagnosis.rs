//! Whose fault a bug is, in words.

use std::collections::BTreeSet;
use std::path::Path;

use super::{cause, shortened};
use crate::diagnose::{Diagnosis, Fault};
use crate::model::Cause;
use crate::names;
use crate::report::Report;
use crate::report::model::ReportedCulprit;
use crate::report::prose::{Block, Fact, Phrase, code, facts, marked, say, words};

/// The first line of a report.
pub(super) fn title(diagnosis: &Diagnosis, culprit: Option<&ReportedCulprit>) -> Phrase {
    let (name, _) = cause::words(diagnosis.cause);
    let how = if diagnosis.observed {
        " (observed)"
    } else {
        " (inferred)"
    };
    let at = diagnosis
        .source
        .first()
        .map_or_default(|line| words![" at ", code(line.place.to_string())]);
    let action = culprit.map(|it| &it.action);
    match (diagnosis.fault, action) {
        (Fault::Program, _) => words!["The program is at fault: ", name, at, how],
        (Fault::FloatingPoint, _) => {
            words!["Floating point, and no compiler bug: ", name, at, how]
        }
        (Fault::Compiler, Some(action)) if diagnosis.component.as_ref() == Some(&action.pass) => {
            words![
                "Culprit: ",
                action.locate(),
                ". The compiler is at fault: ",
                name,
                how
            ]
        }
        (Fault::Compiler, _) => {
            let part = diagnosis
                .component
                .as_ref()
                .map_or_default(|it| words![" in ", code(it)]);
            let shows = action.map_or_default(|it| words![". It first shows at ", it.locate()]);
            words!["The compiler is at fault: ", name, part, how, shows]
        }
        (Fault::Undetermined, _) => {
            let step = culprit.map_or_default(super::culprit::title);
            match diagnosis.cause {
                Cause::NotExamined => step,
                _ => words![
                    step,
                    ". Whether the program or the compiler is at fault is undetermined"
                ],
            }
        }
    }
}

pub(super) fn opening(
    report: &Report,
    diagnosis: &Diagnosis,
    culprit: Option<&ReportedCulprit>,
) -> Vec<Fact> {
    let rule = match diagnosis.cause {
        Cause::NotExamined if report.run.by_hand => {
            "Not examined, since that takes a test which can be run for you."
        }
        Cause::NotExamined if report.run.unfinished => "Not examined yet.",
        Cause::NotExamined => "Not examined. Without `--quick`, the same command goes on to that.",
        cause => cause::words(cause).1,
    };
    let rule = Vec::from_iter((!rule.is_empty()).then(|| Block::Text(marked(rule))));
    facts([
        (
            if diagnosis.fault == Fault::Program {
                "Rule"
            } else {
                "Fault"
            },
            rule,
        ),
        ("Source", source(diagnosis, culprit)),
        ("Shown by", reasons(diagnosis)),
        ("Next", doubts(diagnosis)),
    ])
}

pub(super) fn reasons(diagnosis: &Diagnosis) -> Vec<Block> {
    let reasons = Phrase::join(diagnosis.reasons.iter().map(|it| marked(it)), " ");
    let is_told = !diagnosis.reasons.is_empty() && diagnosis.fault != Fault::Undetermined;
    Vec::from_iter(is_told.then_some(Block::Text(reasons)))
}

pub(super) fn doubts(diagnosis: &Diagnosis) -> Vec<Block> {
    diagnosis
        .doubts
        .iter()
        .map(|it| Block::Text(marked(it)))
        .collect()
}

/// The function, the callers that have a copy of it, and its lines.
pub(super) fn source(diagnosis: &Diagnosis, culprit: Option<&ReportedCulprit>) -> Vec<Block> {
    let actions = culprit
        .into_iter()
        .flat_map(|it| [&it.action].into_iter().chain(&it.workaround));
    let mut callers = BTreeSet::from_iter(actions.filter_map(|it| it.function.as_ref()));
    let is_inlined = diagnosis.function.as_ref().is_some_and(|own| {
        let is_its = |step: &crate::report::model::ReportedAction| {
            step.unit.starts_with(&format!("{own} into "))
        };
        callers.remove(own);
        culprit.is_some_and(|it| it.chain.iter().any(is_its))
    });
    let name = |symbol: &String| code(names::function(symbol));
    let callers = (is_inlined && !callers.is_empty()).then(|| {
        words![
            ", inlined into ",
            Phrase::join(shortened(callers.into_iter().map(name)), ", ")
        ]
    });
    let function = diagnosis
        .function
        .iter()
        .map(|it| say!["In ", name(it), callers.clone().unwrap_or_default(), ":"]);
    let lines = diagnosis.source.iter().map(|line| match &line.text {
        Some(text) => format!("{}: {text}", line.place),
        None => line.place.to_string(),
    });
    match diagnosis.source.is_empty() {
        true => Vec::new(),
        false => function.chain([Block::listing(lines)]).collect(),
    }
}

pub(super) fn checks(diagnosis: &Diagnosis) -> Vec<Block> {
    let files = Phrase::join(shortened(diagnosis.checked.iter().map(code)), ", ");
    let scope = (!diagnosis.checked.is_empty()).then(|| say!["On ", files, ", and no other file:"]);
    let checks = diagnosis
        .checks
        .iter()
        .map(|it| say![marked(&it.name), ": ", marked(&it.result), "."]);
    scope
        .filter(|_| !diagnosis.checks.is_empty())
        .into_iter()
        .chain(checks)
        .collect()
}

pub(super) fn preprocessed(report: &Report, diagnosis: &Diagnosis, out: &Path) -> Vec<Block> {
    let Some(source) = report.source(diagnosis.bug) else {
        return Vec::new();
    };
    let path = code(out.join(&source.file).to_string_lossy());
    let does = if source.crashes {
        "This crashes on it:"
    } else {
        "This compiles it:"
    };
    vec![
        say![
            path,
            " is the source, with all that it includes. It holds your code, so read it before you send it. ",
            does
        ],
        Block::command(&source.command),
    ]
}
