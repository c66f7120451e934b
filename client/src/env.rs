//! The environment variables that attach a compiler. An empty value counts as none.

/// The path of the region.
pub const REGION: &str = "SHMBISECT_REGION";

/// A plan file, obeyed with no region and no coordinator. [`REGION`] wins if both are set.
pub const PLAN: &str = "SHMBISECT_PLAN";

/// The [`JobId`](crate::JobId) that a launcher gave this process.
pub const JOB: &str = "SHMBISECT_JOB";

/// The name of the job's module at the `compile` stage, in place of the compiler's own.
pub const MODULE: &str = "SHMBISECT_MODULE";
/// Asks for [tags](crate::tag) in the objects that are built under a plan.
pub const TAG: &str = "SHMBISECT_TAG";

pub(crate) fn get(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
