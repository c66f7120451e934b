//! Turning a region's compilations into records.

use std::collections::{BTreeMap, hash_map};

use foldhash::HashMap;
use shmbisect_layout::{Compilation, Fault, Result, State};

use super::{codec, mapping::Mapping};
use crate::{Entry, Outcome, Problem, Record, keys};

pub fn copy(mapping: &Mapping, compilations: &[Compilation]) -> Result<Vec<Record>, Problem> {
    let mut records = Vec::new();
    let mut keys_by_job = BTreeMap::<_, Vec<_>>::new();
    for &compilation in compilations {
        let record = record(mapping, compilation)?;
        if keys::is_module(&record.module) {
            keys_by_job
                .entry(record.module.job)
                .or_default()
                .push(record);
        } else {
            records.push(record);
        }
    }
    records.extend(keys_by_job.into_values().map(keys::merge));
    records.sort_by_key(|record| record.module.job);
    Ok(records)
}

fn record(mapping: &Mapping, compilation: Compilation) -> Result<Record> {
    let snapshot = compilation.snapshot(mapping)?;
    let (module, plan_digest) = codec::read_about(&snapshot.about).ok_or(Fault::Damaged)?;
    let (mut passes, mut units) = (Numbering::default(), Numbering::default());
    let mut entries = Vec::with_capacity(snapshot.actions.len());
    for action in snapshot.actions {
        entries.push(Entry {
            pass: passes.index(action.pass),
            unit: units.index(action.unit),
            instance: action.instance,
            outcome: match action.state {
                State::Skipped => Outcome::Skipped,
                State::Started => Outcome::Started,
                State::Unchanged => Outcome::Unchanged,
                State::Changed => Outcome::Changed,
            },
            transformations: action.note,
        });
    }
    Ok(Record {
        module,
        plan_digest,
        closed: snapshot.closed,
        passes: passes.names(|pass| codec::read_pass(mapping, pass))?,
        units: units.names(|unit| codec::read_unit(mapping, unit))?,
        entries,
    })
}

/// Numbers handles in order of first use, so that equal compilations give equal records.
#[derive(Default)]
struct Numbering {
    indices: HashMap<u32, u32>,
    handles: Vec<u32>,
}

impl Numbering {
    fn index(&mut self, handle: u32) -> u32 {
        match self.indices.entry(handle) {
            hash_map::Entry::Occupied(known) => *known.get(),
            hash_map::Entry::Vacant(new) => {
                self.handles.push(handle);
                *new.insert(self.handles.len() as u32 - 1)
            }
        }
    }

    fn names<T>(self, read: impl Fn(u32) -> Result<T>) -> Result<Vec<T>> {
        self.handles.into_iter().map(read).collect()
    }
}
