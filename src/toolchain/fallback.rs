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
    // A report may be filed in public, and a path may name its user.
    let words = reason.split(' ').map(|word| match word.starts_with('/') {
        true => word.rsplit('/').next().unwrap_or_default(),
        false => word,
    });
    let reason = Vec::from_iter(words).join(" ");
    format!(
        "`{}` was searched {}. It had no plugin: {}.",
        fallback.compiler,
        abilities(fallback.control),
        reason.trim_end_matches(['.', ':'])
    )
}

#[test]
fn a_note_has_no_path_and_no_compilers_output() {
    let note = describe_fallback(&Fallback {
        compiler: "clang".into(),
        control: Control::Ranges,
        reason: "cannot build it: /home/me/bin/c++ failed:\nplugin.cpp:1: error".into(),
    });
    assert!(note.ends_with("cannot build it: c++ failed."), "{note}");
}
