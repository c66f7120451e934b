//! What was tried with stock flags, and what can be shipped.

use super::shortened;
use crate::diagnose::{Diagnosis, Experiment, Idea};
use crate::names;
use crate::report::prose::{Block, Phrase, code, marked, say, shell, words};
use crate::search::Verdict;

fn flags(experiments: &[&Experiment]) -> Phrase {
    Phrase::join(
        experiments.iter().map(|tried| match &tried.idea {
            Idea::Attribute {
                attribute,
                function,
                ..
            } => words![code(attribute), " on ", code(names::function(function))],
            _ => code(shell(&tried.flags)),
        }),
        " or ",
    )
}

/// The experiments that failed as the original does, and those that proved nothing.
fn failures(experiments: &[Experiment]) -> Vec<Phrase> {
    let say = |verdict, words| {
        let all: Vec<_> = experiments
            .iter()
            .filter(|e| e.verdict == verdict)
            .collect();
        (!all.is_empty()).then(|| words![words, flags(&all), "."])
    };
    let bad = say(Verdict::Bad, "It still fails with ");
    let untestable = say(Verdict::Untestable, "It could not be tested with ");
    bad.into_iter().chain(untestable).collect()
}

pub(super) fn back_end(experiments: &[Experiment]) -> Vec<Block> {
    let finding = match Experiment::passed(experiments) {
        _ if experiments.is_empty() => return Vec::new(),
        None => words!["Nothing points to it, though that does not clear it."],
        Some(good) => words![
            "The failing build passes with ",
            flags(&[good]),
            match good.idea {
                Idea::Selector => ", which selects instructions for the same IR in another way.",
                Idea::Combiner =>
                    ", which turns off SelectionDAG's combiner and leaves the IR as it is.",
                _ =>
                    ", which takes target features away. That can change the IR too, so it is only a hint.",
            }
        ],
    };
    vec![say![Phrase::join(
        [finding].into_iter().chain(failures(experiments)),
        " "
    )]]
}

pub(in crate::report) fn of(diagnosis: &Diagnosis) -> Vec<Block> {
    let files = Phrase::join(shortened(diagnosis.workaround_for.iter().map(code)), ", ");
    let mut blocks = passed(&diagnosis.workarounds, command(diagnosis, files));
    if diagnosis.workaround_is_partial && Experiment::passed(&diagnosis.workarounds).is_some() {
        blocks.push(say![
            "That was with the other bugs' steps skipped. Alone, it is not enough."
        ]);
    }
    for snippet in &diagnosis.snippets {
        blocks.extend([
            say![marked(&snippet.goes), ", add:"],
            Block::listing(&snippet.lines),
        ]);
    }
    blocks
}

/// The command that gets a workaround's flags. A module of a link may be named after its source.
pub(super) fn command(diagnosis: &Diagnosis, files: Phrase) -> Phrase {
    match diagnosis.workaround_is_for_link {
        true => words!["the command that links ", files],
        false => words!["the command for ", files],
    }
}

/// The experiment that passed on `command`, or those that did not.
pub(super) fn passed(experiments: &[Experiment], command: Phrase) -> Vec<Block> {
    let Some(good) = Experiment::passed(experiments) else {
        let failures = failures(experiments);
        return Vec::from_iter(
            (!failures.is_empty()).then(|| say!["None was found. ", Phrase::join(failures, " ")]),
        );
    };
    vec![match &good.idea {
        Idea::Attribute {
            place: Some(place), ..
        } => {
            say![
                "The full build passes with ",
                flags(&[good]),
                ", written at the start of ",
                code(place.to_string()),
                "."
            ]
        }
        Idea::Attribute { place: None, .. } => {
            say![
                "The full build passes with ",
                code(shell(&good.flags)),
                ", which stands for ",
                flags(&[good]),
                "."
            ]
        }
        _ => say![
            "The full build passes with ",
            flags(&[good]),
            " on ",
            command,
            "."
        ],
    }]
}

/// Says, for example, that it passes with 16 and 19, and fails with 22.
pub(super) fn versions(diagnosis: &Diagnosis) -> Vec<Block> {
    let all = [
        (Verdict::Good, "passes"),
        (Verdict::Bad, "fails"),
        (Verdict::Untestable, "could not be tested"),
    ];
    let clauses = all.into_iter().filter_map(|(verdict, verb)| {
        let versions = diagnosis.versions.iter().filter(|it| it.verdict == verdict);
        let majors = Vec::from_iter(versions.map(|it| it.major.to_string()));
        (!majors.is_empty()).then(|| {
            format!(
                "{verb} with {}",
                majors
                    .join(" and ")
                    .replacen(" and", ",", majors.len().saturating_sub(2))
            )
        })
    });
    let clauses = Vec::from_iter(clauses).join(", ");
    Vec::from_iter(
        (!clauses.is_empty())
            .then(|| say![format!("By compiler version, for this file: {clauses}.")]),
    )
}
