//! Attaches a compiler to shmbisect.
//!
//! A compiler opens a [`Module`], and asks before each step that it could skip. Unattached, the
//! answer is always yes.
//!
//! ```
//! use shmbisect_client::{Descriptor, Kind, Module};
//!
//! # fn fold_constants(_: &str) -> bool { false }
//! let module = Module::open(&Descriptor { name: "main.toy", ..Descriptor::default() });
//! let fold = module.pass(Kind::Custom, "fold", "");
//! for function in ["main", "helper"] {
//!     let ticket = module.ask(fold, module.unit(function, Some(function)));
//!     if ticket.run {
//!         module.finish(ticket, fold_constants(function));
//!     }
//! }
//! module.close();
//! ```
//!
//! [`should_run`] does the same in one call, for a free-form key. [`ffi`] is the C interface, and
//! [`region`] and [`plan`] are the coordinator's side.

mod action;
mod client;
pub mod dumps;
pub mod env;
mod error;
pub mod ffi;
pub mod gcc;
pub mod inlining;
mod keys;
pub mod llvm;
mod masks;
mod module;
pub mod plan;
mod record;
pub mod region;
mod symbol;
pub mod tag;

pub use action::{
    Action, BACK_END, JobId, Kind, LEVEL, MODULE_UNIT, ModuleId, ModuleInfo, Pass, Unit,
};
pub use client::{Client, Descriptor};
pub use error::{Error, Problem};
pub use keys::should_run;
pub use module::{Module, PassHandle, Ticket, UnitHandle};
pub use record::{Entry, Outcome, Record};
pub use symbol::stable_symbol;
