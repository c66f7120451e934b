//! What the search asks of the outside world, and what it tells it.

use std::{fmt, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::{ModuleId, ModuleInfo, Record, plan::Plan};

use super::{Culprit, Flakiness, UntestableStretch};
use crate::model::{Control, FailureKind, Fidelity, Hints, Phase};

/// Builds and tests for the search. Its errors end the search, and reach the caller untouched.
pub trait Runner {
    /// Builds under `plan`, and tests.
    fn trial(&mut self, plan: &Plan, fidelity: Fidelity) -> Result<Trial>;

    /// Hears which plans may follow the next trial, so that it can prepare for them.
    fn expect(&mut self, _plans: Vec<Plan>) {}

    /// Every module in the tree as of `trial`, sorted by name, stage and id.
    fn modules(&mut self, trial: &Trial) -> Result<Vec<ModuleSummary>>;

    /// A module's record as `trial` had it. The module is among that trial's [`Runner::modules`].
    fn record(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>>;

    /// A record that shows a module's functions. It costs no compile, as [`Runner::record`] does for
    /// a module that [is an outline](ModuleSummary::is_outline).
    fn outline(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>> {
        self.record(trial, module)
    }

    /// Hears that these records will be asked for, so that it can make them together.
    fn expect_records(&mut self, _trial: &Trial, _modules: &[ModuleId]) -> Result<()> {
        Ok(())
    }

    /// Whether some of the build stays optimised under every plan, until the runner takes it in.
    /// The search then gives up as soon as switching off its own modules is no cure.
    fn is_partial(&self) -> bool {
        false
    }

    /// Which plans a module's compiler can obey cheaply. A trial of one that it cannot is untestable.
    fn control(&self, _module: &ModuleInfo) -> Control {
        Control::Plugin
    }

    /// The modules that stand for crates' MIR passes, each before those of the crates that use it.
    /// A trial has one only if its plan names it.
    fn mir_modules(&self) -> Vec<ModuleInfo> {
        Vec::new()
    }

    /// What the failing test was seen to run.
    fn hints(&self) -> Arc<Hints> {
        Arc::default()
    }

    /// The last lines that a trial's commands printed. They may hold secrets, so they are for the
    /// terminal and never for a report.
    fn explain(&mut self, _trial: &Trial) -> String {
        String::new()
    }

    /// Reports progress.
    fn notify(&mut self, event: Event);
}

/// One build and test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// Its place in the session's log.
    pub number: u32,
    /// How it ended.
    pub verdict: Verdict,
    /// What failed, if anything did. An untestable trial has none after exit 125 or `skip`.
    pub failure: Option<Failure>,
    /// The verdict was copied from a trial with identical outputs, so it is no new evidence.
    pub reused: bool,
    /// Whether any code in the tested build got there by a shortcut. A [`Fidelity::Strict`] trial
    /// takes none. A log that does not say is taken to have taken one.
    #[serde(default = "assume_shortcut")]
    pub shortcut: bool,
    /// Equal for trials whose jobs made the same code, where all of that is known.
    #[serde(default)]
    pub outputs: Option<u64>,
}

fn assume_shortcut() -> bool {
    true
}

/// How a trial ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It built, and the test passed.
    Good,
    /// It failed as the first failing trial did.
    Bad,
    /// It failed in another way, or the test could not tell.
    Untestable,
}

/// What failed in a trial.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Which command failed.
    pub phase: Phase,
    /// How it failed.
    pub way: FailureKind,
    /// The modules of the jobs that failed, if any did.
    pub modules: Vec<ModuleId>,
}

impl Failure {
    /// Whether a compiler crashed, hung or reported an error.
    pub fn stops_compiler(&self) -> bool {
        self.phase == Phase::Build && !self.modules.is_empty()
    }

    /// Whether the two may be the same bug. Both a compiler crash and a link error end a build
    /// with an exit status, but only the crash has modules.
    pub(super) fn resembles(&self, other: &Self) -> bool {
        let kind = |f: &Self| (f.phase, f.way, f.modules.is_empty());
        kind(self) == kind(other)
    }
}

/// A module, and the size of its record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleSummary {
    /// The module.
    pub info: ModuleInfo,
    /// How many actions it asked about.
    pub actions: u32,
    /// How likely it is to hold the culprit. The runner goes by how many actions changed something.
    pub weight: u64,
    /// Whether only its functions are known, and not yet its actions.
    pub is_outline: bool,
}

/// News from the search.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The trials that follow serve this task.
    Task(Task),
    /// About this many trials remain in the current task, with the next. `None`: there is no telling,
    /// since the task's length depends on what it finds, or it has outrun its estimate.
    TrialsLeft(Option<u32>),
    /// A culprit was confirmed. Its chain and workaround are not known yet.
    Culprit(Box<Culprit>),
    /// The test contradicted itself. From here on, trials are repeated.
    Flaky(Flakiness),
    /// A shortcut's verdict was contradicted. The search starts again, and takes no shortcut.
    ShortcutsOff,
    /// Many trials could not be judged.
    Untestable {
        /// How many, and the last of them.
        stretch: UntestableStretch,
        /// From [`Runner::explain`], for that last trial.
        output: String,
        /// Whether the current task is given up. If not, this is a warning.
        stops: bool,
    },
}

/// What the search is busy with. It displays as a title.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// Seeing the failure in the user's own build.
    Reproduce,
    /// Finding what must stay on for the build to be testable.
    #[serde(rename = "floor")]
    Baseline,
    /// Finding the modules that the failure needs.
    Modules,
    /// Finding the functions that it needs, in a large module.
    Functions,
    /// Finding the action.
    Action,
    /// Following an inlined function into the other modules that hold it.
    Copies,
    /// Finding the transformation inside the action.
    Transformation,
    /// Confirming both sides of a culprit.
    Confirm,
    /// Measuring how often a flaky test fails.
    Flakiness,
    /// Shrinking the failing plan to a chain.
    Chain,
    /// Finding the fewest actions to skip.
    Workaround,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reproduce => "Reproducing the failure",
            Self::Baseline => "Finding what must stay optimised",
            Self::Modules => "Finding the module",
            Self::Functions => "Finding the function",
            Self::Action => "Finding the action",
            Self::Copies => "Following copies of a function",
            Self::Transformation => "Finding the transformation",
            Self::Confirm => "Confirming",
            Self::Flakiness => "Measuring flakiness",
            Self::Chain => "Finding the chain",
            Self::Workaround => "Finding a workaround",
        })
    }
}
