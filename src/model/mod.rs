//! The plain data that the other modules share. It imports nothing else from this crate.

mod cause;
mod cost;
mod failure;
mod fallback;
mod fidelity;
mod hints;
mod job_result;
mod location;
mod only;
mod source_map;
mod stage;
mod tool;
mod tracker;
mod tweak;
mod unsearched;
mod wanted;

pub use cause::Cause;
pub use cost::Cost;
pub use failure::{FailureKind, Phase};
pub use fallback::{CannotObey, Control, Fallback};
pub use fidelity::Fidelity;
pub use hints::Hints;
pub use job_result::{JobEnd, JobResult, MirModule, ModuleState};
pub use location::Location;
pub use only::Only;
pub use source_map::{Assembly, SourceFunction, SourceMap};
pub use stage::Stage;
pub use tool::Tool;
pub use tracker::Tracker;
pub use tweak::{JobChange, Snapshots, Tweak};
pub use unsearched::Unsearched;
pub use wanted::Wanted;
