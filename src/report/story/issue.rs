//! A compiler bug as an issue for its developers, with no mention of the search or of plans.

use super::{Chapter, cause, culprit, diagnosis, workaround};
use crate::diagnose::{Diagnosis, Fault};
use crate::model::Cause;
use crate::names;
use crate::report::Report;
use crate::report::prose::{Block, code, facts, say, words};

/// `None` unless the compiler is at fault.
pub(super) fn chapter<'a>(report: &'a Report, found: &Diagnosis) -> Option<Chapter<'a>> {
    if found.fault != Fault::Compiler {
        return None;
    }
    let culprit = report.culprits.iter().find(|it| it.bug == found.bug);
    let evidence = culprit.and_then(|it| it.evidence.as_ref());
    let reproducer = evidence.and_then(|it| it.reproducer.as_ref());
    let source = report.source(found.bug);

    let (expected, actual) = match found.cause {
        Cause::CompilerCrash => ("The file compiles.", "The compiler crashes".into()),
        Cause::CompilerHang => ("The file compiles.", "The compiler does not finish".into()),
        _ => (
            "The program behaves as it does unoptimised, and its test passes.",
            format!("Optimised, {}", report.run.symptom()),
        ),
    };
    let step = culprit.map_or_default(|it| words![". That begins with ", it.action.locate()]);
    let version = match culprit.zip(evidence) {
        Some((culprit, evidence)) => culprit::compiler(evidence, &culprit.target),
        None => Vec::from_iter(source.and_then(|it| Some(say![it.compiler.clone()?]))),
    };
    let tracker = evidence.and_then(|it| it.tracker.as_ref());
    let configuration = tracker.map_or_default(|it| {
        vec![
            say![code(&it.command), " prints:"],
            Block::listing(&it.output),
        ]
    });
    let from_source = source.map_or_default(|it| {
        let does = if it.crashes { "crashes on" } else { "compiles" };
        let file = it.file.rsplit('/').next().unwrap_or_default();
        let mut blocks = vec![
            say!["This ", does, " ", code(file), ":"],
            Block::command(&it.command),
        ];
        blocks.extend((!it.text.is_empty()).then(|| Block::listing(&it.text)));
        blocks
    });
    let (faulty, changes) = culprit.zip(evidence).map_or_default(|(culprit, evidence)| {
        culprit::split_changes(culprit, evidence, Some(found))
    });

    let component = found
        .component
        .as_ref()
        .map_or_default(|it| words!["[", code(it), "] "]);
    let function = found
        .function
        .as_ref()
        .map_or_default(|it| words![" in ", code(names::function(it))]);
    let (name, _) = cause::words(found.cause);
    let how = if found.observed {
        "Observed"
    } else {
        "Inferred"
    };
    Some(Chapter {
        title: words![component, "Compiler bug: ", name, function],
        opening: facts([
            ("Expected", vec![say![expected]]),
            ("Actual", vec![say![actual, step, "."]]),
            (
                "Versions",
                [version, workaround::versions(found), configuration].concat(),
            ),
            ("Source", diagnosis::source(found, culprit)),
            (
                "To reproduce",
                [
                    reproducer.map_or_default(culprit::stock_command),
                    from_source,
                ]
                .concat(),
            ),
        ]),
        faulty,
        facts: facts([
            (how, diagnosis::reasons(found)),
            (
                "Dumps",
                culprit.map_or_default(|it| culprit::dumps(it, "".as_ref())),
            ),
            ("Passes", culprit.map_or_default(culprit::chain)),
            ("Checks", diagnosis::checks(found)),
            ("Back end", workaround::back_end(&found.back_end)),
            (
                "Workaround",
                workaround::passed(
                    &found.workarounds,
                    workaround::command(found, "this file".into()),
                ),
            ),
            ("Missing", evidence.map_or_default(culprit::gaps)),
        ]),
        changes,
        input: reproducer.and_then(|it| it.input.as_deref()),
    })
}
