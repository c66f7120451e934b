//! What a search found.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use shmbisect_client::{Action, ModuleInfo, plan::Plan};

/// The result of a search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    /// How it ended.
    pub outcome: SearchOutcome,
    /// The culprits, bug by bug. Each bug's cause comes first.
    pub culprits: Vec<Culprit>,
    /// What is still under suspicion, where the search could not decide.
    pub left: Option<Range>,
    /// The modules that cannot be built or tested with everything off.
    pub needs_optimisation: Vec<ModuleInfo>,
    /// How the test behaves, if it was seen to be flaky.
    pub flakiness: Option<Flakiness>,
    /// What stayed open although a culprit was found.
    pub unresolved: BTreeSet<Unresolved>,
    /// The untestable trials that made the search give up a task.
    pub untestable: Option<UntestableStretch>,
    /// The trial whose verdict rested on a shortcut, and that real compiles contradicted.
    pub contradicted_shortcut: Option<u32>,
}

impl Conclusion {
    /// Whether the build still failed with all that was searched off.
    pub fn may_lie_elsewhere(&self) -> bool {
        self.outcome == SearchOutcome::FailsUnoptimised
            || self.unresolved.contains(&Unresolved::FailsUnoptimised)
    }
}

/// A question that a search with a culprit could not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unresolved {
    /// A bug needs another module too, in which no action could be singled out.
    NeededModule,
    /// No plan was seen to make the whole build pass, so another bug may be hidden.
    NoWorkaround,
    /// The build still fails with the culprits skipped, and no culprit was found for that.
    FurtherFailure,
    /// The build still fails with the culprits skipped, and also with every action off.
    FailsUnoptimised,
    /// The build still fails, and the search looks for no more bugs than it has found.
    BugLimit,
}

/// Trials that could not be judged, with no good one between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UntestableStretch {
    /// How many there were.
    pub trials: u32,
    /// The number of the last.
    pub last: u32,
}

/// How a search ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchOutcome {
    /// At least one culprit was confirmed.
    Found,
    /// The user's build passes, however often it is tested.
    NeverFails,
    /// It fails with every action off too.
    FailsUnoptimised,
    /// Too many trials were untestable, or contradicted each other.
    #[default]
    Inconclusive,
}

/// An action that turns a good build into a bad one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    /// Which independent bug it belongs to, from 1.
    pub bug: u32,
    /// Its part in that bug.
    pub role: Role,
    /// Its module.
    pub module: ModuleInfo,
    /// The action.
    pub action: Action,
    /// The one transformation inside the action that does the damage, from 1.
    pub transformation: Option<u32>,
    /// Whether a debug counter saw transformations in the action.
    pub has_counter: bool,
    /// A plan confirmed to pass. It skips the action.
    pub good: Plan,
    /// A plan confirmed to fail: `good`, and the action.
    pub bad: Plan,
    /// Actions of this module that fail together, and none of which can be left out.
    pub chain: Option<Verified>,
    /// Actions to skip so that the optimised build is rid of this bug. Only a cause has one.
    /// With several bugs, its plan skips the workarounds of all of them.
    pub workaround: Option<Verified>,
    /// Whether skipping this action alone rids the optimised build of this bug, if that was tried.
    /// If not, the action may only expose a fault in something that runs later.
    pub skip_cures: Option<bool>,
    /// Whichever actions on its function are skipped, others stand in for them. So the fault may be
    /// in a part of the back end that always runs.
    pub suspect_back_end: bool,
}

/// A culprit's part in its bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The action to blame.
    Cause,
    /// An action in another module, without which the cause does no harm.
    Needed,
    /// It only changes which copy of a function is linked or called.
    Exposes,
}

/// A set of actions, and the plan with which a real build bore out the claim made of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verified {
    /// The actions, in the order they run.
    pub actions: Vec<(ModuleInfo, Action)>,
    /// The plan.
    pub plan: Plan,
}

/// The suspects that untestable trials kept the search from telling apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// The modules.
    pub modules: Vec<ModuleInfo>,
    /// The actions, in order, if the search got inside a module. It is the only one in `modules`.
    pub actions: Vec<Action>,
}

impl Range {
    /// Adds the suspects of `other`. Actions are kept only while there is a single module.
    pub(super) fn merge(&mut self, other: Self) {
        if self.modules.is_empty() {
            *self = other;
            return;
        }
        for module in other.modules {
            if !self.modules.contains(&module) {
                self.modules.push(module);
            }
            self.actions.clear();
        }
    }
}

/// How often a flaky test fails.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flakiness {
    /// The estimated share of runs in which a bad build fails.
    pub bad_fails: f64,
    /// The estimated share of runs in which a good build fails.
    pub good_fails: f64,
}

impl Culprit {
    /// The actions of its chain, in the order in which they ran.
    pub(super) fn chain_actions(&self) -> impl DoubleEndedIterator<Item = &(ModuleInfo, Action)> {
        self.chain.iter().flat_map(|chain| &chain.actions)
    }

    /// The functions that those ran on.
    pub fn chain_functions(&self) -> HashSet<&str> {
        (self.chain_actions())
            .filter_map(|(_, action)| action.unit.function.as_deref())
            .collect()
    }
}
