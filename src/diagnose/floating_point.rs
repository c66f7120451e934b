//! Finds a failure that comes from a liberty which the compiler may take with floating point.

use std::collections::BTreeSet;

use anyhow::Result;

use super::experiments::{Effect, Examiner, halve};
use super::{Fault, Lab};
use crate::ir::IrModule;
use crate::ir::edit::{operands, without_words};
use crate::model::{Cause, Location};

const FUSED: &str = " @llvm.fmuladd.";
/// Says that an argument or a result is never NaN, or never infinite. Fast math puts it on a function
/// even if no instruction there has a flag.
const NO_CLASS: &str = " nofpclass(";
const FAST_MATH: [&str; 8] = [
    "contract", "fast", "reassoc", "nnan", "ninf", "nsz", "arcp", "afn",
];

/// The line that was found is one of at most this many, where finding which would take too long.
const ENOUGH: usize = 16;

/// The liberty that an instruction allows.
fn liberty(instruction: &str) -> Option<Cause> {
    let has = |flags: &[&str]| instruction.split(' ').any(|word| flags.contains(&word));
    match () {
        () if has(&FAST_MATH[1..]) || instruction.contains(NO_CLASS) => Some(Cause::FastMath),
        () if has(&FAST_MATH[..1]) || instruction.contains(FUSED) => Some(Cause::Contraction),
        () => None,
    }
}

/// The line of IR, with any class of value allowed for each argument and result.
fn allowing_any_class(line: &str) -> String {
    let mut parts = line.split(NO_CLASS);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| {
        text + part.split_once(')').map_or(part, |(_, rest)| rest)
    })
}

/// The instruction, computed as it is written.
fn strict(instruction: &str) -> String {
    let instruction = without_words(&allowing_any_class(instruction), &FAST_MATH);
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

/// A line of source at which the compiler may take a liberty. The likelier ones sort first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_unchanged: bool,
    /// Whether only its function's arguments or result allow anything.
    has_no_flag: bool,
    place: Location,
    source: usize,
    function: String,
}

impl<L: Lab> Examiner<'_, L> {
    /// Gives the index of the source that has the expression, if such a liberty is the cause.
    pub fn examine_floating_point(&mut self) -> Result<Option<usize>> {
        if !self.subject.has_ir() {
            return self.examine_floating_point_by_flags();
        }
        let (lines, cause) = self.candidates();
        let flags = self.subject.sources[0]
            .job
            .flags()
            .checks()
            .map_or_default(|it| it.strict_floating_point);
        let Some(cause) = cause else {
            return Ok(None);
        };
        if self.try_flags(flags)? != Effect::Cures {
            return Ok(None);
        }

        let mut cures = |some: &[Candidate]| {
            let keys = BTreeSet::from_iter(some.iter().map(|it| it.place.key()));
            let effect = self.try_edit("Trying exact arithmetic", |_, ir, function, line| {
                if line.starts_with("define ") {
                    let is_chosen = some.iter().any(|it| it.function == function);
                    return is_chosen.then(|| allowing_any_class(line));
                }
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
            Some([_]) => "It also goes when this one line is computed as it is written.",
            Some(_) => "It also goes when these lines are computed as they are written.",
            None => "No few lines could be singled out. This is the first that allows it.",
        };
        let named = tied.unwrap_or(&lines[..1]);
        let shown = named.iter().map(|it| self.line(it.source, &it.place));
        self.diagnosis.point_to(shown.collect());
        self.diagnosis.blame(Fault::FloatingPoint, cause, false);
        self.diagnosis.function = Some(named[0].function.clone());
        self.diagnosis.reasons = vec![
            format!("The failure goes with `{}`.", flags.join(" ")),
            tie.into(),
        ];
        Ok(Some(named[0].source))
    }

    /// The candidates in related code, and the widest liberty that any of them allows.
    fn candidates(&self) -> (Vec<Candidate>, Option<Cause>) {
        let (mut candidates, mut widest) = (BTreeSet::new(), None);
        let changed = BTreeSet::from_iter(self.subject.step.origins.iter().map(|(_, it)| it.key()));
        for (index, source) in self.subject.sources.iter().enumerate() {
            let (ir, mut of_function) = (IrModule::new(&source.ir), None);
            for (function, line) in source.related_lines(&ir) {
                if line.starts_with("define ") {
                    of_function = line.contains(NO_CLASS).then_some(Cause::FastMath);
                } else if let Some(cause) = liberty(line).or(of_function)
                    && let Some(place) = ir.place(line)
                {
                    widest = widest.max(Some(cause));
                    candidates.insert(Candidate {
                        is_unchanged: !changed.contains(&place.key()),
                        has_no_flag: liberty(line).is_none(),
                        place,
                        source: index,
                        function: function.to_owned(),
                    });
                }
            }
        }
        let mut seen = BTreeSet::new();
        let is_new = |it: &Candidate| seen.insert((it.place.clone(), it.function.clone()));
        (candidates.into_iter().filter(is_new).collect(), widest)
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
