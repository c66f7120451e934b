//! Shrinks a reproducer in LLVM's IR, and runs the user's own test on each candidate.
//!
//! A candidate is the faulty function's IR. It is linked into the rest of its module and compiled in
//! place of the source: once as it is before the faulty step, when the test must pass, and once as
//! it is after, when the test must fail. So the result is still correct code that is miscompiled.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fs_err as fs;
use shmbisect_client::llvm::snapshots::{self, CODEGEN_INPUT};
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::{Kind, ModuleInfo, tag};

use super::reducer::Reducer;
use crate::diagnose::{self, Experiment, Lab, Source};
use crate::files;
use crate::ir::{IrModule, edit};
use crate::model::Tweak;
use crate::process::Group;
use crate::report::evidence::{Reproducer, Shows};
use crate::report::file;
use crate::report::investigate::{
    scrub::Scrubber,
    secrets,
    stock::{LlvmTools, ToolResult},
};
use crate::report::model::ReportedCulprit;
use crate::search::Verdict;

/// A compiler bug that has a reproducer.
pub struct IrReduction {
    culprit: ReportedCulprit,
    reproducer: Reproducer,
    folder: PathBuf,
}

/// How IR is built on one side of the faulty step.
#[derive(Clone, Default)]
struct SideBuild {
    /// The stock command that it goes through first, if any.
    command: Vec<String>,
    plan: Plan,
    flags: Vec<String>,
}

/// Builds and tests candidates.
struct Tester<'a, L> {
    lab: &'a mut L,
    tools: &'a LlvmTools,
    source: Source,
    /// The side that must pass, and the one that must fail.
    sides: [SideBuild; 2],
    /// The rest of the module. Empty if a candidate is all of it.
    rest: String,
}

impl IrReduction {
    /// `None` if the culprit, of the report in `out`, has no reproducer.
    pub(super) fn of(culprit: &ReportedCulprit, out: &Path) -> Option<Self> {
        Some(Self {
            reproducer: culprit.evidence.as_ref()?.reproducer.clone()?,
            folder: out.join(&culprit.folder),
            culprit: culprit.clone(),
        })
    }

    /// Writes `reduced.ll`, and says what it is. If it is interrupted, that is the best so far.
    pub fn run(&self, lab: &mut impl Lab, group: &Group) -> Result<String> {
        let (module, job) = super::module_and_job(lab, self.culprit.action.module_id)?;
        let tools = LlvmTools::find(&job, &self.folder)?;
        let scrubber = Scrubber::new(secrets(lab));
        let path = self.folder.join(file::REDUCED);
        let mut smallest = None;
        let mut keep = |text: &str| {
            let text = scrubber.scrub(&text.replace(edit::OLD_TAG, tag::PREFIX));
            let text = text.trim_start().to_owned();
            smallest = Some(text.lines().count());
            files::replace(&path, text.as_bytes(), 0o666)
        };

        let mut command = shlex::split(&self.reproducer.command).unwrap_or_default();
        // Its last word is the input file.
        command.pop();
        ensure!(
            !command.is_empty(),
            "the report's reproducer has no command"
        );
        let dies = matches!(self.reproducer.shows, Shows::Crash | Shows::Hang);
        let (ended, claim) = if dies {
            let dies = |candidate: &str| {
                lab.check_interrupt()?;
                let is_same = matches!(tools.run(&command, candidate)?, ToolResult::Died(shows) if shows == self.reproducer.shows);
                if is_same {
                    keep(candidate)?;
                }
                Ok(is_same)
            };
            let input = fs::read_to_string(self.folder.join(file::BEFORE))?;
            (
                Reducer::of_ir(&tools).reduce(group, &input, dies),
                "Stock LLVM still dies on it.",
            )
        } else {
            ensure!(
                job.flags().checks().is_some(),
                "your test can guide a reduction only of a file that clang compiles without LTO; try {}, which uses stock tools alone",
                self.folder.join(file::REDUCE).display()
            );
            let source = Source::unread(module, job);
            let ended =
                self.reduce_wrong_code(lab, (&tools, group), source, command.clone(), &mut keep);
            (
                ended,
                "With it in your program the test passes, and it fails once the faulty step has run.",
            )
        };
        let reached = super::reached(ended, smallest)?;
        command.push(file::REDUCED.into());
        // The back end is driven by the build, and by no stock command.
        let command = (dies || command[0] == "opt").then(|| crate::report::prose::shell(command));
        let command = command.map_or_default(|command| format!("\n  {command}"));
        Ok(format!("{reached}: {}\n{claim}{command}", path.display()))
    }

    fn reduce_wrong_code(
        &self,
        lab: &mut impl Lab,
        (tools, group): (&LlvmTools, &Group),
        source: Source,
        command: Vec<String>,
        keep: &mut impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (whole, sides) = self.take_input(lab, &source.module, command)?;
        let whole = tools.output(&["opt", "-S", "-strip-debug"], &whole)?;
        let whole = whole.context("stock opt does not take the module's IR")?;
        let mut tester = Tester {
            lab,
            tools,
            source,
            sides,
            rest: String::new(),
        };

        // A pass on the whole module may need the function's callers.
        let mut input = None;
        if let Some(function) = &self.culprit.action.function {
            tester.rest = tools
                .output(
                    &[
                        "llvm-extract",
                        "-S",
                        "--delete",
                        &format!("--func={function}"),
                    ],
                    &whole,
                )?
                .unwrap_or_default();
            input = tools.extract(Some(function), &whole)?;
        }
        let input = match input {
            Some(input) if tester.shows_bug(&input)? => input,
            _ => {
                tester.rest.clear();
                if !tester.shows_bug(&whole)? {
                    bail!(
                        "cannot reduce: built from the IR of stock tools, your test does not pass before the faulty step and fail after it"
                    );
                }
                whole
            }
        };
        keep(&input)?;

        // The reducer likes to put in undefined values, which would make any result a right one.
        let undefined =
            |text: &str| text.matches(" undef").count() + text.matches(" poison").count();
        let undefined_at_first = undefined(&input);
        let was_clean = tester.is_clean(&input)?;
        Reducer::of_ir(tools).reduce(group, &input, |candidate| {
            tester.lab.check_interrupt()?;
            let holds = candidate == input
                || undefined(candidate) <= undefined_at_first
                    && tester.shows_bug(candidate)?
                    && (!was_clean || tester.is_clean(candidate)?);
            if holds {
                keep(candidate)?;
            }
            Ok(holds)
        })
    }

    /// The module before the faulty step, and the step's two sides.
    fn take_input(
        &self,
        lab: &mut impl Lab,
        module: &ModuleInfo,
        command: Vec<String>,
    ) -> Result<(String, [SideBuild; 2])> {
        let chain = Plan::load(self.folder.join(file::CHAIN))?;
        let taken = diagnose::all_snapshots(lab, &chain, module)?;
        let with = |rules: &[Rule]| SideBuild {
            plan: Plan {
                rules: [&chain.rules, rules].concat(),
                ..chain.clone()
            },
            ..SideBuild::default()
        };
        let skip = |kind| Rule {
            kind,
            ..Rule::module(Decision::Skip, module.id)
        };
        if command[0] == "opt" {
            let mut steps = snapshots::load(&taken)?;
            let last = steps.iter().position(|it| {
                let action = &self.culprit.action;
                (
                    &it.action.pass.name,
                    &it.action.unit.name,
                    it.action.instance,
                ) == (&action.pass, &action.unit, action.instance)
            });
            steps.truncate(last.map_or(steps.len(), |last| last + 1));
            let step = steps
                .iter()
                .nth_back(self.reproducer.earlier_steps)
                .context("the compiler left no IR")?;
            let off = with(&[skip(None)]);
            return Ok((
                diagnose::read_ir(&step.before)?,
                [off.clone(), SideBuild { command, ..off }],
            ));
        }
        let bad = with(&[skip(Some(Kind::Ir)), skip(Some(Kind::Inline))]);
        let cure = self
            .culprit
            .evidence
            .as_ref()
            .and_then(|it| Experiment::passed(&it.back_end));
        let good = match cure {
            Some(cure) => SideBuild {
                flags: cure.flags.clone(),
                ..bad.clone()
            },
            None => with(&[skip(None)]),
        };
        Ok((diagnose::read_ir(&taken.join(CODEGEN_INPUT))?, [good, bad]))
    }
}

impl<L: Lab> Tester<'_, L> {
    fn shows_bug(&mut self, candidate: &str) -> Result<bool> {
        let [good, bad] = self.sides.clone();
        let after = match bad.command.is_empty() {
            true => Some(candidate.to_owned()),
            false => self.tools.output(&bad.command, candidate)?,
        };
        // A build costs far more than seeing that the pass now does nothing.
        let acts = |after: &String| {
            bad.command.is_empty()
                || !IrModule::new(candidate)
                    .changes_to(&IrModule::new(after))
                    .is_empty()
        };
        let Some(after) = after.filter(acts) else {
            return Ok(false);
        };
        Ok(self.verdict(&good, candidate)? == Verdict::Good
            && self.verdict(&bad, &after)? == Verdict::Bad)
    }

    /// Whether the test meets no uninitialised value and no false assumption with it.
    fn is_clean(&mut self, candidate: &str) -> Result<bool> {
        let Some(linked) = self.linked(candidate)? else {
            return Ok(false);
        };
        let uses = diagnose::uses_in(self.lab, &self.sides[0].plan, &self.source, &linked)?;
        Ok(uses.is_some_and(|uses| uses.is_empty()))
    }

    fn verdict(&mut self, side: &SideBuild, part: &str) -> Result<Verdict> {
        let Some(linked) = self.linked(part)? else {
            return Ok(Verdict::Untestable);
        };
        let mut change = diagnose::from_ir(self.lab, &linked)?;
        change.flags.extend(side.flags.clone());
        let tweak = Tweak::of([(self.source.module.job, change)]);
        diagnose::trial_once(self.lab, "Reducing", &side.plan, &tweak)
    }

    fn linked(&self, part: &str) -> Result<Option<String>> {
        if self.rest.is_empty() {
            return Ok(Some(part.to_owned()));
        }
        let path = self.lab.scratch()?.join("part.ll");
        fs::write(&path, part)?;
        self.tools.output(
            &["llvm-link", "-S", &format!("--override={}", path.display())],
            &self.rest,
        )
    }
}
