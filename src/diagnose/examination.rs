//! One bug's diagnosis, from its first culprit to its workaround.

use std::collections::BTreeSet;

use anyhow::Result;
use shmbisect_client::plan::{Plan, Rule};
use shmbisect_client::{Action, ModuleInfo};

use super::death::examine_death;
use super::experiments::Examiner;
use super::subject::{Step, Subject, checkable};
use super::workaround::Workarounds;
use super::{
    Diagnosis, Experiment, Fault, Idea, Lab, MOST_LINES, SourceLine, Symptom, rust, versions,
};
use crate::compilers::Input;
use crate::model::{Cause, FailureKind, Tweak};
use crate::search::Culprit;

/// One bug's diagnosis, as far as it has got.
pub struct Examination {
    /// What is known so far.
    pub diagnosis: Diagnosis,
    /// The culprit that it began from.
    cause: Culprit,
    subject: Subject,
    /// The source that the program's fault is in.
    at_fault: Option<usize>,
    /// The compiler's action that is at fault, if it comes before the culprit.
    earlier: Option<Action>,
    /// Flags that change the language, and that cure the failure though no check found why.
    curing_flags: Option<Vec<String>>,
}

impl Examination {
    /// Examines the program, for a bug whose first culprit is its cause.
    pub fn begin(lab: &mut impl Lab, bug: &[Culprit], symptom: &Symptom) -> Result<Self> {
        let cause = bug[0].clone();
        let mut diagnosis = Diagnosis {
            bug: cause.bug,
            cause: Cause::Unknown,
            ..Diagnosis::default()
        };
        let has_hung = symptom.failure.stops_compiler() && symptom.failure.way == FailureKind::Hang;
        // Each compile of a module that hangs would take the whole time limit.
        let subject = if has_hung {
            Subject::default()
        } else {
            Subject::of(lab, bug)?
        };
        let (mut at_fault, mut curing_flags, mut is_unchecked) = (None, None, false);
        if symptom.failure.stops_compiler() {
            examine_death(lab, (&cause.bad, &cause.module), symptom, &mut diagnosis)?;
            if diagnosis.fault == Fault::Compiler {
                diagnosis
                    .component
                    .get_or_insert(cause.action.pass.name.clone());
            }
        } else if subject.sources.is_empty() || subject.sources.iter().any(|it| it.map.0.is_empty())
        {
            is_unchecked = true;
        } else {
            diagnosis.checked = subject
                .sources
                .iter()
                .map(|it| it.module.name.clone())
                .collect();
            let mut examiner = Examiner::new(lab, &subject, &mut diagnosis);
            at_fault = examiner.examine_program(symptom, Some(&cause.action))?;
            curing_flags = examiner.curing_flags();
        }
        match at_fault {
            Some(_) => diagnosis.doubts.clear(),
            None => point_to_step(lab, &cause, &subject.step, &mut diagnosis),
        }
        if is_unchecked {
            examine_unchecked(lab, &cause, &mut diagnosis)?;
        }
        if symptom.is_flaky && diagnosis.fault == Fault::Undetermined {
            let doubt =
                "The test fails only sometimes, as with a data race. Try `-fsanitize=thread`.";
            diagnosis.doubts.push(doubt.into());
        }
        Ok(Self {
            diagnosis,
            cause,
            subject,
            at_fault,
            earlier: None,
            curing_flags,
        })
    }

    /// Whether it began from this culprit.
    pub fn is_of(&self, culprit: &Culprit) -> bool {
        (&self.cause.action, &self.cause.bad) == (&culprit.action, &culprit.bad)
    }

    /// Whether the compiler has been cleared.
    pub fn clears_compiler(&self) -> bool {
        self.at_fault.is_some() || self.diagnosis.fault.clears_compiler()
    }

    /// What can be reported before the compiler is examined, which may take many trials: a
    /// workaround, if the culprit alone leads to one.
    pub fn preview(&mut self, lab: &mut impl Lab, whole: &Plan) -> Result<Option<Diagnosis>> {
        let Some(job) = lab.job(self.cause.module.job) else {
            return Ok(None);
        };
        let workarounds = Workarounds {
            subject: &self.subject,
            modules: vec![self.cause.module.clone()],
            actions: vec![&self.cause.action],
            job,
        };
        workarounds.find(lab, whole, &mut self.diagnosis)?;
        let mut preview = self.diagnosis.clone();
        if preview.fault == Fault::Undetermined {
            preview.cause = Cause::NotExamined;
        }
        Ok(Experiment::passed(&self.diagnosis.workarounds).map(|_| preview))
    }

    /// Gives every file the flags that cured the culprit's, and says whether the build passes. Code
    /// that may be invalid can be in a header, and the search would find each copy as another bug.
    pub fn cure_every_file(&mut self, lab: &mut impl Lab, whole: &Plan) -> Result<bool> {
        let is_in_doubt = !self.diagnosis.doubts.is_empty();
        let flags = self.curing_flags.clone().filter(|_| is_in_doubt);
        let Some((flags, job)) = flags.zip(lab.job(self.cause.module.job)) else {
            return Ok(false);
        };
        let alike = checkable(lab)
            .into_iter()
            .filter(|(_, it)| it.tool == job.tool);
        let workarounds = Workarounds {
            subject: &self.subject,
            modules: alike.map(|(module, _)| module).collect(),
            actions: Vec::new(),
            job,
        };
        let guess = workarounds.guess(Idea::Language, flags);
        workarounds.try_each(lab, whole, vec![guess], &mut self.diagnosis)?;
        Ok(Experiment::passed(&self.diagnosis.workarounds).is_some())
    }

    /// Examines the compiler, unless the fault is settled. `cause` now has its chain.
    pub fn examine_compiler(
        &mut self,
        lab: &mut impl Lab,
        cause: &Culprit,
        symptom: &Symptom,
    ) -> Result<()> {
        let job = lab.job(cause.module.job);
        let Some(job) =
            job.filter(|_| !self.clears_compiler() && !symptom.failure.stops_compiler())
        else {
            return Ok(());
        };
        let mut examiner = Examiner::new(lab, &self.subject, &mut self.diagnosis);
        let component = examiner.find_component(cause, &job)?;
        examiner.conclude(cause, component.as_ref());
        self.earlier = component
            .and_then(|it| it.action)
            .filter(|_| self.diagnosis.fault == Fault::Compiler);
        if let Some((action, chain)) = self.earlier.as_ref().zip(cause.chain.as_ref()) {
            let step = Step::take(lab, &chain.plan, &cause.module, action, Tweak::default())?;
            point_to_step(lab, cause, &step, &mut self.diagnosis);
        } else if cause.action.unit.function.is_none() {
            point_to_step(lab, cause, &self.subject.step, &mut self.diagnosis);
        }
        Ok(())
    }

    /// Looks for a workaround in the build of `whole`, and says whether one passed. If `cause` has
    /// a plan that skips other bugs too, those stay skipped.
    pub fn find_workaround(
        &mut self,
        lab: &mut impl Lab,
        cause: &Culprit,
        whole: &Plan,
        has_others: bool,
    ) -> Result<bool> {
        let module = self
            .at_fault
            .map_or(&cause.module, |index| &self.subject.sources[index].module);
        let Some(job) = lab.job(module.job) else {
            return Ok(false);
        };
        let skipped = Vec::from_iter(cause.workaround.iter().flat_map(|it| &it.actions));
        let mut plan = whole.clone();
        if let Some(workaround) = cause.workaround.as_ref().filter(|_| has_others) {
            plan = workaround.plan.clone();
            let is_own = |rule: &Rule| {
                skipped.iter().any(|(module, it)| {
                    rule.matches_module(module)
                        && rule.matches_action(&it.pass, &it.unit, it.instance)
                })
            };
            (plan.rules).retain(|rule| whole.rules.contains(rule) || !is_own(rule));
        }
        self.diagnosis.workaround_is_partial = plan != *whole;

        // A plan's workaround is minimal: if it skips two passes, the flag for one will not do.
        let first = skipped
            .iter()
            .find(|(it, _)| it == module)
            .map_or(&cause.action, |(_, action)| action);
        let is_one_pass = skipped
            .iter()
            .all(|(_, other)| other.pass.name == first.pass.name);
        let actions = self.earlier.iter().chain(is_one_pass.then_some(first));
        // Other files may have inlined the same function.
        let mut modules = vec![module.clone()];
        for (other, _) in skipped.iter().filter(|_| !self.clears_compiler()) {
            let is_alike = lab.job(other.job).is_some_and(|it| it.tool == job.tool);
            if is_alike && modules.iter().all(|it| it.job != other.job) {
                modules.push(other.clone());
            }
        }
        modules.sort_by(|a, b| a.name.cmp(&b.name));
        let mut workarounds = Workarounds {
            subject: &self.subject,
            modules,
            actions: actions.filter(|_| !self.clears_compiler()).collect(),
            job,
        };
        // An invalid function in a header is as invalid in each other file that includes it.
        if self.clears_compiler()
            && let Some(function) = &self.diagnosis.function
            && let holders = holders_of(lab, function, module)?
            && holders.len() > 1
            && !workarounds.passes_unoptimised(lab, &plan)?
        {
            workarounds.modules = holders;
        }
        workarounds.find(lab, &plan, &mut self.diagnosis)?;
        if !self.clears_compiler() && workarounds.modules.len() == 1 && !has_others {
            self.diagnosis.versions = versions::compare(lab, &plan, module, &workarounds.job)?;
        }
        Ok(Experiment::passed(&self.diagnosis.workarounds).is_some())
    }
}

/// The modules that have a copy of `function`, and the same compiler and stage as `like`.
fn holders_of(lab: &impl Lab, function: &str, like: &ModuleInfo) -> Result<Vec<ModuleInfo>> {
    let tool = |job| lab.job(job).map(|it| it.tool);
    let mut holders = Vec::new();
    for module in lab.modules() {
        if (&module.stage, tool(module.job)) == (&like.stage, tool(like.job))
            && lab.functions(&module)?.iter().any(|it| it == function)
        {
            holders.push(module);
        }
    }
    Ok(holders)
}

/// What can be said of code that no sanitizer can be given.
fn examine_unchecked(lab: &mut impl Lab, cause: &Culprit, diagnosis: &mut Diagnosis) -> Result<()> {
    let is_rust = |module: &ModuleInfo| {
        lab.job(module.job)
            .is_some_and(|job| job.input() == Input::Rust)
    };
    if is_rust(&cause.module) {
        let is_all_rust = lab.modules().iter().all(is_rust);
        return rust::examine_program(lab, cause, is_all_rust, diagnosis);
    }
    let doubt = "The source of this module could not be compiled again with checks. Run your test under the sanitizers of its language.";
    diagnosis.doubts.push(doubt.into());
    Ok(())
}

/// Names the function in which most of what a step changed was written, and those lines. A pass on
/// the whole module changes many functions, so there those of the chain come first.
fn point_to_step(lab: &impl Lab, cause: &Culprit, step: &Step, diagnosis: &mut Diagnosis) {
    let count = |name: &String| {
        step.origins
            .iter()
            .filter(|(other, _)| other == name)
            .count()
    };
    let functions = BTreeSet::from_iter(step.origins.iter().map(|(name, _)| name));
    let needed = cause.chain_functions();
    let rank = |name: &&String| {
        (
            !step.is_local && needed.contains(name.as_str()),
            count(name),
        )
    };
    let function = functions.into_iter().max_by_key(rank);
    let places = step
        .origins
        .iter()
        .filter(|(name, _)| Some(name) == function);
    let places = BTreeSet::from_iter(places.map(|(_, place)| place));
    let cwd = lab
        .job(cause.module.job)
        .map_or_else(|| lab.root(), |job| job.cwd);
    let lines = places.into_iter().take(MOST_LINES);
    diagnosis.point_to(
        lines
            .map(|place| SourceLine::read(place, &cwd, &lab.root()))
            .collect(),
    );
    diagnosis.function = function
        .or(step.functions.first())
        .or(cause.action.unit.function.as_ref())
        .cloned();
}
