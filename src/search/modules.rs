//! Finds the modules that a failure needs, by switching whole modules off.

use std::collections::{BTreeSet, HashMap};

use shmbisect_client::{
    ModuleId, ModuleInfo,
    plan::{Decision, Plan, Rule},
};

use super::{
    ModuleSummary, Result, Search, Stop, Task, Verdict,
    boundary::probes,
    shrink::{narrow, shrink},
};
use crate::model::Stage;

/// Modules that fail together, and none of which can be off. The latest stage comes first.
pub(super) struct Required {
    /// Those without which the failure goes away, or may.
    pub suspects: Vec<ModuleInfo>,
    /// Those without which the build breaks in another way.
    pub requires_optimisation: Vec<ModuleInfo>,
}

impl Required {
    pub fn ids(&self) -> BTreeSet<ModuleId> {
        self.suspects
            .iter()
            .chain(&self.requires_optimisation)
            .map(|m| m.id)
            .collect()
    }
}

/// The modules of one job, by stage.
type JobModules<'m> = Vec<&'m ModuleSummary>;

impl Search<'_> {
    pub(super) fn find_modules<'m>(&mut self, modules: &'m [ModuleSummary]) -> Result<Required> {
        self.judge.begin(Task::Modules, probes(modules.len()) + 1);
        let jobs = jobs(modules);
        let mut requires_optimisation = Vec::new();
        let mut fails =
            |on: &[_], next: &[_]| self.fails_with(on, next, &jobs, &mut requires_optimisation);

        // Switching one module recompiles its whole job, so jobs come first.
        let mut kept = match &jobs[..] {
            [only] => only.clone(),
            _ => {
                let job_weight = |job: &JobModules| job.iter().map(weight).sum();
                let fails = |some: &[JobModules<'m>], next: &[Vec<JobModules<'m>>]| {
                    let next = Vec::from_iter(next.iter().map(|some| some.concat()));
                    fails(&some.concat(), &next)
                };
                shrink(&jobs, job_weight, fails)?.concat()
            }
        };
        if kept
            .chunk_by(|a, b| a.info.job == b.info.job)
            .any(|job| job.len() > 1)
        {
            // One stage of a job can be compiled again by itself, so each is tried alone first.
            let mut found = None;
            for (place, stage) in stages_of_one_job(&kept).enumerate() {
                if found.is_none() && (place == 0 || fails(stage, &[])?) {
                    found = narrow(stage, weight, &mut fails)?.or((place > 0).then_some(stage));
                }
            }
            kept = match found {
                Some(&[module]) => vec![module],
                some => shrink(some.unwrap_or(&kept), weight, &mut fails)?,
            };
        }

        // Not by likelihood: of the copies of a function, the linked one is in a later file than
        // those that yield to it, and must be searched before them.
        kept.sort_by_key(|module| (Stage::of(&module.info), &module.info.name));
        // A crate's MIR passes work on what those of its dependencies have left.
        let crates = self.judge.runner.mir_modules();
        kept.sort_by_key(|module| crates.iter().position(|it| *it == module.info));
        let suspects = kept.iter().rev().map(|module| module.info.clone());
        let mut required = Required {
            suspects: suspects
                .filter(|module| !requires_optimisation.contains(module))
                .collect(),
            requires_optimisation,
        };
        if required.suspects.len() > 1 {
            self.separate_those_that_require_optimisation(&mut required)?;
        }
        for module in &required.requires_optimisation {
            self.keep_optimised(module);
        }
        if required.ids().is_empty() {
            Err(Stop::BaselineFails)
        } else {
            Ok(required)
        }
    }

    /// The rules that switch modules on.
    pub(super) fn switch_on(&self, modules: impl IntoIterator<Item = ModuleId>) -> Vec<Rule> {
        // Sorted, so that the same modules always give the same plan.
        let modules: BTreeSet<_> = modules.into_iter().collect();
        let allow = |id| self.pins.allow(Rule::module(Decision::Run, id));
        modules.into_iter().flat_map(allow).collect()
    }

    /// Whether the build is bad with these modules on. A module that does not even compile when it
    /// is off joins `requires_optimisation`, and stays on from then on.
    fn fails_with(
        &mut self,
        on: &[&ModuleSummary],
        next: &[Vec<&ModuleSummary>],
        jobs: &[JobModules],
        requires_optimisation: &mut Vec<ModuleInfo>,
    ) -> Result<bool> {
        loop {
            let ids = |on: &[&ModuleSummary]| -> BTreeSet<_> {
                let on = on.iter().map(|m| &m.info);
                on.chain(&*requires_optimisation).map(|m| m.id).collect()
            };
            let plan = |on| self.plan(&self.switch_on(ids(on)));
            let (plan, next) = (plan(on), next.iter().map(|on| plan(on)).collect());
            let (verdict, ids) = (self.judge.verdict_before(&plan, next)?, ids(on));
            let known = requires_optimisation.len();
            if verdict == Verdict::Untestable {
                let failed = self.failed_modules(&plan);
                // Of a job with several modules, or with upstream ones, any may be at fault.
                let alone = jobs
                    .iter()
                    .filter(|job| job.len() == 1)
                    .map(|job| &job[0].info);
                let off = alone.filter(|m| Stage::of(m) == Stage::Compile && !ids.contains(&m.id));
                requires_optimisation.extend(off.filter(|m| failed.contains(&m.id)).cloned());
            }
            if requires_optimisation.len() == known {
                return Ok(verdict == Verdict::Bad);
            }
            self.judge.excuse_untestable();
        }
    }

    /// The modules of the jobs that failed under a plan that has a verdict.
    pub(super) fn failed_modules(&self, plan: &Plan) -> Vec<ModuleId> {
        let failure = self.judge.trial(plan).failure;
        failure.map_or_else(Vec::new, |failure| failure.modules)
    }

    /// Moves to `requires_optimisation` the suspects without which the build fails in another way.
    fn separate_those_that_require_optimisation(&mut self, required: &mut Required) -> Result<()> {
        let ids = required.ids();
        for module in std::mem::take(&mut required.suspects) {
            let others = ids.iter().copied().filter(|&id| id != module.id);
            let plan = self.plan(&self.switch_on(others));
            let untestable = self.judge.is(Verdict::Untestable, &plan)?;
            // Exit status 125 says nothing about the module, so it stays a suspect.
            if untestable && self.judge.trial(&plan).failure.is_some() {
                required.requires_optimisation.push(module);
            } else {
                required.suspects.push(module);
            }
        }
        Ok(())
    }
}

/// Groups modules by job, with the jobs that consume others' output last.
fn jobs(modules: &[ModuleSummary]) -> Vec<JobModules<'_>> {
    let mut jobs: Vec<JobModules> = Vec::new();
    let mut places = HashMap::new();
    for module in modules {
        let place = *places.entry(module.info.job).or_insert(jobs.len());
        jobs.resize_with(places.len(), Vec::new);
        jobs[place].push(module);
    }
    for job in &mut jobs {
        job.sort_by_key(|module| Stage::of(&module.info));
    }
    jobs.sort_by_key(|job| job.last().map(|module| Stage::of(&module.info)));
    jobs
}

/// The modules by stage, or nothing if they are of several jobs.
fn stages_of_one_job<'a, 'm>(
    modules: &'a [&'m ModuleSummary],
) -> impl Iterator<Item = &'a [&'m ModuleSummary]> {
    let one_job = modules.iter().all(|m| m.info.job == modules[0].info.job);
    let stages = modules.chunk_by(|a, b| Stage::of(&a.info) == Stage::of(&b.info));
    stages.filter(move |_| one_job)
}

fn weight(module: &&ModuleSummary) -> u64 {
    module.weight
}
