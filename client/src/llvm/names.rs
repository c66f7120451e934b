//! Names that stay the same from one trial to the next.

use std::borrow::Cow;

use crate::symbol::is_number;

/// The function in what a code generation pass says of its unit, or `None` for a module.
///
/// That is `function (NAME)`, `module (NAME)`, or for a loop the text of a crash's stack frame,
/// which ends `on function '@NAME'`.
pub fn described_function(description: &str) -> Option<Cow<'_, str>> {
    if let Some(name) = description.strip_prefix("function (") {
        return name.strip_suffix(')').map(Cow::Borrowed);
    }
    let (_, operand) = description.split_once(" on function '@")?;
    let operand = operand.trim_end().strip_suffix('\'')?;
    Some(match operand.strip_prefix('"') {
        Some(quoted) => unescape(quoted.strip_suffix('"')?)?.into(),
        None if is_number(operand) => "".into(),
        None => operand.into(),
    })
}

/// Reads the inside of a quoted name in LLVM's IR, where `\\` and `\XX` are bytes.
fn unescape(mut quoted: &str) -> Option<String> {
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = quoted.split_once('\\') {
        bytes.extend(plain.bytes());
        let (byte, rest) = match escape.strip_prefix('\\') {
            Some(rest) => (b'\\', rest),
            None => {
                let (digits, rest) = escape.split_at_checked(2)?;
                (u8::from_str_radix(digits, 16).ok()?, rest)
            }
        };
        bytes.push(byte);
        quoted = rest;
    }
    bytes.extend(quoted.bytes());
    Some(String::from_utf8_lossy_owned(bytes))
}

/// `serde-cgu.3`, from rustc's `serde.HASH-cgu.3` or an rlib's `serde-HASH.serde.HASH-cgu.3.rcgu.o`.
/// An incremental build's units are only a hash, which then follows the name of `this_crate`.
pub fn codegen_unit(unit: &str, this_crate: &str) -> String {
    let unit = unit.trim_suffix(".rcgu.o");
    let named = unit.rsplit_once("-cgu.").and_then(|(owner, number)| {
        let name = owner.rsplit('.').nth(1)?;
        Some(format!("{name}-cgu.{number}"))
    });
    named.unwrap_or_else(|| format!("{this_crate}-{unit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptions_name_their_function() {
        let frame = |name| format!("Running pass 'Loop Pass Manager' on function '@{name}'\n");
        for (description, function) in [
            ("function (f(x))".to_owned(), Some("f(x)")),
            ("module (a.c)".to_owned(), None),
            (frame("main"), Some("main")),
            (frame("0"), Some("")),
            (frame(r#""\01a\\$\C3\A9""#), Some("\u{1}a\\$é")),
        ] {
            assert_eq!(described_function(&description).as_deref(), function);
        }
    }

    #[test]
    fn codegen_units_go_by_their_crate() {
        for (unit, name) in [
            ("app.9c1e0a6f3d2b8e47-cgu.03", "app-cgu.03"),
            ("std-1f2e.std.77ab-cgu.0.rcgu.o", "std-cgu.0"),
            ("3k2j4h5g6f", "app-3k2j4h5g6f"),
        ] {
            assert_eq!(codegen_unit(unit, "app"), name);
        }
    }
}
