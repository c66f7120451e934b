//! Tests the tree's model against a build tool that misbehaves.
//!
//! Each seed draws a project, the faults of its build, a sequence of plans, and a step at which the
//! coordinator is killed. The fake disk knows what code each file really holds, so every proof can
//! be checked, and so can what is left at the end.

mod build_tool;
mod coordinator;
mod project;

use std::collections::BTreeMap;

use fastrand::Rng;
use shmbisect_client::plan::{Decision, Plan, Rule};

use build_tool::Disk;
use coordinator::{Coordinator, Killed, TrialEnd};
use project::{FakeProject, Faults};

use super::JobState;

const TRIALS: usize = 8;

/// Each module is on, off, or has one of a few passes skipped.
fn plan(project: &FakeProject, rng: &mut Rng) -> Plan {
    let mut plan = Plan::default();
    for module in project.modules() {
        let off = Rule::module(Decision::Skip, module.id);
        plan.rules.extend(match rng.u32(..6) {
            0 | 1 => Some(off),
            2 => Some(Rule {
                instances: Some(1..=rng.u32(1..3)),
                ..off
            }),
            _ => None,
        });
    }
    plan
}

/// How many trials ended in each way.
#[derive(Debug, Default)]
struct TrialCounts {
    tested: u32,
    failed: u32,
    stopped: u32,
    unreachable: u32,
    builds: u32,
}

/// Runs trials until one is stopped, and checks each test against the truth.
fn search(
    coordinator: &mut Coordinator,
    rng: &mut Rng,
    counts: &mut TrialCounts,
) -> Result<(), Killed> {
    let project = coordinator.project;
    for trial in 0..TRIALS {
        let plan = match trial {
            0 => Plan::default(),
            _ => plan(project, rng),
        };
        match coordinator.trial(&plan)? {
            TrialEnd::Tested(ran) => {
                counts.tested += 1;
                let mut wanted = BTreeMap::new();
                for job in project.tested_jobs() {
                    let known = coordinator.tree.job(project::id(job));
                    // Such a job is reported as not searched, and must be ordinary.
                    let is_ordinary = known.is_none_or(|job| job.state == JobState::Unreachable);
                    counts.unreachable += u32::from(is_ordinary);
                    wanted.insert(job, project.variant(job, &plan).filter(|_| !is_ordinary));
                }
                assert_eq!(ran, Some(wanted), "trial {trial} tested stale code");
            }
            TrialEnd::Failed { is_proven } => {
                counts.failed += 1;
                assert!(
                    !is_proven || project.breaks(&plan),
                    "trial {trial} blamed its plan"
                );
            }
            TrialEnd::Stopped => {
                counts.stopped += 1;
                break;
            }
        }
    }
    Ok(())
}

/// Searches under `faults`, with a kill at the given step, and checks what the user is left with.
fn check(seed: u64, faults: Faults, kill_at: Option<u32>, counts: &mut TrialCounts) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let project = FakeProject::draw(&mut rng, faults);
    let _context = Context(seed, kill_at, &project);
    let mut disk = Disk::new(&project, rng.fork());
    let users = disk.users_files();
    if faults.is_built {
        disk.build(None);
    }
    let mut coordinator = Coordinator::new(&project, &mut disk, kill_at);
    if faults.is_built {
        let count = rng.usize(1..project.jobs);
        let jobs = rng.choose_multiple(project.tested_jobs(), count);
        coordinator.discover(&jobs).expect("there is no kill");
        assert!(
            jobs.iter()
                .all(|&job| coordinator.tree.job(project::id(job)).is_some())
        );
    }
    let ended = search(&mut coordinator, &mut rng, counts).and_then(|()| coordinator.restore());
    if ended.is_err() {
        coordinator.recover();
        // A resumed search must be as right as one that was not killed.
        if rng.bool() {
            search(&mut coordinator, &mut rng, counts).unwrap();
            coordinator.restore().unwrap();
        }
    }
    let steps = coordinator.steps;
    counts.builds += coordinator.builds;

    assert_eq!(disk.users_files(), users, "a file of the user's was lost");
    assert!(!disk.has_planned_code(), "planned code was left");
    // A stamp that outlives its product is the one thing that only a clean can mend.
    if project.has_stamps() {
        disk.clean();
    }
    assert!(disk.build(None).failure.is_none(), "the next build fails");
    let ordinary = project.tested_jobs().map(|job| (job, None)).collect();
    assert_eq!(
        disk.run_test(),
        Some(ordinary),
        "the next build is not ordinary"
    );
    steps
}

/// Says which case an assertion failed in.
struct Context<'p>(u64, Option<u32>, &'p FakeProject);

impl Drop for Context<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, killed at {:?}: {:#?}", self.0, self.1, self.2);
        }
    }
}

/// `SHMBISECT_FUZZ_SEEDS` asks for a longer run.
fn seeds() -> u64 {
    std::env::var("SHMBISECT_FUZZ_SEEDS").map_or(200, |it| it.parse().unwrap())
}

fn counts(faults: impl Fn(&mut Rng) -> Faults) -> TrialCounts {
    let mut counts = TrialCounts::default();
    for seed in 0..seeds() {
        check(seed, faults(&mut Rng::with_seed(!seed)), None, &mut counts);
    }
    counts
}

#[test]
fn a_sound_build_takes_one_build_for_each_trial() {
    let counts = counts(|_| Faults::default());
    assert_eq!(
        (counts.stopped, counts.failed, counts.unreachable),
        (0, 0, 0)
    );
    assert!(
        counts.builds <= counts.tested + seeds() as u32,
        "{counts:?}"
    );
}

#[test]
fn no_fault_but_a_stamp_stops_a_search_or_needs_a_clean() {
    let counts = counts(|rng| Faults {
        stamps: false,
        can_clean: false,
        ..Faults::draw(rng)
    });
    assert_eq!((counts.stopped, counts.unreachable), (0, 0), "{counts:?}");
    assert!(counts.failed > 0, "{counts:?}");
}

#[test]
fn with_a_clean_command_nothing_stops_a_search() {
    let counts = counts(|rng| Faults {
        can_clean: true,
        ..Faults::draw(rng)
    });
    assert_eq!((counts.stopped, counts.unreachable), (0, 0), "{counts:?}");
}

#[test]
fn without_one_a_stamp_stops_it_or_leaves_jobs_unsearched() {
    let counts = counts(|rng| Faults {
        stamps: true,
        can_clean: false,
        ..Faults::draw(rng)
    });
    assert!(counts.stopped > 0 && counts.unreachable > 0, "{counts:?}");
}

#[test]
fn a_tree_that_is_built_already_is_proven_like_any_other() {
    let counts = counts(|rng| Faults {
        is_built: true,
        stamps: false,
        ignored_errors: false,
        can_clean: false,
        ..Faults::draw(rng)
    });
    assert_eq!((counts.stopped, counts.failed), (0, 0), "{counts:?}");
}

#[test]
fn a_kill_at_any_step_loses_nothing() {
    let mut counts = TrialCounts::default();
    for seed in 0..seeds() {
        let mut rng = Rng::with_seed(!seed);
        let (faults, one) = (Faults::draw(&mut rng), rng.u32(..200));
        // A search has a few hundred steps, so only the first seeds try them all.
        let steps = match seed < seeds() / 100 {
            true => 0..check(seed, faults, None, &mut counts),
            false => one..one + 1,
        };
        for step in steps {
            check(seed, faults, Some(step), &mut counts);
        }
    }
}
