//! Reads what `-Zmir-opt-bisect-limit` prints.

/// One pass on one function.
#[derive(Debug, PartialEq)]
pub struct MirLine<'a> {
    pub ran: bool,
    pub pass: &'a str,
    /// Its path from the crate's name, such as `parts::{impl#0}::bump`.
    pub function: String,
}

/// Reads `BISECT: running pass (7) GVN on parts[24b8]::f`. LLVM's own log has the same form, but no
/// hash in brackets. That is left out, since it is not the same in every checkout.
pub fn parse(line: &str) -> Option<MirLine<'_>> {
    let (_, ran, rest) = crate::compilers::llvm::opt_bisect::log::split(line)?;
    let (pass, path) = rest.split_once(" on ")?;
    let (name, rest) = path.split_once('[')?;
    let (hash, rest) = rest.split_once("]::")?;
    let is_name = name.chars().all(|it| it.is_alphanumeric() || it == '_');
    (is_name && hash.bytes().all(|it| it.is_ascii_hexdigit())).then(|| MirLine {
        ran,
        pass,
        function: format!("{name}::{rest}"),
    })
}

/// Whether a line is rustc's warning that it has no such `pass`.
pub fn is_unknown(line: &str, pass: &str) -> bool {
    line.contains(&format!("MIR pass `{pass}` is unknown"))
}

#[test]
fn a_line_is_told_from_llvms() {
    assert_eq!(
        parse("BISECT: NOT running pass (9) SimplifyCfg-final on a_b[24b8]::{impl#0}::f"),
        Some(MirLine {
            ran: false,
            pass: "SimplifyCfg-final",
            function: "a_b::{impl#0}::f".into()
        })
    );
    assert_eq!(parse("BISECT: running pass (1) ipsccp on [module]"), None);
    assert_eq!(parse("BISECT: running pass (2) sroa on _ZN1a1fE"), None);
}
