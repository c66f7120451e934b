//! What one compilation of a module did, copied out of the region.

use std::collections::BTreeMap;

use crate::{Action, ModuleInfo, Pass, Unit};

/// What became of an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Outcome {
    /// The plan said no.
    Skipped,
    /// It was allowed, and the client did not say how it ended: it may have changed something,
    /// or have been running when the compiler died.
    Started,
    /// It ran, and changed nothing.
    Unchanged,
    /// It ran, and changed something.
    Changed,
}

impl Outcome {
    /// Whether the action may have changed the code, so that the search must consider it.
    pub fn may_have_changed(self) -> bool {
        matches!(self, Self::Started | Self::Changed)
    }
}

/// One action of a [`Record`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Entry {
    /// An index into [`Record::passes`].
    pub pass: u32,
    /// An index into [`Record::units`].
    pub unit: u32,
    /// See [`Action::instance`].
    pub instance: u32,
    /// What became of it.
    pub outcome: Outcome,
    /// How many transformations its debug counter saw. Zero where it has none.
    pub transformations: u32,
}

/// The actions of one compilation of a module, in the order they were asked about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Record {
    /// The module.
    pub module: ModuleInfo,
    /// The digest of the part of the plan that the module obeyed.
    pub plan_digest: u64,
    /// Whether the client closed the module. If not, it died or still runs.
    pub closed: bool,
    /// The passes that entries refer to.
    pub passes: Vec<Pass>,
    /// The units that entries refer to.
    pub units: Vec<Unit>,
    /// The actions.
    pub entries: Vec<Entry>,
}

impl Record {
    /// Adds the actions of a `later` process that compiled another part of the same module.
    pub fn append(&mut self, later: Self) {
        let passes = merge(&mut self.passes, later.passes);
        let units = merge(&mut self.units, later.units);
        self.closed &= later.closed;
        self.entries.extend(later.entries.iter().map(|entry| Entry {
            pass: passes[entry.pass as usize],
            unit: units[entry.unit as usize],
            ..*entry
        }));
    }

    /// The pass of one of this record's entries.
    pub fn pass(&self, entry: &Entry) -> &Pass {
        &self.passes[entry.pass as usize]
    }

    /// The unit of one of this record's entries.
    pub fn unit(&self, entry: &Entry) -> &Unit {
        &self.units[entry.unit as usize]
    }

    /// One of this record's entries, with its names.
    pub fn action(&self, entry: &Entry) -> Action {
        Action {
            pass: self.pass(entry).clone(),
            unit: self.unit(entry).clone(),
            instance: entry.instance,
        }
    }
}

/// Adds the items that `list` lacks, and gives each item's index in it.
fn merge<T: Ord + Clone>(list: &mut Vec<T>, items: Vec<T>) -> Vec<u32> {
    let known = BTreeMap::from_iter(list.iter().cloned().zip(0..));
    let index = |item| {
        known.get(&item).copied().unwrap_or_else(|| {
            list.push(item);
            list.len() as u32 - 1
        })
    };
    items.into_iter().map(index).collect()
}
