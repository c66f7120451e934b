//! Reads what a compiler prints as it dies.

use std::collections::HashMap;

use crate::names;

/// A stack this deep is a runaway recursion. LLVM prints at most 256 frames.
const RECURSION: usize = 200;

/// Whether the compiler says that it has a bug, as it does not for an error in the program.
pub fn is_crash(output: &str) -> bool {
    let signs = [
        "Stack dump:",
        "PLEASE submit a bug report",
        "internal compiler error",
        "LLVM ERROR",
        "error in backend",
    ];
    signs.iter().any(|sign| output.contains(sign))
}

/// The innermost pass that was running.
pub fn running_pass(output: &str) -> Option<String> {
    // GCC says `during RTL pass: combine`.
    let during = |line: &str| {
        let (kind, name) = line.strip_prefix("during ")?.split_once(" pass: ")?;
        Some(format!(
            "{}-{name}",
            kind.to_lowercase().replace("gimple", "tree")
        ))
    };
    if let Some(pass) = output.lines().rev().find_map(during) {
        return Some(pass);
    }
    let (_, rest) = output.rsplit_once("Running pass ")?;
    let name = rest.get(1..)?.split(['\'', '"', '<']).next()?;
    Some(name.to_owned())
}

/// The class that has most of a stack which overflowed.
pub fn recursing_class(output: &str) -> Option<String> {
    let frames = Vec::from_iter(output.lines().filter(|line| line.contains(" 0x0")));
    let mut counts = HashMap::<&str, usize>::new();
    for frame in &frames {
        let class = frame
            .split_once(" llvm::")
            .and_then(|(_, rest)| rest.split_once("::"));
        if let Some((class, _)) =
            class.filter(|(class, _)| class.chars().all(char::is_alphanumeric))
        {
            *counts.entry(class).or_default() += 1;
        }
    }
    let most = counts
        .into_iter()
        .find(|(_, count)| 2 * count > frames.len());
    most.filter(|_| frames.len() >= RECURSION)
        .map(|(class, _)| class.to_owned())
}

/// `Some` if a verifier stopped the compiler, with the pass that it came after if it says.
pub fn verifier_complaint(output: &str) -> Option<Option<String>> {
    let after = |lead: &str, end: char| {
        Some(names::printable(
            output.split_once(lead)?.1.split(end).next()?,
        ))
    };
    if output.contains("*** Bad machine code") {
        return Some(after("# After ", '\n'));
    }
    let complaints = [
        "Broken function found",
        "Broken module found",
        "Trip Count for ",
    ];
    let pass = after("found after pass \"", '"').or_else(|| after("found after pass ", ','));
    complaints
        .iter()
        .any(|it| output.contains(it))
        .then_some(pass)
}

#[test]
fn the_pass_is_read_from_each_kind_of_message() {
    let dump = "2.\tRunning pass 'Function Pass Manager' on module 'a.c'.\n\
                3.\tRunning pass 'X86 DAG->DAG Instruction Selection' on function '@f'";
    assert_eq!(
        running_pass(dump).unwrap(),
        "X86 DAG->DAG Instruction Selection"
    );
    assert_eq!(
        running_pass("Running pass \"sroa<modify-cfg>\" on function").unwrap(),
        "sroa"
    );
    assert_eq!(
        running_pass("during GIMPLE pass: vect\n").unwrap(),
        "tree-vect"
    );
    let broken = "Broken function found after pass \"GVNPass\", compilation aborted!";
    assert_eq!(verifier_complaint(broken), Some(Some("GVNPass".into())));
    assert_eq!(verifier_complaint("error: unknown argument"), None);
}
