//! The search against seeded, simulated bugs.
//!
//! A project is a list of records. A bug is a formula over the actions that ran, which the real
//! plan evaluator works out. `docs/internals/search.md` has the figures that they print.

mod awkward;
mod flaky;
mod hints;
mod plain;
mod project;
mod shortcuts;
mod simulator;
mod untestable;

use project::{Project, Spot};
use simulator::{Build, End, Shortcuts, Simulator};

use super::{Conclusion, Culprit, Options, SearchOutcome};

const QUICK: bool = true;
const FULL: bool = false;

/// How many of `all` seeds a costly test takes: a fifth, unless `SHMBISECT_ALL_SEEDS` is set.
fn share_of(all: u64) -> u64 {
    std::env::var_os("SHMBISECT_ALL_SEEDS").map_or(all / 5, |_| all)
}

/// Calls `case` with a project and a random source for each seed, and names the seed that fails.
fn for_seeds(count: u64, mut case: impl FnMut(&Project, &mut fastrand::Rng)) {
    for seed in 0..count {
        let _named = std::mem::DropGuard::new(seed, |seed| {
            if std::thread::panicking() {
                eprintln!("the seed was {seed}");
            }
        });
        let mut rng = fastrand::Rng::with_seed(seed);
        case(&Project::random(&mut rng), &mut rng);
    }
}

fn options(quick: bool) -> Options {
    Options {
        quick,
        ..Options::default()
    }
}

/// Where the culprits of a successful search are.
fn spots(project: &Project, conclusion: &Conclusion) -> Vec<Spot> {
    assert_eq!(conclusion.outcome, SearchOutcome::Found, "{conclusion:?}");
    let spot = |culprit: &Culprit| project.spot(&culprit.module, &culprit.action);
    conclusion.culprits.iter().map(spot).collect()
}
