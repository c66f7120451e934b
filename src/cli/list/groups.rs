//! Counts of actions by module, function and pass.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
    rc::Rc,
};

use clap::ValueEnum;
use console::{Alignment, measure_text_width, pad_str};
use serde_json::{Map, Value, json};
use shmbisect_client::ModuleId;

use super::{
    GroupBy, JsonList, Matches, View,
    actions::{RESULTS, column},
};
use crate::names;

/// A Rust function's name can fill a screen. One that does should not widen every row.
const WIDEST_COLUMN: usize = 48;

type Counts = [u64; RESULTS.len()];

/// One part of a group's key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum KeyPart {
    /// Its name, stage and id.
    Module(Rc<(String, String, ModuleId)>),
    Function(String),
    Pass(String),
}

pub(super) struct Groups<'a> {
    by: &'a [GroupBy],
    json: bool,
    groups: BTreeMap<Vec<KeyPart>, Counts>,
}

impl<'a> Groups<'a> {
    pub(super) fn new(by: &'a [GroupBy], json: bool) -> Self {
        Self {
            by,
            json,
            groups: BTreeMap::new(),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut list = JsonList::new("groups");
        for (key, counts) in &self.groups {
            let counts = headings()
                .zip(with_total(counts))
                .map(|(name, n)| (name, json!(n)));
            let fields = key.iter().flat_map(KeyPart::fields).chain(counts);
            let group: Map<_, _> = fields
                .map(|(name, value)| (name.to_owned(), value))
                .collect();
            list.next(out)?;
            write!(out, "{}", Value::Object(group))?;
        }
        list.end(out)
    }

    fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        let fields = self.by.iter().filter_map(GroupBy::to_possible_value);
        let fields: Vec<_> = fields
            .map(|field| field.get_name().to_uppercase())
            .collect();
        let mut rows = vec![(
            headings().map(str::to_uppercase).collect::<Vec<_>>(),
            fields,
        )];
        let numbers = |counts: &Counts| with_total(counts).map(|n| n.to_string()).collect();
        let mut total = Counts::default();
        for (key, counts) in &self.groups {
            add(&mut total, counts);
            rows.push((numbers(counts), key.iter().map(KeyPart::label).collect()));
        }
        rows.push((numbers(&total), vec!["in all".to_owned()]));

        let mut widths = vec![0; self.by.len()];
        for (column, label) in rows
            .iter()
            .flat_map(|(_, labels)| labels.iter().enumerate())
        {
            widths[column] = widths[column].max(measure_text_width(label).min(WIDEST_COLUMN));
        }
        for (numbers, labels) in &rows {
            let numbers = numbers.iter().map(|number| format!("{number:>9}"));
            let labels = (labels.iter().zip(&widths))
                .map(|(label, &width)| pad_str(label, width, Alignment::Left, None).into_owned());
            writeln!(
                out,
                "{}",
                numbers
                    .chain(labels)
                    .collect::<Vec<_>>()
                    .join("  ")
                    .trim_end()
            )?;
        }
        Ok(())
    }
}

impl View for Groups<'_> {
    fn add(&mut self, matches: &Matches, _: &mut dyn Write) -> io::Result<()> {
        // Count by index first, so that names are touched once for each group.
        let [by_function, by_pass] =
            [GroupBy::Function, GroupBy::Pass].map(|f| self.by.contains(&f));
        let mut by_index = HashMap::<(u32, u32), Counts>::new();
        for entry in matches.entries() {
            let key = (
                entry.unit * u32::from(by_function),
                entry.pass * u32::from(by_pass),
            );
            by_index.entry(key).or_default()[column(entry.outcome)] += 1;
        }

        let record = matches.record;
        let info = &record.module;
        let module = Rc::new((info.name.clone(), info.stage.clone(), info.id));
        for ((unit, pass), counts) in by_index {
            let key = self.by.iter().map(|field| match field {
                GroupBy::Module => KeyPart::Module(module.clone()),
                GroupBy::Function => {
                    KeyPart::Function(names::owner(&record.units[unit as usize]).into())
                }
                GroupBy::Pass => KeyPart::Pass(record.passes[pass as usize].name.clone()),
            });
            add(self.groups.entry(key.collect()).or_default(), &counts);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        match self.json {
            true => self.write_json(out),
            false => self.write_table(out),
        }
    }
}

impl KeyPart {
    fn label(&self) -> String {
        match self {
            Self::Module(module) => format!("{}  {}", module.2, label(&module.0, &module.1)),
            Self::Function(symbol) => names::printable(&names::function(symbol)),
            Self::Pass(name) => names::printable(name),
        }
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::Module(module) => {
                let (name, stage, id) = &**module;
                vec![
                    ("module", json!(name)),
                    ("stage", json!(stage)),
                    ("module_id", json!(id)),
                ]
            }
            Self::Function(symbol) => {
                vec![
                    ("function", json!(symbol)),
                    ("demangled", json!(names::function(symbol))),
                ]
            }
            Self::Pass(name) => vec![("pass", json!(name))],
        }
    }
}

pub(super) fn label(name: &str, stage: &str) -> String {
    names::printable(&(name.to_owned() + &names::stage_suffix(stage)))
}

fn headings() -> impl Iterator<Item = &'static str> {
    ["actions"].into_iter().chain(RESULTS.map(|(_, word)| word))
}

fn with_total(counts: &Counts) -> impl Iterator<Item = u64> {
    [counts.iter().sum()].into_iter().chain(*counts)
}

fn add(total: &mut Counts, counts: &Counts) {
    for (total, count) in total.iter_mut().zip(counts) {
        *total += count;
    }
}
