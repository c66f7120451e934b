//! Finds the optimisation step that breaks a program. `docs/architecture.md` is the map.

pub mod inlining;
pub mod list;
pub mod names;
pub mod plan_options;
pub mod report;
pub mod search;
pub mod stamp;
pub mod toolchain;
