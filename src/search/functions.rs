//! Finds the few functions that fail, so that later compiles of a large module are cheap.

use std::collections::{BTreeMap, HashSet};

use shmbisect_client::{
    Kind, MODULE_UNIT, Unit,
    plan::{Decision, Pattern, Rule},
};

use super::{
    Result, Search, Task, Verdict,
    boundary::probes,
    convict::Scene,
    shrink::narrow,
    steps::{home_rule, weight},
};

/// Below this many actions, optimising a module takes little longer than starting the compiler.
pub(super) const LARGE_MODULE: usize = 2_000;

impl Search<'_> {
    /// The scene with most functions off, if the module is large and that still fails.
    ///
    /// The back end and the module passes are most of what such a compile costs, so it first hopes
    /// to do without them. Not so unless the module fails `alone`: between several, the back end's
    /// actions tell which copies of a function each emits.
    pub(super) fn find_function(&mut self, scene: &Scene, alone: bool) -> Result<Option<Scene>> {
        let (record, entries) = (&scene.steps.record, &scene.steps.entries);
        if entries.len() < LARGE_MODULE || self.compiler_died(scene) {
            return Ok(None);
        }
        let on = if alone && entries.iter().any(|entry| record.pass(entry).is_back_end()) {
            self.narrow_cheaply(scene)?
        } else {
            self.narrow_functions(scene, &[])?
        };
        on.map(|on| self.scene(scene.context.clone(), on, record.module.id))
            .transpose()
    }

    /// Narrows with the back end and the module passes off, then with whichever the failure needs.
    fn narrow_cheaply(&mut self, scene: &Scene) -> Result<Option<Vec<Rule>>> {
        let skip = Rule::module(Decision::Skip, scene.steps.module().id);
        let no_back_end = Rule {
            kind: Some(Kind::Codegen),
            ..skip.clone()
        };
        let no_module_passes = Rule {
            unit: Some(Pattern::exact(MODULE_UNIT)),
            ..skip
        };
        if let Some(on) = self.narrow_functions(scene, &[no_back_end.clone(), no_module_passes])? {
            return Ok(Some(on));
        }
        let off = [no_back_end];
        let all_but_back_end = [&scene.on[..], &off].concat();
        if self.judge_side(scene, &all_but_back_end)? != Verdict::Bad {
            return self.narrow_functions(scene, &[]);
        }
        Ok(self
            .narrow_functions(scene, &off)?
            .or(Some(all_but_back_end)))
    }

    /// The rules for the fewest functions that were seen to fail, each time less what `off` skips.
    fn narrow_functions(&mut self, scene: &Scene, off: &[Rule]) -> Result<Option<Vec<Rule>>> {
        let record = &scene.steps.record;
        let mut functions = BTreeMap::<&str, (&Unit, u64)>::new();
        let (mut shared, mut seen) = (Vec::new(), HashSet::new());
        for entry in &scene.steps.entries {
            let unit = record.unit(entry);
            match &unit.function {
                _ if off
                    .iter()
                    .any(|rule| rule.matches_action(record.pass(entry), unit, entry.instance)) => {}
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
            let rules = rules.flat_map(|rule| search.pins.allow(rule));
            rules.chain(off.iter().cloned()).collect()
        };
        let plan = |search: &Self, some: &[_]| search.side(scene, &only(search, some));
        let fails = self.gives(Verdict::Bad, plan);
        let found = narrow(&functions, |function| function.1, fails)?;
        Ok(found.map(|some| only(self, some)))
    }
}
