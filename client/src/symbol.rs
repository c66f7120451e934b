//! Symbols as plans name them.

/// Drops the `.llvm.HASH` that ThinLTO adds to a local symbol. The hash is of the module's
/// content, so it changes with the plan.
pub fn stable_symbol(symbol: &str) -> &str {
    match symbol.rsplit_once('.') {
        Some((rest, hash)) if is_number(hash) => rest.strip_suffix(".llvm").unwrap_or(symbol),
        _ => symbol,
    }
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[test]
fn symbols_lose_only_the_thin_lto_hash() {
    assert_eq!(stable_symbol("f.llvm.1234"), "f");
    for kept in ["f", "f.1", "f.llvm.", "f.llvm.x"] {
        assert_eq!(stable_symbol(kept), kept);
    }
}
