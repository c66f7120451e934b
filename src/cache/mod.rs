//! The shortcuts that spare a trial most of its compiles. A search is right without any of them.

mod adopt;
mod agreement;
mod bitcode;
mod in_place;
pub mod inputs;
pub mod recompile;
mod replay_command;
mod shortcuts;
mod store;

pub use adopt::{adopt, disown};
pub use bitcode::{SavedBitcode, SavedModule};
pub use inputs::{Checked, InputFile, Inputs};
pub use replay_command::ReplayCommand;
pub use shortcuts::Shortcuts;
pub use store::{CacheEntry, Index, Variant};
