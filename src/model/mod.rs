//! The plain data that the other modules share. It imports nothing else from this crate.

mod cost;
mod failure;
mod fidelity;
mod hints;
mod job_result;
mod only;
mod stage;
mod tool;
mod unsearched;
mod wanted;

pub use cost::Cost;
pub use failure::{FailureKind, Phase};
pub use fidelity::Fidelity;
pub use hints::Hints;
pub use job_result::{JobEnd, JobResult, ModuleState};
pub use only::Only;
pub use stage::Stage;
pub use tool::Tool;
pub use unsearched::Unsearched;
pub use wanted::Wanted;
