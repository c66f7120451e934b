//! Decides most actions from two bit masks, one for the pass and one for the unit, so that a client
//! compares each name with the rules once, and not once for each action.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::{Decision, Pattern, Rule};
use crate::{Pass, Unit};

/// Has a bit for each class that a pass or a unit matches.
pub(crate) type Mask = u32;

/// In both masks of an action, this bit says that it must be decided by its names.
const BY_NAME: Mask = 1 << (Mask::BITS - 1);

/// Rules in a row that differ only in the units that they name, as a search of functions writes.
#[derive(Debug)]
struct Class {
    /// The first of them.
    rule: Rule,
    instances: RangeInclusive<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Sieve {
    /// Empty if there are more than a mask has bits for. Any unit that a rule names is then decided
    /// by name.
    classes: Vec<Class>,
    /// What every pass matches.
    any_pass: Mask,
    /// The classes of the rules that name just one function, or just one unit.
    functions: HashMap<String, Mask>,
    units: HashMap<String, Mask>,
    others: Vec<(Rule, Mask)>,
}

impl Sieve {
    pub(super) fn new(rules: &[Rule]) -> Self {
        let rules = Vec::from_iter(rules.iter().filter(|it| it.transformations.is_none()));
        let classes = Vec::from_iter(rules.chunk_by(|a, b| {
            (a.decision, a.kind, &a.pass, &a.instances)
                == (b.decision, b.kind, &b.pass, &b.instances)
        }));
        let fits = classes.len() < Mask::BITS as usize;
        let mut sieve = Self {
            any_pass: if fits { 0 } else { BY_NAME },
            ..Self::default()
        };
        for (place, class) in classes.into_iter().enumerate() {
            let bit = if fits { 1 << place } else { BY_NAME };
            class.iter().for_each(|rule| sieve.add_units(rule, bit));
            sieve.classes.extend(fits.then(|| Class {
                rule: class[0].clone(),
                instances: class[0].instances.clone().unwrap_or(0..=u32::MAX),
            }));
        }
        sieve
    }

    fn add_units(&mut self, rule: &Rule, bit: Mask) {
        let (table, name) = match (&rule.function, &rule.unit) {
            (Some(function), None) if function.is_exact() => (&mut self.functions, function),
            (None, Some(unit)) if unit.is_exact() => (&mut self.units, unit),
            _ => return self.others.push((rule.clone(), bit)),
        };
        match table.get_mut(Pattern::text(name)) {
            Some(mask) => *mask |= bit,
            None => drop(table.insert(name.text().to_owned(), bit)),
        }
    }

    /// `None` for a pass that is always decided by name.
    pub(crate) fn pass_mask(&self, pass: &Pass) -> Option<Mask> {
        let classes = self.classes.iter().enumerate();
        let matched = classes.filter(|(_, class)| class.rule.matches_pass(pass));
        let mask = matched.fold(self.any_pass, |mask, (place, _)| mask | 1 << place);
        (!pass.is_back_end()).then_some(mask)
    }

    pub(crate) fn unit_mask(&self, unit: &Unit) -> Mask {
        let function = unit.function.as_ref().and_then(|it| self.functions.get(it));
        let others = self
            .others
            .iter()
            .filter(|(rule, _)| rule.matches_unit(unit));
        let masks = function.into_iter().chain(self.units.get(&unit.name));
        (masks.chain(others.map(|(_, bit)| bit))).fold(0, |all, mask| all | mask)
    }

    /// Decides an action from the bits that its two masks share. `None` if they do not settle it.
    #[inline]
    pub(crate) fn decide(
        &self,
        mut both: Mask,
        instance: u32,
        default: Decision,
    ) -> Option<Decision> {
        while let Some(place) = both.checked_ilog2() {
            let class = self.classes.get(place as usize)?;
            if class.instances.contains(&instance) {
                return Some(class.rule.decision);
            }
            both ^= 1 << place;
        }
        Some(default)
    }
}
