//! Searches rustc's MIR passes, once a failure has stayed with all of LLVM's off.
//!
//! They are not off from the start, since that changes each crate's metadata. Nothing that was built
//! before the search could then be used, and a change to one crate would rebuild all above it.

use shmbisect_client::plan::{Decision, Rule};

use super::{Result, Search, Task, Verdict, boundary::probes, bug::Bug};

impl Search<'_> {
    /// The bug among the MIR passes, if skipping them too is a cure. The baseline then skips them.
    pub(super) fn search_mir(&mut self) -> Result<Option<Bug>> {
        let mut crates = self.judge.runner.mir_modules();
        crates.retain(|module| self.pins.only.covers(&module.name));
        if crates.is_empty() {
            return Ok(None);
        }
        // Their order may change as more jobs run, and a replay must ask for the same plans.
        crates.sort_by_key(|module| module.id);
        let skips = crates.iter().map(|it| Rule::module(Decision::Skip, it.id));
        let without_llvm = self.baseline.clone();
        self.baseline.rules.extend(skips);

        self.judge.begin(Task::Modules, probes(crates.len()) + 2);
        let off = self.plan(&[]);
        if self.judge.is(Verdict::Good, &off)? {
            let mut modules = self.modules(&self.judge.trial(&off))?;
            modules.retain(|module| crates.contains(&module.info));
            for module in &mut modules {
                module.weight = u64::from(module.actions) + 1;
            }
            if let Some(bug) = self.search_above_baseline(&modules)? {
                return Ok(Some(bug));
            }
        }
        self.baseline = without_llvm;
        Ok(None)
    }
}
