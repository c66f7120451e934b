//! What happened, and what to do next, when the search ends without a culprit or with a doubt.

use super::{Chapter, module, shortened};
use crate::compilers::{self, Advice, Flags};
use crate::{
    report::{
        Report, Run,
        model::{Left, Step},
        prose::{Block, Line, code, facts, say},
    },
    search::Outcome,
};

pub(super) fn chapter(report: &Report) -> Option<Chapter<'static>> {
    let run = &report.run;
    let (title, happened, next) = match report.outcome {
        Outcome::Found if report.left.is_none() => return None,
        Outcome::Found => (
            "A further failure could not be pinned down",
            "With the culprits above skipped, too many trials could not be judged.".into(),
            inconclusive(),
        ),
        Outcome::NeverFails => (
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
        Outcome::FailsUnoptimised => (
            "No culprit: it fails without optimisation too",
            format!(
                "With every optional action skipped, {} in the same way. The fault is in the \
                 program, the test, the front end, or a part of the back end that always runs.",
                run.symptom()
            ),
            fails_unoptimised(run),
        ),
        Outcome::Inconclusive => (
            "No culprit: the search could not decide",
            "Too many trials could not be judged, or their results contradicted each other.".into(),
            inconclusive(),
        ),
    };
    Some(Chapter {
        title: title.into(),
        facts: facts([
            ("Result", vec![say![happened]]),
            (
                "Suspects",
                report.left.as_ref().map(suspects).unwrap_or_default(),
            ),
            ("Next", next),
        ]),
        changes: Vec::new(),
        input: None,
    })
}

fn suspects(left: &Left) -> Vec<Block> {
    let modules = left.modules.iter().map(|m| module(&m.name, &m.stage, m.id));
    let modules = Line::join(shortened(modules), ", ");
    match (left.modules.is_empty(), left.actions.is_empty()) {
        (true, _) => Vec::new(),
        (false, true) => vec![say![modules]],
        (false, false) => vec![
            say!["One of these actions in ", modules, ":"],
            Block::List(left.actions.iter().map(Step::describe).collect()),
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
    next
}

fn inconclusive() -> Vec<Block> {
    vec![say![
        code("shmbisect log"),
        " shows each trial. Make the test fail more steadily, or exit 125 less often. To step \
         around a pass that the build cannot do without, add ",
        code("--keep PASS"),
        "."
    ]]
}

/// How to look for undefined behaviour, in each language of the build.
pub(super) fn sanitizers(run: &Run) -> Vec<Block> {
    advice(run, |flags| flags.sanitizers())
}

/// What each compiler of the build advises. A client that attached by itself gets the default's.
fn advice(run: &Run, topic: fn(&dyn Flags) -> &'static [Advice]) -> Vec<Block> {
    let of = |compiler: &dyn compilers::Compiler| topic(compiler.flags());
    let mut all = Vec::from_iter(run.tools.iter().flat_map(|&tool| of(compilers::of(tool))));
    if all.is_empty() {
        all.extend(of(compilers::DEFAULT));
    }
    let block = |advice: &Advice| match *advice {
        Advice::Command(command) => Block::command(command),
        Advice::Text(text) => {
            let part = |(index, part): (usize, &str)| match index % 2 {
                0 => Line::from(part),
                _ => code(part),
            };
            Block::Text(Line(
                text.split('`')
                    .enumerate()
                    .flat_map(|it| part(it).0)
                    .collect(),
            ))
        }
    };
    all.into_iter().map(block).collect()
}
