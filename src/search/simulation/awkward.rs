//! Builds that some plans break, and functions with copies in several modules.

use shmbisect_client::{Kind, MODULE_UNIT, Outcome};

use super::{
    Build, End, FULL, Project, QUICK, SearchOutcome, Simulator, Spot, for_seeds, options, spots,
};
use crate::model::FailureKind;
use crate::search::Role;

/// The ways in which a module that needs optimisation shows it.
fn breakages(module: usize) -> [End; 4] {
    [
        End::CompileError(module),
        End::LinkError,
        End::Test(FailureKind::Signal),
        End::Decline,
    ]
}

#[test]
fn modules_that_need_optimisation_stay_on() {
    for_seeds(100, |project, rng| {
        let [bug, needs @ ..] = project.changes_apart::<3>(rng);
        for kind in 0..4 {
            let mut simulator = Simulator::new(project, |build| {
                match needs.iter().find(|&&spot| !build.ran(spot)) {
                    Some(missing) => breakages(missing.0)[kind],
                    None => End::wrong_if(build.ran(bug)),
                }
            });
            let conclusion = simulator.search(&options(QUICK));
            assert_eq!(spots(project, &conclusion), [bug]);
            assert_eq!(conclusion.needs_optimisation.len(), 2);
            assert_eq!(
                simulator
                    .build(&conclusion.culprits[0].bad)
                    .modules_on()
                    .len(),
                3
            );
        }
    });
}

#[test]
fn a_culprit_is_found_inside_a_module_that_needs_optimisation() {
    for_seeds(300, |project, rng| {
        let [bug, elsewhere] = project.changes_apart(rng);
        let mut needs = project.some_changes(bug.0, 3, rng);
        needs.retain(|&spot| spot != bug);
        needs.extend(rng.bool().then_some(elsewhere));
        let kind = rng.usize(..4);
        let mut simulator = Simulator::new(project, |build| {
            match needs.iter().find(|&&spot| !build.ran(spot)) {
                Some(missing) => breakages(missing.0)[kind],
                None => End::wrong_if(build.ran(bug)),
            }
        });
        let conclusion = simulator.search(&options(FULL));
        assert_eq!(spots(project, &conclusion), [bug]);
        assert_eq!(project.spots_of(&conclusion.culprits[0].workaround), [bug]);
    });
}

#[test]
fn a_culprit_that_the_build_needs_is_found_only_if_another_action_can_stand_in() {
    for_seeds(100, |project, rng| {
        let [bug, stand_in] = project.some_changes(0, 2, rng)[..] else {
            return;
        };
        let search = |needs: &[Spot]| {
            let end = |build: &Build| {
                if build.any(needs) {
                    End::wrong_if(build.ran(bug))
                } else {
                    End::LinkError
                }
            };
            Simulator::new(project, end).search(&options(QUICK))
        };
        assert_eq!(spots(project, &search(&[bug, stand_in])), [bug]);
        let conclusion = search(&[bug]);
        assert_eq!(conclusion.outcome, SearchOutcome::Inconclusive);
        assert_eq!(conclusion.left.unwrap().actions, [project.action(bug)]);
    });
}

#[test]
fn a_stack_overflow_without_optimisation_is_not_taken_for_the_bug() {
    for_seeds(200, |project, rng| {
        let mut project = project.clone();
        let (bug, module) = (project.any_change(rng), rng.usize(..project.modules.len()));
        let needs = ["sroa", "tailcallelim"].map(|pass| {
            project.push(
                module,
                Kind::Ir,
                pass,
                "deep",
                Some("deep"),
                Outcome::Changed,
            )
        });
        // A test runner turns the signal into an exit status.
        for way in [FailureKind::Signal, FailureKind::Exit] {
            let end = |build: &Build| match build.ran(bug) || !build.all(&needs) {
                true => End::Test(way),
                false => End::Pass,
            };
            let conclusion = Simulator::new(&project, end).search(&options(QUICK));
            assert_eq!(spots(&project, &conclusion), [bug]);
            let recursive = &project.modules[module].module;
            assert_eq!(
                conclusion.needs_optimisation,
                std::slice::from_ref(recursive)
            );
        }
    });
}

#[test]
fn builds_that_the_test_declines_are_stepped_around() {
    let (mut found, seeds) = (0, 500);
    for_seeds(seeds, |project, rng| {
        let (bug, salt) = (project.any_change(rng), rng.u64(..));
        let everything = Simulator::new(project, |_| End::Pass)
            .build(&Default::default())
            .checksum();
        let mut simulator = Simulator::new(project, |build| match build.checksum() {
            sum if sum != everything && (sum ^ salt).is_multiple_of(5) => End::Decline,
            _ => End::wrong_if(build.ran(bug)),
        });
        let conclusion = simulator.search(&options(QUICK));
        if conclusion.outcome == SearchOutcome::Found {
            assert_eq!(spots(project, &conclusion), [bug]);
            found += 1;
        } else if let Some(left) = conclusion.left {
            assert!(left.modules.contains(&project.modules[bug.0].module));
            assert!(left.actions.is_empty() || left.actions.contains(&project.action(bug)));
        }
    });
    println!("one build in five untestable: {found} of {seeds} found");
    assert!(found * 100 >= seeds * 90);
}

#[test]
fn a_bug_that_fails_in_another_way_at_first_is_followed() {
    for_seeds(100, |project, rng| {
        let [bug, later] = project.some_changes(0, 2, rng)[..] else {
            return;
        };
        let mut simulator = Simulator::new(project, |build| match build.ran(bug) {
            true if !build.ran(later) => End::Test(FailureKind::Signal),
            wrong => End::wrong_if(wrong),
        });
        assert_eq!(spots(project, &simulator.search(&options(QUICK))), [bug]);
    });
}

#[test]
fn a_compiler_crash_takes_three_builds() {
    for_seeds(200, |project, rng| {
        let [first, second] = project.changes_apart(rng);
        let crashing = |crashes: Vec<Spot>| {
            Simulator::new(project, move |build| {
                crashes
                    .iter()
                    .find(|&&spot| build.ran(spot))
                    .map_or(End::Pass, |&spot| End::Crash(spot))
            })
        };
        let mut simulator = crashing(vec![first]);
        assert_eq!(spots(project, &simulator.search(&options(QUICK))), [first]);
        assert_eq!(simulator.trials.len(), 3);

        // The build stops at the first crash, so the second shows only once that is avoided.
        let mut found = spots(
            project,
            &crashing(vec![first, second]).search(&options(FULL)),
        );
        found.sort_unstable();
        assert_eq!(found, [first.min(second), first.max(second)]);
    });
}

#[test]
fn a_compile_error_has_a_chain_and_a_crash_has_none() {
    for_seeds(10, |project, rng| {
        let [bug] = project.changes_apart(rng);
        for (end, has_chain) in [(End::CompileError(bug.0), true), (End::Crash(bug), false)] {
            let ends = |build: &Build| if build.ran(bug) { end } else { End::Pass };
            let conclusion = Simulator::new(project, ends).search(&options(FULL));
            assert_eq!(spots(project, &conclusion), [bug]);
            assert_eq!(conclusion.culprits[0].chain.is_some(), has_chain);
        }
    });
}

#[test]
fn a_miscompiled_generator_that_breaks_the_build_is_found() {
    for_seeds(100, |project, rng| {
        let [bug, generated] = project.changes_apart(rng);
        for end in [End::LinkError, End::CompileError(generated.0)] {
            let mut simulator =
                Simulator::new(
                    project,
                    |build| if build.ran(bug) { end } else { End::Pass },
                );
            assert_eq!(spots(project, &simulator.search(&options(QUICK))), [bug]);
        }
    });
}

/// A module's copy of an inline function.
struct Copy {
    damage: Spot,
    inlining: Spot,
    emission: Spot,
}

/// Gives the first modules a copy of an inline function, which one pass damages in all of them.
fn with_copies(project: &Project, holders: usize) -> (Project, Vec<Copy>) {
    let mut project = project.clone();
    let copy = |module| {
        let caller = format!("caller{module}");
        let site = format!("shared into {caller}");
        project.push(
            module,
            Kind::Ir,
            "sroa",
            "shared",
            Some("shared"),
            Outcome::Changed,
        );
        Copy {
            damage: project.push(
                module,
                Kind::Ir,
                "gvn",
                "shared",
                Some("shared"),
                Outcome::Changed,
            ),
            inlining: project.push(
                module,
                Kind::Inline,
                "inline",
                &site,
                Some(&caller),
                Outcome::Changed,
            ),
            emission: project.push(
                module,
                Kind::Codegen,
                "x86-isel",
                "shared",
                Some("shared"),
                Outcome::Started,
            ),
        }
    };
    let copies = (0..holders).map(copy).collect();
    (project, copies)
}

/// A simulator whose test calls the function from `callers`. The linker takes the first copy emitted.
fn linking<'p>(
    project: &'p Project,
    copies: &'p [Copy],
    callers: &'p [Copy],
    inlinable: usize,
) -> Simulator<'p> {
    let mut simulator = Simulator::new(project, move |build| {
        let inlined = |copy: &Copy| copy.inlining.0 < inlinable && build.ran(copy.inlining);
        let linked = copies.iter().find(|copy| !inlined(copy));
        let used = |copy| if inlined(copy) { copy } else { linked.unwrap() };
        End::wrong_if(callers.iter().any(|copy| build.ran(used(copy).damage)))
    });
    simulator.removals = copies[..inlinable]
        .iter()
        .map(|copy| (copy.inlining, copy.emission))
        .collect();
    simulator
}

#[test]
fn an_inlining_that_removes_a_healthy_copy_only_exposes_the_bug() {
    for_seeds(60, |project, rng| {
        let last = rng.usize(1..project.modules.len());
        let (project, copies) = with_copies(project, last + 1);
        // The last module calls the linked copy, so any other would do as the one damaged.
        let conclusion = linking(&project, &copies, &copies[last..], last).search(&options(QUICK));
        let found = spots(&project, &conclusion);
        assert_eq!(found[0], copies[last].damage);
        for (culprit, spot) in conclusion.culprits.iter().zip(found).skip(1) {
            assert_eq!(
                (culprit.role, spot),
                (Role::Exposes, copies[spot.0].inlining)
            );
        }
    });
}

#[test]
fn an_inlining_of_a_damaged_copy_only_exposes_the_bug() {
    for_seeds(60, |project, rng| {
        let holders = rng.usize(2..=project.modules.len());
        let (project, copies) = with_copies(project, holders);
        let caller = &copies[holders - 1];
        let conclusion =
            linking(&project, &copies, &copies[holders - 1..], holders).search(&options(FULL));
        assert_eq!(
            spots(&project, &conclusion),
            [copies[0].damage, caller.inlining]
        );
        assert_eq!(conclusion.culprits[1].role, Role::Exposes);
        assert_eq!(
            project.spots_of(&conclusion.culprits[0].workaround),
            [caller.damage]
        );
        assert_eq!(conclusion.culprits[0].skip_cures, Some(true));

        // With no other copy to go wrong, the inlining is the cause.
        let conclusion =
            Simulator::new(&project, |build| End::wrong_if(build.ran(caller.inlining)))
                .search(&options(QUICK));
        assert_eq!(spots(&project, &conclusion), [caller.inlining]);
    });
}

#[test]
fn a_module_pass_that_damages_each_copy_of_a_function_is_one_bug() {
    for_seeds(30, |project, rng| {
        let mut project = project.clone();
        let copies = Vec::from_iter((0..rng.usize(2..=3)).map(|module| {
            [("sroa", Some("shared")), ("whole", None)].map(|(pass, function)| {
                let unit = function.unwrap_or(MODULE_UNIT);
                project.push(module, Kind::Ir, pass, unit, function, Outcome::Changed)
            })
        }));
        let conclusion = Simulator::new(&project, |build| {
            End::wrong_if(copies.iter().any(|chain| build.all(chain)))
        })
        .search(&options(FULL));
        let [culprit] = &conclusion.culprits[..] else {
            panic!("{} culprits", conclusion.culprits.len());
        };
        let mut skipped = project.spots_of(&culprit.workaround);
        skipped.sort_unstable();
        assert_eq!(skipped, Vec::from_iter(copies.iter().map(|it| it[1])));
    });
}

#[test]
fn a_module_pass_whose_work_another_pass_repeats_is_cured_by_skipping_the_module() {
    for_seeds(30, |project, _| {
        let mut project = project.clone();
        let first = project.push(0, Kind::Ir, "gvn", "first", Some("first"), Outcome::Changed);
        let whole = project.push(0, Kind::Ir, "whole", MODULE_UNIT, None, Outcome::Changed);
        let last = project.push(0, Kind::Ir, "dse", "first", Some("first"), Outcome::Changed);
        let conclusion = Simulator::new(&project, |build| {
            let is_prepared = build.ran(first) && build.ran(whole);
            End::wrong_if(is_prepared || build.ran(last))
        })
        .search(&options(FULL));
        assert!(conclusion.unresolved.is_empty());
        assert!(
            project
                .spots_of(&conclusion.culprits[0].workaround)
                .contains(&last)
        );
    });
}
