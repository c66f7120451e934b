//! Finds the culprits. It does no I/O, and is deterministic given the [`Runner`]'s answers.

mod finding;
mod runner;

use shmbisect_client::plan::Plan;

pub use finding::{Culprit, Finding, Flakiness, Outcome, Range, Role, Verified};
pub use runner::{Care, Event, Failure, ModuleSummary, Phase, Runner, Task, Trial, Verdict, Way};

/// How to search.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Stop at the first confirmed bug, with no transformation, chain or workaround.
    pub quick: bool,
    /// A person gives the verdicts. They are trusted, and no trial is repeated.
    pub by_hand: bool,
    /// The plan of the failing build. What its rules skip or run stays so in every trial.
    pub pins: Plan,
}
