//! Suggests recorded names that are close to one that matched nothing.

use std::collections::BTreeSet;

use shmbisect_client::plan::Pattern;

use crate::names;

const SUGGESTIONS: usize = 4;
/// The least similarity worth suggesting: two edits in five letters.
const CLOSE: f64 = 0.6;

/// `no pass matches "gnv"; did you mean gvn?`. A symbol is also compared by its source name.
pub fn no_match<'a>(
    what: &str,
    typed: &Pattern,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let wanted = simplified(typed.text());
    let known: BTreeSet<_> = known.into_iter().filter(|name| !name.is_empty()).collect();
    let mut near: Vec<_> = (known.into_iter())
        .map(|name| {
            let demangled = names::demangle(name);
            let spellings = [
                Some(name),
                demangled.as_deref(),
                demangled.as_deref().map(names::bare),
            ];
            let scores = spellings
                .into_iter()
                .flatten()
                .map(|s| similarity(&wanted, &simplified(s)));
            (scores.fold(0.0, f64::max), name, demangled)
        })
        .filter(|(score, ..)| *score >= CLOSE)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));

    let suggestions: Vec<_> = (near.iter().take(SUGGESTIONS))
        .map(|(_, name, demangled)| match demangled {
            Some(demangled) => format!("{} ({demangled})", Pattern::exact(name)),
            None => Pattern::exact(name).to_string(),
        })
        .collect();
    let advice = match suggestions.is_empty() {
        true => "`shmbisect list` shows what was recorded".to_owned(),
        false => format!("did you mean {}?", suggestions.join(" or ")),
    };
    names::printable(&format!("no {what} matches {typed}; {advice}"))
}

/// Without letter case or punctuation, in which `loop_rotate` and `LoopRotate` differ.
fn simplified(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

fn similarity(wanted: &str, name: &str) -> f64 {
    let share = wanted.len().min(name.len()) as f64 / wanted.len().max(name.len()).max(1) as f64;
    if !wanted.is_empty() && name.contains(wanted) {
        CLOSE + (1.0 - CLOSE) * share
    } else if share < CLOSE {
        // Too unlike in length to be close. Rust's symbols are long, and edit distance quadratic.
        0.0
    } else {
        strsim::normalized_damerau_levenshtein(wanted, name)
    }
}
