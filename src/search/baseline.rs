//! Finds a baseline for a build that fails with everything off, but may not fail for that reason.
//!
//! Unoptimised code overflows the stack in deep tail recursion, and is slow. That looks just like
//! a miscompile that ends in a signal or a hang, or in the exit status that a test runner makes of them.

use shmbisect_client::{
    ModuleInfo, Unit,
    plan::{Decision, Pattern, Plan, Rule},
};

use super::{
    ModuleSummary, Result, Search, Task, Verdict,
    boundary::probes,
    shrink::shrink,
    steps::{Steps, function_of, function_rule},
};
use crate::model::FailureKind;

/// The passes that turn a tail call into a jump. Before LLVM 22, a selector goes by its title.
const TAIL_CALL_PASSES: &[&str] = &[
    "sroa",
    "simplifycfg",
    "tailcallelim",
    "*-isel",
    "*DAG->DAG*",
];

/// Splitting by function compiles every module again in each trial, so it is only tried in a build
/// with at most this many actions.
const MOST_ACTIONS_TO_SPLIT: u64 = 250_000;

/// The rule for one function, and the function's module.
type FunctionRule = (ModuleInfo, Rule);

impl Search<'_> {
    /// Whether the symptom could come from unoptimised code that runs out of stack or time.
    ///
    /// ctest, cargo and make turn that into an exit status, so only a compile error rules it out.
    /// With a flaky test each try takes dozens of runs, and an exit status is too weak a hint.
    pub(super) fn may_need_optimisation(&self) -> bool {
        self.judge.symptom().is_some_and(|symptom| {
            symptom.way != FailureKind::Exit
                || (symptom.modules.is_empty() && self.judge.flakiness().is_none())
        })
    }

    /// A good baseline, on which as few functions as possible are optimised. It must optimise the
    /// code that needs it and leave out the culprit, and neither is known.
    pub(super) fn find_baseline(&mut self, summaries: &[ModuleSummary]) -> Result<Option<Plan>> {
        let modules: Vec<_> = summaries.iter().map(|module| &module.info).collect();
        self.judge.begin_open_ended(Task::Baseline);
        for passes in [TAIL_CALL_PASSES, &["*"]] {
            for part in [modules.clone()].into_iter().chain(halves(&modules)) {
                let plan = self.running(passes, whole(&part));
                if self.judge.is(Verdict::Good, &plan)? {
                    return self.fewest_modules(passes, &part).map(Some);
                }
            }
        }

        // The culprit may be one of the tail-call passes, in the module that needs them.
        let actions = summaries.iter().map(|module| u64::from(module.actions));
        if actions.sum::<u64>() > MOST_ACTIONS_TO_SPLIT {
            return Ok(None);
        }
        let records = self.holders(|_| true)?;
        let all = Vec::from_iter(records.iter().flat_map(functions));
        self.judge.begin_open_ended(Task::Baseline);
        for part in halves(&all) {
            let plan = self.running(TAIL_CALL_PASSES, rules(&part));
            if self.judge.is(Verdict::Good, &plan)? {
                return self.fewest_functions(TAIL_CALL_PASSES, &part).map(Some);
            }
        }
        Ok(None)
    }

    /// Leaves `passes` on only where the test needs them: first by module, then by function.
    fn fewest_modules(&mut self, passes: &[&str], modules: &[&ModuleInfo]) -> Result<Plan> {
        let plan = |search: &Self, some: &[_]| search.running(passes, whole(some));
        let modules = shrink(modules, |_| 1, self.gives(Verdict::Good, plan))?;
        let plan = plan(self, &modules);
        self.judge.verdict(&plan)?;
        let mut all = Vec::new();
        for module in modules {
            all.extend(functions(&self.steps(&plan, module.id)?));
        }
        self.fewest_functions(passes, &all)
    }

    fn fewest_functions(&mut self, passes: &[&str], functions: &[FunctionRule]) -> Result<Plan> {
        let plan = |search: &Self, some: &[_]| search.running(passes, rules(some));
        let functions = shrink(functions, |_| 1, self.gives(Verdict::Good, plan))?;
        for (module, _) in &functions {
            self.keep_optimised(module);
        }
        let mut baseline = self.pins.nothing();
        (baseline.rules).extend(self.allow_passes(passes, rules(&functions)));
        Ok(baseline)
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

/// Each function of a module, and each unit that is in none.
fn functions(steps: &Steps) -> Vec<FunctionRule> {
    let mut units: Vec<&Unit> = steps.record.units.iter().collect();
    units.sort_by_key(|unit| function_of(unit));
    units.dedup_by_key(|unit| function_of(unit));
    let module = steps.module();
    let function = |unit| (module.clone(), function_rule(Decision::Run, module, unit));
    units.into_iter().map(function).collect()
}

fn rules(functions: &[FunctionRule]) -> Vec<Rule> {
    functions.iter().map(|(_, rule)| rule.clone()).collect()
}

/// The items split in two by each bit of their index. For any two items, some half has the first
/// and lacks the second, since their indices differ in a bit.
fn halves<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    let bits = (0..probes(items.len())).rev();
    bits.flat_map(|bit| [(bit, 0), (bit, 1)])
        .map(|(bit, value)| {
            let chosen = (items.iter().enumerate()).filter(|(index, _)| index >> bit & 1 == value);
            chosen.map(|(_, item)| item.clone()).collect()
        })
}
