//! Finds a failure that comes from a liberty which the compiler may take with floating point.

use std::collections::BTreeSet;

use anyhow::Result;

use super::experiments::{Effect, Examiner, halve};
use super::{Fault, Lab};
use crate::ir::IrModule;
use crate::ir::edit::{operands, without_words};
use crate::model::{Cause, Location};

const FUSED: &str = " @llvm.fmuladd.";
const FAST_MATH: [&str; 8] = [
    "contract", "fast", "reassoc", "nnan", "ninf", "nsz", "arcp", "afn",
];

/// The line that was found is one of at most this many, where finding which would take too long.
const ENOUGH: usize = 16;

/// The liberty that an instruction allows.
fn liberty(instruction: &str) -> Option<Cause> {
    let has = |flags: &[&str]| instruction.split(' ').any(|word| flags.contains(&word));
    match () {
        () if has(&FAST_MATH[1..]) => Some(Cause::FastMath),
        () if has(&FAST_MATH[..1]) || instruction.contains(FUSED) => Some(Cause::Contraction),
        () => None,
    }
}

/// The instruction, rounded as it is written.
fn strict(instruction: &str) -> String {
    let instruction = without_words(instruction, &FAST_MATH);
    let unfused = || {
        let (head, call) = instruction.split_once(FUSED)?;
        let (name, ty) = head.trim_start().split_once(" = call ")?;
        let arguments = operands(call.split_once('(')?.1.rsplit_once(')')?.0);
        let [a, b, c] = Vec::from_iter(arguments.iter().map(|it| it.trim_prefix(ty)))[..] else {
            return None;
        };
        let product = format!("%\"product {}\"", name.trim_matches(['%', '"']));
        Some(format!(
            "  {product} = fmul {ty}{a},{b}\n  {name} = fadd {ty} {product},{c}"
        ))
    };
    unfused().unwrap_or(instruction)
}

impl<L: Lab> Examiner<'_, L> {
    /// Gives the index of the source that has the expression, if such a liberty is the cause.
    pub fn examine_floating_point(&mut self) -> Result<Option<usize>> {
        if !self.subject.has_ir() {
            return self.examine_floating_point_by_flags();
        }
        let (mut lines, mut causes) = (BTreeSet::new(), BTreeSet::new());
        let changed = BTreeSet::from_iter(self.subject.step.origins.iter().map(|(_, it)| it.key()));
        for (index, source) in self.subject.sources.iter().enumerate() {
            let ir = IrModule::new(&source.ir);
            for (function, line) in source.related_lines(&ir) {
                if let Some((cause, place)) =
                    liberty(line).and_then(|it| Some((it, ir.place(line)?)))
                {
                    causes.insert(cause);
                    lines.insert((
                        !changed.contains(&place.key()),
                        place,
                        index,
                        function.to_owned(),
                    ));
                }
            }
        }
        let flags = self.subject.sources[0]
            .job
            .flags()
            .checks()
            .map_or_default(|it| it.strict_floating_point);
        let Some(&cause) = causes.last() else {
            return Ok(None);
        };
        if self.try_flags(flags)? != Effect::Cures {
            return Ok(None);
        }

        // The lines that the culprit changed come first.
        let lines = Vec::from_iter(lines);
        let mut cures = |some: &[(bool, Location, usize, String)]| {
            let keys = BTreeSet::from_iter(some.iter().map(|(_, place, ..)| place.key()));
            let effect = self.try_edit("Trying exact arithmetic", |_, ir, _, line| {
                keys.contains(&ir.place(line)?.key()).then(|| strict(line))
            });
            Ok(effect? == Effect::Cures)
        };
        let nearest = &lines[..lines.len().min(ENOUGH)];
        let tied = match cures(nearest)? {
            true => Some(halve(nearest, &mut cures)?),
            false => None,
        };
        let tie = match tied {
            Some([_]) => "It also goes when this one line is rounded as it is written.",
            Some(_) => "It also goes when these lines are rounded as they are written.",
            None => "No few lines could be singled out. This is the first that allows it.",
        };
        let named = tied.unwrap_or(&lines[..1]);
        let (_, _, source, function) = &named[0];
        let shown = named
            .iter()
            .map(|(_, place, source, _)| self.line(*source, place));
        self.diagnosis.point_to(shown.collect());
        self.diagnosis.blame(Fault::FloatingPoint, cause, false);
        self.diagnosis.function = Some(function.clone());
        self.diagnosis.reasons = vec![
            format!("The failure goes with `{}`.", flags.join(" ")),
            tie.into(),
        ];
        Ok(Some(*source))
    }
}

#[test]
fn a_fused_call_becomes_a_product_and_a_sum() {
    let fused = "  %9 = call nnan <2 x float> @llvm.fmuladd.v2f32(<2 x float> %a, <2 x float> \
                 <float 1.0, float 2.0>, <2 x float> %c), !dbg !4";
    assert_eq!(
        strict(fused),
        "  %\"product 9\" = fmul <2 x float> %a, <float 1.0, float 2.0>\n  \
         %9 = fadd <2 x float> %\"product 9\", %c"
    );
}
