//! Copying a compilation out, while its writers may be running, stopped or dead.

use foldhash::HashMap;

use crate::{
    Compilation, Fault, Memory, NO_UNIT, Name, Result, State, compilation::PassState, keys::Keys,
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

        // The pass's ordinal, the unit and the count of each counter.
        let mut counters = HashMap::default();
        let mut units = HashMap::default();
        self.units::<M>().for_each(memory, |unit| {
            units.insert(unit.value, names::read_checked(memory, unit)?);
            Keys::of::<M>(unit.value).for_each(memory, |counter, ordinal, count| {
                counters.insert(counter, (ordinal, unit.value, count));
            })
        })?;
        // The handle of each ordinal, and the runs of that pass that no entry has accounted for.
        let mut ordinals = HashMap::default();
        let mut passes = HashMap::default();
        self.passes::<M>().for_each(memory, |pass| {
            passes.insert(pass.value, names::read_checked(memory, pass)?);
            let state = PassState::of(memory, pass.value)?;
            let (ordinal, runs) = (state.ordinal(), state.runs());
            counters.insert(
                PassState::<M>::counter(pass.value),
                (ordinal, NO_UNIT, runs),
            );
            match ordinals.insert(ordinal, (pass.value, runs)) {
                None => Ok(()),
                Some(_) => Err(Fault::Damaged),
            }
        })?;

        let mut actions = Vec::with_capacity(entries.len());
        for (at, entry) in entries {
            let &(ordinal, unit, count) = counters.get(&entry.counter).ok_or(Fault::Damaged)?;
            let &mut (pass, ref mut runs) = ordinals.get_mut(&ordinal).ok_or(Fault::Damaged)?;
            *runs = runs.checked_sub(1).ok_or(Fault::Damaged)?;
            if entry.instance > count {
                return Err(Fault::Damaged);
            }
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
