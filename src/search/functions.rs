//! Finds the few functions that fail, so that later compiles of a large module are cheap.

use std::collections::{BTreeMap, HashSet};

use shmbisect_client::{
    Kind, MODULE_UNIT, Unit,
    plan::{Decision, Pattern, Rule},
};

use super::{
    Result, Search, Task, Verdict, boundary::probes, confirm::FailingBuild, likelihood::weights,
    shrink::narrow, steps::function_rule,
};
use crate::model::Control;

/// Below this many actions, optimising a module takes little longer than starting the compiler.
pub(super) const LARGE_MODULE: usize = 2_000;

impl Search<'_> {
    /// The failing build with most functions off, if the module is large and that still fails.
    ///
    /// The back end and the module passes are most of what such a compile costs, so they are
    /// first tried off. That is done only if the module fails `alone`: with several modules, the
    /// back end's actions are needed to tell which copies of a function each emits.
    pub(super) fn find_function(
        &mut self,
        failing: &FailingBuild,
        alone: bool,
    ) -> Result<Option<FailingBuild>> {
        let (record, entries) = (&failing.steps.record, &failing.steps.entries);
        // Stock flags take several compiles to optimise only some functions, if they can at all.
        let has_plugin = self.judge.runner.control(&record.module) == Control::Plugin;
        if entries.len() < LARGE_MODULE || !has_plugin || self.compiler_died(&failing.steps) {
            return Ok(None);
        }
        let on = if alone && entries.iter().any(|entry| record.pass(entry).is_back_end()) {
            self.narrow_cheaply(failing)?
        } else {
            self.narrow_functions(failing, &[])?
        };
        on.map(|on| self.failing_build(failing.context.clone(), on, record.module.id))
            .transpose()
    }

    /// Narrows with the back end and the module passes off, then with whichever the failure needs.
    fn narrow_cheaply(&mut self, failing: &FailingBuild) -> Result<Option<Vec<Rule>>> {
        let skip = Rule::module(Decision::Skip, failing.steps.module().id);
        let no_back_end = Rule {
            kind: Some(Kind::Codegen),
            ..skip.clone()
        };
        let no_module_passes = Rule {
            unit: Some(Pattern::exact(MODULE_UNIT)),
            ..skip
        };
        if let Some(on) =
            self.narrow_functions(failing, &[no_back_end.clone(), no_module_passes])?
        {
            return Ok(Some(on));
        }
        let off = [no_back_end];
        let all_but_back_end = [&failing.on[..], &off].concat();
        if self.judge_side(failing, &all_but_back_end)? != Verdict::Bad {
            return self.narrow_functions(failing, &[]);
        }
        Ok(self
            .narrow_functions(failing, &off)?
            .or(Some(all_but_back_end)))
    }

    /// The rules for the fewest functions that were seen to fail, each time less what `off` skips.
    fn narrow_functions(
        &mut self,
        failing: &FailingBuild,
        off: &[Rule],
    ) -> Result<Option<Vec<Rule>>> {
        let record = &failing.steps.record;
        let mut functions = BTreeMap::<&str, (&Unit, u64)>::new();
        let (mut shared, mut seen) = (Vec::new(), HashSet::new());
        let hints = self.judge.runner.hints();
        for (entry, weight) in failing
            .steps
            .entries
            .iter()
            .zip(weights(&failing.steps, &hints))
        {
            let unit = record.unit(entry);
            match &unit.function {
                _ if off
                    .iter()
                    .any(|rule| rule.matches_action(record.pass(entry), unit, entry.instance)) => {}
                Some(name) => functions.entry(name).or_insert((unit, 0)).1 += weight,
                None if seen.insert(entry.unit) => shared.push(unit),
                None => {}
            }
        }
        let mut functions: Vec<_> = functions.into_values().collect();
        if !hints.ran.is_empty() {
            functions.sort_by_key(|&(_, weight)| std::cmp::Reverse(weight));
        }
        self.judge
            .begin(Task::Functions, probes(functions.len()) + 1);

        let only = |search: &Self, some: &[(&Unit, u64)]| -> Vec<Rule> {
            let units = shared.iter().chain(some.iter().map(|(unit, _)| unit));
            let rules = units.map(|unit| function_rule(Decision::Run, &record.module, unit));
            let rules = rules.flat_map(|rule| search.pins.allow(rule));
            rules.chain(off.iter().cloned()).collect()
        };
        let plan = |search: &Self, some: &[_]| search.side(failing, &only(search, some));
        let fails = self.gives(Verdict::Bad, plan);
        let found = narrow(&functions, |function| function.1, fails)?;
        Ok(found.map(|some| only(self, some)))
    }
}
