//! Shrinks a reproducer in LLVM's IR, with the user's own test as the judge of each candidate.
//!
//! A candidate is the faulty function's IR. It is linked into the rest of its module and compiled in
//! place of the source: once as it is before the faulty step, when the test must pass, and once as
//! it is after, when the test must fail. So the result is still correct code that is miscompiled.

use std::collections::HashMap;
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
use crate::model::{JobChange, Tweak};
use crate::process::Group;
use crate::report::evidence::{Reproducer, Shows};
use crate::report::file;
use crate::report::investigate::{
    opt::extract,
    scrub::Scrubber,
    secrets,
    stock::{Ran, Stock},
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
struct Side {
    /// The stock command that it goes through first, if any.
    command: Vec<String>,
    plan: Plan,
    flags: Vec<String>,
}

/// Judges candidates.
struct Judge<'a, L> {
    lab: &'a mut L,
    stock: &'a Stock,
    source: Source,
    /// The side that must pass, and the one that must fail.
    sides: [Side; 2],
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
        let module = lab
            .modules()
            .into_iter()
            .find(|it| it.id == self.culprit.action.module_id);
        let found = module.and_then(|module| Some((lab.job(module.job)?, module)));
        let (job, module) =
            found.context("the culprit's job is no longer known; run the search again")?;
        let stock = Stock::find(&job, &self.folder)?;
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
        command.pop();
        let dies = matches!(self.reproducer.shows, Shows::Crash | Shows::Hang);
        let (ended, claim) = if dies {
            let dies = |candidate: &str| {
                lab.check_interrupt()?;
                let is_same = matches!(stock.run(&command, candidate)?, Ran::Died(shows) if shows == self.reproducer.shows);
                is_same
                    .then(|| keep(candidate))
                    .transpose()
                    .map(|kept| kept.is_some())
            };
            let input = fs::read_to_string(self.folder.join(file::BEFORE))?;
            (
                Reducer::of_ir(&stock).reduce(group, &input, dies),
                "Stock LLVM still dies on it.",
            )
        } else {
            ensure!(
                job.flags().checks().is_some(),
                "only a file that clang compiles without LTO can be reduced under your test; {} needs none",
                self.folder.join(file::REDUCE).display()
            );
            let source = Source::unread(module, job);
            let ended =
                self.reduce_wrong_code(lab, (&stock, group), source, command.clone(), &mut keep);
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
        (stock, group): (&Stock, &Group),
        source: Source,
        command: Vec<String>,
        keep: &mut impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (whole, sides) = self.take_input(lab, &source.module, command)?;
        let whole = stock.output(&["opt", "-S", "-strip-debug"], &whole)?;
        let whole = whole.context("stock opt does not take the module's IR")?;
        let mut judge = Judge {
            lab,
            stock,
            source,
            sides,
            rest: String::new(),
        };

        // A pass on the whole module may need the function's callers.
        let mut input = None;
        if let Some(function) = &self.culprit.action.function {
            judge.rest = stock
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
            input = extract(stock, function, &whole)?;
        }
        let input = match input {
            Some(input) if judge.shows_bug(&input)? => input,
            _ => {
                judge.rest.clear();
                if !judge.shows_bug(&whole)? {
                    bail!(
                        "your test does not tell the two sides of the faulty step apart when they are built from stock tools' IR"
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
        let was_clean = judge.is_clean(&input)?;
        let mut verdicts = HashMap::from([(files::hash(&input), true)]);
        Reducer::of_ir(stock).reduce(group, &input, |candidate| {
            judge.lab.check_interrupt()?;
            let key = files::hash(&candidate);
            if let Some(&known) = verdicts.get(&key) {
                return Ok(known);
            }
            let holds = undefined(candidate) <= undefined_at_first
                && judge.shows_bug(candidate)?
                && (!was_clean || judge.is_clean(candidate)?);
            if holds {
                keep(candidate)?;
            }
            verdicts.insert(key, holds);
            Ok(holds)
        })
    }

    /// The module before the faulty step, and the step's two sides.
    fn take_input(
        &self,
        lab: &mut impl Lab,
        module: &ModuleInfo,
        command: Vec<String>,
    ) -> Result<(String, [Side; 2])> {
        let chain = Plan::load(self.folder.join(file::CHAIN))?;
        let taken = diagnose::all_snapshots(lab, &chain, module)?;
        let with = |rules: &[Rule]| Side {
            plan: Plan {
                rules: [&chain.rules, rules].concat(),
                ..chain.clone()
            },
            ..Side::default()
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
                [off.clone(), Side { command, ..off }],
            ));
        }
        let bad = with(&[skip(Some(Kind::Ir)), skip(Some(Kind::Inline))]);
        let cure = self
            .culprit
            .evidence
            .as_ref()
            .and_then(|it| Experiment::passed(&it.back_end));
        let good = match cure {
            Some(cure) => Side {
                flags: cure.flags.clone(),
                ..bad.clone()
            },
            None => with(&[skip(None)]),
        };
        Ok((diagnose::read_ir(&taken.join(CODEGEN_INPUT))?, [good, bad]))
    }
}

impl<L: Lab> Judge<'_, L> {
    fn shows_bug(&mut self, candidate: &str) -> Result<bool> {
        let [good, bad] = self.sides.clone();
        let after = match bad.command.is_empty() {
            true => Some(candidate.to_owned()),
            false => self.stock.output(&bad.command, candidate)?,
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

    fn verdict(&mut self, side: &Side, part: &str) -> Result<Verdict> {
        let Some(linked) = self.linked(part)? else {
            return Ok(Verdict::Untestable);
        };
        let mut change: JobChange = diagnose::from_ir(self.lab, &linked)?;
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
        self.stock.output(
            &["llvm-link", "-S", &format!("--override={}", path.display())],
            &self.rest,
        )
    }
}
