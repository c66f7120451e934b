//! Bugs in builds that work under every plan, with a steady test.

use shmbisect_client::{
    JobId, Kind, ModuleId, Outcome,
    plan::{Decision, Plan, Rule},
};

use super::{
    Build, End, FULL, Options, Project, QUICK, SearchOutcome, Simulator, Spot, for_seeds, options,
    share_of, spots,
};
use crate::model::FailureKind;
use crate::search::{Event, Role, functions::LARGE_MODULE, search};

/// A simulator in which the test fails when all of `chain` ran.
fn simulator<'p>(project: &'p Project, chain: &'p [Spot]) -> Simulator<'p> {
    Simulator::new(project, |build| End::wrong_if(build.all(chain)))
}

#[test]
fn one_action_is_found_within_the_budget() {
    let (mut excess, mut worst) = (Vec::new(), f64::MIN);
    for_seeds(share_of(2000), |project, rng| {
        let bug = [project.any_change(rng)];
        let mut simulator = simulator(project, &bug);
        let conclusion = simulator.search(&options(QUICK));
        assert_eq!(spots(project, &conclusion), bug);
        assert_eq!(conclusion.flakiness, None);
        assert_eq!(
            simulator.build(&conclusion.culprits[0].bad).modules_on(),
            [bug[0].0]
        );
        assert!(
            simulator
                .events
                .contains(&Event::Culprit(conclusion.culprits[0].clone().into()))
        );

        // Swapping objects tests both ends, then bisects the modules, then the one module's actions.
        let sizes = [project.modules.len(), project.spots(bug[0].0).len()];
        let swapping = 2.0 + sizes.map(|size| (size as f64).log2()).iter().sum::<f64>();
        excess.push(simulator.trials.len() as f64 - swapping);
        worst = worst.max(excess[excess.len() - 1]);
    });
    let mean = excess.iter().sum::<f64>() / excess.len() as f64;
    println!("runs beyond swapping objects: mean {mean:.1}, worst {worst:.1}");
    assert!(mean <= 4.0);
}

#[test]
fn a_full_search_of_one_action_costs_under_twice_a_quick_one() {
    for_seeds(100, |project, rng| {
        let bug = [project.any_change(rng)];
        let (mut quick, mut full) = (simulator(project, &bug), simulator(project, &bug));
        quick.search(&options(QUICK));
        let culprit = &full.search(&options(FULL)).culprits[0];
        assert_eq!(project.spots_of(&culprit.workaround), bug);
        assert_eq!(
            (culprit.skip_cures, culprit.suspect_back_end),
            (Some(true), false)
        );
        assert!(full.trials.len() <= quick.trials.len() + 3);
    });
}

#[test]
fn a_chain_is_found_whole_even_where_it_claims_to_change_nothing() {
    for_seeds(300, |project, rng| {
        let (module, length) = (project.any_change(rng).0, rng.usize(1..=5));
        let mut chain = rng.choose_multiple(project.spots(module), length);
        chain.sort_unstable();
        let conclusion = simulator(project, &chain).search(&options(FULL));
        assert_eq!(spots(project, &conclusion), chain[length - 1..]);
        assert_eq!(project.spots_of(&conclusion.culprits[0].chain), chain);
    });
}

#[test]
fn every_module_that_a_bug_needs_is_searched() {
    for_seeds(200, |project, rng| {
        let mut bug = project.changes_apart::<3>(rng)[..rng.usize(2..=3)].to_vec();
        bug.sort_unstable_by(|a, b| b.cmp(a));
        let conclusion = simulator(project, &bug).search(&options(QUICK));
        assert_eq!(spots(project, &conclusion), bug);
        let roles: Vec<_> = conclusion
            .culprits
            .iter()
            .map(|c| (c.bug, c.role))
            .collect();
        assert_eq!(
            roles,
            [(1, Role::Cause), (1, Role::Needed), (1, Role::Needed)][..bug.len()]
        );
    });
}

#[test]
fn the_latest_stage_comes_first_however_jobs_group_the_modules() {
    for_seeds(200, |project, rng| {
        let mut project = project.clone();
        let bug @ [late, _] = project.changes_apart(rng);
        for record in &mut project.modules {
            record.module.job = JobId(rng.u64(..3));
        }
        project.modules[late.0].module.stage = "thin-lto".into();
        let bug = &bug[..rng.usize(1..=2)];
        assert_eq!(
            spots(&project, &simulator(&project, bug).search(&options(QUICK))),
            bug
        );
    });
}

#[test]
fn independent_bugs_are_all_found_even_if_they_fail_differently() {
    for_seeds(200, |project, rng| {
        let mut bugs = [(); 3].map(|()| project.any_change(rng)).to_vec();
        bugs.sort_unstable_by_key(|&spot| (spot.0, project.entry(spot).unit));
        bugs.dedup_by_key(|spot| (spot.0, project.entry(*spot).unit));
        let ways = [(); 3].map(|()| {
            if rng.bool() {
                FailureKind::Exit
            } else {
                FailureKind::Signal
            }
        });
        let mut simulator = Simulator::new(project, |build| {
            let first = bugs.iter().position(|&spot| build.ran(spot));
            first.map_or(End::Pass, |first| End::Test(ways[first]))
        });
        let conclusion = simulator.search(&options(FULL));
        let mut found = spots(project, &conclusion);
        for (place, culprit) in conclusion.culprits.iter().enumerate() {
            assert_eq!(
                (culprit.bug, culprit.skip_cures),
                (place as u32 + 1, Some(true))
            );
            assert_eq!(project.spots_of(&culprit.workaround), [found[place]]);
        }
        found.sort_unstable_by_key(|&spot| (spot.0, project.entry(spot).unit));
        assert_eq!(found, bugs);
    });
}

/// A project with one more function, on which these passes run and change something.
fn with_function(project: &Project, passes: &[&str]) -> (Project, Vec<Spot>) {
    let mut project = project.clone();
    let push = |pass: &&str| project.push(1, Kind::Ir, pass, "g", Some("g"), Outcome::Changed);
    let spots = passes.iter().map(push).collect();
    (project, spots)
}

#[test]
fn a_bug_that_comes_back_is_one_bug_with_a_longer_workaround() {
    for_seeds(30, |project, _| {
        let (mut project, mut g) = with_function(project, &["dse", "sroa", "gvn", "sroa"]);
        g.push(project.push(1, Kind::Ir, "mem2reg", "g", Some("g"), Outcome::Unchanged));
        let check = |bug: &dyn Fn(&Build) -> bool, workaround: &[Spot], back_end| {
            let conclusion =
                Simulator::new(&project, |build| End::wrong_if(bug(build))).search(&options(FULL));
            assert_eq!(spots(&project, &conclusion), [g[1]]);
            let culprit = &conclusion.culprits[0];
            assert_eq!(project.spots_of(&culprit.workaround), workaround);
            assert_eq!(
                (culprit.skip_cures, culprit.suspect_back_end),
                (Some(false), back_end)
            );
        };
        // Each run of the pass does it; an earlier pass plants it; another pass has a bug too.
        check(&|build| build.any(&[g[1], g[3]]), &[g[1], g[3]], false);
        check(
            &|build| build.ran(g[0]) && build.any(&g[1..]),
            &g[..1],
            false,
        );
        check(&|build| build.any(&g[1..3]), &g[1..3], false);
        // Any pass lets the back end do it, even one that otherwise has nothing left to do.
        check(&|build| build.any(&g[1..]), &g, true);
    });
}

#[test]
fn one_transformation_is_found() {
    for_seeds(100, |project, rng| {
        let mut project = project.clone();
        let (spot, count) = (project.any_change(rng), rng.u32(1..200));
        project.modules[spot.0].entries[spot.1].transformations = count;
        let number = rng.u32(1..=count);
        for (counted, expected) in [(true, Some(number)), (false, None)] {
            let wrong = |build: &Build| {
                if counted {
                    build.transformed(spot, number)
                } else {
                    build.ran(spot)
                }
            };
            let conclusion = Simulator::new(&project, |build| End::wrong_if(wrong(build)))
                .search(&options(FULL));
            assert!(conclusion.culprits[0].has_counter);
            assert_eq!(conclusion.culprits[0].transformation, expected);
        }
    });
}

#[test]
fn a_large_module_is_searched_by_function_if_one_will_do() {
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut project = Project::default();
    project.add_module(1, rng);
    // Few functions with long pipelines, which are quicker to simulate.
    for _ in 0..LARGE_MODULE / 64 + 1 {
        for function in (0..64).map(|index| format!("g{index}")) {
            project.push(
                0,
                Kind::Ir,
                "gvn",
                &function,
                Some(&function),
                Outcome::Changed,
            );
        }
    }
    let whole = project.spots(0).len();
    let (one, two) = ([(0, 1_500)], [(0, 100), (0, 1_501)]);
    let mut alone = simulator(&project, &one);
    assert_eq!(spots(&project, &alone.search(&options(QUICK))), one);
    assert!(alone.compiles.iter().sum::<usize>() < whole * 5 / 2);
    assert_eq!(
        spots(&project, &simulator(&project, &two).search(&options(QUICK))),
        two[1..]
    );
}

#[test]
fn free_form_keys_are_searched_in_sorted_order() {
    for_seeds(50, |_, rng| {
        let mut keys: Vec<_> = (10..40).map(|key| key.to_string()).collect();
        rng.shuffle(&mut keys);
        let mut project = Project::default();
        project.add_module(0, rng);
        let push = |key: &String| project.push(0, Kind::Custom, "key", key, None, Outcome::Started);
        let bug = keys.iter().map(push).collect::<Vec<_>>()[..2].to_vec();
        for entry in &mut project.modules[0].entries[bug[0].1..] {
            entry.instance = 0;
        }
        let conclusion = simulator(&project, &bug).search(&options(QUICK));
        assert_eq!(
            Some(&conclusion.culprits[0].action.unit.name),
            keys[..2].iter().max()
        );
    });
}

#[test]
fn pins_hold_in_every_trial() {
    for_seeds(100, |project, rng| {
        let [bug, skipped, kept] = project.changes_apart(rng);
        let rule = |decision, spot: Spot| {
            Rule::action(decision, ModuleId(spot.0 as u64), &project.action(spot))
        };
        let pinning = Plan {
            rules: vec![rule(Decision::Skip, skipped), rule(Decision::Run, kept)],
            ..Plan::default()
        };
        let narrowing = Plan {
            rules: vec![Rule::all(Decision::Run), rule(Decision::Skip, skipped)],
            ..Plan::off()
        };
        for (pins, stays_on) in [(pinning, true), (narrowing, false)] {
            let mut simulator = Simulator::new(project, |build| {
                assert!(!build.ran(skipped) && (build.ran(kept) || !stays_on));
                End::wrong_if(build.ran(bug))
            });
            assert_eq!(
                spots(
                    project,
                    &simulator.search(&Options {
                        pins,
                        ..options(FULL)
                    })
                ),
                [bug]
            );
        }
    });
}

#[test]
fn a_search_by_hand_repeats_no_trial() {
    for_seeds(100, |project, rng| {
        let bug = project.some_changes(0, 2, rng);
        let mut simulator = simulator(project, &bug);
        let conclusion = simulator.search(&Options {
            by_hand: true,
            ..options(FULL)
        });
        assert_eq!(spots(project, &conclusion), bug[bug.len() - 1..]);
        let plans: std::collections::HashSet<_> =
            simulator.trials.iter().map(|(plan, _)| plan).collect();
        assert_eq!(plans.len(), simulator.trials.len());
    });
}

#[test]
fn an_interrupted_search_passes_the_error_on_and_replays_alike() {
    for_seeds(100, |project, rng| {
        let bug: [_; 2] = project.changes_apart(rng);
        let (mut whole, mut cut_short) = (simulator(project, &bug), simulator(project, &bug));
        whole.search(&options(FULL));
        cut_short.interrupt_at = rng.usize(..whole.trials.len());
        assert_eq!(
            search(&mut cut_short, &options(FULL))
                .unwrap_err()
                .to_string(),
            "interrupted"
        );
        assert!(whole.trials.starts_with(&cut_short.trials));
    });
}

#[test]
fn no_culprit_is_named_where_there_is_none() {
    for_seeds(30, |project, _| {
        for (end, outcome) in [
            (End::Pass, SearchOutcome::NeverFails),
            (End::Decline, SearchOutcome::Inconclusive),
            (
                End::Test(FailureKind::Exit),
                SearchOutcome::FailsUnoptimised,
            ),
            (
                End::Test(FailureKind::Signal),
                SearchOutcome::FailsUnoptimised,
            ),
            (End::LinkError, SearchOutcome::FailsUnoptimised),
            (End::CompileError(1), SearchOutcome::FailsUnoptimised),
        ] {
            let conclusion = Simulator::new(project, |_| end).search(&options(FULL));
            assert_eq!(
                (conclusion.outcome, conclusion.culprits.len()),
                (outcome, 0),
                "{end:?}"
            );
        }
    });
}
