//! What an investigation learnt about each culprit, beyond what the search knows.

use serde::{Deserialize, Serialize};

use super::model::ReportedAction;
use crate::diagnose::{Diagnosis, Experiment};
use crate::model::Tracker;

/// What is known beyond a conclusion. The default holds nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// In the order of the conclusion's culprits.
    pub(super) culprits: Vec<CulpritEvidence>,
    pub(super) preprocessed: Vec<SavedSource>,
    /// For the bugs that have been examined.
    pub diagnoses: Vec<Diagnosis>,
}

/// The evidence about one culprit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CulpritEvidence {
    /// The first line of the tool's `--version`.
    pub compiler: Option<String>,
    /// Where the compiler's bugs are filed, unless that is with LLVM.
    #[serde(default)]
    pub tracker: Option<Tracker>,
    /// The job's flags that steer optimisation and code generation.
    pub flags: Vec<String>,
    /// Where in the source the action worked, if the module has debug information.
    pub source: Option<SourceLocation>,
    /// What each step of the chain did to the IR.
    pub changes: Vec<Change>,
    /// What the culprit's one transformation did, if the search found one.
    pub transformation: Option<Change>,
    /// Stock flags tried on the full build, in order. Only the last can have passed.
    pub cures: Vec<Experiment>,
    /// Changes to the back end tried on the failing plan, in order. Only the last can have passed.
    pub back_end: Vec<Experiment>,
    /// A reproducer that was run, and worked.
    pub reproducer: Option<Reproducer>,
    /// Why something that is usually here is missing.
    pub gaps: Vec<String>,
    /// The files written into the culprit's folder. The report lists them with the plans.
    #[serde(skip)]
    pub files: Vec<String>,
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceLocation {
    /// The file of the function.
    pub file: String,
    /// The line where the function begins.
    pub line: u32,
    /// The lines of that file whose instructions the action changed.
    pub changed_lines: Vec<u32>,
}

/// What one action did to its module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The action.
    pub action: ReportedAction,
    /// A unified diff, a line at a time. `None`: the compiler died in the action.
    pub diff: Option<Vec<String>>,
    /// The diff is from stock `llc`, where every code generation pass runs, and not from the build.
    pub from_llc: bool,
}

/// A culprit's file as the compiler's front end read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedSource {
    /// Which bug it belongs to.
    pub bug: u32,
    /// The file, inside the output folder.
    pub file: String,
    /// The first line of the compiler's `--version`.
    pub compiler: Option<String>,
    /// The stock command that compiles it, in its own folder.
    pub command: String,
    /// Whether that command was seen to crash.
    pub crashes: bool,
    /// Its lines, where it is the user's own short file and no preprocessor's output.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text: Vec<String>,
}

/// Files that show the bug with stock tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproducer {
    /// The stock command, as run in the culprit's folder.
    pub command: String,
    /// What the script was seen to show.
    pub shows: Shows,
    /// For [`Shows::WrongCode`], the command under which the same input exits 0.
    pub passes_with: Option<String>,
    /// How many earlier steps of the chain the command runs, since the pass alone was not enough.
    pub earlier_steps: usize,
    /// The text of `before.ll`, if it is short enough for an issue.
    pub input: Option<String>,
    /// Whether the script also serves as a test for `llvm-reduce`.
    pub reducible: bool,
}

/// What a reproducer shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shows {
    /// The tool crashes.
    Crash,
    /// The tool does not finish.
    Hang,
    /// The input runs and exits 0 under `lli`, and the output does not.
    WrongResult,
    /// The input exits 0 under `lli` with less of the back end, and not with all of it.
    WrongCode,
    /// `opt` makes the change that the build made.
    Change,
    /// `llc` runs the culprit pass, which changes the function.
    MachineChange,
    /// `llc` compiles the IR that the back end got.
    Assembly,
}
