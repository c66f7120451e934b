//! Finds the narrowest stock flag or attribute with which the full build passes. Each is only a
//! guess until a real build bears it out, so the tables need not be complete.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use shmbisect_client::inlining::CallSite;
use shmbisect_client::plan::Plan;
use shmbisect_client::{Action, Kind, ModuleInfo};

use super::subject::Subject;
use super::{
    Diagnosis, Experiment, Fault, Idea, JobCommand, Lab, Preprocessed, SourceLine, from_ir, snippet,
};
use crate::compilers::{Attribute, Input};
use crate::model::{JobChange, Tweak};
use crate::search::Verdict;

const PURPOSE: &str = "Trying a workaround";

/// The first LLVM known to have `-opt-disable` and `-combiner-disabled`.
pub const RECENT_LLVM: u32 = 22;

/// LLVM's option for turning a pass off, after the pass's names. Before LLVM 22, a code generation
/// pass goes by its title.
const LLVM_OPTIONS: [(&[&str], &str); 14] = [
    (
        &["constraint-elimination"],
        "-enable-constraint-elimination=false",
    ),
    (&["loop-vectorize"], "-force-vector-width=1"),
    (&["loop-idiom"], "-disable-loop-idiom-all"),
    (&["vector-combine"], "-disable-vector-combine"),
    (&["licm"], "-disable-licm-promotion"),
    (&["global-isel"], "-global-isel=false"),
    (&["codegenprepare", "CodeGen Prepare"], "-disable-cgp"),
    (&["loop-reduce", "Loop Strength Reduction"], "-disable-lsr"),
    (
        &["machine-sink", "Machine code sinking"],
        "-disable-machine-sink",
    ),
    (
        &["machine-cse", "Machine Common Subexpression Elimination"],
        "-disable-machine-cse",
    ),
    (
        &["machine-cp", "Machine Copy Propagation Pass"],
        "-disable-copyprop",
    ),
    (
        &["peephole-opt", "Peephole Optimizations"],
        "-disable-peephole",
    ),
    (
        &["branch-folder", "Control Flow Optimizer"],
        "-disable-branch-fold",
    ),
    (
        &["machine-scheduler", "Machine Instruction Scheduler"],
        "-enable-misched=false",
    ),
];

/// What an experiment is, the flags that the user would write for it, and how it is built.
pub(super) type Guess = (Idea, Vec<String>, Tweak);

/// Tries guesses under `plan` until one passes.
pub(super) fn until_good(
    lab: &mut impl Lab,
    purpose: &str,
    plan: &Plan,
    guesses: impl IntoIterator<Item = Guess>,
) -> Result<Vec<Experiment>> {
    let mut tried = Vec::new();
    for (idea, flags, tweak) in guesses {
        let verdict = lab.trial(purpose, plan, &tweak)?;
        tried.push(Experiment {
            idea,
            flags,
            verdict,
        });
        if verdict == Verdict::Good {
            break;
        }
    }
    Ok(tried)
}

/// The jobs that a workaround is for.
pub(super) struct Workarounds<'a> {
    pub subject: &'a Subject,
    /// They share a compiler.
    pub modules: Vec<ModuleInfo>,
    pub job: JobCommand,
    /// The actions that are worth turning off, best first.
    pub actions: Vec<&'a Action>,
}

impl Workarounds<'_> {
    /// Tries each on the full build, which is that of `plan`.
    pub fn find(&self, lab: &mut impl Lab, plan: &Plan, diagnosis: &mut Diagnosis) -> Result<()> {
        let syntax = self.job.flags();
        let language = syntax.against(diagnosis.cause);
        let mut guesses = Vec::from_iter(
            language
                .iter()
                .map(|&flag| self.guess(Idea::Language, vec![flag.into()])),
        );

        let by_job = syntax.takes_flags_by_job();
        let passes = self
            .actions
            .iter()
            .filter(|_| by_job)
            .flat_map(|action| self.without(action));
        let mut narrow = Vec::from_iter(passes.map(|flags| self.guess(Idea::Flag, flags)));
        narrow.dedup_by(|a, b| a.1 == b.1);
        let callee = self
            .actions
            .first()
            .filter(|it| it.pass.kind == Kind::Inline)
            .and_then(|it| CallSite::of(&it.unit));
        if let Some(call) = callee {
            // One callee is less to give up than all inlining.
            guesses.extend(self.attribute(lab, Attribute::NoInline, call.callee)?);
        }
        guesses.extend(narrow);
        let function = match diagnosis.fault {
            Fault::Program | Fault::FloatingPoint => diagnosis.function.as_ref(),
            _ => diagnosis
                .function
                .as_ref()
                .or(self.subject.step.functions.first()),
        };
        if let Some(function) = function {
            guesses.extend(self.attribute(lab, Attribute::OptNone, function)?);
        }
        let lower = ['1', '0']
            .into_iter()
            .filter(|&level| level < self.job.level());
        guesses.extend(lower.map(|level| self.guess(Idea::Level, syntax.at_level(level))));
        self.try_each(lab, plan, guesses, diagnosis)
    }

    /// Whether the last resort passes. If it does not, no flag for these jobs alone is likely to.
    pub fn passes_unoptimised(&self, lab: &mut impl Lab, plan: &Plan) -> Result<bool> {
        let (.., tweak) = self.guess(Idea::Level, self.job.flags().at_level('0'));
        Ok(lab.trial(PURPOSE, plan, &tweak)? == Verdict::Good)
    }

    /// Tries guesses until one passes, and notes them.
    pub fn try_each(
        &self,
        lab: &mut impl Lab,
        plan: &Plan,
        guesses: Vec<Guess>,
        diagnosis: &mut Diagnosis,
    ) -> Result<()> {
        diagnosis.workarounds = until_good(lab, PURPOSE, plan, guesses)?;
        // A file is often compiled twice, for a static library and a shared one.
        let files = BTreeSet::from_iter(self.modules.iter().map(|module| &module.name));
        diagnosis.workaround_for = files.into_iter().cloned().collect();
        diagnosis.workaround_is_for_link = self.job.input() == Input::Objects;
        let passed = Experiment::passed(&diagnosis.workarounds).filter(|it| !it.flags.is_empty());
        let jobs = self.modules.iter().map(|module| lab.job(module.job));
        diagnosis.snippets = Option::zip(passed, jobs.collect::<Option<Vec<_>>>())
            .map_or_default(|(it, jobs)| snippet::of(&jobs, &it.flags, &lab.root()));
        Ok(())
    }

    pub fn guess(&self, idea: Idea, flags: Vec<String>) -> Guess {
        let jobs = self
            .modules
            .iter()
            .map(|module| (module.job, JobChange::flags(&flags)));
        let tweak = Tweak::of(jobs);
        (idea, flags, tweak)
    }

    /// Each way of turning an action's pass off with flags.
    fn without(&self, action: &Action) -> Vec<Vec<String>> {
        let (pass, syntax) = (action.pass.name.as_str(), self.job.flags());
        let own = syntax.without_pass(pass).map(String::from);
        let own = Vec::from_iter(
            own.into_iter()
                .chain(syntax.without_run(pass))
                .map(|it| vec![it]),
        );
        if !own.is_empty() || action.pass.is_level() || !self.job.has_llvm_ir(&self.modules[0]) {
            return own;
        }
        let option = LLVM_OPTIONS.iter().find(|(names, _)| names.contains(&pass));
        let option = option.map(|(_, option)| (*option).to_owned()).or_else(|| {
            (self.job.llvm() >= Some(RECENT_LLVM)).then(|| format!("-opt-disable={pass}"))
        });
        Vec::from_iter(option.map(|option| self.job.llvm_options(&[&option])))
    }

    /// Has the compiler read a copy of the function's file, with the attribute written into it.
    fn attribute(
        &self,
        lab: &impl Lab,
        attribute: Attribute,
        function: &str,
    ) -> Result<Option<Guess>> {
        let mut sources = self.subject.sources.iter();
        let Some((source, place)) =
            sources.find_map(|it| Some((it, it.map.definition(function)?.clone())))
        else {
            return Ok(None);
        };
        let line = SourceLine::read(&place, &source.job.cwd, &lab.root());
        let path = lab.root().join(&line.place.file);
        // An edit to a header would reach other files too, which this does not try.
        let is_source = |extension: &std::ffi::OsStr| {
            extension
                .as_encoded_bytes()
                .to_ascii_lowercase()
                .starts_with(b"c")
        };
        let is_source = line.text.is_some() && Path::new(&path).extension().is_some_and(is_source);
        let Some(attribute) = source
            .job
            .flags()
            .attribute(attribute)
            .filter(|_| is_source)
        else {
            return Ok(None);
        };
        let change = if source.job.has_llvm_ir(&source.module) {
            let mut text = fs_err::read(&path)?;
            let before = text
                .split_inclusive(|&byte| byte == b'\n')
                .take(place.line as usize - 1);
            let start: usize = before.map(<[u8]>::len).sum();
            text.splice(start..start, format!("{attribute} ").into_bytes());
            let copy = lab.write_scratch("source", &text)?;
            JobChange::flags(source.job.flags().reading(&path, &copy))
        } else {
            match Preprocessed::of(&source.job).and_then(|it| it.with_prefix(&place, attribute)) {
                Some(text) => from_ir(lab, &text)?,
                None => return Ok(None),
            }
        };
        let idea = Idea::Attribute {
            attribute: attribute.to_owned(),
            function: function.to_owned(),
            place: Some(line.place),
        };
        Ok(Some((
            idea,
            Vec::new(),
            Tweak::of([(source.module.job, change)]),
        )))
    }
}
