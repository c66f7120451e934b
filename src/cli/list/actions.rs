//! One line for each action, written as it comes.
//!
//! A module has far fewer names than actions, so each name is formatted once and then copied.

use std::io::{self, Write};

use serde_json::json;
use shmbisect_client::{Kind, Outcome, Unit};

use super::{JsonList, Matches, View, groups::label};
use crate::names;

pub(super) struct Actions {
    json: Option<JsonList>,
    has_heading: bool,
}

impl Actions {
    pub(super) fn new(json: bool) -> Self {
        Self {
            json: json.then(|| JsonList::new("actions")),
            has_heading: false,
        }
    }
}

impl View for Actions {
    fn add(&mut self, matches: &Matches, out: &mut dyn Write) -> io::Result<()> {
        if let Some(list) = &mut self.json {
            return json(matches, list, out);
        }
        let record = matches.record;
        let module = format!("{:24}", label(&record.module.name, &record.module.stage));
        let passes = record.passes.iter();
        let passes: Vec<_> = passes
            .map(|p| format!("{:28}", names::printable(&p.name)))
            .collect();
        // Demangling word by word suits a call site, and gives the same for a plain symbol.
        let units = each_unit(matches, |unit| {
            names::printable(&names::unit(Kind::Inline, &unit.name))
        });
        for entry in matches.entries() {
            if !std::mem::replace(&mut self.has_heading, true) {
                writeln!(
                    out,
                    "{:24}  {:28}  INSTANCE  {:9}  UNIT",
                    "MODULE", "PASS", "RESULT"
                )?;
            }
            let (pass, unit) = (&passes[entry.pass as usize], &units[entry.unit as usize]);
            let (instance, result) = (entry.instance, word(entry.outcome));
            writeln!(out, "{module}  {pass}  {instance:8}  {result:9}  {unit}")?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.json.as_ref().map_or(Ok(()), |list| list.end(out))
    }
}

fn json(matches: &Matches, list: &mut JsonList, out: &mut dyn Write) -> io::Result<()> {
    let info = &matches.record.module;
    let (name, id, stage) = (json!(info.name), info.id, json!(info.stage));
    let module = format!(r#""module":{name},"module_id":"{id}","stage":{stage}"#);
    let passes: Vec<_> = (matches.record.passes.iter())
        .map(|pass| format!(r#""kind":{},"pass":{}"#, json!(pass.kind), json!(pass.name)))
        .collect();
    let units = each_unit(matches, |unit| {
        format!(
            r#""unit":{},"function":{}"#,
            json!(unit.name),
            json!(unit.function)
        )
    });
    for entry in matches.entries() {
        let (pass, unit) = (&passes[entry.pass as usize], &units[entry.unit as usize]);
        let (instance, result) = (entry.instance, word(entry.outcome));
        list.next(out)?;
        write!(
            out,
            r#"{{{module},{unit},{pass},"instance":{instance},"result":"{result}"}}"#
        )?;
    }
    Ok(())
}

/// The text for each of the record's units; empty for those that are not wanted.
fn each_unit(matches: &Matches, text: impl Fn(&Unit) -> String) -> Vec<String> {
    let units = matches.record.units.iter().zip(&matches.units);
    units
        .map(|(unit, &wanted)| if wanted { text(unit) } else { String::new() })
        .collect()
}

/// The outcomes in the order of their columns, with their words.
pub(super) const RESULTS: [(Outcome, &str); 4] = [
    (Outcome::Changed, "changed"),
    (Outcome::Unchanged, "unchanged"),
    (Outcome::Started, "ran"),
    (Outcome::Skipped, "skipped"),
];

pub(super) fn column(outcome: Outcome) -> usize {
    let position = RESULTS.iter().position(|(listed, _)| *listed == outcome);
    position.expect("every outcome is listed")
}

fn word(outcome: Outcome) -> &'static str {
    RESULTS[column(outcome)].1
}
