//! Attaches a compiler to shmbisect.

mod action;
pub mod plan;
mod record;

pub use action::{Action, JobId, Kind, MODULE_UNIT, ModuleId, ModuleInfo, Pass, Unit};
pub use record::{Entry, Outcome, Record};
