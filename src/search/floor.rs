//! Finds a floor for a build that fails with everything off, but may not fail for that reason.
//!
//! Unoptimised code overflows the stack in deep tail recursion, and is slow. That looks just like
//! a miscompile that ends in a signal or a hang.

use shmbisect_client::{
    ModuleInfo, Unit,
    plan::{Decision, Pattern, Plan, Rule},
};

use super::{
    ModuleSummary, Result, Search, Task, Verdict,
    shrink::shrink,
    steps::{home, home_rule},
};

/// The passes that turn a tail call into a jump. Before LLVM 22, a selector goes by its title.
const TAIL_CALL_PASSES: &[&str] = &[
    "sroa",
    "simplifycfg",
    "tailcallelim",
    "*-isel",
    "*DAG->DAG*",
];

/// Into how many parts the modules are split, in turn, to find a part without the culprit.
const SPLITS: [usize; 4] = [1, 2, 4, 8];

impl Search<'_> {
    /// A good floor, on which as few functions as possible are optimised.
    pub(super) fn find_floor(&mut self, modules: &[ModuleSummary]) -> Result<Option<Plan>> {
        self.judge
            .begin(Task::Floor, 2 * SPLITS.iter().sum::<usize>() as u32);
        let modules: Vec<_> = modules.iter().map(|module| &module.info).collect();
        for passes in [TAIL_CALL_PASSES, &["*"]] {
            for split in SPLITS {
                for part in modules.chunks(modules.len().div_ceil(split).max(1)) {
                    if self
                        .judge
                        .is(Verdict::Good, &self.running(passes, whole(part)))?
                    {
                        return self.lower_floor(passes, part).map(Some);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Leaves `passes` on only where the test needs them.
    fn lower_floor(&mut self, passes: &[&str], modules: &[&ModuleInfo]) -> Result<Plan> {
        let plan = |search: &Self, some: &[_]| search.running(passes, whole(some));
        let modules = shrink(modules, |_| 1, self.gives(Verdict::Good, plan))?;
        let plan = plan(self, &modules);
        self.judge.verdict(&plan)?;
        let mut functions = Vec::new();
        for module in modules {
            self.note_needy(module);
            let steps = self.steps(&plan, module.id)?;
            let mut units: Vec<&Unit> = steps.record.units.iter().collect();
            units.sort_by_key(|unit| home(unit));
            units.dedup_by_key(|unit| home(unit));
            functions.extend(
                units
                    .into_iter()
                    .map(|unit| home_rule(Decision::Run, module, unit)),
            );
        }
        let plan = |search: &Self, some: &[_]| search.running(passes, some.to_vec());
        let functions = shrink(&functions, |_| 1, self.gives(Verdict::Good, plan))?;
        Ok(Plan {
            rules: self.allow_passes(passes, functions),
            ..self.pins.nothing()
        })
    }

    fn running(&self, passes: &[&str], places: Vec<Rule>) -> Plan {
        self.plan(&self.allow_passes(passes, places))
    }

    /// The rules that run `passes` in each of `places`.
    fn allow_passes(&self, passes: &[&str], places: Vec<Rule>) -> Vec<Rule> {
        let rules = places.iter().flat_map(|place| {
            passes.iter().map(|pass| Rule {
                pass: Some(Pattern::glob(pass)),
                ..place.clone()
            })
        });
        rules.flat_map(|rule| self.pins.allow(rule)).collect()
    }
}

fn whole(modules: &[&ModuleInfo]) -> Vec<Rule> {
    modules
        .iter()
        .map(|module| Rule::module(Decision::Run, module.id))
        .collect()
}
