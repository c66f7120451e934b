//! Copying a compilation out, while its writers may be running, stopped or dead.

use std::collections::HashMap;

use crate::{
    Compilation, Fault, Memory, NO_UNIT, Name, Result, State,
    compilation::{keys, runs},
    names,
};

/// A copy of a compilation. Every handle in its actions has a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// What it was registered with.
    pub about: Vec<u8>,
    /// Whether it was closed. If so, no action is missing.
    pub closed: bool,
    /// The passes, by handle.
    pub passes: HashMap<u32, Name<Vec<u8>>>,
    /// The units, by handle.
    pub units: HashMap<u32, Name<Vec<u8>>>,
    /// The actions, in order.
    pub actions: Vec<Logged>,
}

/// One action of a [`Snapshot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Logged {
    /// The handle of its pass.
    pub pass: u32,
    /// The handle of its unit, or [`NO_UNIT`].
    pub unit: u32,
    /// Its instance.
    pub instance: u32,
    /// What became of it.
    pub state: State,
    /// The number that was attached to it, or zero.
    pub note: u32,
}

impl Compilation {
    /// Copies out all that has been published, and checks that its parts agree.
    pub fn snapshot<M: Memory>(self, memory: &M) -> Result<Snapshot> {
        // This is the reverse of the order of writing, so that whatever one part refers to is
        // there when the next is read.
        let closed = self.is_closed(memory)?;
        let notes: HashMap<_, _> = self.notes(memory)?.into_iter().collect();
        let entries = self.entries().entries(memory)?;

        // The pass, unit and count of each counter.
        let mut counters = HashMap::new();
        let mut units = HashMap::new();
        self.units::<M>().for_each(memory, |unit| {
            units.insert(unit.value, names::read_checked(memory, unit)?);
            keys::<M>(unit.value).for_each(memory, |key| {
                counters.insert(key.at, (key.tag, unit.value, key.value));
                Ok(())
            })
        })?;
        let mut passes = HashMap::new();
        let mut runs_left = HashMap::new();
        self.passes::<M>().for_each(memory, |pass| {
            passes.insert(pass.value, names::read_checked(memory, pass)?);
            let (at, count) = runs(memory, pass.value)?;
            counters.insert(at, (pass.value, NO_UNIT, count));
            runs_left.insert(pass.value, count);
            Ok(())
        })?;

        let mut actions = Vec::with_capacity(entries.len());
        for (at, entry) in entries {
            let &(pass, unit, count) = counters
                .get(&(entry.counter as usize))
                .ok_or(Fault::Damaged)?;
            let left = runs_left.get_mut(&pass).ok_or(Fault::Damaged)?;
            if entry.instance > count || *left == 0 {
                return Err(Fault::Damaged);
            }
            *left -= 1;
            let note = notes.get(&(at as u32)).copied().unwrap_or(0);
            actions.push(Logged {
                pass,
                unit,
                instance: entry.instance,
                state: entry.state,
                note,
            });
        }
        let about = self.about::<M>().read(memory)?;
        Ok(Snapshot {
            about,
            closed,
            passes,
            units,
            actions,
        })
    }
}
