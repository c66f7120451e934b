//! One culprit in words: what is known, and what is not.

use std::path::Path;

use shmbisect_client::{BACK_END, Kind};

use super::{Chapter, shortened};
use crate::{
    names,
    report::{
        Report, Run,
        evidence::{Change, CulpritEvidence, Experiment, Idea, Reproducer, Shows, Source, passed},
        file,
        model::{ReportedAction, ReportedCulprit},
        prose::{Block, Phrase, code, facts, say, shell, words},
    },
    search::{Role, Verdict},
};

pub(super) fn chapter<'a>(
    report: &Report,
    culprit: &'a ReportedCulprit,
    out: &Path,
) -> Chapter<'a> {
    let (run, folder) = (&report.run, out.join(&culprit.folder));
    let evidence = culprit.evidence.as_ref();
    let known = |tell: &dyn Fn(&CulpritEvidence) -> Vec<Block>| evidence.map_or_default(tell);
    let reproducer = evidence.and_then(|facts| facts.reproducer.as_ref());
    let several_bugs = report.culprits.iter().any(|other| other.bug != culprit.bug);
    let number = if several_bugs {
        format!("Bug {}. ", culprit.bug)
    } else {
        String::new()
    };
    Chapter {
        title: words![number, title(culprit)],
        facts: facts([
            ("Meaning", meaning(run, culprit)),
            (
                "Source",
                known(&|facts| facts.source.iter().map(source).collect()),
            ),
            ("Symbol", symbol(&culprit.action)),
            ("Compiler", known(&|facts| compiler(facts, &culprit.target))),
            ("Inside", transformation(culprit)),
            ("Chain", chain(culprit)),
            ("Back end", known(&|facts| back_end(&facts.back_end))),
            ("Cure plan", workaround(report, culprit, out)),
            (
                "Workaround",
                known(&|facts| cure(&facts.cures, &culprit.action)),
            ),
            (
                "Reproducer",
                reproducer
                    .map(|r| reproduce(r, &folder))
                    .unwrap_or_default(),
            ),
            (
                "Missing",
                known(&|facts| facts.gaps.iter().map(|gap| say![gap.as_str()]).collect()),
            ),
        ]),
        changes: evidence
            .map(|facts| changes(culprit, facts))
            .unwrap_or_default(),
        input: reproducer.and_then(|reproducer| reproducer.input.as_deref()),
    }
}

/// Each diff under a title that begins with the step's number in the chain.
fn changes<'a>(culprit: &ReportedCulprit, facts: &'a CulpritEvidence) -> Vec<(Phrase, &'a Change)> {
    let steps = facts.changes.iter().filter_map(|change| {
        let number = culprit
            .chain
            .iter()
            .position(|step| *step == change.action)?
            + 1;
        let origin = if change.from_llc {
            ", as stock llc runs it"
        } else {
            ""
        };
        Some((
            words![format!("Step {number}: "), change.action.describe(), origin],
            change,
        ))
    });
    let alone = culprit
        .transformation
        .zip(facts.transformation.as_ref())
        .map(|(number, change)| {
            (
                words![
                    format!("Transformation {number} of "),
                    change.action.describe()
                ],
                change,
            )
        });
    steps.chain(alone).collect()
}

/// Claims no more than the evidence does: an action is "the culprit" only while nothing clears it.
pub(in crate::report) fn title(culprit: &ReportedCulprit) -> Phrase {
    let claim = match culprit.role {
        Role::Needed => "Also needed: ",
        Role::Exposes => "Exposed by: ",
        Role::Cause if blames_back_end(culprit) => "Likely a back-end bug, exposed by ",
        Role::Cause if culprit.skip_cures == Some(false) => "First fails at ",
        Role::Cause => "Culprit: ",
    };
    words![claim, culprit.action.locate()]
}

fn blames_back_end(culprit: &ReportedCulprit) -> bool {
    culprit
        .evidence
        .as_ref()
        .is_some_and(CulpritEvidence::blames_back_end)
}

fn meaning(run: &Run, culprit: &ReportedCulprit) -> Vec<Block> {
    let confirmed = format!(
        "Two real builds differ by this action alone. With it {}, and without it all passes.",
        run.symptom()
    );
    let pass = code(&culprit.action.pass);
    let limit = match (culprit.role, culprit.skip_cures) {
        (Role::Needed, _) => words![
            " The cause above does no harm without it, so either action may be the one at fault."
        ],
        (Role::Exposes, _) => words![
            " It only changes which copy of a function is linked or called. The cause above is \
             what damages that copy."
        ],
        (Role::Cause, Some(true)) => words![" Skipping it also cures the full build."],
        (Role::Cause, Some(false)) if blames_back_end(culprit) => words![
            " But skipping it does not cure the full build, and a change to the back end \
             does cure this one. So ",
            pass,
            " probably only produces IR that the back end gets wrong."
        ],
        (Role::Cause, Some(false)) => words![
            " But skipping it alone does not cure the full build, so this does not show that ",
            pass,
            " is at fault. A later pass may repeat its work, or it may only act on damage done \
             earlier in the chain."
        ],
        (Role::Cause, None) => words![" It may only expose a fault in another pass."],
    };
    vec![say![confirmed, limit]]
}

fn source(source: &Source) -> Block {
    let place = code(format!("{}:{}", source.file, source.line));
    let lines = source
        .changed_lines
        .iter()
        .map(|line| line.to_string().into());
    match source.changed_lines.len() {
        0 => say![place],
        1 => say![
            place,
            "; it changed code from line ",
            Phrase::join(lines, "")
        ],
        _ => say![
            place,
            "; it changed code from lines ",
            Phrase::join(shortened(lines), ", ")
        ],
    }
}

fn symbol(action: &ReportedAction) -> Vec<Block> {
    let mangled = action
        .function
        .iter()
        .filter(|name| names::demangle(name).is_some());
    mangled.map(|name| say![code(name)]).collect()
}

fn compiler(facts: &CulpritEvidence, target: &str) -> Vec<Block> {
    let parts = [
        facts.compiler.as_deref().map(Phrase::from),
        (!target.is_empty()).then(|| code(target)),
        (!facts.flags.is_empty()).then(|| code(shell(&facts.flags))),
    ];
    let line = Phrase::join(parts.into_iter().flatten(), ", ");
    Vec::from_iter((line != Phrase::default()).then_some(Block::Text(line)))
}

fn transformation(culprit: &ReportedCulprit) -> Vec<Block> {
    let searched = culprit.evidence.is_some() && culprit.role == Role::Cause;
    match culprit.transformation {
        Some(number) => vec![say![
            format!(
                "Under {}, the failure begins with step {number} of the pass's debug counter. A rule with ",
                file::BAD
            ),
            code(format!("transformation={number}")),
            " skips that step alone."
        ]],
        None if culprit.action.kind == Kind::Codegen && culprit.action.pass == BACK_END => {
            vec![say![
                "This action stands for what code generation must do above -O0, such as greedy \
                 register allocation. Skipping it generates the module's code as at -O0."
            ]]
        }
        None if searched && !culprit.has_counter && culprit.action.kind == Kind::Ir => {
            vec![say![
                "The pass has no debug counter in this LLVM, so the search stops at the action."
            ]]
        }
        None => Vec::new(),
    }
}

fn steps(steps: &[ReportedAction], home: &ReportedAction) -> Block {
    Block::List(steps.iter().map(|step| step.describe_from(home)).collect())
}

fn chain(culprit: &ReportedCulprit) -> Vec<Block> {
    match &culprit.chain[..] {
        [] => Vec::new(),
        [only] if *only == culprit.action => vec![say!["This action is enough by itself."]],
        chain => vec![
            say!["These fail together, and none can be left out. Any of them may be at fault."],
            steps(chain, &culprit.action),
        ],
    }
}

fn workaround(report: &Report, culprit: &ReportedCulprit, out: &Path) -> Vec<Block> {
    let mut blocks = match &culprit.workaround[..] {
        [] if culprit.role == Role::Cause && culprit.evidence.is_some() => {
            return vec![say!["None was found."]];
        }
        [] => return Vec::new(),
        [only] => vec![say!["Skip ", only.describe_from(&culprit.action), ":"]],
        all => vec![say!["Skip these:"], steps(all, &culprit.action)],
    };
    let plan = out.join(&culprit.folder).join(file::WORKAROUND);
    blocks.push(report.exec(out, &plan, !culprit.launched));
    blocks
}

fn flags(experiments: &[&Experiment]) -> Phrase {
    Phrase::join(
        experiments.iter().map(|tried| code(shell(&tried.flags))),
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

fn back_end(experiments: &[Experiment]) -> Vec<Block> {
    let finding = match passed(experiments) {
        _ if experiments.is_empty() => return Vec::new(),
        None => words!["Nothing points to it, though that does not clear it."],
        Some(good) => words![
            "The failing plan passes with ",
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

fn cure(experiments: &[Experiment], action: &ReportedAction) -> Vec<Block> {
    let Some(good) = passed(experiments) else {
        let failures = failures(experiments);
        return Vec::from_iter(
            (!failures.is_empty()).then(|| say!["None was found. ", Phrase::join(failures, " ")]),
        );
    };
    vec![match &good.idea {
        Idea::Attribute {
            attribute,
            function,
        } => say![
            "Put ",
            code(attribute),
            " on ",
            code(names::function(function)),
            ". The full build passed with it, applied by ",
            flags(&[good]),
            "."
        ],
        _ => say![
            "The full build passes with ",
            flags(&[good]),
            " on the command for ",
            super::module(&action.module, &action.stage, action.module_id),
            "."
        ],
    }]
}

fn reproduce(reproducer: &Reproducer, folder: &Path) -> Vec<Block> {
    let shows = match reproducer.shows {
        Shows::Crash => words!["Stock LLVM crashes:"],
        Shows::Hang => words!["Stock LLVM was still running when it was stopped:"],
        Shows::WrongResult => words![
            code(file::BEFORE),
            " exits 0 under ",
            code("lli"),
            ", and no longer does after:"
        ],
        Shows::WrongCode => words![
            code(file::BEFORE),
            " exits 0 under ",
            code(reproducer.passes_with.as_deref().unwrap_or_default()),
            ", but not under:"
        ],
        Shows::Change => words!["Stock LLVM makes the same change, which does not prove it wrong:"],
        Shows::MachineChange => {
            words!["Stock LLVM prints the function around the pass, which does not prove it wrong:"]
        }
        Shows::Assembly => words!["Stock LLVM compiles the IR that the back end got:"],
    };
    let start = match reproducer.earlier_steps {
        0 => String::new(),
        steps => format!(
            "The pass alone is not enough, so this starts {} earlier in the chain. ",
            names::count(steps as u64, "step")
        ),
    };
    let script = |name| code(shell([folder.join(name).to_string_lossy()]));
    let reduce = match reproducer.reducible {
        true => words![
            ", and ",
            script(file::REDUCE),
            " shrinks the input with ",
            code("llvm-reduce")
        ],
        false => Phrase::default(),
    };
    vec![
        say![start, shows],
        Block::command(&reproducer.command),
        say![
            script(file::REPRODUCE),
            " runs that without shmbisect",
            reduce,
            "."
        ],
    ]
}
