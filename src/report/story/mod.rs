//! What a report means, in words. Every format says the same things, from here.

mod cause;
mod culprit;
mod diagnosis;
mod issue;
mod outcome;
mod workaround;

use std::path::Path;

use shmbisect_client::{Kind, MODULE_UNIT, ModuleId};

use super::{
    BUILD_COMMAND, Report, Run, TEST_COMMAND,
    evidence::Change,
    model::ReportedAction,
    prose::{Block, Fact, Phrase, code, facts, say, shell, words},
};
use crate::model::{Cause, FailureKind, Phase, Unsearched};
use crate::{
    names::{count, stage_suffix},
    search::SearchOutcome,
};

pub(super) use culprit::progress_line;
pub(super) use workaround::of as workaround;

/// Longer lists inside a sentence are cut; `report.json` has them whole.
const LISTED: usize = 12;

/// A chapter for each culprit, or one for the lack of any; then facts about the whole run.
pub(super) struct Story<'a> {
    pub chapters: Vec<Chapter<'a>>,
    pub closing: Vec<Fact>,
}

#[derive(Default)]
pub(super) struct Chapter<'a> {
    pub title: Phrase,
    /// The diagnosis, and the source that it is about.
    pub opening: Vec<Fact>,
    /// The step that is at fault, or else the first to fail, with its title.
    pub faulty: Option<(Phrase, &'a Change)>,
    pub facts: Vec<Fact>,
    /// The other steps of the chain.
    pub changes: Vec<(Phrase, &'a Change)>,
    /// The reproducer's input.
    pub input: Option<&'a str>,
}

impl Report {
    /// Paths in the story begin with `out`.
    pub(super) fn story(&self, out: &Path) -> Story<'_> {
        let culprits = self.culprits.iter();
        let mut chapters: Vec<_> = culprits.map(|c| culprit::chapter(self, c, out)).collect();
        chapters.extend(outcome::chapter(self, out));
        Story {
            chapters,
            closing: facts([
                ("Unfinished", self.unfinished()),
                ("Unsearched", self.unsearched_unless_listed()),
                ("Caution", self.undefined_behaviour()),
                ("Flaky test", self.flaky_test()),
                ("Shortcuts", self.shortcuts_off()),
                ("Kept on", self.kept_on()),
                (
                    "Note",
                    self.run
                        .notes
                        .iter()
                        .map(|note| say![note.as_str()])
                        .collect(),
                ),
                ("Cost", vec![self.run.cost_line()]),
            ]),
        }
    }

    /// The story for `report.md`, in which a compiler bug is an issue for its developers.
    pub(super) fn story_to_send(&self) -> Story<'_> {
        let issues = Vec::from_iter(
            self.diagnoses
                .iter()
                .filter_map(|it| issue::chapter(self, it)),
        );
        if issues.is_empty() {
            return self.story(Path::new(""));
        }
        // The other bugs do not concern the compiler's developers, so they are only counted.
        let others = (self.diagnoses.len() - issues.len()) as u64;
        let words = format!(
            "The same build has {} that could not be put down to the compiler.",
            count(others, "other bug")
        );
        Story {
            chapters: issues,
            closing: facts([("Also", Vec::from_iter((others > 0).then(|| say![words])))]),
        }
    }

    fn unfinished(&self) -> Vec<Block> {
        let words = "The run had not ended when this was written. If it has stopped, the same command resumes it.";
        Vec::from_iter(self.run.unfinished.then(|| say![words]))
    }

    fn undefined_behaviour(&self) -> Vec<Block> {
        let is_examined = self
            .diagnosis(1)
            .is_some_and(|it| it.cause != Cause::NotExamined);
        if self.outcome != SearchOutcome::Found || self.run.build_fails() || is_examined {
            return Vec::new();
        }
        let warning = say![
            "Undefined behaviour in the program looks just like a compiler bug. Rule it out before \
             you file one:"
        ];
        [vec![warning], outcome::sanitizers(&self.run)].concat()
    }

    fn flaky_test(&self) -> Vec<Block> {
        let describe = |flakiness: crate::search::Flakiness| {
            say![format!(
                "A bad build failed about {:.0}% of its tests and a good one {:.0}%, so trials were \
                 repeated.",
                100.0 * flakiness.bad_fails,
                100.0 * flakiness.good_fails
            )]
        };
        self.flakiness.map(describe).into_iter().collect()
    }

    /// A line for each reason, with its files.
    fn unsearched(&self) -> Vec<Block> {
        let mut reasons = Vec::<(&str, Vec<Phrase>)>::new();
        for Unsearched { file, reason } in &self.run.unsearched {
            match reasons.iter_mut().find(|(known, _)| known == reason) {
                Some((_, files)) => files.push(code(file)),
                None => reasons.push((reason, vec![code(file)])),
            }
        }
        let lines = reasons.into_iter().map(|(reason, files)| {
            let files = Phrase::join(shortened(files.into_iter()), ", ");
            words![files, ": ", reason.trim_end_matches('.'), "."]
        });
        shortened(lines).into_iter().map(Block::Text).collect()
    }

    /// Where unsearched code decided the outcome, the outcome's chapter lists it.
    fn unsearched_unless_listed(&self) -> Vec<Block> {
        match self.fails_with_all_off {
            true => Vec::new(),
            false => self.unsearched(),
        }
    }

    fn shortcuts_off(&self) -> Vec<Block> {
        let describe = |trial| {
            let caveat = match self.flakiness {
                Some(_) => " The test is flaky, so that may have been chance.",
                None => "",
            };
            say![format!(
                "Trial {trial} took a shortcut, and real compiles of its plan gave a different verdict. \
                 The search was done again with no shortcut.{caveat}"
            )]
        };
        self.contradicted_shortcut
            .map(describe)
            .into_iter()
            .collect()
    }

    /// The command that builds under a plan file.
    fn exec(&self, out: &Path, plan: &Path, with_test: bool) -> Block {
        let with_test = with_test && self.run.test.is_some();
        let typed = |name| format!("$(cat {})", shell([out.join(name).to_string_lossy()]));
        let command = match (self.values_hidden && !self.run.build.is_empty(), with_test) {
            (false, _) => self.run.command(with_test),
            (true, false) => format!("sh -c \"{}\"", typed(BUILD_COMMAND)),
            (true, true) => {
                let [build, test] = [BUILD_COMMAND, TEST_COMMAND].map(typed);
                format!("sh -c \"({build}) && ({test})\"")
            }
        };
        let plan = shell([plan.to_string_lossy()]);
        Block::command(format!("shmbisect exec --plan {plan} -- {command}"))
    }

    fn kept_on(&self) -> Vec<Block> {
        if self.needs_optimisation.is_empty() {
            return Vec::new();
        }
        let modules = self.needs_optimisation.iter();
        let modules = shortened(modules.map(|m| module(&m.name, &m.stage, m.id)));
        vec![say![
            Phrase::join(modules, ", "),
            " could not be built or tested with every action off."
        ]]
    }
}

impl Run {
    fn build_fails(&self) -> bool {
        (self.symptom.as_ref()).is_some_and(|symptom| symptom.phase == Phase::Build)
    }

    /// How the user's build fails, as a clause.
    fn symptom(&self) -> &'static str {
        match self
            .symptom
            .as_ref()
            .map(|symptom| (symptom.phase, symptom.way))
        {
            Some((Phase::Build, FailureKind::Hang)) => "the build hangs",
            Some((Phase::Build, _)) => "the build fails",
            Some((Phase::Test, FailureKind::Hang)) => "the test hangs",
            Some((Phase::Test, FailureKind::Signal)) => "the test crashes",
            Some((Phase::Test, FailureKind::Exit)) | None => "the test fails",
        }
    }

    /// The build, and perhaps the test, as the words of one command.
    fn command(&self, with_test: bool) -> String {
        let test = self.test.as_deref().filter(|_| with_test);
        let command = match test {
            Some(test) => format!("({}) && ({test})", self.build),
            // A search by hand need not know the build command.
            None if self.build.is_empty() => "BUILD".to_owned(),
            None => self.build.clone(),
        };
        let plain = shlex::split(&command).is_some_and(|words| {
            shell(&words) == command && words.first().is_some_and(|first| !first.contains('='))
        });
        if plain {
            command
        } else {
            shell(["sh", "-c", &command])
        }
    }

    fn cost_line(&self) -> Block {
        say![format!(
            "{}, {} and {} in {:.1} s",
            count(self.cost.builds, "build"),
            count(self.cost.compiles, "compile"),
            count(self.cost.tests, "test"),
            self.seconds
        )]
    }
}

/// `case.c`, or `case.o (thin-lto)`.
fn module(name: &str, stage: &str, id: ModuleId) -> Phrase {
    let name = if name.is_empty() {
        words!["module ", code(id.to_string())]
    } else {
        code(name)
    };
    words![name, stage_suffix(stage)]
}

impl ReportedAction {
    /// `instcombine #2 on main`.
    fn describe(&self) -> Phrase {
        let instance = match self.instance {
            0 => String::new(),
            1 if matches!(self.kind, Kind::Inline | Kind::Gisel) => String::new(),
            instance => format!(" #{instance}"),
        };
        match self.kind {
            Kind::Inline => words!["inlining ", code(&self.demangled), instance],
            _ if self.unit == MODULE_UNIT => words![code(&self.pass), instance, " on the module"],
            _ => words![code(&self.pass), instance, " on ", code(&self.demangled)],
        }
    }

    /// The same, and the module.
    fn locate(&self) -> Phrase {
        words![
            self.describe(),
            " in ",
            module(&self.module, &self.stage, self.module_id)
        ]
    }

    /// Names the module only if it is not that of the `culprit`.
    fn describe_from(&self, culprit: &ReportedAction) -> Phrase {
        match self.module_id == culprit.module_id {
            true => self.describe(),
            false => self.locate(),
        }
    }
}

/// The first [`LISTED`] lines, and a count of the rest.
fn shortened(lines: impl ExactSizeIterator<Item = Phrase>) -> Vec<Phrase> {
    let rest = lines.len().saturating_sub(LISTED);
    let more = (rest > 0).then(|| format!("and {rest} more").into());
    lines.take(LISTED).chain(more).collect()
}
