//! Finds the rules that match an action without trying them all.
//!
//! The search writes one rule for each (unit, pass) of a module, so there can be 100,000. Each rule
//! is filed under a hash of the fields that it gives exactly. An action is then looked up once for
//! each *shape*, the set of such fields, that occurs: a plan rarely has more than three.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Pattern, Rule};
use crate::{Pass, Unit};

/// A function, a unit, a pass and an instance, each where it is known exactly.
#[derive(Clone, Copy)]
struct Key<'a> {
    names: [Option<&'a str>; 3],
    instance: Option<u32>,
}

type ExactFields = [bool; 4];

impl<'a> Key<'a> {
    fn of(rule: &'a Rule) -> Self {
        let exact = |pattern: &'a Option<Pattern>| {
            let pattern = pattern.as_ref()?;
            pattern.is_exact().then(|| pattern.text())
        };
        let single = rule.instances.as_ref().filter(|r| r.start() == r.end());
        Self {
            names: [&rule.function, &rule.unit, &rule.pass].map(exact),
            instance: single.map(|range| *range.start()),
        }
    }

    fn shape(&self) -> ExactFields {
        let [function, unit, pass] = self.names.map(|name| name.is_some());
        [function, unit, pass, self.instance.is_some()]
    }

    /// Hashes the fields in `shape`. A collision only costs time: candidates are matched in full.
    fn hash(&self, shape: ExactFields) -> u64 {
        let seed = self.instance.filter(|_| shape[3]).map_or(0, u64::from);
        (self.names.iter().zip(shape))
            .filter_map(|(name, wanted)| name.filter(|_| wanted))
            .fold(seed, |seed, name| xxh3_64_with_seed(name.as_bytes(), seed))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct RuleIndex {
    rules: Vec<Rule>,
    shapes: Vec<ExactFields>,
    /// Positions in `rules`, ascending.
    buckets: HashMap<u64, Vec<usize>>,
}

impl RuleIndex {
    pub(super) fn new(rules: Vec<Rule>) -> Self {
        let mut shapes = Vec::new();
        let mut buckets = HashMap::<u64, Vec<usize>>::with_capacity(rules.len());
        for (position, rule) in rules.iter().enumerate() {
            let key = Key::of(rule);
            let shape = key.shape();
            if !shapes.contains(&shape) {
                shapes.push(shape);
            }
            buckets.entry(key.hash(shape)).or_default().push(position);
        }
        Self {
            rules,
            shapes,
            buckets,
        }
    }

    pub(super) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The last rule that decides an action.
    pub(super) fn deciding(&self, pass: &Pass, unit: &Unit, instance: u32) -> Option<&Rule> {
        let decides = |&&position: &&usize| {
            let rule = &self.rules[position];
            rule.transformations.is_none() && rule.matches_action(pass, unit, instance)
        };
        self.candidates(pass, unit, instance)
            .filter_map(|bucket| bucket.iter().rev().find(decides))
            .max()
            .map(|&position| &self.rules[position])
    }

    /// Every rule that matches an action, in order.
    pub(super) fn matching(&self, pass: &Pass, unit: &Unit, instance: u32) -> Vec<&Rule> {
        let mut positions: Vec<_> = self.candidates(pass, unit, instance).flatten().collect();
        positions.sort_unstable();
        positions
            .into_iter()
            .map(|&position| &self.rules[position])
            .filter(|rule| rule.matches_action(pass, unit, instance))
            .collect()
    }

    fn candidates<'a>(
        &'a self,
        pass: &'a Pass,
        unit: &'a Unit,
        instance: u32,
    ) -> impl Iterator<Item = &'a Vec<usize>> {
        self.shapes.iter().flat_map(move |&shape| {
            let alias = (shape[2] && !pass.alias.is_empty()).then_some(&pass.alias);
            [&pass.name]
                .into_iter()
                .chain(alias)
                .filter_map(move |pass| {
                    let key = Key {
                        names: [unit.function.as_deref(), Some(&unit.name), Some(pass)],
                        instance: Some(instance),
                    };
                    self.buckets.get(&key.hash(shape))
                })
        })
    }
}
