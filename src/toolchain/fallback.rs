//! What `doctor` and the report say of a compiler that has no plugin.

use crate::model::{Control, Fallback};

/// How a compiler is steered, and what a search then finds.
pub fn abilities(control: Control) -> &'static str {
    match control {
        Control::Plugin => "with the plugin",
        Control::Ranges => {
            "with stock flags (`-opt-bisect`), down to the pass and function, but not to a call site or a transformation"
        }
        Control::Limit => {
            "with stock flags (`-opt-bisect-limit`), down to the pass and function, but with no call site, chain or second bug"
        }
        Control::Level => "by optimisation level, down to the file only",
    }
}

/// A note for the report.
pub fn describe_fallback(fallback: &Fallback) -> String {
    // The rest is a compiler's own complaint, which `doctor` shows.
    let reason = fallback.reason.lines().next().unwrap_or_default();
    format!(
        "`{}` was searched {}. For more: {}.",
        fallback.compiler,
        abilities(fallback.control),
        reason.trim_end_matches(['.', ':'])
    )
}
