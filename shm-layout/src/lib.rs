//! The format of the region and its lock-free structures. This crate does no I/O.
//!
//! ```text
//! header ── plan
//!    └── table of jobs ── list of compilations
//!                            ├── table of passes ── counter for the module
//!                            ├── table of units ─── table of keys: pass → counter for the unit
//!                            └── log of actions
//! ```
//!
//! Three rules hold throughout.
//!
//! - A writer fills in a whole record, then publishes it with one atomic operation. Nothing is ever
//!   "busy", so a writer that loses a race or dies only leaks space.
//! - A loop either has a fixed bound, or repeats only because another writer made progress.
//! - Nothing read from the region is trusted. A bad word gives [`Fault::Damaged`].

#![forbid(unsafe_code)]

mod bytes;
mod compilation;
mod header;
mod keys;
mod list;
mod log;
mod memory;
mod names;
mod snapshot;
mod space;
mod table;

pub use bytes::Blob;
pub use compilation::{Compilation, Counted, NO_UNIT};
pub use header::{
    Notice, VERSION, compilations, compilations_of, flag, format, health, notice, post, register,
    trial, version,
};
pub use log::{MAX_INSTANCE, State};
pub use memory::{Geometry, MAX_WORDS, Memory, Shape, Word};
pub use names::{MAX_NAME, Name, read_name};
pub use snapshot::{Logged, Snapshot};

/// Why a region cannot do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// There is no more space, or a limit of the format was reached.
    #[error("the region is full")]
    Full = 1,
    /// A word is not what any writer would have left.
    #[error("the region is damaged")]
    Damaged,
}

/// The result of an operation on a region.
pub type Result<T, E = Fault> = std::result::Result<T, E>;
