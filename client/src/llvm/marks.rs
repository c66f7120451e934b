//! Plans that travel inside a module's IR. `docs/reference/marks.md` describes them.

use std::fmt::Write;

use super::host::Facts;
use crate::plan::{Decision, Pattern, Plan, Rule};
use crate::symbol::stable_symbol;

const STAMP: &str = "!shmbisect.plan = ";

/// The module's stamp with its functions' marks on top, if it has either.
pub(super) fn plan_of(facts: &Facts) -> Result<Option<Plan>, String> {
    let mut plan = match &*facts.stamp.get() {
        "" if facts.marks().is_empty() => return Ok(None),
        "" => Plan::default(),
        text => text
            .parse()
            .map_err(|error| format!("the stamped plan: {error}"))?,
    };
    for mark in facts.marks() {
        let function = mark.function.get();
        let rules = rules(stable_symbol(&function), &mark.passes.get());
        plan.rules
            .extend(rules.map_err(|error| format!("the mark on {function}: {error}"))?);
    }
    Ok(Some(plan))
}

/// Reads a list of `PASS[,N]`.
fn rules(function: &str, list: &str) -> Result<Vec<Rule>, String> {
    let list = list.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let items = list.split([' ', '\t', ';']).filter(|item| !item.is_empty());
    let rule = |item: &str| {
        let (pass, instance) = match item.split_once(',') {
            None => (item, None),
            // As in LLVM's own `PASS,N`, 0 is the first too.
            Some((pass, number)) => match number.parse::<u32>() {
                Ok(number) if !pass.is_empty() => (pass, Some(number.max(1))),
                _ => {
                    return Err(format!(
                        "`{item}` is not PASS or PASS,N (put spaces between passes)"
                    ));
                }
            },
        };
        Ok(Rule {
            function: Some(Pattern::exact(function)),
            pass: Some(Pattern::glob(pass)),
            instances: instance.map(|number| number..=number),
            ..Rule::all(Decision::Skip)
        })
    };
    let rules: Vec<_> = items.map(rule).collect::<Result<_, _>>()?;
    if rules.is_empty() {
        return Err("it names no pass".into());
    }
    Ok(rules)
}

/// The textual IR `module` with `plan` in its metadata, in place of any earlier one.
pub fn stamp(module: &str, plan: &Plan) -> String {
    let node = |line: &str| {
        line.strip_prefix('!')?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    let old = module.lines().find_map(|line| line.strip_prefix(STAMP));
    let old = old.and_then(|list| node(list.trim().strip_circumfix("!{", '}')?));
    let new = old.unwrap_or_else(|| {
        module
            .lines()
            .filter_map(node)
            .max()
            .map_or(0, |last| last + 1)
    });

    let lines = module.lines();
    let kept = lines.filter(|line| !line.starts_with(STAMP) && node(line) != Some(new));
    let mut text: String = kept.flat_map(|line| [line, "\n"]).collect();
    let mut escaped = String::new();
    for byte in plan.to_string().bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => escaped.push(byte.into()),
            _ => write!(escaped, "\\{byte:02X}").expect("a String takes any write"),
        }
    }
    text.push_str(&format!(
        "{STAMP}!{{!{new}}}\n!{new} = !{{!\"{escaped}\"}}\n"
    ));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_lists_passes_and_instances() {
        let rules = rules("f", " gvn;instcombine , 2 loop-*,0").unwrap();
        let seen: Vec<_> = rules
            .iter()
            .map(|rule| (rule.pass.as_ref().unwrap().text(), rule.instances.clone()))
            .collect();
        assert_eq!(
            seen,
            [
                ("gvn", None),
                ("instcombine", Some(2..=2)),
                ("loop-*", Some(1..=1))
            ]
        );
        for bad in ["", "gvn,licm", ",2", "gvn,-1"] {
            assert!(super::rules("f", bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_second_stamp_replaces_the_first() {
        let module = "!llvm.ident = !{!7}\n!7 = !{!\"clang\"}\n";
        let off = stamp(module, &Plan::off());
        assert!(off.starts_with(module) && off.contains("!shmbisect.plan = !{!8}\n!8 = "));
        assert_eq!(stamp(&stamp(module, &Plan::default()), &Plan::off()), off);
    }
}
