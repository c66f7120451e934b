//! Symbols as plans name them.

/// What comes before the number of a renamed or cloned function. ThinLTO's is a hash of the module's
/// content, and the rest are GCC's.
const SUFFIXES: [&str; 5] = [".llvm", ".constprop", ".isra", ".part", ".lto_priv"];

/// Drops what a compiler adds to a symbol as it optimises, since that changes with the plan.
pub fn stable_symbol(symbol: &str) -> &str {
    let numbered = symbol.rsplit_once('.').filter(|(_, it)| is_number(it));
    let original =
        numbered.and_then(|(rest, _)| SUFFIXES.iter().find_map(|it| rest.strip_suffix(it)));
    original.map_or(symbol, stable_symbol)
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[test]
fn symbols_lose_only_what_optimisation_adds() {
    assert_eq!(stable_symbol("f.part.0.isra.12"), "f");
    assert_eq!(stable_symbol("f.llvm.1234"), "f");
    for kept in ["f", "f.1", "f.llvm.", "f.llvm.x"] {
        assert_eq!(stable_symbol(kept), kept);
    }
}
