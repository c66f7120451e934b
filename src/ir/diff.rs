//! Diffs of IR that show what a pass did, and not the renumbering that follows from it.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::ir::{self, IrModule};
use crate::{model::Place, names};

const CONTEXT: usize = 3;
const MOST_ROWS: usize = 400;
const LONGEST_ROW: usize = 400;
/// After this, a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Diff {
    /// Each begins with `@@`, `+`, `-` or a space.
    pub rows: Vec<String>,
    /// Where the changed instructions come from.
    pub source_lines: BTreeSet<u32>,
    /// The same, for each instruction, in the function that it was written in and not inlined into.
    pub origins: Vec<(String, Place)>,
}

pub fn modules(before: &IrModule, after: &IrModule) -> Diff {
    let mut diff = Diff::default();
    for name in before.changes_to(after) {
        if diff.rows.len() <= MOST_ROWS {
            let texts = [before.item(name), after.item(name)];
            let (removed, added) = add_rows(&mut diff.rows, &names::function(name), texts);
            let origins = removed.iter().filter_map(|line| before.origin(line));
            diff.origins
                .extend(origins.chain(added.iter().filter_map(|line| after.origin(line))));
            let removed = removed
                .into_iter()
                .filter_map(|line| before.source_line(line));
            let added = added.into_iter().filter_map(|line| after.source_line(line));
            diff.source_lines.extend(removed.chain(added));
        }
    }
    diff.rows = shortened(diff.rows);
    diff
}

/// The rows for two printings of one function, in IR or machine IR.
pub fn function(name: &str, before: &str, after: &str) -> Vec<String> {
    let mut rows = Vec::new();
    add_rows(&mut rows, &names::function(name), [before, after]);
    shortened(rows)
}

/// The rows for two [dumps](ir::dump) under a title, and the place of each line that changed.
pub fn dumps(title: &str, texts: [&str; 2]) -> (Vec<String>, Vec<Place>) {
    let [old, new] = texts.map(|text| {
        let lines = text.lines().map(ir::dump::split_places);
        // Debug statements change with every pass, and generate no code.
        let is_code = |text: &str| !text.trim().is_empty() && !text.contains("# DEBUG ");
        lines
            .filter(|(text, _)| is_code(text))
            .unzip::<_, _, Vec<_>, Vec<_>>()
    });
    let deadline = Some(Instant::now() + PATIENCE);
    let operations = capture_diff_slices_deadline(Algorithm::Patience, &old.0, &new.0, deadline);
    let (mut rows, mut places) = (Vec::new(), Vec::new());
    for hunk in group_diff_ops(operations, CONTEXT) {
        rows.push(format!("@@ {title} @@"));
        for (tag, from, to) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                rows.extend(new.0[to].iter().map(|line| format!(" {line}")));
                continue;
            }
            for (sign, (lines, origins), range) in [('-', &old, from), ('+', &new, to)] {
                rows.extend(
                    lines[range.clone()]
                        .iter()
                        .map(|line| format!("{sign}{line}")),
                );
                places.extend(origins[range].concat());
            }
        }
    }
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

/// Returns the lines that were removed and added.
fn add_rows<'a>(
    rows: &mut Vec<String>,
    title: &str,
    texts: [&'a str; 2],
) -> (Vec<&'a str>, Vec<&'a str>) {
    let [raw_old, raw_new] = texts.map(|text| ir::significant(text).collect::<Vec<_>>());
    let [old, new] =
        [&raw_old, &raw_new].map(|raw| raw.iter().map(|l| ir::tidy(l)).collect::<Vec<_>>());
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for hunk in group_diff_ops(compare(&old, &new), CONTEXT) {
        rows.push(format!("@@ {title} @@"));
        for (tag, from, to) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                rows.extend(new[to].iter().map(|line| format!(" {line}")));
            } else {
                rows.extend(old[from.clone()].iter().map(|line| format!("-{line}")));
                rows.extend(new[to.clone()].iter().map(|line| format!("+{line}")));
                removed.extend(&raw_old[from]);
                added.extend(&raw_new[to]);
            }
        }
    }
    (removed, added)
}

/// Lines up the two with all numbers hidden, which tells what each old value is now called, and
/// compares again under those names. A changed operand then shows, and a renumbered one does not.
fn compare(old: &[String], new: &[String]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + PATIENCE);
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
