//! Diffs of IR that show what a pass did, and not the renumbering that follows from it.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Range,
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::ir::{self, IrModule};
use crate::{model::Location, names};

const CONTEXT: usize = 3;
const MOST_ROWS: usize = 400;
const LONGEST_ROW: usize = 400;
/// After this, a diff is still right, but no longer the shortest.
const TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Diff {
    /// Each begins with `@@`, `+`, `-` or a space.
    pub rows: Vec<String>,
    /// Where the changed instructions come from.
    pub source_lines: BTreeSet<u32>,
    /// The same, for each instruction, in the function that it was written in and not inlined into.
    pub origins: Vec<(String, Location)>,
}

pub fn modules(before: &IrModule, after: &IrModule) -> Diff {
    let mut diff = Diff::default();
    for name in before.changes_to(after) {
        if diff.rows.len() > MOST_ROWS {
            break;
        }
        let (rows, changed) = ir_rows(name, [before.item(name), after.item(name)]);
        diff.rows.extend(rows);
        for (module, lines) in [before, after].into_iter().zip(changed) {
            for line in lines {
                diff.origins.extend(module.origin(line));
                diff.source_lines.extend(module.source_line(line));
            }
        }
    }
    diff.rows = shortened(diff.rows);
    diff
}

/// The rows for two printings of one function, in IR or machine IR.
pub fn function(name: &str, before: &str, after: &str) -> Vec<String> {
    shortened(ir_rows(name, [before, after]).0)
}

/// The rows for two [dumps](ir::dump) under a title, and the place of each line that changed.
pub fn dumps(title: &str, texts: [&str; 2]) -> (Vec<String>, Vec<Location>) {
    let sides = texts.map(|text| {
        let lines = text.lines().map(ir::dump::split_places);
        // Debug statements change with every pass, and generate no code.
        let is_code = |text: &str| !text.trim().is_empty() && !text.contains("# DEBUG ");
        lines
            .filter(|(text, _)| is_code(text))
            .unzip::<_, _, Vec<_>, Vec<_>>()
    });
    let ([(old, _), (new, _)], mut places) = (&sides, Vec::new());
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let operations = capture_diff_slices_deadline(Algorithm::Patience, old, new, deadline);
    let rows = unified(title, operations, [old, new], |side, lines| {
        places.extend(sides[side].1[lines].concat());
    });
    (shortened(rows), places)
}

fn shortened(mut rows: Vec<String>) -> Vec<String> {
    if rows.len() > MOST_ROWS {
        rows.truncate(MOST_ROWS);
        rows.push("@@ the rest is left out @@".to_owned());
    }
    let cut =
        |row: String| console::truncate_str(&names::printable(&row), LONGEST_ROW, "...").into();
    rows.into_iter().map(cut).collect()
}

/// The rows for two printings of a function or global, and the lines that were removed and added.
fn ir_rows<'a>(name: &str, texts: [&'a str; 2]) -> (Vec<String>, [Vec<&'a str>; 2]) {
    let raw = texts.map(|text| Vec::from_iter(ir::significant(text)));
    let [old, new] = (raw.each_ref()).map(|raw| Vec::from_iter(raw.iter().map(|it| ir::tidy(it))));
    let (title, mut changed) = (names::function(name), [Vec::new(), Vec::new()]);
    let rows = unified(&title, compare(&old, &new), [&old, &new], |side, lines| {
        changed[side].extend(&raw[side][lines]);
    });
    (rows, changed)
}

/// The rows of a unified diff. `changed` is told of each run of lines that was removed from side 0,
/// or added to side 1.
fn unified(
    title: &str,
    operations: Vec<DiffOp>,
    sides: [&[String]; 2],
    mut changed: impl FnMut(usize, Range<usize>),
) -> Vec<String> {
    let mut rows = Vec::new();
    for hunk in group_diff_ops(operations, CONTEXT) {
        rows.push(format!("@@ {title} @@"));
        for (tag, from, to) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                rows.extend(sides[1][to].iter().map(|line| format!(" {line}")));
                continue;
            }
            for (side, sign, range) in [(0, '-', from), (1, '+', to)] {
                let lines = sides[side][range.clone()].iter();
                rows.extend(lines.map(|line| format!("{sign}{line}")));
                changed(side, range);
            }
        }
    }
    rows
}

/// Lines up the two with all numbers hidden, which tells what each old value is now called, and
/// compares again under those names. A changed operand then shows, and a renumbered one does not.
fn compare(old: &[String], new: &[String]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let diff = |old: Vec<String>, new: Vec<String>| {
        capture_diff_slices_deadline(Algorithm::Patience, &old, &new, deadline)
    };
    let hidden = |lines| renamed(lines, |_| Some(""));

    let mut now_called: HashMap<_, _> = old
        .iter()
        .filter_map(|line| Some((defined(line)?, "gone")))
        .collect();
    for (tag, from, to) in diff(hidden(old), hidden(new))
        .iter()
        .map(DiffOp::as_tag_tuple)
    {
        // An instruction rewritten in place is still the same value to its users.
        if tag == DiffTag::Equal || from.len() == to.len() {
            let pairs = old[from].iter().zip(&new[to]);
            now_called.extend(pairs.filter_map(|(old, new)| defined(old).zip(defined(new))));
        }
    }
    diff(
        renamed(old, |name| now_called.get(name).copied()),
        renamed(new, |_| None),
    )
}

/// Renames the numbered values, and hides the numbers of metadata and attribute groups.
fn renamed<'a>(lines: &[String], rename: impl Fn(&str) -> Option<&'a str>) -> Vec<String> {
    let token = |sigil, name: &str| match sigil {
        '%' if ir::is_number(name) => format!("%{}", rename(name).unwrap_or(name)),
        '%' => format!("%{name}"),
        _ => sigil.to_string(),
    };
    lines.iter().map(|line| ir::rewrite(line, token)).collect()
}

/// The numbered value or label that a line defines.
fn defined(line: &str) -> Option<&str> {
    let name = ir::name_at(line.trim_start().trim_prefix('%'));
    ir::is_number(name).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_changed_operands_but_not_renumbering() {
        let before = "define i8 @f(i8 %0) {\n  %2 = add i8 %0, 0, !dbg !4\n  %3 = mul i8 %2, 3\n  \
                      %4 = xor i8 %3, 7\n  ret i8 %4\n}\n\
                      !4 = !DILocation(line: 90, scope: !1, inlinedAt: !5)\n\
                      !5 = distinct !DILocation(line: 12, scope: !2)\n";
        let after =
            "define i8 @f(i8 %0) {\n  %2 = mul i8 %0, 3\n  %3 = xor i8 %2, 7\n  ret i8 %3\n}\n";
        let diff = modules(&IrModule::new(before), &IrModule::new(after));
        let changed: Vec<_> = diff
            .rows
            .iter()
            .filter(|row| !row.starts_with(' '))
            .collect();
        let expected = [
            "@@ f @@",
            "-  %2 = add i8 %0, 0",
            "-  %3 = mul i8 %2, 3",
            "+  %2 = mul i8 %0, 3",
        ];
        assert_eq!(changed, expected);
        assert_eq!(diff.source_lines, BTreeSet::from([12]));
    }
}
