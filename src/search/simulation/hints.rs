//! Hints change how soon the culprit is found, and never which it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;

use super::{
    End, Project, QUICK, SearchOutcome, Simulator, Spot, for_seeds, options, share_of, spots,
};
use crate::model::Hints;

fn function(project: &Project, spot: Spot) -> Option<String> {
    project.action(spot).unit.function
}

/// Says that a third of the functions ran, and that three of those were on the stack.
fn random_hints(project: &Project, rng: &mut Rng) -> Hints {
    let units = project.modules.iter().flat_map(|record| &record.units);
    let mut hints = Hints::default();
    for name in units.filter_map(|unit| unit.function.clone()) {
        match rng.u32(..3) {
            0 => drop(hints.ran.insert(name, BTreeSet::from([rng.u64(1..5000)]))),
            1 => drop(hints.idle.insert(name)),
            _ => {}
        }
    }
    hints.stack = rng.choose_multiple(hints.ran.keys().cloned(), 3);
    hints
}

/// How many trials it takes to find `bug`.
fn trials(project: &Project, bug: Spot, hints: Hints) -> usize {
    let mut simulator = Simulator::new(project, |build| End::wrong_if(build.ran(bug)));
    (simulator.hints, simulator.has_outlines) = (Arc::new(hints), true);
    assert_eq!(spots(project, &simulator.search(&options(QUICK))), [bug]);
    simulator.trials.len()
}

#[test]
fn a_true_stack_saves_trials_and_a_false_one_costs_few() {
    let (mut without, mut with_true, mut with_false) = (0, 0, 0);
    let seeds = share_of(500) as usize;
    for_seeds(seeds as u64, |project, rng| {
        let (bug, mut hints) = (project.any_change(rng), random_hints(project, rng));
        without += trials(project, bug, Hints::default());
        with_false += trials(project, bug, hints.clone());
        let name = function(project, bug).unwrap();
        hints.ran.insert(name.clone(), BTreeSet::from([100]));
        hints.stack.insert(0, name);
        with_true += trials(project, bug, hints);
    });
    println!(
        "trials in {seeds} searches: {without} with no hints, {with_true} with a true stack, {with_false} with random ones"
    );
    assert!(with_true + seeds < without && with_false < without + 4 * seeds);
}

#[test]
fn a_large_module_is_narrowed_from_its_outline() {
    for_seeds(10, |project, rng| {
        let mut project = project.clone();
        let large = project.add_module(300, rng);
        let bug = project.some_changes(large, 1, rng)[0];
        let mut simulator = Simulator::new(&project, |build| End::wrong_if(build.ran(bug)));
        (simulator.hints, simulator.has_outlines) = (random_hints(&project, rng).into(), true);
        assert_eq!(spots(&project, &simulator.search(&options(QUICK))), [bug]);
        assert!(simulator.recorded_whole.is_empty());
    });
}

#[test]
fn a_part_that_does_not_hold_the_bug_is_given_up_in_one_trial() {
    for_seeds(10, |project, _| {
        let mut simulator = Simulator::new(project, |_| End::wrong_if(true));
        simulator.is_partial = true;
        let conclusion = simulator.search(&options(QUICK));
        assert_eq!(
            (conclusion.outcome, simulator.trials.len()),
            (SearchOutcome::FailsUnoptimised, 2)
        );
    });
}
