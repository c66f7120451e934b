//! Weighs modules and actions by what the failing test was seen to run.
//!
//! Weights only choose where a list is split. Nothing is left out for being unlikely, and nothing
//! weighs so little that a misleading hint costs more than a few trials.

use std::collections::{BTreeSet, HashMap};

use shmbisect_client::{Entry, Kind, inlining::CallSite};

use super::{
    ModuleSummary, Result, Search, Trial,
    steps::{Steps, weight},
};
use crate::model::Hints;

/// The modules that ran nothing weigh, all together, up to this fraction of the others.
const IDLE_SHARE: u64 = 16;

/// What an action counts for if its function ran, if it has no function, and otherwise.
const RAN: u64 = 8;
const NO_FUNCTION: u64 = 4;
const IDLE: u64 = 1;

/// An outline does not show what was inlined, or how much work a function is. So a function counts
/// for its size in bytes if it ran, and otherwise for one of these.
const MAYBE_INLINED_BYTES: u64 = 150;
const IDLE_BYTES: u64 = 20;

/// What is known of one function.
#[derive(Clone, Copy, Default)]
struct Sign {
    ran: bool,
    frame: Option<usize>,
}

impl Search<'_> {
    /// Weighs the modules of a trial, and puts the likeliest first.
    pub(super) fn rank(&mut self, trial: &Trial, modules: &mut [ModuleSummary]) -> Result<()> {
        let hints = self.judge.runner.hints();
        if hints.ran.is_empty() {
            return Ok(());
        }
        let (mut weights, mut frames) = (Vec::new(), Vec::new());
        for module in &*modules {
            let outline = self.judge.runner.outline(trial, module.info.id)?;
            let units = outline.units.iter();
            let functions = BTreeSet::from_iter(units.filter_map(|it| it.function.as_deref()));
            weights.push(functions.iter().filter_map(|it| hints.size(it)).sum());
            frames.push(functions.iter().filter_map(|it| hints.frame(it)).min());
        }
        let total: u64 = weights.iter().sum();
        if total == 0 {
            return Ok(());
        }
        let least = 1 + total / (IDLE_SHARE * weights.len() as u64);
        weights.iter_mut().for_each(|weight| *weight += least);
        favour_stack(&mut weights, &frames);
        for (module, weight) in modules.iter_mut().zip(weights) {
            module.weight = weight;
        }
        modules.sort_by_key(|module| std::cmp::Reverse(module.weight));
        Ok(())
    }
}

/// How likely each of the steps is to be the culprit, compared with the others.
pub(super) fn weights(steps: &Steps, hints: &Hints) -> Vec<u64> {
    if hints.ran.is_empty() {
        return steps.entries.iter().map(weight).collect();
    }
    let signs = signs(steps, hints);
    let function = |entry| steps.record.unit(entry).function.as_deref();
    let weigh = |entry| match function(entry) {
        None => weight(entry) * NO_FUNCTION,
        Some(name) if !steps.is_outline => weight(entry) * if signs[name].ran { RAN } else { IDLE },
        Some(name) => match hints.size(name) {
            Some(size) => size.max(IDLE_BYTES),
            None if hints.idle.contains(name) => IDLE_BYTES,
            None => MAYBE_INLINED_BYTES,
        },
    };
    let mut weights = Vec::from_iter(steps.entries.iter().map(weigh));
    let frames = steps.entries.iter().map(|it| signs[function(it)?].frame);
    favour_stack(&mut weights, &Vec::from_iter(frames));
    weights
}

/// A function that was inlined ran if its caller did, and is on the stack where that is.
fn signs<'s>(steps: &'s Steps, hints: &Hints) -> HashMap<&'s str, Sign> {
    let record = &steps.record;
    let sign = |name| Sign {
        ran: hints.ran.contains_key(name),
        frame: hints.frame(name),
    };
    let functions = record.units.iter().filter_map(|it| it.function.as_deref());
    let mut signs = HashMap::from_iter(functions.map(|name| (name, sign(name))));
    let is_inlining =
        |it: &&Entry| record.pass(it).kind == Kind::Inline && it.outcome.may_have_changed();
    // Callees are inlined before their callers are, so this goes from the outside in.
    for entry in steps.entries.iter().rev().filter(is_inlining) {
        if let Some(site) = CallSite::of(record.unit(entry))
            && let caller = signs[site.caller]
            && let Some(callee) = signs.get_mut(site.callee)
        {
            callee.ran |= caller.ran;
            callee.frame = callee.frame.into_iter().chain(caller.frame).min();
        }
    }
    signs
}

/// Gives the items of the innermost frame over half of all weight, so that they are tried first and
/// by themselves. Each further frame gets half as much as the one before.
fn favour_stack(weights: &mut [u64], frames: &[Option<usize>]) {
    let total: u64 = weights.iter().sum();
    let shares = [2 * total, total / 2, total / 4, total / 8, total / 16];
    for (frame, share) in BTreeSet::from_iter(frames.iter().flatten())
        .into_iter()
        .zip(shares)
    {
        let places = Vec::from_iter((0..frames.len()).filter(|&it| frames[it] == Some(*frame)));
        let before: u128 = places.iter().map(|&it| u128::from(weights[it])).sum();
        for place in places {
            weights[place] += (u128::from(share) * u128::from(weights[place]) / before) as u64;
        }
    }
}
