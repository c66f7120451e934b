//! Tests that do not always tell the truth.

use super::{
    End, FULL, QUICK, SearchOutcome, Shortcuts, Simulator, for_seeds, options, share_of, spots,
};

/// Runs searches in which bad and good builds fail at these rates. Returns the percentages that
/// name the culprit alone, and that name anything else.
fn rates(seeds: u64, quick: bool, bad_fails: f64, good_fails: f64) -> (f64, f64) {
    let (mut right, mut wrong, mut runs) = (0, 0, 0);
    for_seeds(seeds, |project, rng| {
        let bug = project.any_change(rng);
        let mut simulator = Simulator::new(project, |build| End::wrong_if(build.ran(bug)));
        simulator.flaky = Some((bad_fails, good_fails, rng.fork()));
        if rng.bool() {
            simulator.shortcuts = Shortcuts::new(rng.bool(), |_, _| None);
        }
        let conclusion = simulator.search(&options(quick));
        runs += simulator.trials.len();
        match conclusion.outcome {
            SearchOutcome::Found if spots(project, &conclusion) == [bug] => right += 1,
            SearchOutcome::Found => wrong += 1,
            _ => {}
        }
    });
    let [right, wrong, runs] =
        [right * 100, wrong * 100, runs].map(|sum| sum as f64 / seeds as f64);
    println!(
        "bad fails {bad_fails}, good fails {good_fails}, quick {quick}: {right}% right, {wrong}% wrong, {runs:.0} runs"
    );
    (right, wrong)
}

fn assert_trustworthy(bad_fails: f64, good_fails: f64) {
    for (seeds, quick) in [(500, QUICK), (100, FULL)] {
        let (right, wrong) = rates(share_of(seeds), quick, bad_fails, good_fails);
        assert!(right >= 95.0 && wrong <= 1.0);
    }
}

#[test]
fn a_bad_build_that_seldom_fails() {
    assert_trustworthy(0.3, 0.0);
}

#[test]
fn a_good_build_that_sometimes_fails() {
    assert_trustworthy(1.0, 0.05);
}

#[test]
fn both_at_once() {
    assert_trustworthy(0.3, 0.05);
}

#[test]
fn a_test_that_fails_by_chance_alone_blames_nothing() {
    for rate in [0.05, 0.3] {
        let (right, wrong) = rates(100, QUICK, rate, rate);
        assert!(right + wrong <= 1.0);
    }
}
