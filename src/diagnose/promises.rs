//! Promises that a program makes to the compiler, and that no check can see broken.
//!
//! Each is taken back in the related functions. If that cures the failure, the compiler is not
//! blamed. The program is, only where its text looks wrong too.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use shmbisect_client::Action;

use super::experiments::{Effect, Examiner};
use super::inline_asm::InlineAsm;
use super::subject::Source;
use super::{Fault, Lab, Symptom};
use crate::ir::edit::{Access, volatile, without_words};
use crate::ir::{IrModule, is_stack_variable, name_at};
use crate::model::{Cause, FailureKind, Location};

/// Each suspect `asm` costs a trial.
const MOST_SUSPICIONS: usize = 4;

/// Whether a function of this name starts a thread, or sets a signal handler.
pub(super) fn starts_concurrency(name: &str) -> bool {
    const PREFIXES: [&str; 7] = [
        "pthread_create",
        "thrd_create",
        "_ZNSt6thread",
        "_ZNSt3__16thread",
        "sigaction",
        "__kmpc_",
        "GOMP_",
    ];
    name.ends_with("signal") || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The line of IR with a promise taken back.
type Edit = fn(&IrModule, &str, &str) -> Option<String>;

/// What is tried, and what to look for if that cures the failure.
pub(super) type Promise = (&'static str, &'static str);

pub(super) const ASM: Promise = (
    "With every `asm` volatile, and its outputs early-clobber",
    "Check that each `asm` lists all that it reads and writes.",
);
pub(super) const RESTRICT: Promise = (
    "With `restrict` ignored",
    "Check that no caller passes pointers to the same memory.",
);
const ASSUMPTION: Promise = (
    "With `__builtin_assume` ignored",
    "Check that each assumption holds.",
);
pub(super) const PURITY: Promise = (
    "With the `const` and `pure` attributes ignored",
    "Check that each function with one of them has no side effect, and reads no more than it says.",
);

const PROMISES: [(Promise, Edit); 4] = [
    (ASM, |_, _, line| Some(InlineAsm::of(line)?.cautious())),
    (RESTRICT, |_, _, line| {
        line.starts_with("define ")
            .then(|| line.replace("ptr noalias noundef", "ptr noundef"))
    }),
    (ASSUMPTION, |_, _, line| {
        line.contains("call void @llvm.assume(").then(String::new)
    }),
    (PURITY, without_purity),
];

fn without_purity(ir: &IrModule, _: &str, line: &str) -> Option<String> {
    let attributes = ir.attributes_of(line).trim().trim_matches(['{', '}']);
    let kept = without_words(attributes, &["memory(none)", "memory(read)"]);
    let (head, rest) = line.rsplit_once(" #")?;
    let is_source_function =
        !line.contains("@llvm.") && !line.contains(" asm ") && !line.starts_with("attributes");
    (kept != attributes && is_source_function)
        .then(|| format!("{head}{kept}{}", rest.trim_start_matches(char::is_numeric)))
}

fn stored(line: &str) -> Option<&str> {
    Access::of(line)
        .filter(|it| it.loaded.is_none())
        .map(|it| it.address)
}

/// The local variables that a function sets both before and after it calls `setjmp`, with the line
/// of IR that first sets one afterwards.
fn set_across_setjmp(body: &str) -> Option<(HashSet<&str>, &str)> {
    let call = body
        .lines()
        .position(|line| line.contains("setjmp(") && line.contains("call "))?;
    let is_local = |name: &&str| is_stack_variable(body, name);
    let before =
        HashSet::<_>::from_iter(body.lines().take(call).filter_map(stored).filter(is_local));
    // A store with no type is the front end's own, as of the value to return.
    let is_again =
        |line: &&str| line.contains("!tbaa") && stored(line).is_some_and(|it| before.contains(it));
    let again = Vec::from_iter(body.lines().skip(call).filter(is_again));
    Some((
        again.iter().copied().filter_map(stored).collect(),
        again.first()?,
    ))
}

impl<L: Lab> Examiner<'_, L> {
    /// Gives the index of the source, if the program is shown to be at fault.
    pub fn examine_promises(
        &mut self,
        symptom: &Symptom,
        culprit: Option<&Action>,
    ) -> Result<Option<usize>> {
        for (index, source) in self.subject.sources.iter().enumerate() {
            if self.examine_asm(index, source)? || self.examine_setjmp(index, source, culprit)? {
                return Ok(Some(index));
            }
        }
        for ((name, advice), edit) in PROMISES {
            self.take_back(name, advice, edit)?;
        }
        let declared = || {
            let lines = self.subject.sources.iter().flat_map(|it| it.ir.lines());
            let names = lines.filter_map(|it| it.strip_prefix("declare ")?.split_once('@'));
            names.map(|(_, rest)| name_at(rest))
        };
        let allocates = declared().any(|name| name == "malloc");
        let is_concurrent = declared().any(starts_concurrency);
        if allocates && self.try_flags(&["-fno-builtin-malloc"])? == Effect::Cures {
            let doubt = "The failure goes with `-fno-builtin-malloc`. Check that memory from `malloc` is written before it is read.";
            self.diagnosis.doubts.push(doubt.into());
        }
        if is_concurrent || symptom.failure.way == FailureKind::Hang {
            let advice = "Check that what threads or signal handlers share is atomic, and that each loop can end.";
            self.take_back(
                "With every read of shared memory volatile",
                advice,
                |ir, function, line| {
                    let is_shared = |it: Access| {
                        it.loaded.is_some() && !is_stack_variable(ir.item(function), it.address)
                    };
                    Access::of(line)
                        .is_some_and(is_shared)
                        .then(|| volatile(line))
                },
            )?;
        }
        Ok(None)
    }

    fn take_back(&mut self, name: &str, advice: &str, edit: Edit) -> Result<()> {
        let effect = self.try_edit(
            "Trying with a hint ignored",
            |source, ir, function, line| {
                // A declaration is in no function.
                let is_related = source.related.contains(function) || line.starts_with("declare ");
                is_related.then(|| edit(ir, function, line)).flatten()
            },
        )?;
        self.note_promise((name, advice), effect);
        Ok(())
    }

    /// A failure that goes, or may go, once a promise is taken back leaves a doubt.
    pub fn note_promise(&mut self, (name, advice): (&str, &str), effect: Effect) {
        if effect != Effect::Inapplicable {
            self.diagnosis.note(name, effect.words());
        }
        if matches!(effect, Effect::Cures | Effect::Untestable) {
            self.diagnosis
                .doubts
                .push(format!("{name}, {}. {advice}", effect.words()));
        }
    }

    fn examine_asm(&mut self, index: usize, source: &Source) -> Result<bool> {
        let (ir, mut seen) = (IrModule::new(&source.ir), BTreeSet::new());
        let statements = source
            .related_lines(&ir)
            .filter_map(|(function, line)| Some((function, ir.place(line)?, InlineAsm::of(line)?)));
        let suspicions = statements
            .filter(|(_, place, _)| seen.insert(place.clone()))
            .flat_map(|(function, place, asm)| {
                asm.suspicions()
                    .into_iter()
                    .map(move |it| (function, place.clone(), it.what))
            });
        for (function, place, what) in suspicions.take(MOST_SUSPICIONS) {
            let effect = self.try_edit("Trying an asm's constraints", |_, ir, _, line| {
                let mut suspicions = InlineAsm::of(line)?.suspicions().into_iter();
                let same = suspicions.find(|it| it.what == what)?;
                (ir.place(line)? == place).then_some(same.mended)
            })?;
            self.diagnosis
                .note("With a suspect `asm` constraint mended", effect.words());
            if effect == Effect::Cures {
                self.infer(Cause::AsmConstraint, (index, function, &place), &what);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn examine_setjmp(
        &mut self,
        index: usize,
        source: &Source,
        culprit: Option<&Action>,
    ) -> Result<bool> {
        let ir = IrModule::new(&source.ir);
        for function in &source.related {
            let Some((variables, store)) = set_across_setjmp(ir.item(function)) else {
                continue;
            };
            let effect = self.try_edit("Trying volatile variables", |_, _, name, line| {
                (name == function && variables.contains(Access::of(line)?.address))
                    .then(|| volatile(line))
            })?;
            let name = "With the variables that change after `setjmp` volatile";
            self.diagnosis.note(name, effect.words());
            // Any pass but these, which put variables in registers, may just be thrown off by the edit.
            let promotes = culprit.is_some_and(|it| ["sroa", "mem2reg"].contains(&&*it.pass.name));
            match (effect, ir.place(store).filter(|_| promotes)) {
                (Effect::Cures, Some(place)) => {
                    let what = "a variable that is not `volatile` changes after `setjmp`";
                    self.infer(Cause::SetjmpClobber, (index, function, &place), what);
                    return Ok(true);
                }
                (Effect::Cures, None) => {
                    let doubt = format!(
                        "{name}, the failure goes. Check that none is read after a `longjmp`."
                    );
                    self.diagnosis.doubts.push(doubt);
                }
                _ => {}
            }
        }
        Ok(false)
    }

    pub fn infer(
        &mut self,
        cause: Cause,
        (source, function, place): (usize, &str, &Location),
        what: &str,
    ) {
        let line = self.line(source, place);
        self.diagnosis.blame(Fault::Program, cause, false);
        self.diagnosis.function = Some(function.into());
        self.diagnosis.reasons = vec![
            format!("At `{}`, {what}.", line.place),
            "With that alone mended, the failure goes.".into(),
        ];
        self.diagnosis.point_to(vec![line]);
    }
}
