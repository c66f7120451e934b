//! Which actions run.
//!
//! A [`Plan`] is a plain value with two stored forms: text for people (`docs/reference/plans.md`), and
//! bytes for the region. A compiler obeys the [`ModulePlan`] that is left of it for one module.

mod binary;
mod error;
mod index;
mod mir;
mod module_plan;
mod name_set;
mod pattern;
mod rule;
mod sieve;
mod text;
mod window;
mod words;

use crate::inlining::Replay;

pub use error::PlanError;
pub use mir::MIR;
pub use module_plan::ModulePlan;
pub use pattern::Pattern;
pub use rule::Rule;
pub(crate) use sieve::{Mask, Sieve};
pub use text::MAX_PLAN_BYTES;
pub use window::{Bound, Side, Window};

/// The answer to "may this action run?".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Decision {
    /// Yes.
    #[default]
    Run,
    /// No.
    Skip,
}

/// A default and ordered rules, so that it also answers for actions never seen.
///
/// The default plan runs everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(into = "String", try_from = "String")
)]
pub struct Plan {
    /// The decision where no rule matches.
    pub default: Decision,
    /// The last rule that matches an action decides it.
    pub rules: Vec<Rule>,
    /// Actions outside the window are skipped, whatever the rules say.
    pub window: Window,
    /// Decisions that replace the inliner's own, at the call sites that the rules let run.
    pub inlining: Option<Replay>,
}

impl Plan {
    /// The plan that skips everything.
    pub fn off() -> Self {
        Self {
            default: Decision::Skip,
            ..Self::default()
        }
    }

    /// Equal for equal plans, in every process and on every machine.
    pub fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.encode())
    }
}

#[cfg(test)]
mod tests;
