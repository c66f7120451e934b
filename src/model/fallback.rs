//! How plans reach a compiler that has no plugin.

use serde::{Deserialize, Serialize};

/// How finely a compiler's modules can be steered, from the finest down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    /// A plugin asks about each action, so any plan costs one compile.
    #[default]
    Plugin,
    /// Stock flags list the actions that run by their numbers. A prefix costs one compile. Any other
    /// plan costs several, since each action that is skipped may renumber those after it.
    Ranges,
    /// A stock flag gives the number of the last action that runs, so only a prefix can be built.
    Limit,
    /// A module is one action: it is compiled as the build says, or at `-O0`.
    Level,
}

/// What stood in for the plugin in a job, and why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fallback {
    /// The compiler, as the user would name it.
    pub compiler: String,
    /// How plans reached it.
    pub control: Control,
    /// Why there was no plugin, and how to get one, in sentences.
    pub reason: String,
}

/// The error of a job whose compiler has no flags for its part of the plan. Such a trial has no verdict.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CannotObey(pub String);
