//! Trials that take shortcuts, faithful or not.

use super::{
    Build, End, FULL, Options, Project, QUICK, SearchOutcome, Shortcuts, Simulator, Spot,
    for_seeds, options, share_of, spots,
};
use crate::model::{FailureKind, Fidelity};
use crate::search::Event;

const WRONG: End = End::Test(FailureKind::Exit);

/// The test fails when any of `bugs` ran, and shortcuts make the code that a real compile makes.
fn faithful<'p>(project: &'p Project, bugs: &'p [Spot]) -> Simulator<'p> {
    let mut simulator = Simulator::new(project, |build| End::wrong_if(build.any(bugs)));
    simulator.shortcuts = Shortcuts::new(true, |_, _| None);
    simulator
}

/// How many modules are on in each strict trial.
fn strict_trials(simulator: &mut Simulator) -> Vec<usize> {
    let mut trials = simulator.trials.clone();
    trials.retain(|(_, fidelity)| *fidelity == Fidelity::Strict);
    let on = |(plan, _): &(_, _)| simulator.build(plan).modules_on().len();
    trials.iter().map(on).collect()
}

#[test]
fn a_culprit_is_proved_in_the_whole_build_for_one_more_trial() {
    for_seeds(300, |project, rng| {
        let bug = [project.any_change(rng)];
        let (mut with, mut without) = (faithful(project, &bug), faithful(project, &bug));
        without.shortcuts = None;
        let conclusion = with.search(&options(QUICK));
        assert_eq!(conclusion, without.search(&options(QUICK)));
        assert_eq!(with.trials.len(), without.trials.len() + 1);
        assert_eq!(strict_trials(&mut without), [0; 0]);

        let all = project.modules.len();
        assert_eq!(strict_trials(&mut with), [all, all, all]);
        let last = with.trials[with.trials.len() - 3..].to_vec();
        for ((plan, fidelity), ran) in last.into_iter().zip([false, true, true]) {
            assert_eq!(
                (fidelity, with.build(&plan).ran(bug[0])),
                (Fidelity::Strict, ran)
            );
        }
    });
}

#[test]
fn the_culprits_of_one_bug_are_proved_together_at_the_end() {
    for_seeds(100, |project, rng| {
        let bug: [_; 2] = project.changes_apart(rng);
        let mut simulator = Simulator::new(project, |build| End::wrong_if(build.all(&bug)));
        simulator.shortcuts = Shortcuts::new(true, |_, _| None);
        assert_eq!(simulator.search(&options(QUICK)).culprits.len(), 2);
        let is_strict = |(_, fidelity): &(_, Fidelity)| *fidelity == Fidelity::Strict;
        let first = simulator.trials.iter().position(is_strict);
        assert_eq!(first, Some(simulator.trials.len() - 6));
    });
}

#[test]
fn beside_a_second_bug_a_culprit_is_proved_with_the_other_modules_off() {
    for_seeds(100, |project, rng| {
        let bugs: [_; 2] = project.changes_apart(rng);
        let mut simulator = faithful(project, &bugs);
        let conclusion = simulator.search(&options(QUICK));
        assert!(bugs.contains(&spots(project, &conclusion)[0]));
        assert_eq!(conclusion.contradicted_shortcut, None);
        for plan in [&conclusion.culprits[0].good, &conclusion.culprits[0].bad] {
            assert!(simulator.trials.contains(&(plan.clone(), Fidelity::Strict)));
        }
    });
}

#[test]
fn a_compiler_crash_still_takes_three_builds() {
    for_seeds(100, |project, rng| {
        let bug = project.any_change(rng);
        let end = |build: &Build| match build.ran(bug) {
            true => End::Crash(bug),
            false => End::Pass,
        };
        let mut simulator = Simulator::new(project, end);
        simulator.shortcuts = Shortcuts::new(true, |_, _| None);
        assert_eq!(spots(project, &simulator.search(&options(QUICK))), [bug]);
        assert_eq!(simulator.trials.len(), 3);
        assert_eq!(strict_trials(&mut simulator).len(), 2);
    });
}

/// One of several ways in which recompiling goes wrong.
fn distortion(
    kind: usize,
    [bug, innocent, other]: [Spot; 3],
) -> impl Fn(&Build, &[usize]) -> Option<End> {
    move |build, recompiled| {
        let has = |spot: Spot| recompiled.contains(&spot.0);
        let (applies, end) = match kind {
            // It hides the bug: in the bug's own module, from another one, or from any.
            0 => (has(bug), End::Pass),
            1 => (has(other), End::Pass),
            2 => (!recompiled.is_empty(), End::Pass),
            // It fails by itself, so the baseline does.
            3 => (has(other), WRONG),
            4 => (!recompiled.is_empty(), WRONG),
            // It fails together with an innocent action: in its own module, or in another.
            5 => (has(bug) && build.ran((bug.0, 0)), WRONG),
            6 => (has(other) && build.ran(innocent), WRONG),
            // It breaks the link.
            7 => (has(bug), End::LinkError),
            _ => (!recompiled.is_empty(), End::LinkError),
        };
        applies.then_some(end)
    }
}

const DISTORTIONS: usize = 9;

#[test]
fn an_unfaithful_shortcut_is_never_flakiness_and_never_a_wrong_answer() {
    let mut caught = [0; DISTORTIONS];
    let seeds = share_of(150);
    for_seeds(seeds, |project, rng| {
        let places @ [bug, _, _] = project.changes_apart(rng);
        for (kind, caught) in caught.iter_mut().enumerate() {
            let mut simulator = Simulator::new(project, |build| End::wrong_if(build.ran(bug)));
            simulator.shortcuts = Shortcuts::new(rng.bool(), distortion(kind, places));
            let conclusion = simulator.search(&options(rng.bool()));
            assert_eq!(spots(project, &conclusion), [bug], "kind {kind}");
            assert_eq!(conclusion.flakiness, None);
            let count = |is: fn(&Event) -> bool| simulator.events.iter().filter(|e| is(e)).count();
            assert_eq!(count(|event| matches!(event, Event::Culprit(_))), 1);
            assert_eq!(count(|event| matches!(event, Event::Flaky(_))), 0);
            let off = count(|event| *event == Event::ShortcutsOff);
            assert_eq!(off, usize::from(conclusion.contradicted_shortcut.is_some()));
            *caught += off;
        }
    });
    println!("unfaithful shortcuts caught, of {seeds} for each kind: {caught:?}");
    assert!(caught.iter().all(|&count| count > 0));
}

#[test]
fn fails_unoptimised_is_claimed_only_on_a_strict_trial() {
    for_seeds(30, |project, _| {
        for by_hand in [false, true] {
            let mut simulator = Simulator::new(project, |_| WRONG);
            simulator.shortcuts = Shortcuts::new(true, |_, _| None);
            let conclusion = simulator.search(&Options {
                by_hand,
                ..options(FULL)
            });
            assert_eq!(conclusion.outcome, SearchOutcome::FailsUnoptimised);
            assert_eq!(strict_trials(&mut simulator), [0]);
        }
    });
}

#[test]
fn a_flaky_test_is_still_found_flaky() {
    for outputs_known in [true, false] {
        let (mut flaky, mut blamed, seeds) = (0, 0, share_of(200));
        for_seeds(seeds, |project, rng| {
            let bug = [project.any_change(rng)];
            let mut simulator = faithful(project, &bug);
            simulator.shortcuts = Shortcuts::new(outputs_known, |_, _| None);
            simulator.flaky = Some((0.3, 0.0, rng.fork()));
            let conclusion = simulator.search(&options(QUICK));
            flaky += u64::from(conclusion.flakiness.is_some());
            blamed += u64::from(conclusion.contradicted_shortcut.is_some());
        });
        println!("outputs known {outputs_known}: {flaky} flaky, {blamed} blame a shortcut");
        assert!(flaky * 100 >= seeds * 97);
        assert!(blamed * 100 <= seeds * if outputs_known { 1 } else { 10 });
    }
}

#[test]
fn a_flaky_test_and_an_unfaithful_shortcut_together_blame_nothing_else() {
    let (mut right, mut wrong, seeds) = (0, 0, 180);
    for_seeds(seeds, |project, rng| {
        let places @ [bug, _, _] = project.changes_apart(rng);
        let mut simulator = Simulator::new(project, |build| End::wrong_if(build.ran(bug)));
        simulator.shortcuts = Shortcuts::new(true, distortion(rng.usize(..7), places));
        simulator.flaky = Some((0.5, 0.0, rng.fork()));
        let conclusion = simulator.search(&options(QUICK));
        match conclusion.outcome {
            SearchOutcome::Found if spots(project, &conclusion) == [bug] => right += 1,
            SearchOutcome::Inconclusive => {}
            _ => wrong += 1,
        }
    });
    println!("flaky and unfaithful: {right} right and {wrong} wrong of {seeds}");
    assert!(right * 100 >= seeds * 80 && wrong * 100 <= seeds);
}
