//! One culprit in words: what is known, and what is not.

use std::path::Path;

use shmbisect_client::{BACK_END, Kind, LEVEL};

use super::{Chapter, diagnosis, shortened, workaround};
use crate::{
    diagnose::{Diagnosis, Fault},
    model::Tracker,
    names,
    report::{
        MARKDOWN, Report,
        evidence::{Change, CulpritEvidence, Reproducer, Shows, SourceLocation},
        file,
        model::{ReportedAction, ReportedCulprit},
        prose::{Block, Phrase, code, facts, say, shell, words},
    },
    search::Role,
};

pub(super) fn chapter<'a>(
    report: &Report,
    culprit: &'a ReportedCulprit,
    out: &Path,
) -> Chapter<'a> {
    let evidence = culprit.evidence.as_ref();
    let known = |tell: &dyn Fn(&CulpritEvidence) -> Vec<Block>| evidence.map_or_default(tell);
    let found = report
        .diagnosis(culprit.bug)
        .filter(|_| culprit.role == Role::Cause);
    let diagnosed = |tell: &dyn Fn(&Diagnosis) -> Vec<Block>| found.map_or_default(tell);
    let clears_compiler = found.is_some_and(|it| it.fault.clears_compiler());
    let reproducer = evidence.and_then(|evidence| evidence.reproducer.as_ref());
    let several_bugs = report.culprits.iter().any(|other| other.bug != culprit.bug);
    let number = several_bugs
        .then_some(culprit.bug)
        .map_or_default(|bug| format!("Bug {bug}. "));
    let (faulty, changes) =
        evidence.map_or_default(|evidence| split_changes(culprit, evidence, found));
    let module = super::module(
        &culprit.action.module,
        &culprit.action.stage,
        culprit.action.module_id,
    );
    let has_lines = found.is_some_and(|it| !it.source.is_empty());
    Chapter {
        title: words![
            number,
            found.map_or_else(|| title(culprit), |it| diagnosis::title(it, Some(culprit)))
        ],
        opening: found.map_or_default(|it| diagnosis::opening(report, it, Some(culprit))),
        faulty,
        facts: facts([
            (
                "Source",
                known(&|evidence| {
                    evidence
                        .source
                        .iter()
                        .filter(|_| !has_lines)
                        .map(source)
                        .collect()
                }),
            ),
            (
                "Workaround",
                found.map_or_else(
                    || {
                        known(&|evidence| {
                            workaround::passed(
                                &evidence.cures,
                                words!["the command for ", module.clone()],
                            )
                        })
                    },
                    workaround::of,
                ),
            ),
            ("Versions", diagnosed(&workaround::versions)),
            (
                "Search",
                meaning(report, culprit, clears_compiler, several_bugs),
            ),
            ("Symbol", symbol(&culprit.action)),
            (
                "Compiler",
                known(&|evidence| compiler(evidence, &culprit.target)),
            ),
            ("Checks", diagnosed(&diagnosis::checks)),
            (
                "Back end",
                known(&|evidence| workaround::back_end(&evidence.back_end)),
            ),
            (
                "Inside",
                if clears_compiler {
                    Vec::new()
                } else {
                    transformation(culprit)
                },
            ),
            ("Chain", chain(culprit)),
            ("Cure plan", cure_plan(report, culprit, out)),
            (
                "Reproducer",
                [
                    reproducer.map_or_default(|it| reproduce(it, &out.join(&culprit.folder))),
                    diagnosed(&|it| diagnosis::preprocessed(report, it, out)),
                ]
                .concat(),
            ),
            ("Dumps", dumps(culprit, &out.join(&culprit.folder))),
            (
                "To file",
                known(&|evidence| {
                    let is_compiler_bug = found.is_some_and(|it| it.fault == Fault::Compiler);
                    let tracker = evidence.tracker.iter().filter(|_| is_compiler_bug);
                    let text = code(out.join(MARKDOWN).to_string_lossy());
                    let line = |it: &Tracker| {
                        say![text.clone(), " is written for ", code(&it.address), "."]
                    };
                    tracker.map(line).collect()
                }),
            ),
            ("Missing", known(&gaps)),
        ]),
        changes,
        input: reproducer.and_then(|reproducer| reproducer.input.as_deref()),
    }
}

/// A diff under its title.
type Titled<'a> = (Phrase, &'a Change);

/// The diff of the step that is at fault, or else of the culprit, and those of the others.
pub(super) fn split_changes<'a>(
    culprit: &ReportedCulprit,
    evidence: &'a CulpritEvidence,
    diagnosis: Option<&Diagnosis>,
) -> (Option<Titled<'a>>, Vec<Titled<'a>>) {
    let mut changes = changes(culprit, evidence);
    let component = diagnosis.and_then(|it| it.component.as_ref());
    let position =
        |is_it: &dyn Fn(&Change) -> bool| changes.iter().rposition(|(_, change)| is_it(change));
    let faulty = position(&|it| Some(&it.action.pass) == component)
        .or_else(|| position(&|it| it.action == culprit.action));
    (faulty.map(|index| changes.remove(index)), changes)
}

/// Each diff under a title that begins with the step's number in the chain.
fn changes<'a>(culprit: &ReportedCulprit, evidence: &'a CulpritEvidence) -> Vec<Titled<'a>> {
    let steps = evidence.changes.iter().filter_map(|change| {
        let step = match culprit.chain.iter().position(|it| *it == change.action) {
            Some(place) => format!("Step {}: ", place + 1),
            None if change.action == culprit.action => String::new(),
            None => return None,
        };
        let origin = if change.from_llc {
            ", as stock llc runs it"
        } else {
            ""
        };
        Some((words![step, change.action.describe(), origin], change))
    });
    let alone = culprit
        .transformation
        .zip(evidence.transformation.as_ref())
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

/// For a culprit that has only just been confirmed, and may not be at fault.
pub(in crate::report) fn progress_line(culprit: &ReportedCulprit) -> Phrase {
    match culprit.role {
        Role::Cause => words!["The failure first shows at ", culprit.action.locate()],
        _ => title(culprit),
    }
}

/// Says "Culprit" only if no experiment points to another step or to the back end.
pub(super) fn title(culprit: &ReportedCulprit) -> Phrase {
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

fn meaning(
    report: &Report,
    culprit: &ReportedCulprit,
    clears_compiler: bool,
    several_bugs: bool,
) -> Vec<Block> {
    let confirmed = words![
        "Two real builds differ only by ",
        culprit.action.locate(),
        format!(
            ". With that step {}, and without it all passes.",
            report.run.symptom()
        )
    ];
    let pass = code(&culprit.action.pass);
    let limit = match (culprit.role, culprit.skip_cures) {
        (Role::Needed, _) if culprit.action.pass == LEVEL => {
            words![
                " The cause above does no harm if this file is compiled at ",
                code("-O0"),
                "."
            ]
        }
        (Role::Needed, _) => words![
            " The cause above does no harm without it, so either action may be the one at fault."
        ],
        (Role::Exposes, _) => words![
            " It only changes which copy of a function is linked or called. The cause above is \
             what damages that copy."
        ],
        (Role::Cause, _) if clears_compiler => {
            words![" The compiler is allowed to do what that step does."]
        }
        (Role::Cause, Some(true)) if culprit.workaround.iter().any(|it| *it != culprit.action) => {
            words![
                " Other copies of this code get the same step, and the cure plan lists those that matter."
            ]
        }
        (Role::Cause, Some(true)) if several_bugs => {
            words![" With the other bugs' steps skipped, skipping it cures the full build."]
        }
        (Role::Cause, Some(true)) => words![" Skipping it also cures the full build."],
        (Role::Cause, Some(false)) if blames_back_end(culprit) => words![
            " But skipping it does not cure the full build, and a change to the back end \
             does cure this one. So ",
            pass,
            " probably only produces IR that the back end gets wrong."
        ],
        (Role::Cause, Some(false)) => words![
            " But skipping it alone does not cure the full build. Another step may do the same \
             work, or ",
            pass,
            " may only act on damage done before it."
        ],
        (Role::Cause, None) => words![" It may only expose a fault in another pass."],
    };
    vec![say![confirmed, limit]]
}

fn source(source: &SourceLocation) -> Block {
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

/// Why something that a report usually has is missing.
pub(super) fn gaps(evidence: &CulpritEvidence) -> Vec<Block> {
    (evidence.gaps.iter().map(|gap| say![gap.as_str()])).collect()
}

fn symbol(action: &ReportedAction) -> Vec<Block> {
    let mangled = action
        .function
        .iter()
        .filter(|name| names::demangle(name).is_some());
    mangled.map(|name| say![code(name)]).collect()
}

pub(super) fn compiler(evidence: &CulpritEvidence, target: &str) -> Vec<Block> {
    let parts = [
        evidence.compiler.as_deref().map(Phrase::from),
        (!target.is_empty()).then(|| code(target)),
        (!evidence.flags.is_empty()).then(|| code(shell(&evidence.flags))),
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
        None if culprit.action.pass == LEVEL => vec![say![
            "This action stands for all that the compiler does above -O0, outside the passes that \
             can be skipped. Skipping it compiles the file at -O0."
        ]],
        None if searched && !culprit.has_counter && culprit.action.kind == Kind::Ir => {
            vec![say![
                "No debug counter could be read in this pass, so the search stops at the action."
            ]]
        }
        None => Vec::new(),
    }
}

fn steps(steps: &[ReportedAction], culprit: &ReportedAction) -> Block {
    Block::List(
        steps
            .iter()
            .map(|step| step.describe_from(culprit))
            .collect(),
    )
}

pub(super) fn chain(culprit: &ReportedCulprit) -> Vec<Block> {
    match &culprit.chain[..] {
        [] => Vec::new(),
        [only] if *only == culprit.action => vec![say![
            "That step is enough, with no other optimisation in this file."
        ]],
        chain => vec![
            say!["The failure takes these steps, and no other optimisation in this file:"],
            steps(chain, &culprit.action),
        ],
    }
}

fn cure_plan(report: &Report, culprit: &ReportedCulprit, out: &Path) -> Vec<Block> {
    let mut blocks = match &culprit.workaround[..] {
        [] if culprit.skip_cures.is_some() => {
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

/// Names the dumps that were written into `folder`.
pub(super) fn dumps(culprit: &ReportedCulprit, folder: &Path) -> Vec<Block> {
    let [before, after] = file::DUMPS.map(|name| {
        let is_there = culprit.files.iter().any(|it| it == name);
        is_there.then(|| code(folder.join(name).to_string_lossy()))
    });
    let after = after.map_or_default(|it| words![", and ", it, " after it"]);
    Vec::from_iter(before.map(|it| say![it, " has the code before the step", after, "."]))
}

/// The stock command, and what it shows.
pub(super) fn stock_command(reproducer: &Reproducer) -> Vec<Block> {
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
    vec![say![start, shows], Block::command(&reproducer.command)]
}

fn reproduce(reproducer: &Reproducer, folder: &Path) -> Vec<Block> {
    let script = code(shell([folder.join(file::REPRODUCE).to_string_lossy()]));
    let mut blocks = stock_command(reproducer);
    blocks.push(say![
        script,
        " runs that without shmbisect, and ",
        code("shmbisect reduce"),
        " shrinks the input."
    ]);
    blocks
}
