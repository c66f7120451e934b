//! Searches that untestable trials end, in whole or in part.

use shmbisect_client::Outcome;

use super::{
    Build, End, FULL, Project, QUICK, SearchOutcome, Simulator, for_seeds, options, spots,
};
use crate::search::judge::{MOST_IN_A_ROW, MOST_SINCE_GOOD};
use crate::search::{Conclusion, Event, Unresolved};

fn large_project(modules: usize) -> Project {
    let (mut project, rng) = (Project::default(), &mut fastrand::Rng::with_seed(0));
    for _ in 0..modules {
        project.add_module(1, rng);
    }
    project
}

/// Checks that the search gave up, and showed the error of the trial that the conclusion names.
fn assert_gave_up(simulator: &Simulator, conclusion: &Conclusion) {
    assert_eq!(conclusion.outcome, SearchOutcome::Inconclusive);
    let stretch = conclusion.untestable.unwrap();
    assert!(simulator.events.contains(&Event::Untestable {
        stretch,
        output: format!("the log of trial {}", stretch.last),
        stops: true,
    }));
}

#[test]
fn a_build_that_breaks_for_good_ends_the_search_within_a_dozen_trials() {
    let project = large_project(300);
    for breaks_at in 1..9 {
        let mut simulator = Simulator::new(&project, |build| End::wrong_if(build.ran((99, 3))));
        simulator.breaks_at = breaks_at;
        let conclusion = simulator.search(&options(FULL));
        assert_gave_up(&simulator, &conclusion);
        assert!(simulator.trials.len() <= breaks_at + 12);
    }
}

#[test]
fn a_build_that_needs_many_modules_optimised_does_not_take_hundreds_of_trials() {
    let project = large_project(400);
    let link_error: fn(usize) -> End = |_| End::LinkError;
    let cases = [
        (1, link_error, MOST_IN_A_ROW + 2),
        (1, |_| End::Decline, MOST_IN_A_ROW + 2),
        (1, End::CompileError, MOST_SINCE_GOOD + 1),
        (2, link_error, 2 * MOST_SINCE_GOOD),
    ];
    for (every, breakage, most) in cases {
        let mut simulator = Simulator::new(&project, |build| {
            let off = (0..400).step_by(every).find(|&m| !build.ran((m, 0)));
            off.map_or(End::wrong_if(build.ran((99, 3))), breakage)
        });
        let conclusion = simulator.search(&options(FULL));
        assert_gave_up(&simulator, &conclusion);
        assert!(
            simulator.trials.len() <= most as usize,
            "{}",
            simulator.trials.len()
        );
    }
}

#[test]
fn dozens_of_modules_that_say_they_need_optimisation_are_no_reason_to_stop() {
    let project = large_project(120);
    let mut simulator = Simulator::new(&project, |build| {
        let off = (0..120).step_by(2).find(|&m| !build.ran((m, 0)));
        off.map_or(End::wrong_if(build.ran((99, 3))), End::CompileError)
    });
    let conclusion = simulator.search(&options(QUICK));
    assert_eq!(spots(&project, &conclusion), [(99, 3)]);
    assert_eq!(
        (conclusion.needs_optimisation.len(), conclusion.untestable),
        (60, None)
    );
}

#[test]
fn a_test_that_never_judges_shows_its_error() {
    let project = large_project(3);
    let mut simulator = Simulator::new(&project, |_| End::Decline);
    let conclusion = simulator.search(&options(QUICK));
    assert_gave_up(&simulator, &conclusion);
}

/// The project with three more actions in one module. Only all or none of them can be tested.
fn with_inseparable(project: &Project, module: usize) -> (Project, [super::Spot; 3]) {
    let mut project = project.clone();
    let kind = shmbisect_client::Kind::Ir;
    let push = |pass| project.push(module, kind, pass, "g", Some("g"), Outcome::Changed);
    let spots = ["dse", "licm", "gvn"].map(push);
    (project, spots)
}

#[test]
fn an_undecided_second_module_or_bug_stays_in_the_finding() {
    for_seeds(60, |project, rng| {
        let [bug, (module, _)] = project.changes_apart(rng);
        let (project, knot) = with_inseparable(project, module);
        let search = |fails: &dyn Fn(&Build) -> bool, quick| {
            let end = |build: &Build| match build.any(&knot) && !build.all(&knot) {
                true => End::Decline,
                false => End::wrong_if(fails(build)),
            };
            Simulator::new(&project, end).search(&options(quick))
        };
        let check = |conclusion: Conclusion, unresolved| {
            assert_eq!(spots(&project, &conclusion), [bug]);
            assert_eq!(Vec::from_iter(conclusion.unresolved), [unresolved]);
            let left = conclusion.left.unwrap().modules;
            assert_eq!(left, [project.modules[module].module.clone()]);
        };
        let together = search(&|build| build.ran(bug) && build.all(&knot), QUICK);
        check(together, Unresolved::NeededModule);
        // Of two independent bugs, the one in the earlier module is met first.
        if bug.0 < module {
            let apart = search(&|build| build.ran(bug) || build.all(&knot), FULL);
            check(apart, Unresolved::FurtherFailure);
        }
    });
}

#[test]
fn a_search_that_stops_at_its_limit_of_bugs_says_so() {
    let mut project = large_project(10);
    let kind = shmbisect_client::Kind::Ir;
    let bugs = Vec::from_iter((0..10).map(|module| {
        let function = format!("g{module}");
        project.push(
            module,
            kind,
            "dse",
            &function,
            Some(&function),
            Outcome::Changed,
        )
    }));
    let mut simulator = Simulator::new(&project, |build| End::wrong_if(build.any(&bugs)));
    let conclusion = simulator.search(&options(FULL));
    assert_eq!(conclusion.unresolved, [Unresolved::BugLimit].into());
}
