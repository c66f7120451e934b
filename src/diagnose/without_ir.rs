//! Examines a program whose compiler takes no edited IR, as GCC does not.
//!
//! No single line can then be made safe. A finding is tied to the failure by a flag for its file, or
//! by being on a line that the failing step changes. A promise is taken back in the preprocessed text.

use std::collections::BTreeSet;

use anyhow::Result;

use super::checks::{self, Finding};
use super::experiments::{Effect, Examiner, from_ir, trial_once};
use super::inline_asm::InlineAsm;
use super::preprocessed::{Preprocessed, without_identifiers};
use super::subject::Source;
use super::{Fault, Lab, Symptom, promises, relax};
use crate::model::{Cause, FailureKind, Location, Tweak};
use crate::search::Verdict;

/// How many warnings of one kind are tested by editing their lines. Each may cost three trials.
const MOST_EDITS: usize = 3;

fn without_restrict(line: &str) -> String {
    without_identifiers(line, &["restrict", "__restrict", "__restrict__"])
}

fn without_purity(line: &str) -> String {
    let words = ["const", "__const__", "pure", "__pure__"];
    let line = (words.iter()).fold(line.to_owned(), |line, it| {
        line.replace(&format!("gnu::{it}"), "gnu::used")
    });
    let mut parts = line.split("__attribute__");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let (list, rest) = part.split_at(part.find("))").unwrap_or_default());
        format!(
            "{text}__attribute__{}{rest}",
            without_identifiers(list, &words)
        )
    })
}

/// What flags and the failing step say of some findings.
pub(super) enum Tie<'f> {
    /// This one is the cause, for the reason in the sentence.
    Tied(&'f Finding, String),
    /// None is. No finding of these kinds can be.
    Cleared(Vec<Cause>),
}

impl<L: Lab> Examiner<'_, L> {
    /// What [`Self::examine_program`] does after the sanitizers.
    pub fn examine_without_ir(&mut self, symptom: &Symptom) -> Result<Option<usize>> {
        let subject = self.subject;
        let mut warnings = checks::warnings(subject);
        for finding in warnings
            .findings
            .iter_mut()
            .filter(|it| it.cause == Cause::MissingReturn)
            .take(MOST_EDITS)
        {
            if self.uses_missing_result(&finding.places[0])? {
                finding.observed = true;
                finding.what = "a function ends with no `return`, and the test's result depends on what it returns".into();
            }
        }
        if let Some(source) = self.weigh(warnings, true)? {
            return Ok(Some(source));
        }
        for (index, source) in subject.sources.iter().enumerate() {
            if self.examine_text(index, source)? {
                return Ok(Some(index));
            }
        }
        let callees = || {
            let functions = subject.sources.iter().flat_map(Source::related_functions);
            functions.flat_map(|(_, it)| &it.callees)
        };
        let allocates = callees().any(|name| name == "malloc");
        let is_concurrent = callees().any(|name| promises::starts_concurrency(name));
        let against = |cause| subject.sources[0].job.flags().against(cause)[0];
        let flags = [
            (
                against(Cause::StrictAliasing),
                "Look for pointer casts, and for memory that other files write.",
            ),
            (
                against(Cause::UninitialisedRead),
                "Look for a variable that is read before it is set, as with Valgrind.",
            ),
        ];
        let heap = (
            "-fno-builtin-malloc",
            "Check that memory from `malloc` is written before it is read.",
        );
        for (flag, advice) in flags.into_iter().chain(allocates.then_some(heap)) {
            if self.try_flags(&[flag])? == Effect::Cures {
                let doubt =
                    format!("The failure goes with `{flag}`, though no check found why. {advice}");
                self.diagnosis.doubts.push(doubt);
            }
        }
        let step = &subject.step.functions;
        let mut changed = (subject.sources.iter().flat_map(Source::related_functions))
            .filter(|(name, _)| step.is_empty() || step.iter().any(|it| it == name));
        if changed.any(|(_, it)| it.callees.iter().any(|name| name.ends_with("setjmp"))) {
            let doubt = "This code calls `setjmp`. Check that each local variable that changes after that, and is read after a `longjmp`, is `volatile`.";
            self.diagnosis.doubts.push(doubt.into());
        }
        if symptom.failure.way == FailureKind::Hang || is_concurrent {
            let doubt = "Check that what threads or signal handlers share is atomic, and that each loop can end. No check here can see that.";
            self.diagnosis.doubts.push(doubt.into());
        }
        Ok(None)
    }

    /// `findings` are in related functions, each of which is given with it.
    pub fn tie<'f>(&mut self, findings: &[(&'f Finding, &str)]) -> Result<Tie<'f>> {
        let step = &self.subject.step;
        let lines = BTreeSet::from_iter(step.origins.iter().map(|(_, place)| place.key()));
        let is_changed = |function: &str| {
            let inlined = step.origins.iter().map(|(name, _)| name);
            step.functions
                .iter()
                .chain(inlined)
                .any(|it| it == function)
        };
        let (mut cleared, mut casts) = (Vec::new(), 0..MOST_EDITS);
        for &(finding, function) in findings {
            let flag = self.subject.sources[0]
                .job
                .flags()
                .against(finding.cause)
                .first();
            let effect = match flag {
                Some(flag) => self.try_flags(&[flag])?,
                None => Effect::Inapplicable,
            };
            let is_complete =
                relax::is_complete(finding.cause) || finding.cause == Cause::UninitialisedRead;
            cleared.extend((effect == Effect::StillFails && is_complete).then_some(finding.cause));
            // A warning is only a suspicion, so it must be nearer than a finding that was seen.
            if let Some(flag) = flag.filter(|_| effect == Effect::Cures)
                && (finding.observed || is_changed(function))
            {
                let tie = format!(
                    "That is in the code whose optimisation brings on the failure, and `{flag}` cures it."
                );
                return Ok(Tie::Tied(finding, tie));
            }
            if effect == Effect::Cures
                && finding.cause == Cause::StrictAliasing
                && casts.next().is_some()
                && self.try_aliasing_casts(&finding.places[0])?
            {
                let tie = "The failure goes once the casts on that one line are given `may_alias`.";
                return Ok(Tie::Tied(finding, tie.into()));
            }
            // A pointer is checked once, and its alignment is then assumed throughout the function.
            let is_rewritten = match finding.cause {
                Cause::MisalignedAccess => is_changed(function),
                // Reading a little past an array is common, and mostly harmless.
                Cause::OutOfBounds => false,
                _ => finding.places.iter().any(|it| lines.contains(&it.key())),
            };
            if finding.observed
                && is_rewritten
                && !self.subject.has_ir()
                && !cleared.contains(&finding.cause)
            {
                let tie = "The step that brings on the failure rewrites that code, and may assume that it never happens.";
                return Ok(Tie::Tied(finding, tie.into()));
            }
        }
        Ok(Tie::Cleared(cleared))
    }

    /// Gives the index of the source, if a liberty with floating point is the cause.
    pub fn examine_floating_point_by_flags(&mut self) -> Result<Option<usize>> {
        let source = &self.subject.sources[0];
        let strict = source.check_flags().strict_floating_point;
        if self.try_flags(strict)? != Effect::Cures {
            return Ok(None);
        }
        let cause = match self.try_flags(source.job.flags().against(Cause::Contraction))? {
            Effect::Cures => Cause::Contraction,
            _ => Cause::FastMath,
        };
        let step = &self.subject.step;
        let places = BTreeSet::from_iter(step.origins.iter().map(|(_, place)| place));
        let lines = places
            .into_iter()
            .take(super::MOST_LINES)
            .map(|it| self.line(0, it));
        self.diagnosis.point_to(lines.collect());
        self.diagnosis.blame(Fault::FloatingPoint, cause, false);
        self.diagnosis.function = step.functions.first().cloned();
        self.diagnosis.reasons = vec![format!("The failure goes with `{}`.", strict.join(" "))];
        Ok(Some(0))
    }

    /// Whether the failure goes when the casts at `place` alone may alias anything.
    fn try_aliasing_casts(&mut self, place: &Location) -> Result<bool> {
        for source in &self.subject.sources {
            if let Some(text) = Preprocessed::of(&source.job)
                && self.try_text(source, &text, text.with_aliasing_casts(place))? == Effect::Cures
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the unoptimised program passes only by what a function leaves in a register, when it
    /// gets to its closing brace at `place`. C allows that end if no caller uses the result, so no
    /// sanitizer checks it.
    fn uses_missing_result(&mut self, place: &Location) -> Result<bool> {
        let subject = self.subject;
        let with_text = |source: &Source| {
            let text = Preprocessed::of(&source.job).filter(|it| it.line(place) == Some("}"))?;
            Some((source.module.job, text))
        };
        let Some((job, text)) = subject.sources.iter().find_map(with_text) else {
            return Ok(false);
        };
        let mut verdict = |words: &str| {
            let edited = text.with_prefix(place, words).unwrap_or_default();
            let tweak = Tweak::of([(job, from_ir(self.lab, &edited)?)]);
            trial_once(
                self.lab,
                "Supplying a missing return",
                &subject.unoptimised(),
                &tweak,
            )
        };
        let matters =
            verdict("return 0;")? == Verdict::Bad || verdict("return 1;")? == Verdict::Bad;
        Ok(matters && verdict("")? == Verdict::Good)
    }

    /// Takes back each promise of one source, and says whether the program is shown to be at fault.
    fn examine_text(&mut self, index: usize, source: &Source) -> Result<bool> {
        let Some(text) = Preprocessed::of(&source.job) else {
            let doubt = "Its `asm`, `restrict` and attributes were not examined, since the source could not be preprocessed as UTF-8 text.";
            self.diagnosis.doubts.push(doubt.into());
            return Ok(false);
        };
        let statements = source
            .related_functions()
            .flat_map(|(name, it)| it.assembly.iter().map(move |it| (name, it)));
        let mut places = Vec::<&Location>::new();
        for (function, assembly) in statements {
            places.push(&assembly.place);
            let suspicion =
                InlineAsm::new(assembly).and_then(|it| it.suspicions().into_iter().next());
            let Some(what) = suspicion.map(|it| it.what) else {
                continue;
            };
            let effect =
                self.try_text(source, &text, text.with_cautious_asm(&[&assembly.place]))?;
            self.diagnosis
                .note("With a suspect `asm` constraint mended", effect.words());
            if effect == Effect::Cures {
                self.infer(
                    Cause::AsmConstraint,
                    (index, function, &assembly.place),
                    &what,
                );
                return Ok(true);
            }
            let place = self.line(index, &assembly.place).place;
            // The edit lists no register.
            if what.contains("does not list") {
                self.diagnosis.doubts.push(format!("At `{place}`, {what}."));
            }
        }
        for (promise, edited) in [
            (promises::ASM, text.with_cautious_asm(&places)),
            (promises::RESTRICT, text.edited(without_restrict)),
            (promises::PURITY, text.edited(without_purity)),
        ] {
            let effect = self.try_text(source, &text, edited)?;
            self.note_promise(promise, effect);
        }
        Ok(false)
    }

    /// An edit that cures counts only if the unedited text still fails.
    fn try_text(
        &mut self,
        source: &Source,
        text: &Preprocessed,
        edited: Option<String>,
    ) -> Result<Effect> {
        let Some(edited) = edited else {
            return Ok(Effect::Inapplicable);
        };
        let mut effect = |purpose, text| {
            self.try_ir(purpose, &[(source.module.job, text)])
                .map(Effect::of)
        };
        Ok(match effect("Trying an edit of the source", edited)? {
            Effect::Cures
                if effect("Trying the text unedited", text.0.clone())? != Effect::StillFails =>
            {
                Effect::Untestable
            }
            effect => effect,
        })
    }
}
