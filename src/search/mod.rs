//! Finds the culprits. It does no I/O, and is deterministic given the [`Runner`]'s answers.
//! `docs/internals/search.md` describes the method.
//!
//! Three primitives know nothing of compilers: `boundary`, `shrink`, and the `judge` that turns
//! runs into verdicts. Each stage is a file that adds methods to `Search`, and `course` puts them
//! in order. A stage keeps nothing between attempts. When a verdict that it used is overturned, it
//! ends with `Stop::Doubt` and is run again, which costs little, since the judge remembers every run.

mod actions;
mod baseline;
mod boundary;
mod bug;
mod conclusion;
mod confirm;
mod copies;
mod course;
mod explain;
mod functions;
mod judge;
mod likelihood;
mod mir;
mod modules;
mod pins;
mod runner;
mod shrink;
#[cfg(test)]
mod simulation;
mod steps;
mod workaround;

use shmbisect_client::{
    Action, ModuleId, ModuleInfo, Unit,
    plan::{Plan, Rule},
};

use crate::model::Only;
pub use conclusion::{
    Conclusion, Culprit, Flakiness, Range, Role, SearchOutcome, Unresolved, UntestableStretch,
    Verified,
};
pub use runner::{Event, Failure, ModuleSummary, Runner, Task, Trial, Verdict};
use {judge::Judge, pins::Pins, steps::Steps};

/// How to search.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Stop at the first confirmed bug, with no transformation, chain or workaround.
    pub quick: bool,
    /// A person gives the verdicts. They are trusted, and no trial is repeated.
    pub by_hand: bool,
    /// The plan of the failing build. What it skips stays skipped in every trial. What its rules
    /// run stays on too, unless it skips by default: then that is what is searched.
    pub pins: Plan,
    /// The modules that are searched. The others stay as `pins` has them.
    pub only: Only,
}

impl Options {
    /// The plan under which all that is searched is off.
    pub fn nothing(&self) -> Plan {
        let pins = Pins::new(self);
        pins.over(&pins.nothing(), &[])
    }
}

/// Searches for the actions that make the build fail. Its only errors are the runner's.
pub fn search(runner: &mut impl Runner, options: &Options) -> anyhow::Result<Conclusion> {
    let pins = Pins::new(options);
    let mut search = Search {
        judge: Judge::new(runner, options.by_hand),
        baseline: pins.nothing(),
        pins,
        conclusion: Conclusion::default(),
        announced: Vec::new(),
    };
    let mut result = search.run(options.quick);
    if let Err(Stop::ShortcutsOff) = result {
        search.pins = Pins::new(options);
        search.conclusion = Conclusion::default();
        result = search.run(options.quick);
    }
    search.conclusion.outcome = match result {
        Ok(outcome) => outcome,
        Err(Stop::Runner(error)) => return Err(error),
        Err(Stop::Doubt | Stop::Noise | Stop::ShortcutsOff) => SearchOutcome::Inconclusive,
        Err(Stop::BaselineFails) => SearchOutcome::FailsUnoptimised,
        Err(Stop::Undecided(range)) => {
            search.leave_undecided(range);
            SearchOutcome::Inconclusive
        }
    };
    search.conclusion.flakiness = search.judge.flakiness();
    search.conclusion.untestable = search.judge.given_up();
    search.conclusion.contradicted_shortcut = search.judge.contradicted_shortcut();
    Ok(search.conclusion)
}

/// Why a stage ended without its answer.
#[derive(Debug)]
enum Stop {
    /// The runner failed.
    Runner(anyhow::Error),
    /// A verdict that the stage relied on was overturned.
    Doubt,
    /// The test is too flaky to tell good builds from bad ones.
    Noise,
    /// The build fails with everything under suspicion off.
    BaselineFails,
    /// Untestable trials hide the culprit. The range is empty if nothing was narrowed down.
    Undecided(Range),
    /// A shortcut proved unfaithful, so the whole search starts again without any.
    ShortcutsOff,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Runner(error)
    }
}

type Result<T, E = Stop> = std::result::Result<T, E>;

/// What the stages share.
struct Search<'r> {
    judge: Judge<'r>,
    pins: Pins,
    /// What runs besides the actions under test: normally nothing.
    baseline: Plan,
    conclusion: Conclusion,
    /// The culprits that the runner has heard of. A search that starts again finds them again.
    announced: Vec<(ModuleId, Action)>,
}

impl Search<'_> {
    /// The plan with `rules` over the baseline.
    fn plan(&self, rules: &[Rule]) -> Plan {
        self.pins.over(&self.baseline, rules)
    }

    /// The plan with `rules` over the whole optimised build.
    fn whole(&self, rules: &[Rule]) -> Plan {
        self.pins.over(self.pins.everything(), rules)
    }

    /// The predicate for `shrink` and `narrow`: whether the plan of some items gets `verdict`.
    fn gives<T>(
        &mut self,
        verdict: Verdict,
        plan: impl Fn(&Self, &[T]) -> Plan,
    ) -> impl FnMut(&[T], &[Vec<T>]) -> Result<bool> {
        move |some, next| {
            let next = next.iter().map(|some| plan(self, some)).collect();
            Ok(self.judge.verdict_before(&plan(self, some), next)? == verdict)
        }
    }

    /// What ran in a module, under a plan that has a verdict.
    fn steps(&mut self, plan: &Plan, module: ModuleId) -> Result<Steps> {
        let trial = self.judge.trial(plan);
        Ok(Steps::new(self.judge.runner.record(&trial, module)?))
    }

    /// What ran in a module, under a plan that is expected to be bad.
    fn failing_steps(&mut self, plan: &Plan, module: ModuleId) -> Result<Steps> {
        if !self.judge.is(Verdict::Bad, plan)? {
            return Err(Stop::Doubt);
        }
        self.steps(plan, module)
    }

    /// The modules of a trial that are searched.
    fn modules(&mut self, trial: &Trial) -> Result<Vec<ModuleSummary>> {
        let mut modules = self.judge.runner.modules(trial)?;
        modules.retain(|module| self.pins.only.covers(&module.info.name));
        Ok(modules)
    }

    /// The modules of the whole failing build that hold a `wanted` unit. It reads every record.
    fn holders(&mut self, wanted: impl Fn(&Unit) -> bool) -> Result<Vec<Steps>> {
        let trial = self.judge.trial(&self.whole(&[]));
        let mut holders = Vec::new();
        for module in self.modules(&trial)? {
            let outline = self.judge.runner.outline(&trial, module.info.id)?;
            holders.extend(outline.units.iter().any(&wanted).then_some(module.info.id));
        }
        self.judge.runner.expect_records(&trial, &holders)?;
        let steps = |id| Ok(Steps::new(self.judge.runner.record(&trial, id)?));
        holders.into_iter().map(steps).collect()
    }

    /// Adds suspects to those that the report lists.
    fn leave_undecided(&mut self, range: Range) {
        if !range.modules.is_empty() {
            self.conclusion.left.get_or_insert_default().merge(range);
        }
    }

    /// Notes that a module cannot be built or tested with every action off.
    fn keep_optimised(&mut self, module: &ModuleInfo) {
        if !self.conclusion.needs_optimisation.contains(module) {
            self.conclusion.needs_optimisation.push(module.clone());
        }
    }
}
