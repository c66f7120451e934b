//! A reproducer for an IR pass: the shortest end of the chain with which stock `opt` does what
//! the build did.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use shmbisect_client::llvm::{Scope, snapshots::Snapshot};

use super::{
    ir::{self, Module},
    pipeline::Pipeline,
    stock::{Check, Draft, Ran, Stock, command},
};
use crate::{
    report::{
        JobCommand,
        evidence::{Facts, Shows},
        file,
    },
    search::Culprit,
};

/// No new attempt begins after this.
const PATIENCE: Duration = Duration::from_secs(60);
/// The default pipelines compute this once, and alias analysis only uses it if it is there.
const GLOBALS_AA: &str = "require<globals-aa>";

/// The IR before some step, and what the build had made of it after the last.
struct Sample {
    input: String,
    /// `None`: the compiler died.
    expected: Option<String>,
}

pub(super) fn reproduce(
    stock: &Stock,
    culprit: &Culprit,
    job: &JobCommand,
    steps: &[Snapshot],
    facts: &mut Facts,
) -> Result<()> {
    let family = match culprit.module.stage.as_str() {
        "lto" => "lto",
        "thin-lto" => "thinlto",
        _ => "default",
    };
    let passes = format!("-passes={family}<O{}>", job.level());
    let printed = stock.output(
        &["opt", &passes, "-print-pipeline-passes", "-disable-output"],
        "",
    )?;
    let printed = printed.unwrap_or_default();
    let pipeline = Pipeline::parse(&printed);

    let last = steps.last().expect("the caller checked");
    let (before, after) = (
        ir::read(&last.before)?,
        last.after.as_deref().map(ir::read).transpose()?,
    );
    let changed =
        (after.as_deref()).map(|after| Module::new(&before).changes_to(&Module::new(after)));
    let deadline = Instant::now() + PATIENCE;
    for start in (0..steps.len()).rev() {
        let steps = &steps[start..];
        let whole = Sample {
            input: ir::read(&steps[0].before)?,
            expected: after.clone(),
        };
        let simple = simplified(stock, &whole, steps)?;
        let whole = (whole.input != simple.input).then_some(whole);
        for sample in [simple].into_iter().chain(whole) {
            for passes in attempts(&pipeline, steps) {
                let changed = changed.as_deref().unwrap_or_default();
                if Instant::now() < deadline
                    && attempt(stock, &sample, &passes, changed, steps.len() - 1, facts)?
                {
                    return sample
                        .expected
                        .map_or(Ok(()), |ir| stock.save(file::AFTER, &ir, facts));
                }
            }
        }
    }

    facts.gaps.push(format!(
        "Stock opt did not do the same from any step of the chain, so there is no reproducer. The \
         IR that the pass got is in {}.",
        file::BEFORE
    ));
    stock.save(file::BEFORE, &before, facts)?;
    after
        .as_ref()
        .map_or(Ok(()), |after| stock.save(file::AFTER, after, facts))
}

/// Values for `-passes=`. Only the last step's spelling varies.
fn attempts(pipeline: &Pipeline, steps: &[Snapshot]) -> Vec<String> {
    let mut spellings: Vec<_> = steps.iter().map(|step| pipeline.spellings(step)).collect();
    let last = spellings.pop().unwrap_or_default();
    let earlier: String = spellings
        .iter()
        .map(|ways| format!("{},", ways[0]))
        .collect();
    let mut attempts: Vec<_> = last.iter().map(|way| format!("{earlier}{way}")).collect();
    attempts.push(format!("{GLOBALS_AA},{}", attempts[0]));
    attempts
}

/// The sample as one would rather file it. A program that can be run is worth more than a short
/// input, so it stays whole; otherwise one function is enough for steps that are all inside it.
fn simplified(stock: &Stock, whole: &Sample, steps: &[Snapshot]) -> Result<Sample> {
    let inside = |step: &Snapshot| {
        matches!(step.scope, Scope::Function | Scope::Loop)
            && step.action.unit == steps[0].action.unit
    };
    let runnable = whole.expected.is_some() && Module::new(&whole.input).is_safe_to_run();
    let function = steps[0].action.unit.function.as_deref();
    let function = function.filter(|_| !runnable && steps.iter().all(inside));
    let simplify = |ir: &str| -> Result<String> {
        let extracted = function
            .map(|name| extract(stock, name, ir))
            .transpose()?
            .flatten();
        Ok(ir::without_use_lists(extracted.as_deref().unwrap_or(ir)))
    };
    Ok(Sample {
        input: simplify(&whole.input)?,
        expected: whole.expected.as_deref().map(simplify).transpose()?,
    })
}

/// A module with one function's body, and what that refers to.
pub(super) fn extract(stock: &Stock, function: &str, ir: &str) -> Result<Option<String>> {
    let function = format!("--func={function}");
    stock.output(&["llvm-extract", "-S", "--keep-const-init", &function], ir)
}

/// Offers a reproducer if `opt` dies as the compiler did, or makes the same of each `changed` item.
fn attempt(
    stock: &Stock,
    sample: &Sample,
    passes: &str,
    changed: &[&str],
    earlier_steps: usize,
    facts: &mut Facts,
) -> Result<bool> {
    let command = command(["opt", "-S", &format!("-passes={passes}")]);
    let draft = |shows, check| Draft {
        input: &sample.input,
        command: command.clone(),
        shows,
        check,
        earlier_steps,
    };
    let (output, expected) = match (stock.run(&command, &sample.input)?, &sample.expected) {
        (Ran::Died(shows), None) => return stock.offer(draft(shows, Check::Death), facts),
        (Ran::Done { stdout, .. }, Some(expected)) => (stdout, Module::new(expected)),
        _ => return Ok(false),
    };
    let (input, output) = (Module::new(&sample.input), Module::new(&output));
    let same = |name: &&str| output.agrees_on(name, &expected);
    let moved = |name: &&str| !output.agrees_on(name, &input);
    if !changed.iter().all(same) || !changed.iter().any(moved) {
        return Ok(false);
    }
    if input.is_safe_to_run() && stock.offer(draft(Shows::WrongResult, Check::Runs), facts)? {
        return Ok(true);
    }
    let check =
        telltale(&input, &output, changed, true).or(telltale(&output, &input, changed, false));
    stock.offer(draft(Shows::Change, check.unwrap_or(Check::Success)), facts)
}

/// An instruction of a `changed` function in `with` that is nowhere in `without`, under the mask
/// that the script applies. It gives `llvm-reduce` something of the change to hold on to.
fn telltale(without: &Module, with: &Module, changed: &[&str], added: bool) -> Option<Check> {
    let masked = |line: &str| ir::rewrite(ir::tidy(line).trim(), |_, _| "_".to_owned());
    let known: HashSet<_> = without.text().lines().map(masked).collect();
    let lines = changed
        .iter()
        .flat_map(|name| ir::significant(with.item(name)));
    let instructions = lines.filter(|line| line.starts_with("  ") && !line.contains(['"', '!']));
    let text = instructions
        .map(masked)
        .find(|line| !known.iter().any(|other| other.contains(line)))?;
    Some(Check::Line { text, added })
}
