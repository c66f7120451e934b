//! Finds the optimisation step that breaks a program. `docs/architecture.md` is the map.

pub mod names;
pub mod report;
pub mod search;
