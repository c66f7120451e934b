//! What happened, and what to do next, when the search ends without a culprit or with a doubt.

use std::path::Path;

use super::{Chapter, diagnosis, module, shortened, workaround};
use crate::compilers::{self, Advice, FlagSyntax};
use crate::diagnose::Fault;
use crate::{
    names::count,
    report::{
        Report, Run,
        model::{Left, ReportedAction},
        prose::{Block, Phrase, code, facts, marked, say},
    },
    search::{SearchOutcome, Unresolved},
};

pub(super) fn chapter(report: &Report, out: &Path) -> Option<Chapter<'static>> {
    let run = &report.run;
    let examined = report.diagnosis(1).filter(|_| report.culprits.is_empty());
    if let Some(found) = examined.filter(|it| it.fault != Fault::Undetermined) {
        return Some(Chapter {
            title: diagnosis::title(found, None),
            opening: diagnosis::opening(report, found, None),
            facts: facts([
                ("Workaround", workaround::of(found)),
                ("Versions", workaround::versions(found)),
                ("Reproducer", diagnosis::preprocessed(report, found, out)),
                (
                    "Search",
                    vec![match report.fails_with_all_off {
                        true => say![format!(
                            "No optimisation is to blame: with every optional one skipped, {} in the same way.",
                            run.symptom()
                        )],
                        false => say![
                            "No one step could be blamed, since too many builds failed in some other way."
                        ],
                    }],
                ),
                ("Unsearched", report.unsearched()),
                ("Checks", diagnosis::checks(found)),
            ]),
            ..Chapter::default()
        });
    }
    let (title, happened, next) = match report.outcome {
        SearchOutcome::Found if report.unresolved.is_empty() => return None,
        SearchOutcome::Found => (
            "What the search left open",
            Vec::from_iter(report.unresolved.iter().map(|&it| unresolved(it))).join(" "),
            inconclusive(report, out),
        ),
        SearchOutcome::NeverFails => (
            "No culprit: nothing fails",
            format!(
                "With your own optimisation settings, {}.",
                match run.test {
                    Some(_) => "the build succeeds and the test passes",
                    None => "the build succeeds",
                }
            ),
            never_fails(run),
        ),
        SearchOutcome::FailsUnoptimised => (
            "No culprit: it fails without optimisation too",
            format!(
                "With every optional action skipped, {} in the same way.",
                run.symptom()
            ),
            fails_unoptimised(run),
        ),
        SearchOutcome::Inconclusive if report.fails_with_all_off => (
            "No culprit: part of the program could not be searched",
            format!(
                "With everything unoptimised that could be switched off, {} in the same way. {} \
                 could not be switched off, so an optimisation there may still be at fault.",
                run.symptom(),
                count(run.unsearched.len() as u64, "file")
            ),
            [
                report.unsearched(),
                vec![say!["If that code cannot be at fault:"]],
                fails_unoptimised(run),
            ]
            .concat(),
        ),
        SearchOutcome::Inconclusive if run.unfinished => (
            "No culprit yet: the time ran out",
            "The search had not confirmed a culprit within the time allowed.".into(),
            Vec::new(),
        ),
        SearchOutcome::Inconclusive => (
            "No culprit: the search could not decide",
            match report.untestable {
                Some(stretch) => format!(
                    "It stopped after {} that could not be judged.",
                    count(stretch.trials.into(), "trial")
                ),
                None => "Too many trials could not be judged, or their results contradicted each \
                         other."
                    .into(),
            },
            inconclusive(report, out),
        ),
    };
    Some(Chapter {
        title: title.into(),
        facts: facts([
            ("Result", vec![say![happened]]),
            ("Suspects", report.left.as_ref().map_or_default(suspects)),
            ("Doubts", examined.map_or_default(diagnosis::doubts)),
            ("Checks", examined.map_or_default(diagnosis::checks)),
            ("Next", next),
        ]),
        ..Chapter::default()
    })
}

fn unresolved(question: Unresolved) -> &'static str {
    match question {
        Unresolved::NeededModule => {
            "The failure also depends on other modules, in which no single action could be blamed. \
             The fault may be in one of them."
        }
        Unresolved::NoWorkaround => {
            "No plan was seen to make the full build pass, so there may be another bug."
        }
        Unresolved::FurtherFailure => {
            "With the culprits above skipped the build still fails, and no culprit was found for that."
        }
        Unresolved::FailsUnoptimised => {
            "With the culprits above skipped the build still fails, and it does so with every \
             action skipped that a plan can reach."
        }
        Unresolved::BugLimit => {
            "With the culprits above skipped the build still fails. The search looks for no more bugs \
             than these."
        }
    }
}

fn suspects(left: &Left) -> Vec<Block> {
    let modules = left.modules.iter().map(|m| module(&m.name, &m.stage, m.id));
    let modules = Phrase::join(shortened(modules), ", ");
    match (left.modules.is_empty(), left.actions.is_empty()) {
        (true, _) => Vec::new(),
        (false, true) => vec![say![modules]],
        (false, false) => vec![
            say!["One of these actions in ", modules, ":"],
            Block::List(left.actions.iter().map(ReportedAction::describe).collect()),
        ],
    }
}

fn never_fails(run: &Run) -> Vec<Block> {
    vec![match run.test {
        Some(_) => say![
            "Check that the test runs what this build makes, and exits non-zero when the bug \
             shows. If the bug is rare, make the test try several times."
        ],
        None => say![
            "To find a wrong result, add ",
            code("--test CMD"),
            ", which must exit non-zero when the bug shows."
        ],
    }]
}

fn fails_unoptimised(run: &Run) -> Vec<Block> {
    if run.build_fails() {
        return vec![say![
            "Run the build by itself and read its error. If the compiler crashes, its stack trace \
             names the part at fault."
        ]];
    }
    let mut next = vec![say![
        "Check that the test can pass at all, with another compiler or version. Then look for \
         undefined behaviour:"
    ]];
    next.extend(sanitizers(run));
    next.extend(advice(run, |flags| flags.beyond_actions()));
    next.push(say![
        "Unoptimised code may also fail for lack of stack or time, and so hide a miscompile. To \
         rule that out, put ",
        code("ulimit -s unlimited;"),
        " before the test and raise its time limits."
    ]);
    next
}

fn inconclusive(report: &Report, out: &Path) -> Vec<Block> {
    // The log may hold secrets, so it is only named.
    let log = report.untestable.map(|stretch| {
        let log = out.join(format!("logs/trial-{:03}.log", stretch.last));
        say![
            code(log.to_string_lossy()),
            " has the error of the last trial that could not be judged."
        ]
    });
    let advice = say![
        code("shmbisect log"),
        " shows each trial. Make the test fail more reliably, or exit 125 less often. If the \
         build needs some pass, keep that on with ",
        code("--keep PASS"),
        "."
    ];
    log.into_iter().chain([advice]).collect()
}

/// How to look for undefined behaviour, in each language of the build.
pub(super) fn sanitizers(run: &Run) -> Vec<Block> {
    advice(run, |flags| flags.sanitizers())
}

/// What each compiler of the build advises. A client that attached by itself gets the default's.
fn advice(run: &Run, topic: fn(&dyn FlagSyntax) -> &'static [Advice]) -> Vec<Block> {
    let of = |compiler: &dyn compilers::Compiler| topic(compiler.flags());
    // A compiler and its link give the same advice.
    let mut topics = Vec::from_iter(run.tools.iter().map(|&tool| of(compilers::of(tool))));
    topics.sort();
    topics.dedup();
    let mut all = Vec::from_iter(topics.into_iter().flatten());
    if all.is_empty() {
        all.extend(of(compilers::DEFAULT));
    }
    let block = |advice: &Advice| match *advice {
        Advice::Command(command) => Block::command(command),
        Advice::Text(text) => Block::Text(marked(text)),
    };
    all.into_iter().map(block).collect()
}
