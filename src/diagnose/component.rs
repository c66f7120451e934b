//! Finds the part of the compiler that is at fault. The first action to fail may only act on damage
//! that was done before it, or make code that the back end gets wrong.

use anyhow::Result;
use shmbisect_client::llvm::env::DROP_ANALYSES;
use shmbisect_client::llvm::snapshots::{self, Snapshot};
use shmbisect_client::plan::{Decision, Pattern, Plan, Rule};
use shmbisect_client::{Action, Kind};

use super::experiments::{Effect, Examiner};
use super::subject::{all_snapshots, key_of, read_ir};
use super::workaround::{RECENT_LLVM, until_good};
use super::{Experiment, Fault, Idea, JobCommand, Lab, checks, crash};
use crate::ir::IrModule;
use crate::model::{Cause, JobChange, Tweak};
use crate::search::{Culprit, Verdict};

/// The longest chain whose IR is taken. Each step costs two copies of its module's IR on disk.
pub const MOST_STEPS: usize = 64;

/// The part at fault, if it is not simply the culprit's pass.
pub(super) struct Component {
    pub name: String,
    pub cause: Cause,
    /// Its action, if it has one.
    pub action: Option<Action>,
    pub reason: String,
    /// Whether a check saw it do wrong.
    pub observed: bool,
}

impl Component {
    fn inferred(name: &str, reason: String) -> Self {
        Self {
            name: name.into(),
            cause: Cause::WrongCode,
            action: None,
            reason,
            observed: false,
        }
    }
}

/// The plan that fails with the least optimised.
fn least(culprit: &Culprit) -> &Plan {
    culprit
        .chain
        .as_ref()
        .map_or(&culprit.bad, |chain| &chain.plan)
}

/// The IR passes that the culprit needs before it.
fn earlier_steps(culprit: &Culprit) -> Vec<&Action> {
    let chain = culprit
        .chain
        .iter()
        .filter(|chain| chain.actions.len() <= MOST_STEPS);
    let actions = chain
        .flat_map(|chain| &chain.actions)
        .map(|(_, action)| action);
    actions
        .filter(|action| action.pass.kind == Kind::Ir && **action != culprit.action)
        .collect()
}

impl<L: Lab> Examiner<'_, L> {
    /// Runs the checks of the compiler, until one points somewhere.
    pub fn find_component(
        &mut self,
        culprit: &Culprit,
        job: &JobCommand,
    ) -> Result<Option<Component>> {
        if culprit.module.stage == shmbisect_client::plan::MIR {
            return super::rust::examine_mir(self.lab, culprit, self.diagnosis).map(|()| None);
        }
        if !job.has_llvm_ir(&culprit.module) {
            return self.verify_without_llvm(culprit, job);
        }
        let checks = [
            Self::verify,
            Self::check_steps,
            Self::drop_analyses,
            Self::keep_frames,
            Self::change_back_end,
        ];
        for check in checks {
            if let Some(component) = check(self, culprit, job)? {
                return Ok(Some(component));
            }
        }
        Ok(None)
    }

    fn verify(&mut self, culprit: &Culprit, job: &JobCommand) -> Result<Option<Component>> {
        const NAME: &str = "LLVM's verifiers";
        let verifiers = |after_each| {
            job.flags()
                .verifiers(job.llvm().unwrap_or_default(), after_each)
        };
        let mut flags = verifiers(false);
        let (mut bad, mut good) = (least(culprit).clone(), culprit.good.clone());
        // Machine code is not meant to be valid with just any of the back end's passes left out.
        if culprit.action.pass.kind == Kind::Codegen {
            flags.extend(job.llvm_options(&["-verify-machineinstrs"]));
            let back_end = Rule {
                kind: Some(Kind::Codegen),
                function: culprit.action.unit.function.as_deref().map(Pattern::exact),
                ..Rule::module(Decision::Run, culprit.module.id)
            };
            bad.rules.push(back_end);
            good.clone_from(&bad);
            good.rules.push(Rule::action(
                Decision::Skip,
                culprit.module.id,
                &culprit.action,
            ));
        }
        let tweak = Tweak::of([(culprit.module.job, JobChange::flags(flags))]);
        if self
            .lab
            .trial("Checking with LLVM's verifiers", &bad, &tweak)?
            != Verdict::Untestable
        {
            self.diagnosis.note(NAME, "nothing found");
            return Ok(None);
        }
        let complaint = crash::verifier_complaint(&self.lab.output());
        // The machine verifier objects to some code that works, so the good side must satisfy it.
        let Some(mut pass) = complaint else {
            self.diagnosis.note(NAME, Effect::Untestable.words());
            return Ok(None);
        };
        if self
            .lab
            .trial("Verifying the passing build", &good, &tweak)?
            != Verdict::Good
        {
            self.diagnosis
                .note(NAME, "they object to the passing build too");
            return Ok(None);
        }

        if pass.is_none() && !earlier_steps(culprit).is_empty() {
            let tweak = Tweak::of([(culprit.module.job, JobChange::flags(verifiers(true)))]);
            self.lab.trial("Verifying after each pass", &bad, &tweak)?;
            pass = crash::verifier_complaint(&self.lab.output()).flatten();
        }
        // It names a pass by its class or its title.
        let mut passes = earlier_steps(culprit)
            .into_iter()
            .chain([&culprit.action])
            .map(|it| &it.pass);
        let known = passes
            .find(|it| pass.as_ref() == Some(&it.alias))
            .map(|it| it.name.clone());
        let name = known
            .or(pass)
            .unwrap_or_else(|| culprit.action.pass.name.clone());
        self.diagnosis.note(NAME, "one fired");
        Ok(Some(Component {
            cause: Cause::InvalidIr,
            observed: true,
            ..Component::inferred(
                &name,
                format!(
                    "LLVM's own verifier rejects what `{name}` leaves, and accepts the build that passes."
                ),
            )
        }))
    }

    /// Turns on the compiler's own checks, which stop it with an internal error.
    fn verify_without_llvm(
        &mut self,
        culprit: &Culprit,
        job: &JobCommand,
    ) -> Result<Option<Component>> {
        let flags = job.flags().verifiers(0, true);
        if flags.is_empty() {
            return Ok(None);
        }
        let name = format!("With `{}`", flags.join(" "));
        let tweak = Tweak::of([(culprit.module.job, JobChange::flags(flags))]);
        let purpose = "Checking with its verifiers";
        if self.lab.trial(purpose, least(culprit), &tweak)? != Verdict::Untestable {
            self.diagnosis.note(&name, "nothing found");
            return Ok(None);
        }
        let pass = crash::running_pass(&self.lab.output());
        let is_tied =
            pass.is_some() && self.lab.trial(purpose, &culprit.good, &tweak)? == Verdict::Good;
        let Some(pass) = pass.filter(|_| is_tied) else {
            self.diagnosis.note(&name, Effect::Untestable.words());
            return Ok(None);
        };
        self.diagnosis.note(&name, "a verifier fired");
        let reason = format!(
            "The compiler's own verifier rejects what `{pass}` leaves, and accepts the build that passes."
        );
        Ok(Some(Component {
            cause: Cause::InvalidIr,
            observed: true,
            ..Component::inferred(&pass, reason)
        }))
    }

    /// Finds the step after which the IR has undefined behaviour that it did not have at first.
    fn check_steps(&mut self, culprit: &Culprit, _: &JobCommand) -> Result<Option<Component>> {
        const NAME: &str = "MemorySanitizer and checked assumptions, on the IR between steps";
        let source = self
            .subject
            .sources
            .iter()
            .find(|it| it.module == culprit.module);
        let Some(source) = source.filter(|_| !earlier_steps(culprit).is_empty()) else {
            return Ok(None);
        };
        let mut steps =
            snapshots::load(&all_snapshots(self.lab, least(culprit), &culprit.module)?)?;
        steps.truncate(
            steps
                .iter()
                .position(|it| it.action == culprit.action)
                .unwrap_or(steps.len()),
        );
        let (plan, lab) = (self.subject.unoptimised(), &mut *self.lab);
        let mut fires = |path: &std::path::Path| -> Result<Option<bool>> {
            let uses = checks::uses_in(lab, &plan, source, &read_ir(path)?)?;
            Ok(uses.map(|uses| !uses.is_empty()))
        };
        let after = |step: &Snapshot| step.after.clone().unwrap_or_else(|| step.before.clone());
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else {
            return Ok(None);
        };
        let at_end = fires(&after(last))?;
        if at_end != Some(true) || fires(&first.before)? != Some(false) {
            let result = if at_end == Some(false) {
                "nothing found"
            } else {
                Effect::Untestable.words()
            };
            self.diagnosis.note(NAME, result);
            return Ok(None);
        }
        // It is silent before `steps[low]`, and fires after `steps[high]`.
        let (mut low, mut high) = (0, steps.len() - 1);
        while low < high {
            let middle = usize::midpoint(low, high);
            match fires(&after(&steps[middle]))? {
                Some(true) => high = middle,
                _ => low = middle + 1,
            }
        }
        // A pass that always runs may lie between two steps.
        if fires(&steps[low].before)? != Some(false) {
            self.diagnosis
                .note(NAME, "it fires, but no one step could be shown to be why");
            return Ok(None);
        }
        let action = steps[low].action.clone();
        self.diagnosis.note(NAME, "it fires");
        let reason = format!(
            "Run under MemorySanitizer with its assumptions checked, the IR is clean before `{}` and not after it. `{}` only acts on that damage.",
            action.pass.name, culprit.action.pass.name
        );
        Ok(Some(Component {
            observed: true,
            action: Some(action.clone()),
            ..Component::inferred(&action.pass.name, reason)
        }))
    }

    /// Finds a step that leaves behind an analysis which no longer holds.
    fn drop_analyses(&mut self, culprit: &Culprit, _: &JobCommand) -> Result<Option<Component>> {
        let steps = earlier_steps(culprit);
        if steps.is_empty() || culprit.action.pass.kind != Kind::Ir {
            return Ok(None);
        }
        let mut drop_after = |key: String| {
            let mut tweak = Tweak::of([(culprit.module.job, JobChange::default())]);
            tweak.variables.insert(DROP_ANALYSES.into(), key);
            self.lab
                .trial("Trying fresh analyses", least(culprit), &tweak)
                .map(Effect::of)
        };
        let (effect, mut keeper) = (drop_after("*".into())?, None);
        // Dropping them after the step that spoils them cures, and so does dropping them later.
        for action in steps.into_iter().filter(|_| effect == Effect::Cures) {
            if drop_after(key_of(action))? == Effect::Cures {
                keeper = Some(action);
                break;
            }
        }
        self.diagnosis.note(
            "With cached analyses dropped after each pass",
            effect.words(),
        );
        let Some(keeper) = keeper else {
            return Ok(None);
        };
        // An analysis is not stale if nothing has changed. The culprit then only takes another path without it.
        let taken = snapshots::load(&all_snapshots(self.lab, least(culprit), &culprit.module)?)?;
        let step = taken.iter().find(|step| step.action == *keeper);
        let Some((before, after)) = step.and_then(|it| Some((&it.before, it.after.as_ref()?)))
        else {
            return Ok(None);
        };
        if IrModule::new(&read_ir(before)?)
            .changes_to(&IrModule::new(&read_ir(after)?))
            .is_empty()
        {
            return Ok(None);
        }
        let reason = format!(
            "The failure goes when the analyses that `{}` keeps are dropped, so `{}` probably acts on one that is stale.",
            keeper.pass.name, culprit.action.pass.name
        );
        Ok(Some(Component {
            cause: Cause::StaleAnalysis,
            action: Some(keeper.clone()),
            ..Component::inferred(&keeper.pass.name, reason)
        }))
    }

    /// The pass that moves a coroutine's frame to the stack cannot be skipped. But it leaves alone a
    /// coroutine that does not ask whether to allocate.
    fn keep_frames(&mut self, _: &Culprit, _: &JobCommand) -> Result<Option<Component>> {
        let effect = self.try_edit("Trying frames on the heap", |_, _, _, line| {
            let (result, _) = line.split_once("call i1 @llvm.coro.alloc(")?;
            Some(format!("{result}or i1 true, true"))
        })?;
        if effect != Effect::Inapplicable {
            self.diagnosis
                .note("With every coroutine's frame on the heap", effect.words());
        }
        let reason = "The failure goes when no coroutine's frame may move to the stack. The pass that moves them always runs.";
        Ok((effect == Effect::Cures).then(|| Component::inferred("coro-elide", reason.into())))
    }

    fn change_back_end(
        &mut self,
        culprit: &Culprit,
        job: &JobCommand,
    ) -> Result<Option<Component>> {
        if culprit.action.pass.kind == Kind::Gisel {
            return Ok(None);
        }
        let has_option = job.llvm() >= Some(RECENT_LLVM);
        let combiner =
            has_option.then(|| (Idea::Combiner, job.llvm_options(&["-combiner-disabled"])));
        // A plan that skips instruction selection's optimisations uses FastISel.
        let selector = (culprit.action.pass.kind != Kind::Codegen)
            .then(|| (Idea::Selector, job.llvm_options(&["-fast-isel=false"])));
        let architecture = culprit.module.target.split('-').next().unwrap_or_default();
        let features = job
            .flags()
            .fewer_features(architecture, &job.code_flags())
            .filter(|_| culprit.suspect_back_end);
        let features = features.map(|flag| (Idea::Features, vec![flag.to_owned()]));
        let guesses = [combiner, selector, features].into_iter().flatten();
        let guesses = guesses.map(|(idea, flags)| {
            (
                idea,
                flags.clone(),
                Tweak::of([(culprit.module.job, JobChange::flags(flags))]),
            )
        });
        self.diagnosis.back_end =
            until_good(self.lab, "Trying another back end", least(culprit), guesses)?;
        let passed = Experiment::passed(&self.diagnosis.back_end);
        let (name, how) = match passed.map(|it| &it.idea) {
            Some(Idea::Combiner) => ("dag-combiner", "without SelectionDAG's combiner"),
            Some(Idea::Selector) => ("fast-isel", "through SelectionDAG alone"),
            // Fewer features can change the IR too, so they are only a hint.
            _ => return Ok(None),
        };
        let reason = format!(
            "The same IR works {how}, so `{}` probably only exposes the bug.",
            culprit.action.pass.name
        );
        Ok(Some(Component::inferred(name, reason)))
    }

    /// Blames the compiler, unless there is a doubt. A program may have a fault beside any of the
    /// compiler's, so no check of the compiler overrides one.
    pub fn conclude(&mut self, culprit: &Culprit, component: Option<&Component>) {
        let diagnosis = &mut *self.diagnosis;
        if !diagnosis.doubts.is_empty() {
            return diagnosis.blame(Fault::Undetermined, Cause::Unknown, false);
        }
        let (cause, observed) =
            component.map_or((Cause::WrongCode, false), |it| (it.cause, it.observed));
        diagnosis.blame(Fault::Compiler, cause, observed);
        diagnosis.component = Some(
            component
                .map_or(&culprit.action.pass.name, |it| &it.name)
                .clone(),
        );
        if !diagnosis.checked.is_empty() {
            diagnosis
                .reasons
                .push("No check found undefined behaviour that the failure depends on.".into());
        }
        diagnosis
            .reasons
            .extend(component.map(|it| it.reason.clone()));
    }
}
