//! The two kinds of experiment on a subject: more flags for its sources, and edits of their IR.

use anyhow::Result;
use shmbisect_client::{JobId, plan::Plan};

use super::subject::{Source, Subject};
use super::{Diagnosis, Lab, SourceLine};
use crate::files;
use crate::ir::IrModule;
use crate::model::{JobChange, Location, Tweak};
use crate::search::Verdict;

/// A diagnosis in the making.
pub(super) struct Examiner<'a, L> {
    pub lab: &'a mut L,
    pub subject: &'a Subject,
    pub diagnosis: &'a mut Diagnosis,
    /// Whether the failure survives compiling the sources from their IR, once that is known.
    fails_from_ir: Option<bool>,
    /// What each set of flags has done to the failure, in the order tried.
    flags_tried: Vec<(Vec<String>, Effect)>,
}

/// What a change does to the failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Cures,
    StillFails,
    /// There was nothing to change.
    Inapplicable,
    Untestable,
}

impl Effect {
    pub fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Good => Self::Cures,
            Verdict::Bad => Self::StillFails,
            Verdict::Untestable => Self::Untestable,
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Cures => "the failure goes",
            Self::StillFails => "it still fails",
            Self::Inapplicable => "there was nothing to change",
            Self::Untestable => "it could not be tested",
        }
    }
}

/// Has a job compile `ir` in place of its source.
pub fn from_ir(lab: &impl Lab, ir: &str) -> Result<JobChange> {
    Ok(JobChange {
        ir: Some(lab.write_scratch("ll", ir.as_bytes())?),
        ..JobChange::flags(["-w"])
    })
}

/// Runs a trial, and deletes the IR that was written for it, which can be large.
pub fn trial_once(
    lab: &mut impl Lab,
    purpose: &str,
    plan: &Plan,
    tweak: &Tweak,
) -> Result<Verdict> {
    let verdict = lab.trial(purpose, plan, tweak)?;
    for path in tweak.jobs.values().flat_map(|change| &change.ir) {
        files::if_present(fs_err::remove_file(path))?;
    }
    Ok(verdict)
}

impl<'a, L: Lab> Examiner<'a, L> {
    pub fn new(lab: &'a mut L, subject: &'a Subject, diagnosis: &'a mut Diagnosis) -> Self {
        Self {
            lab,
            subject,
            diagnosis,
            fails_from_ir: None,
            flags_tried: Vec::new(),
        }
    }

    /// Tries the failing plan with more flags for every source, and notes the result.
    pub fn try_flags(&mut self, flags: &[&str]) -> Result<Effect> {
        if let Some((_, effect)) = self.flags_tried.iter().find(|(tried, _)| tried == flags) {
            return Ok(*effect);
        }
        let change = JobChange::flags(flags.iter().copied().chain(["-w"]));
        let jobs = self
            .subject
            .sources
            .iter()
            .map(|it| (it.module.job, change.clone()));
        let verdict = self.lab.trial(
            &format!("Trying {}", flags[0].split('=').next().unwrap_or_default()),
            &self.subject.failing,
            &Tweak::of(jobs),
        )?;
        let effect = Effect::of(verdict);
        self.diagnosis
            .note(&format!("With `{}`", flags.join(" ")), effect.words());
        self.flags_tried
            .push((flags.iter().map(|&it| it.into()).collect(), effect));
        Ok(effect)
    }

    /// The first flags that cured the failure.
    pub fn curing_flags(&self) -> Option<Vec<String>> {
        let cure = self.flags_tried.iter().find(|it| it.1 == Effect::Cures);
        cure.map(|(flags, _)| flags.clone())
    }

    /// Tries the failing plan with each line of IR replaced for which `edit` gives another. It gets
    /// the line's source, module and function too.
    pub fn try_edit(
        &mut self,
        purpose: &str,
        edit: impl Fn(&Source, &IrModule, &str, &str) -> Option<String>,
    ) -> Result<Effect> {
        let mut edited = Vec::new();
        for source in &self.subject.sources {
            let (ir, mut is_changed) = (IrModule::new(&source.ir), false);
            let text = ir.edited(|function, line| {
                let new = edit(source, &ir, function, line).filter(|new| new != line);
                is_changed |= new.is_some();
                new
            });
            edited.extend(is_changed.then_some((source.module.job, text)));
        }
        if edited.is_empty() {
            return Ok(Effect::Inapplicable);
        }
        Ok(match Effect::of(self.try_ir(purpose, &edited)?) {
            Effect::Cures if !self.fails_from_ir()? => Effect::Untestable,
            effect => effect,
        })
    }

    /// The control for an edit that cures.
    fn fails_from_ir(&mut self) -> Result<bool> {
        if self.fails_from_ir.is_none() {
            let sources = self.subject.sources.iter();
            let unedited = Vec::from_iter(sources.map(|it| (it.module.job, it.ir.clone())));
            self.fails_from_ir =
                Some(self.try_ir("Trying the IR unedited", &unedited)? == Verdict::Bad);
        }
        Ok(self.fails_from_ir == Some(true))
    }

    /// Tries the failing plan with some jobs compiling other IR, or other preprocessed text.
    pub fn try_ir(&mut self, purpose: &str, texts: &[(JobId, String)]) -> Result<Verdict> {
        let jobs = texts
            .iter()
            .map(|(job, ir)| Ok((*job, from_ir(self.lab, ir)?)));
        let tweak = Tweak::of(jobs.collect::<Result<Vec<_>>>()?);
        trial_once(self.lab, purpose, &self.subject.failing, &tweak)
    }

    /// A line that the source at `index` names.
    pub fn line(&self, index: usize, place: &Location) -> SourceLine {
        SourceLine::read(
            place,
            &self.subject.sources[index].job.cwd,
            &self.lab.root(),
        )
    }
}

/// Halves `items`, for which `holds` is true, for as long as it stays so for one half.
pub(super) fn halve<T>(
    mut items: &[T],
    mut holds: impl FnMut(&[T]) -> Result<bool>,
) -> Result<&[T]> {
    while items.len() > 1 {
        let (first, second) = items.split_at(items.len() / 2);
        items = match () {
            () if holds(first)? => first,
            () if holds(second)? => second,
            () => break,
        };
    }
    Ok(items)
}
