//! Loom models of the region. They run the shipped `shmbisect-layout` code over loom's atomics, in
//! sizes so small that nearly every operation takes a rare path.

#![cfg(test)]

mod memory;
mod models;
mod weakening;

use std::sync::Arc;

/// The preemptions that loom may force in one execution, unless `LOOM_MAX_PREEMPTIONS` is set.
const PREEMPTIONS: usize = 3;

/// Runs `model` in each execution that the memory model allows within the bound.
fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 10_000;
    // loom reorders a write only with the word's latest access. A writer that reads a word before
    // writing it thus hides an earlier reader, unless the race is also started the other way round.
    let model = Arc::new(model);
    for spawned_starts in [false, true] {
        memory::SPAWNED_STARTS.set(spawned_starts);
        let model = model.clone();
        builder.check(move || model());
    }
}

fn preemptions() -> usize {
    loom::model::Builder::new()
        .preemption_bound
        .unwrap_or(PREEMPTIONS)
}
