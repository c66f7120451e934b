//! Reads what `-opt-bisect-limit` prints: a numbered line for each optional pass, run or not.

use std::collections::HashMap;

use shmbisect_client::llvm::UnitKind;
use shmbisect_client::{Action, Kind, MODULE_UNIT, Pass, Unit, stable_symbol};

use super::names;

const LEAD: &str = "BISECT: ";

/// The function of a loop that the log does not place.
const UNKNOWN: &str = "[unnamed]";

/// One line of the log.
#[derive(Clone, Debug, PartialEq)]
pub struct BisectLine {
    /// What the options call it, from 1.
    pub number: u32,
    pub ran: bool,
    pub action: Action,
    pub unit_kind: UnitKind,
}

impl BisectLine {
    /// Whether its pass only holds the inliner's pipeline. That has required passes, so the plugin
    /// always runs it, but LLVM 22 lets the options skip it.
    pub fn is_wrapper(&self) -> bool {
        self.unit_kind == UnitKind::Module && self.action.pass.name.starts_with("inliner-")
    }
}

/// The number, the decision, and `PASS on UNIT`.
pub fn split(line: &str) -> Option<(u32, bool, &str)> {
    let rest = line.strip_prefix(LEAD)?.trim_suffix("\n");
    let skipped = rest.strip_prefix("NOT ");
    let rest = skipped.unwrap_or(rest).strip_prefix("running pass (")?;
    let (number, rest) = rest.split_once(") ")?;
    Some((number.parse().ok()?, skipped.is_none(), rest))
}

/// The lines of the log in what a compiler printed. A last line that is cut short is left out.
pub fn parse(text: &str) -> Vec<BisectLine> {
    let whole = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    let mut read = Vec::from_iter(whole.filter_map(split).filter_map(|(number, ran, rest)| {
        let (pass, unit_kind, function) = describe(rest)?;
        Some((number, ran, pass, unit_kind, function))
    }));

    // An IR loop is in the function that the pass before it has put into canonical form.
    let mut previous = None;
    for (_, _, pass, unit_kind, function) in &mut read {
        if (pass.kind, *unit_kind) == (Kind::Ir, UnitKind::Loop) {
            *function = function.or(previous);
        }
        previous = *function;
    }
    // In code generation a function's loops can come first. If none of its passes follows, the
    // compiler died, and may have said where.
    let mut next = crashed_function(text);
    for (_, _, pass, unit_kind, function) in read.iter_mut().rev() {
        if (pass.kind, *unit_kind) == (Kind::Codegen, UnitKind::Loop) {
            *function = next;
        }
        next = *function;
    }

    let mut instances = HashMap::<(Kind, String, &str), u32>::new();
    let lines = read
        .into_iter()
        .map(|(number, ran, pass, unit_kind, function)| {
            let function =
                (unit_kind != UnitKind::Module).then(|| match function.map(stable_symbol) {
                    None | Some("") => UNKNOWN,
                    Some(name) => name,
                });
            let name = function.unwrap_or(MODULE_UNIT);
            let instance = instances
                .entry((pass.kind, pass.name.clone(), name))
                .or_default();
            *instance += 1;
            let unit = Unit {
                name: name.into(),
                function: function.map(Into::into),
            };
            let action = Action {
                pass,
                unit,
                instance: *instance,
            };
            BisectLine {
                number,
                ran,
                action,
                unit_kind,
            }
        });
    lines.collect()
}

/// The pass of `PASS on UNIT`, what it runs on, and the function if the text names it.
fn describe(text: &str) -> Option<(Pass, UnitKind, Option<&str>)> {
    let pass = |kind, name: &str, alias: &str| Pass {
        kind,
        name: name.into(),
        alias: alias.into(),
    };
    let codegen = |title| pass(Kind::Codegen, title, "");
    if let Some((title, rest)) = text.split_once(" on function (") {
        return Some((codegen(title), UnitKind::Function, rest.strip_suffix(')')));
    }
    if let Some((title, _)) = text.split_once(" on module (") {
        return Some((codegen(title), UnitKind::Module, None));
    }
    let (name, unit) = text.split_once(" on ")?;
    // A function may be called `loop` too, but no IR pass has a title for its name.
    if unit == "loop" && name.contains(' ') && !name.contains('<') {
        return Some((codegen(name), UnitKind::Loop, None));
    }
    let cycle = unit.strip_prefix('(').and_then(|it| it.strip_suffix(')'));
    let (unit_kind, function) = if unit == MODULE_UNIT {
        (UnitKind::Module, None)
    } else if let Some(members) = cycle {
        let members = members.split(", ").filter(|&member| member != "...");
        (UnitKind::Cgscc, members.min())
    } else if let Some((_, function)) = unit.split_once(" in function ") {
        (UnitKind::Loop, Some(function))
    } else if names::runs_on_loops(name) || unit == "<unnamed loop>" {
        (UnitKind::Loop, None)
    } else {
        (UnitKind::Function, Some(unit))
    };
    let pass = match names::of_class(name) {
        Some(short) => pass(Kind::Ir, short, name),
        None => pass(Kind::Ir, name, ""),
    };
    Some((pass, unit_kind, function))
}

fn crashed_function(text: &str) -> Option<&str> {
    let (_, rest) = text.rsplit_once("Running pass 'Loop Pass Manager' on function '@")?;
    Some(rest.split_once('\'')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn actions(lines: &[&str], tail: &str) -> Vec<String> {
        let numbered = lines.iter().zip(1..);
        let text = numbered.map(|(line, n)| format!("BISECT: running pass ({n}) {line}\n"));
        let show = |line: BisectLine| {
            let Action {
                pass,
                unit,
                instance,
            } = line.action;
            format!(
                "{} {} {} {instance}",
                pass.kind.word(),
                pass.name,
                unit.name
            )
        };
        Vec::from_iter(
            parse(&(text.collect::<String>() + tail))
                .into_iter()
                .map(show),
        )
    }

    #[test]
    fn each_kind_of_unit_goes_by_its_function() {
        let lines = [
            "IPSCCPPass on [module]",
            "InlinerPass on (r, q, ..., s)",
            "LCSSAPass on f.llvm.12",
            "LICMPass on for.cond",
            "licm on loop %<unnamed loop> in function f",
            "sroa on loop",
            "Loop Strength Reduction on loop",
            "X86 LEA Fixup on function (g)",
            "machine-outliner on module (a.c)",
        ];
        let expected = [
            "ir ipsccp [module] 1",
            "ir inline q 1",
            "ir lcssa f 1",
            "ir licm f 1",
            "ir licm f 2",
            "ir sroa loop 1",
            "codegen Loop Strength Reduction g 1",
            "codegen X86 LEA Fixup g 1",
            "codegen machine-outliner [module] 1",
        ];
        assert_eq!(
            actions(&lines, "BISECT: running pass (10) sroa on ha"),
            expected
        );
    }

    #[test]
    fn a_crash_names_the_function_of_its_loop() {
        let dump = "3.\tRunning pass 'Loop Pass Manager' on function '@h'\n";
        assert_eq!(
            actions(&["Loop Strength Reduction on loop"], dump),
            ["codegen Loop Strength Reduction h 1"]
        );
    }
}
