//! Names as people read them.

use shmbisect_client::{Kind, Unit};

/// The source name of a C++ or Rust symbol, without Rust's hash. `None` for any other name.
pub fn demangle(symbol: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return Some(format!("{rust:#}"));
    }
    // Without the prefix, a C function called `i` or `f` would be read as a type.
    let cpp = cpp_demangle::Symbol::new(symbol.starts_with("_Z").then_some(symbol)?).ok()?;
    cpp.demangle().ok()
}

/// A function's name, demangled if it is mangled.
pub fn function(symbol: &str) -> String {
    demangle(symbol).unwrap_or_else(|| symbol.to_owned())
}

/// A demangled name without its parameters: `ns::parse` for `ns::parse(char const*) const`.
pub fn bare(demangled: &str) -> &str {
    let mut depth = 0;
    let opening = demangled.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        c == '(' && depth == 0
    });
    // In Rust, parentheses belong to a type in the path, and more of the path follows.
    let parameters = opening.filter(|&at| {
        !demangled[at..]
            .rsplit(')')
            .take(1)
            .any(|tail| tail.contains([':', '>']))
    });
    &demangled[..parameters.unwrap_or(demangled.len())]
}

/// A unit's name with every symbol in it demangled. A call site holds several.
pub fn unit(kind: Kind, name: &str) -> String {
    if kind != Kind::Inline {
        return function(name);
    }
    let separators = [' ', ':'];
    name.split_inclusive(separators)
        .map(|piece| {
            let word = piece.trim_end_matches(separators);
            function(word) + &piece[word.len()..]
        })
        .collect()
}

/// The function that a unit is part of, or else the unit's own name.
pub fn owner(unit: &Unit) -> &str {
    unit.function.as_deref().unwrap_or(&unit.name)
}

/// What follows a module's name: ` (thin-lto)`, or nothing at the usual stage.
pub fn stage_suffix(stage: &str) -> String {
    match stage {
        "compile" | "" => String::new(),
        _ => format!(" ({stage})"),
    }
}

/// Text that stays on one line and cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() {
            true => printable.extend(c.escape_default()),
            false => printable.push(c),
        }
    }
    printable
}

/// `1 build`, `2 builds`.
pub fn count(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", indicatif::HumanCount(number))
}

/// A few of the names in order, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 5;
    let names = std::collections::BTreeSet::from_iter(names);
    let list = Vec::from_iter(names.iter().take(SHOWN).map(|name| printable(name))).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_cpp_and_rust_and_leaves_c_alone() {
        assert_eq!(function("_ZN2ns5parseEPKci"), "ns::parse(char const*, int)");
        assert_eq!(function("_ZN3app4main17h0123456789abcdefE"), "app::main");
        assert_eq!(function("_RNvCs15kBYyAo9fc_3app4main"), "app::main");
        assert_eq!(function("i"), "i");
    }

    #[test]
    fn a_bare_name_has_no_parameters() {
        assert_eq!(bare("ns::f(void (*)(int)) const"), "ns::f");
        assert_eq!(
            bare("(anonymous namespace)::f()"),
            "(anonymous namespace)::f"
        );
        assert_eq!(bare("<(A, B) as T>::f"), "<(A, B) as T>::f");
    }

    #[test]
    fn demangles_each_symbol_of_a_call_site() {
        let site = unit(Kind::Inline, "_Z1fi into main at _Z1gv:2:5 @ main:1:3");
        assert_eq!(site, "f(int) into main at g():2:5 @ main:1:3");
    }
}
