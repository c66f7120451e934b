//! Takes the snapshots that the plugin would, from the IR that `-print-before` and `-print-after` give.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use shmbisect_client::Kind;
use shmbisect_client::llvm::snapshots::{self, CODEGEN_INPUT, INDEX, INPUT};
use shmbisect_client::llvm::{UnitKind, action_key};

use super::log::{self, BisectLine};
use crate::ir::IrModule;
use crate::model::Snapshots;

/// The first pass of code generation that sees the whole module.
const CODEGEN_START: &str = "pre-isel-intrinsic-lowering";

/// The options that write the IR as the first optional pass gets it.
pub fn input_options(wanted: &Snapshots) -> Vec<String> {
    let path = format!(
        "-opt-bisect-print-ir-path={}",
        wanted.folder.join(INPUT).display()
    );
    vec!["-opt-bisect-limit=0".into(), path]
}

/// The lines whose IR is wanted.
pub fn chosen<'a>(wanted: &Snapshots, lines: &'a [BisectLine]) -> Vec<&'a BisectLine> {
    let is_wanted = |line: &&BisectLine| {
        let action = &line.action;
        let key = || action_key(&action.pass.name, &action.unit.name, action.instance);
        line.ran
            && !line.is_wrapper()
            && action.pass.kind == Kind::Ir
            && wanted.action.as_ref().is_none_or(|only| *only == key())
    };
    lines.iter().filter(is_wanted).collect()
}

/// The options that print it, if there is any. They print other runs of the same passes too.
pub fn print_options(wanted: &Snapshots, chosen: &[&BisectLine]) -> Option<Vec<String>> {
    let passes = BTreeSet::from_iter(chosen.iter().map(|line| &*line.action.pass.name));
    let passes = Vec::from_iter(passes).join(",");
    let mut options = vec!["-print-module-scope".into()];
    if !passes.is_empty() {
        options.extend([
            format!("-print-before={passes}"),
            format!("-print-after={passes}"),
        ]);
    }
    match (&wanted.action, chosen) {
        (Some(key), []) if key.is_empty() => return None,
        // An action with no IR of its own is in code generation, or stands for it.
        (None, _) | (_, []) => options.push(format!("-print-before={CODEGEN_START}")),
        (Some(_), [line]) if line.unit_kind != UnitKind::Module => {
            options.push(format!("-filter-print-funcs={}", line.action.unit.name));
        }
        (Some(_), _) => {}
    }
    Some(options)
}

/// Saves the chosen lines' IR, from all that the compiler printed.
pub fn save(folder: &Path, chosen: &[&BisectLine], printed: &str) -> Result<()> {
    let dumps = dumps(printed);
    let (mut index, mut taken) = (String::new(), 0);
    for line in chosen {
        let side = |side| {
            dumps
                .iter()
                .find(|it| it.number == line.number && it.title.starts_with(side))
        };
        let Some(before) = side("Before") else {
            continue;
        };
        fs_err::write(snapshots::file(folder, taken, "before"), &before.ir)?;
        if let Some(after) = side("After") {
            fs_err::write(snapshots::file(folder, taken, "after"), &after.ir)?;
        }
        let function = line.action.unit.function.as_deref();
        let place = function.and_then(|name| IrModule::new(&before.ir).definition(name));
        let source = place.map(|place| (place.file, place.line));
        index += snapshots::index_line(&line.action, line.unit_kind, source)?.trim_end();
        index.push('\n');
        taken += 1;
    }
    if let Some(dump) = dumps.iter().find(|it| it.title.contains(CODEGEN_START)) {
        fs_err::write(folder.join(CODEGEN_INPUT), &dump.ir)?;
    }
    Ok(fs_err::write(folder.join(INDEX), index)?)
}

/// One printed module.
struct PrintedIr<'a> {
    /// The number of the log's last line before it.
    number: u32,
    /// As `Before SROAPass on f`.
    title: &'a str,
    ir: String,
}

fn dumps(printed: &str) -> Vec<PrintedIr<'_>> {
    let (mut dumps, mut number, mut is_open) = (Vec::<PrintedIr>::new(), 0, false);
    for line in printed.split_inclusive('\n') {
        if let Some((logged, ..)) = log::split(line) {
            (number, is_open) = (logged, false);
        } else if let Some(title) = line.trim_prefix("; ").strip_prefix("*** IR Dump ") {
            let ir = String::new();
            dumps.push(PrintedIr { number, title, ir });
            is_open = true;
        } else if line.starts_with("PLEASE submit a bug report") || line.starts_with("Stack dump:")
        {
            is_open = false;
        } else if let Some(dump) = dumps.last_mut().filter(|_| is_open) {
            dump.ir += line;
        }
    }
    dumps
}
