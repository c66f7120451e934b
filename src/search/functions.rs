//! Finds the one function that fails, so that later compiles of a large module are cheap.

use std::collections::{BTreeMap, HashSet};

use shmbisect_client::{
    Unit,
    plan::{Decision, Rule},
};

use super::{
    Result, Search, Task, Verdict,
    boundary::probes,
    convict::Scene,
    shrink::single_out,
    steps::{home_rule, weight},
};

/// From this many actions on, optimising a module takes a second or more. Below it, the trials
/// that a wrong hope wastes would cost more than the cheaper compiles save.
pub(super) const LARGE_MODULE: usize = 20_000;

impl Search<'_> {
    /// The scene with all but one function off, if the module is large and that still fails.
    pub(super) fn find_function(&mut self, scene: &Scene) -> Result<Option<Scene>> {
        let record = &scene.steps.record;
        if scene.steps.entries.len() < LARGE_MODULE {
            return Ok(None);
        }
        let mut functions = BTreeMap::<&str, (&Unit, u64)>::new();
        let (mut shared, mut seen) = (Vec::new(), HashSet::new());
        for entry in &scene.steps.entries {
            let unit = record.unit(entry);
            match &unit.function {
                Some(name) => functions.entry(name).or_insert((unit, 0)).1 += weight(entry),
                None if seen.insert(entry.unit) => shared.push(unit),
                None => {}
            }
        }
        let functions: Vec<_> = functions.into_values().collect();
        self.judge
            .begin(Task::Functions, probes(functions.len()) + 1);

        let only = |search: &Self, some: &[(&Unit, u64)]| -> Vec<Rule> {
            let units = shared.iter().chain(some.iter().map(|(unit, _)| unit));
            let rules = units.map(|unit| home_rule(Decision::Run, &record.module, unit));
            rules.flat_map(|rule| search.pins.allow(rule)).collect()
        };
        let found = single_out(
            &functions,
            |function| function.1,
            |some| {
                let plan = self.plan(&[&scene.context[..], &only(self, some)].concat());
                self.judge.is(Verdict::Bad, &plan)
            },
        )?;
        let narrowed = |function| {
            self.scene(
                scene.context.clone(),
                only(self, &[function]),
                record.module.id,
            )
        };
        found.map(narrowed).transpose()
    }
}
