use clap::Parser;
use serde_json::{Value, json};
use shmbisect_client::{Entry, Kind, MODULE_UNIT, ModuleId, ModuleInfo, Outcome, Pass, Unit};

use super::*;

/// A record of actions given as `PASS UNIT`. The first run of each changes something.
pub(crate) fn record(module: &str, actions: &[&str]) -> Record {
    fn index<T: PartialEq>(list: &mut Vec<T>, item: T) -> u32 {
        if !list.contains(&item) {
            list.push(item);
            return list.len() as u32 - 1;
        }
        list.iter().position(|listed| *listed == item).unwrap() as u32
    }
    let mut record = Record {
        module: ModuleInfo {
            id: ModuleId(module.len() as u64),
            name: module.into(),
            stage: "compile".into(),
            ..ModuleInfo::default()
        },
        ..Record::default()
    };
    for (position, action) in actions.iter().enumerate() {
        let (pass, unit) = action.split_once(' ').unwrap();
        let instance = actions[..=position].iter().filter(|a| *a == action).count() as u32;
        let pass = Pass {
            kind: Kind::Ir,
            name: pass.into(),
            alias: format!("{}Pass", pass.to_uppercase()),
        };
        let unit = Unit {
            name: unit.into(),
            function: (unit != MODULE_UNIT).then(|| unit.into()),
        };
        record.entries.push(Entry {
            pass: index(&mut record.passes, pass),
            unit: index(&mut record.units, unit),
            instance,
            outcome: if instance == 1 {
                Outcome::Changed
            } else {
                Outcome::Unchanged
            },
            transformations: 0,
        });
    }
    record
}

fn list(line: &str) -> Result<String> {
    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        options: ListOptions,
    }
    let cli = Cli::try_parse_from(shlex::split(&format!("list {line}")).unwrap())?;
    let records = [
        record(
            "src/a.c",
            &["gvn main", "dse main", "gvn main", "ipsccp [module]"],
        ),
        record("src/lex.cpp", &["gvn _ZN3lex4nextEi", "dse a\"\x1bb"]),
    ];
    let mut out = Vec::new();
    write(&cli.options, records.map(Arc::new).map(Ok), &mut out)?;
    Ok(String::from_utf8(out)?)
}

fn list_json(line: &str) -> Value {
    serde_json::from_str(&list(&format!("--json {line}")).unwrap()).unwrap()
}

#[test]
fn counts_by_module_unless_told_otherwise() {
    let expected = "  \
  ACTIONS    CHANGED  UNCHANGED        RAN    SKIPPED  MODULE
        4          3          1          0          0  0000000000000007  src/a.c
        2          2          0          0          0  000000000000000b  src/lex.cpp
        6          5          1          0          0  in all
";
    assert_eq!(list("").unwrap(), expected);
}

#[test]
fn groups_span_modules() {
    let gvn = json!({
        "pass": "gvn", "actions": 3, "changed": 2, "unchanged": 1, "ran": 0, "skipped": 0,
    });
    assert_eq!(list_json("--by pass")["groups"][1], gvn);
    assert_eq!(
        list_json("--by function,PASS")["groups"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
}

#[test]
fn filters_take_every_usual_name() {
    for (filter, count) in [
        ("", 6),
        ("--changed", 5),
        ("--module a.c", 4),
        ("--module 'src/*.cpp'", 2),
        ("--module 000000000000000b", 2),
        ("--function lex::next", 1),
        ("--function 'lex::next(int)'", 1),
        ("--function '_ZN3lex*'", 1),
        ("--pass GVNPass --function main", 2),
        ("--pass ipsccp --function main", 0),
    ] {
        let actions = &list_json(&format!("--actions {filter}"))["actions"];
        assert_eq!(actions.as_array().unwrap().len(), count, "{filter}");
    }
}

#[test]
fn actions_are_demangled_in_a_table_and_exact_in_json() {
    let table = list("--actions --module lex.cpp").unwrap();
    let units: Vec<_> = table
        .lines()
        .map(|line| line.rsplit("  ").next().unwrap())
        .collect();
    assert_eq!(units, ["UNIT", "lex::next(int)", "a\"\\u{1b}b"]);

    let expected = json!({
        "module": "src/lex.cpp", "module_id": "000000000000000b", "stage": "compile", "kind": "ir",
        "unit": "a\"\x1bb", "function": "a\"\x1bb", "pass": "dse", "instance": 1, "result": "changed",
    });
    assert_eq!(list_json("--actions")["actions"][5], expected);
}

#[test]
fn a_filter_that_matches_no_name_suggests_one() {
    let error = list("--actions --function mian").unwrap_err().to_string();
    assert_eq!(error, "no function matches mian; did you mean main?");
}
