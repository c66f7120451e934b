//! A reproducer for an IR pass: the shortest end of the chain with which stock `opt` does what
//! the build did.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use shmbisect_client::{
    inlining,
    llvm::{UnitKind, snapshots::Snapshot},
};

use super::{
    pipeline::PrintedPipeline,
    scrub::Scrubber,
    stock::{Draft, LlvmTools, ScriptCheck, ToolResult, command},
};
use crate::{
    diagnose::JobCommand,
    ir::{self, IrModule},
    model::Stage,
    report::{
        evidence::{CulpritEvidence, Shows},
        file,
    },
    search::Culprit,
};

/// No new attempt begins after this.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// The default pipelines compute this once, and alias analysis only uses it if it is there.
const GLOBALS_AA: &str = "require<globals-aa>";

/// The IR before some step, and what the build had made of it after the last.
struct Sample {
    input: String,
    /// `None`: the compiler died.
    expected: Option<String>,
}

pub(super) fn reproduce(
    tools: &LlvmTools,
    culprit: &Culprit,
    job: &JobCommand,
    (steps, component): (&[Snapshot], Option<&str>),
    scrubber: &Scrubber,
    evidence: &mut CulpritEvidence,
) -> Result<()> {
    let family = match Stage::of(&culprit.module) {
        Stage::Lto => "lto",
        Stage::ThinLto => "thinlto",
        Stage::Compile => "default",
    };
    let passes = format!("-passes={family}<O{}>", job.level());
    let printed = tools.output(
        &["opt", &passes, "-print-pipeline-passes", "-disable-output"],
        "",
    )?;
    let printed = printed.unwrap_or_default();
    let pipeline = PrintedPipeline::parse(&printed);

    let last = steps.last().expect("the caller checked");
    let (before, after) = (scrubber.read(&last.before)?, scrubber.read_after(last)?);
    let changed =
        (after.as_deref()).map(|after| IrModule::new(&before).changes_to(&IrModule::new(after)));
    let deadline = Instant::now() + TIME_LIMIT;
    // A change that does not show in the IR cannot be recognised in opt's output either.
    let visible = changed.as_ref().is_none_or(|changed| !changed.is_empty());
    // The IR is best taken while it is still right, which is before the pass at fault.
    let faulty = steps
        .iter()
        .rposition(|step| Some(&*step.action.pass.name) == component);
    let others = (0..steps.len())
        .rev()
        .filter(|&start| Some(start) != faulty);
    for start in faulty.into_iter().chain(others).filter(|_| visible) {
        let steps = &steps[start..];
        let whole = Sample {
            input: scrubber.read(&steps[0].before)?,
            expected: after.clone(),
        };
        let simple = simplified(tools, &whole, steps)?;
        let whole = (whole.input != simple.input).then_some(whole);
        let noinline = noinline_arguments(steps, after.as_deref());
        for sample in [simple].into_iter().chain(whole) {
            for arguments in attempts(&pipeline, steps)
                .into_iter()
                .chain(noinline.clone())
            {
                let changed = changed.as_deref().unwrap_or_default();
                if Instant::now() < deadline
                    && attempt(
                        tools,
                        &sample,
                        &arguments,
                        changed,
                        steps.len() - 1,
                        evidence,
                    )?
                {
                    return sample
                        .expected
                        .map_or(Ok(()), |ir| tools.save(file::AFTER, &ir, evidence));
                }
            }
        }
    }

    evidence.no_reproducer(&format!(
        "stock opt did not do the same from any step of the chain. The pass's input is in {}",
        file::BEFORE
    ));
    tools.save(file::BEFORE, &before, evidence)?;
    after
        .as_ref()
        .map_or(Ok(()), |after| tools.save(file::AFTER, after, evidence))
}

/// Arguments for `opt`. Only the last step's spelling varies.
fn attempts(pipeline: &PrintedPipeline, steps: &[Snapshot]) -> Vec<Vec<String>> {
    let mut spellings: Vec<_> = steps.iter().map(|step| pipeline.spellings(step)).collect();
    let last = spellings.pop().unwrap_or_default();
    let earlier: String = spellings
        .iter()
        .map(|ways| format!("{},", ways[0]))
        .collect();
    let mut attempts: Vec<_> = last.iter().map(|way| format!("{earlier}{way}")).collect();
    attempts.push(format!("{GLOBALS_AA},{}", attempts[0]));
    // The plain name reads best. A crash under it proves nothing: `instcombine` then checks itself.
    if let [only] = steps
        && only.after.is_some()
        && only.action.pass.name != attempts[0]
    {
        attempts.insert(0, only.action.pass.name.clone());
    }
    attempts
        .iter()
        .map(|passes| vec![format!("-passes={passes}")])
        .collect()
}

/// For an inliner that the plan allowed only some call sites: arguments that keep it from the
/// functions that its caller still calls afterwards.
fn noinline_arguments(steps: &[Snapshot], after: Option<&str>) -> Option<Vec<String>> {
    let [Snapshot { action, .. }] = steps else {
        return None;
    };
    let caller = action
        .unit
        .function
        .as_deref()
        .filter(|_| action.pass.name == inlining::PASS)?;
    let callees = IrModule::new(after?).functions_used_by(caller);
    let noinline = callees
        .iter()
        .map(|callee| format!("-force-attribute={callee}:noinline"));
    Some(
        ["-passes=forceattrs,cgscc(inline)".to_owned()]
            .into_iter()
            .chain(noinline)
            .collect(),
    )
}

/// The sample made as short as is useful. A program that can be run is worth more than a short
/// input, so it stays whole; otherwise one function is enough for steps that are all inside it.
fn simplified(tools: &LlvmTools, whole: &Sample, steps: &[Snapshot]) -> Result<Sample> {
    let inside = |step: &Snapshot| {
        matches!(step.unit_kind, UnitKind::Function | UnitKind::Loop)
            && step.action.unit == steps[0].action.unit
    };
    let runnable = whole.expected.is_some() && IrModule::new(&whole.input).is_safe_to_run();
    let function = steps[0].action.unit.function.as_deref();
    let function = function.filter(|_| !runnable && steps.iter().all(inside));
    let simplify = |ir: &str| -> Result<String> {
        let extracted = tools.extract(function, ir)?;
        Ok(ir::without_use_lists(extracted.as_deref().unwrap_or(ir)))
    };
    Ok(Sample {
        input: simplify(&whole.input)?,
        expected: whole.expected.as_deref().map(simplify).transpose()?,
    })
}

/// Offers a reproducer if `opt` dies as the compiler did, or makes the same of each `changed` item.
fn attempt(
    tools: &LlvmTools,
    sample: &Sample,
    arguments: &[String],
    changed: &[&str],
    earlier_steps: usize,
    evidence: &mut CulpritEvidence,
) -> Result<bool> {
    let command = [&command(["opt", "-S"]), arguments].concat();
    let draft = |shows, check| Draft {
        input: &sample.input,
        command: command.clone(),
        shows,
        check,
        earlier_steps,
    };
    let (output, expected) = match (tools.run(&command, &sample.input)?, &sample.expected) {
        (ToolResult::Died(shows), None) => {
            return tools.offer(draft(shows, ScriptCheck::Death), evidence);
        }
        (ToolResult::Done { stdout, .. }, Some(expected)) => (stdout, IrModule::new(expected)),
        _ => return Ok(false),
    };
    let (input, output) = (IrModule::new(&sample.input), IrModule::new(&output));
    let same = |name: &&str| output.agrees_on(name, &expected);
    let moved = |name: &&str| !output.agrees_on(name, &input);
    if !changed.iter().all(same) || !changed.iter().any(moved) {
        return Ok(false);
    }
    if input.is_safe_to_run()
        && tools.offer(draft(Shows::WrongResult, ScriptCheck::Runs), evidence)?
    {
        return Ok(true);
    }
    let focus = evidence
        .transformation
        .iter()
        .flat_map(|change| change.diff.iter().flatten());
    let focus: HashSet<_> = focus
        .filter_map(|row| row.strip_prefix(['+', '-']))
        .map(masked)
        .collect();
    let check = distinguishing_instruction(&input, &output, changed, &focus)
        .map(|text| (text, true))
        .or_else(|| {
            Some((
                distinguishing_instruction(&output, &input, changed, &focus)?,
                false,
            ))
        })
        .map(|(text, added)| ScriptCheck::Line { text, added });
    tools.offer(
        draft(Shows::Change, check.unwrap_or(ScriptCheck::Success)),
        evidence,
    )
}

/// An instruction with `_` for each name, as the script masks them.
fn masked(line: &str) -> String {
    ir::rewrite(ir::tidy(line).trim(), |_, _| "_".to_owned())
}

/// A masked instruction of a `changed` function in `with` that is nowhere in `without`, from
/// `focus` if possible. `llvm-reduce` looks for it, to tell that the change still happens.
fn distinguishing_instruction(
    without: &IrModule,
    with: &IrModule,
    changed: &[&str],
    focus: &HashSet<String>,
) -> Option<String> {
    let known: HashSet<_> = without.text().lines().map(masked).collect();
    let lines = changed
        .iter()
        .flat_map(|name| ir::significant(with.item(name)));
    let mut instructions: Vec<_> = (lines.filter(|line| line.starts_with("  ")))
        .map(|line| masked(line.split(", !").next().unwrap_or(line)))
        .filter(|line| !known.contains(line) && !line.contains(['"', '!']))
        .collect();
    instructions.sort_by_key(|line| !focus.contains(line));
    instructions
        .into_iter()
        .find(|line| !known.iter().any(|other| other.contains(line)))
}
