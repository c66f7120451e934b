//! Reads a source's functions from the dumps of an unoptimised compile.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::ir::dump::split_places;
use crate::model::{Assembly, Location, SourceFunction, SourceMap};
use crate::toolchain::output;

/// x86's constraints that name one register.
const REGISTERS: [(char, &str); 6] = [
    ('a', "ax"),
    ('b', "bx"),
    ('c', "cx"),
    ('d', "dx"),
    ('S', "si"),
    ('D', "di"),
];

/// `command` compiles the source.
pub fn read(mut command: Command) -> Result<SourceMap> {
    let folder = tempfile::tempdir()?;
    let [gimple, assembly] = ["gimple", "source.s"].map(|name| folder.path().join(name));
    command.args([
        "-O0",
        "-w",
        "-g0",
        "-fno-lto",
        "-fcallgraph-info",
        "-S",
        "-o",
    ]);
    command.arg(&assembly).stdin(Stdio::null());
    output(command.arg(format!(
        "-fdump-tree-cfg-lineno-asmname={}",
        gimple.display()
    )))?;
    let text_of = |path| fs_err::read(path).map(String::from_utf8_lossy_owned);
    let mut map = functions(&text_of(gimple)?);
    for (symbol, place) in definitions(&text_of(assembly.with_extension("ci"))?) {
        map.0
            .entry(symbol.into())
            .and_modify(|it| it.definition = Some(place));
    }
    Ok(map)
}

fn functions(dump: &str) -> SourceMap {
    let parts = dump.split("\n;; Function ").skip(1).filter_map(|part| {
        let (title, body) = part.split_once('\n')?;
        let symbol = title.split_once(", funcdef_no=")?.0.rsplit_once(" (")?.1;
        Some((symbol.trim_prefix('*'), body))
    });
    let parts = Vec::from_iter(parts);
    let defined = BTreeSet::from_iter(parts.iter().map(|(symbol, _)| *symbol));
    let function = |&(symbol, body): &(&str, &str)| {
        let (text, places) = split_places(body);
        let mut callees = BTreeSet::new();
        for word in text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            let name = word.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
            // A complete constructor or destructor is mostly an alias of the base one.
            let base = name.replace("C1E", "C2E").replace("D1E", "D2E");
            let rest = &text[text.substr_range(name).expect("it is part of the text").end..];
            if defined.contains(name) {
                callees.insert(name.to_owned());
            } else if defined.contains(&*base) {
                callees.insert(base);
            } else if !name.is_empty() && rest.starts_with(" (") {
                callees.insert(name.into());
            }
        }
        let statements = body.match_indices("] __asm__").filter_map(|(at, _)| {
            let start = body[..at].rfind('[')?;
            let place = split_places(&body[start..at + 2]).1.pop()?;
            assembly(place, &body[at..])
        });
        let function = SourceFunction {
            definition: None,
            places: places.into_iter().collect(),
            callees,
            assembly: statements.collect(),
        };
        (symbol.to_owned(), function)
    };
    SourceMap(parts.iter().map(function).collect())
}

/// Each node of a call graph has `title: "FILE:SYMBOL" label: "NAME\nFILE:LINE:COLUMN"`.
fn definitions(graph: &str) -> impl Iterator<Item = (&str, Location)> {
    graph.lines().filter_map(|line| {
        let (title, label) = line
            .strip_prefix("node: { title: \"")?
            .split_once("\" label: \"")?;
        let (place, _column) = label
            .split_once("\\n")?
            .1
            .split('"')
            .next()?
            .rsplit_once(':')?;
        let (file, line) = place.rsplit_once(':')?;
        let (file, line) = (file.into(), line.parse().ok()?);
        Some((title.rsplit(':').next()?, Location { file, line }))
    })
}

/// Reads `("TEMPLATE" : "=r" x : "r" y : "cc");`, whose template has no escapes.
fn assembly(place: Location, text: &str) -> Option<Assembly> {
    let statement = text.split_once("(\"")?.1.split_once(");\n")?.0;
    let (template, operands) = statement.split_once("\" :")?;
    let mut constraints = Vec::new();
    for (section, list) in split_places(operands).0.split(" :").enumerate() {
        for operand in list.split(", \"") {
            // A name comes before its constraint, and both are quoted.
            let quoted = operand.trim_start().trim_prefix('"').split('"').step_by(2);
            let constraint = quoted.filter(|it| !it.is_empty()).last();
            constraints.extend(constraint.map(|it| match section {
                2 => format!("~{{{it}}}"),
                _ => in_llvm_spelling(it),
            }));
        }
    }
    let pieces = template.replace('$', "$$");
    let pieces = pieces.split("%%").map(|piece| {
        let mut parts = piece.split('%');
        let first = parts.next().unwrap_or_default().to_owned();
        // A letter before an operand's number chooses its width.
        parts.fold(first, |text, it| {
            text + "$" + it.trim_start_matches(char::is_alphabetic)
        })
    });
    Some(Assembly {
        template: Vec::from_iter(pieces).join("%"),
        place,
        constraints,
    })
}

fn in_llvm_spelling(constraint: &str) -> String {
    let letters = constraint.trim_start_matches(['=', '&']);
    let modifiers = &constraint[..constraint.len() - letters.len()];
    match REGISTERS
        .iter()
        .find(|(letter, _)| letters.chars().eq([*letter]))
    {
        Some((_, register)) => format!("{modifiers}{{{register}}}"),
        None if letters == "m" => format!("{modifiers}*m"),
        None => constraint.to_owned(),
    }
}

#[test]
fn a_dump_gives_lines_callees_and_assembly() {
    let dump = "\n;; Function f (_Z1fv, funcdef_no=0, decl_uid=1)\n\
        [a.c:3:5] x = g (h, y);\n\
        [a.c:4:3] __asm__(\"shl $2, %q0\n mov %%eax, %1\" : \"out\" \"=r\" x, \"=m\" z : \"a\" y : \"cc\");\n\
        \n;; Function h (h, funcdef_no=1, decl_uid=2)\n";
    let function = &functions(dump).0["_Z1fv"];
    assert_eq!(
        Vec::from_iter(function.places.iter().map(|it| it.line)),
        [3, 4]
    );
    assert_eq!(Vec::from_iter(&function.callees), ["g", "h"]);
    assert_eq!(function.assembly[0].template, "shl $$2, $0\n mov %eax, $1");
    assert_eq!(
        function.assembly[0].constraints,
        ["=r", "=*m", "{ax}", "~{cc}"]
    );
}
