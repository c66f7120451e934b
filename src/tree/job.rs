//! The tree's jobs: the latest result of each, and whether that will do for a plan.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, ModuleId, ModuleInfo, plan::ModulePlan, tag};
use tracing::debug;

use super::{Goal, Jobs, Round, Tree};
use crate::model::{Fidelity, JobEnd, JobResult, ModuleState, Wanted};

/// Stands for every compiler that attached by itself, with no launcher: a JIT, say.
pub const CLIENTS: JobId = JobId(0);

/// How far a job's result describes the tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    /// The build ran it, and its outputs are those of its result.
    #[default]
    Built,
    /// The same, but its object was put in place without the build's knowledge.
    ReplacedInPlace,
    /// It must run again. Every file that holds its code is stale.
    Pending,
    /// Nothing makes the build run it again, so it stays ordinary and is not searched.
    Unreachable,
    /// Only an earlier search saw it. If the next build does not run it, it is no part of this one.
    Forgotten,
}

/// A job, as the tree has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TreeJob {
    /// Its latest result.
    pub result: JobResult,
    pub state: JobState,
    /// Whether the test runs it, and the build does not.
    pub in_test: bool,
    /// Whether it has ended well in this search.
    pub(super) has_succeeded: bool,
    /// Whether only the clean command makes the build run it again.
    pub(super) needs_clean: bool,
    /// The hashes of its outputs in an ordinary build. They have no tag, so only these identify them.
    pub(super) ordinary: Vec<u64>,
    /// The last round in which its code changed. Files that were made before that hold older code.
    pub(super) changed_in: Round,
    /// The same, for a change that no tag in those files would show.
    pub(super) untagged_changed_in: Round,
}

/// A job that did not end well.
#[derive(Clone, Debug)]
pub struct FailedJob {
    pub id: JobId,
    pub end: JobEnd,
    /// Whether it got as far as the optimiser, so that no missing input explains it.
    pub was_optimising: bool,
    /// Whether it has ever ended well. If not, it may only be testing the compiler.
    pub has_succeeded: bool,
}

impl TreeJob {
    /// Whether its outputs are those of its result.
    pub fn is_current(&self) -> bool {
        !matches!(self.state, JobState::Pending | JobState::Forgotten)
    }

    /// Whether it generates code, as a link without LTO does not.
    pub fn has_modules(&self) -> bool {
        !self.result.modules.is_empty()
    }

    /// The files that it was seen to write, or that the build asked it for.
    pub fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        let written = self.result.written.iter().map(|(path, _)| path);
        written.chain(&self.result.triggers)
    }

    /// What the tag of one of its modules says. `None` for an ordinary module, which has none.
    pub(super) fn variant(&self, module: &ModuleState) -> Option<u64> {
        tag::variant(module.plan, self.result.tweak)
    }

    /// Whether it last made anything but ordinary code.
    pub fn is_planned(&self) -> bool {
        let mut modules = self.result.modules.iter();
        modules.any(|module| self.variant(module).is_some())
    }

    pub(super) fn forget(&mut self) {
        self.result.modules.clear();
        (self.state, self.needs_clean, self.has_succeeded) = (JobState::Forgotten, false, false);
    }

    /// Why it must run again for the tree to meet `goal`, whose plan is `encoded`.
    pub(super) fn staleness(&self, goal: Goal, encoded: &[u8]) -> Option<&'static str> {
        let result = &self.result;
        match self.state {
            JobState::Forgotten => return Some("only an earlier search ran it"),
            JobState::Unreachable => return None,
            _ if !self.has_modules() => return None,
            JobState::Pending => return Some("its outputs are missing or not its own"),
            JobState::ReplacedInPlace if goal.fidelity == Fidelity::Strict => {
                return Some("its object was replaced in place, and this build takes no shortcut");
            }
            JobState::Built | JobState::ReplacedInPlace => {}
        }
        if result.tweak != tweak_of(goal, result.job) {
            return Some("an experiment changes its flags");
        }
        if self.gains_mir(encoded) {
            return Some("the plan asks for its MIR passes");
        }
        match Wanted::under(encoded, &result.modules, goal.fidelity) {
            Ok(wanted) if wanted.is_met(result.exact) => None,
            Ok(wanted) if wanted.is_met(true) => {
                Some("it was recompiled from bitcode, and this build needs the real command")
            }
            _ => Some("its part of the plan changed"),
        }
    }

    /// Whether the `encoded` plan names its MIR module, and its last one did not.
    fn gains_mir(&self, encoded: &[u8]) -> bool {
        self.result.mir.as_ref().is_some_and(|mir| {
            let plan = ModulePlan::decode(encoded, &mir.info);
            !plan.is_ok_and(|plan| tag::variant(plan.digest(), None).is_none())
                && self.result.modules.iter().all(|it| it.info != mir.info)
        })
    }

    /// Whether `goal` changes a module of the job's that programs may hold without a tag: an ordinary
    /// one, or one whose tag is not among those that `reached` a program.
    fn changes_untagged_code(
        &self,
        goal: Goal,
        encoded: &[u8],
        reached: &HashSet<ModuleId>,
    ) -> bool {
        let salt = tweak_of(goal, self.result.job);
        let stays = |module: &ModuleState| {
            ModulePlan::decode(encoded, &module.info)
                .is_ok_and(|plan| tag::variant(plan.digest(), salt) == self.variant(module))
        };
        let is_tagged =
            |module| self.variant(module).is_some() && reached.contains(&module.info.id);
        let mut modules = self.result.modules.iter();
        self.state == JobState::Forgotten
            || self.gains_mir(encoded)
            || modules.any(|module| !is_tagged(module) && !stays(module))
    }

    /// Each module that is not ordinary, with its variant.
    fn variants(&self) -> BTreeSet<(ModuleId, u64)> {
        let variant = |module: &ModuleState| Some((module.info.id, self.variant(module)?));
        self.result.modules.iter().filter_map(variant).collect()
    }
}

fn tweak_of(goal: Goal, job: JobId) -> Option<u64> {
    goal.tweak
        .and_then(|(tweak, hash)| tweak.jobs.contains_key(&job).then_some(hash))
}

impl Tree {
    /// The jobs of this search.
    pub fn jobs(&self) -> impl Iterator<Item = &TreeJob> {
        (self.jobs.values()).filter(|job| job.state != JobState::Forgotten)
    }

    /// The same, with those that only an earlier search ran.
    pub fn known_jobs(&self) -> impl Iterator<Item = &TreeJob> {
        self.jobs.values()
    }

    pub fn job(&self, id: JobId) -> Option<&TreeJob> {
        self.jobs.get(&id)
    }

    pub fn modules(&self) -> impl Iterator<Item = &ModuleState> {
        self.jobs().flat_map(|job| &job.result.modules)
    }

    /// The hashes of the modules' records, in the modules' order. Outlines are left out.
    pub fn records(&self) -> Vec<u64> {
        let mut modules: Vec<_> = self.modules().filter(|it| !it.is_outline).collect();
        modules.sort_by_key(|module| order(&module.info));
        modules.iter().map(|module| module.record).collect()
    }

    /// The jobs that must run again for the tree to meet `goal`.
    pub fn stale_jobs(&self, goal: Goal) -> Jobs {
        // Decoding reads only one module's rules, so this is linear in the size of the build.
        let encoded = goal.plan.encode();
        let stale = (self.jobs.iter()).filter(|(_, job)| job.staleness(goal, &encoded).is_some());
        stale.map(|(&id, _)| id).collect()
    }

    /// Begins a round that asks for no job.
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    /// Begins a round, in which the jobs that do not meet `goal` are to run again.
    pub fn begin_round(&mut self, goal: Goal) -> Jobs {
        self.next_round();
        self.is_strict = goal.fidelity == Fidelity::Strict;
        let programs = self.files().filter(|(_, file)| file.is_program());
        let tags = programs.flat_map(|(_, file)| &file.content.tags);
        let reached = HashSet::from_iter(tags.map(|&(module, _)| module));
        let (encoded, mut stale) = (goal.plan.encode(), Jobs::new());
        for (&id, job) in &mut self.jobs {
            let Some(reason) = job.staleness(goal, &encoded) else {
                continue;
            };
            debug!("{} is stale: {reason}", job.result.name);
            if job.changes_untagged_code(goal, &encoded, &reached) {
                job.untagged_changed_in = self.round;
            }
            if job.state != JobState::Forgotten {
                job.state = JobState::Pending;
            }
            job.changed_in = self.round;
            stale.insert(id);
        }
        stale
    }

    /// Makes every job run again, as when the build's own files may have been edited.
    pub fn distrust_jobs(&mut self) {
        self.distrust(&self.jobs.keys().copied().collect());
    }

    /// Takes in the results of a build or a test, and gives the jobs whose last run went wrong.
    pub fn accept_all(&mut self, mut results: Vec<JobResult>, in_test: bool) -> Vec<FailedJob> {
        results.sort_by_key(|result| (result.span.is_none(), result.span));
        let mut failed = BTreeMap::new();
        for result in results {
            let failure = FailedJob {
                id: result.job,
                end: result.end.clone(),
                was_optimising: !result.modules.is_empty(),
                has_succeeded: self.job(result.job).is_some_and(|job| job.has_succeeded),
            };
            match result.end {
                JobEnd::Done => failed.remove(&result.job),
                _ => failed.insert(result.job, failure),
            };
            self.accept(result, in_test);
        }
        failed.into_values().collect()
    }

    /// Takes in the result of a job whose object a shortcut has replaced. If that only `undoes`
    /// earlier ones, the object is the one that the build made.
    pub fn accept_replaced(&mut self, result: JobResult, undoes: bool) {
        let job = self.accept(result, false);
        if !undoes {
            job.state = JobState::ReplacedInPlace;
        }
    }

    fn accept(&mut self, mut result: JobResult, in_test: bool) -> &mut TreeJob {
        let job = self.jobs.entry(result.job).or_insert_with(|| TreeJob {
            in_test,
            ..TreeJob::default()
        });
        let (before, was_forgotten) = (job.variants(), job.state == JobState::Forgotten);
        let old = std::mem::take(&mut job.result);
        // A job that ended early, or a test that did, has not shown all its modules.
        if result.end != JobEnd::Done || result.job == CLIENTS {
            let seen = BTreeSet::from_iter(result.modules.iter().map(|module| module.info.id));
            let unseen = |module: &ModuleState| !seen.contains(&module.info.id);
            result
                .modules
                .extend(old.modules.into_iter().filter(unseen));
        }
        result.unsteady |= old.unsteady && !was_forgotten;
        job.in_test = in_test && (job.in_test || was_forgotten);
        job.state = match result.end {
            JobEnd::Done => JobState::Built,
            _ => JobState::Pending,
        };
        job.has_succeeded |= result.end == JobEnd::Done;
        job.result = result;

        // The build may run a job that was not asked for, as when it first meets it.
        let after = job.variants();
        if after != before {
            job.changed_in = self.round;
        }
        let was_planned = |id| before.range((id, 0)..=(id, u64::MAX)).next().is_some();
        if after.iter().any(|&(id, _)| !was_planned(id)) {
            job.untagged_changed_in = self.round;
        }
        if after.is_empty() && job.has_modules() && job.result.end == JobEnd::Done {
            job.ordinary = job.result.written.iter().map(|&(_, hash)| hash).collect();
        }
        job
    }

    /// Stops waiting for jobs that nothing made the build run. The files then decide: one that still
    /// holds a planned job's tag is stale. False if a job leaves no tag to decide by.
    pub(super) fn give_up(&mut self, ids: &Jobs) -> bool {
        for id in ids {
            let Some(job) = self.jobs.get_mut(id) else {
                continue;
            };
            debug!("{} is given up: nothing runs it again", job.result.name);
            match job.is_planned() {
                true if *id == CLIENTS => return false,
                false if job.state != JobState::Forgotten => {
                    (job.state, job.needs_clean) = (JobState::Unreachable, false);
                    (job.changed_in, job.untagged_changed_in) = (0, 0);
                }
                _ => drop(self.jobs.remove(id)),
            }
        }
        true
    }

    /// A few of the jobs' names.
    pub fn names(&self, ids: &Jobs) -> String {
        let jobs = ids.iter().filter_map(|id| self.jobs.get(id));
        crate::names::some_of(jobs.map(|job| job.result.name.clone()))
    }

    /// Whether any job's code got into the tree by a shortcut.
    pub fn took_shortcut(&self) -> bool {
        let mut jobs = self.jobs().filter(|job| job.has_modules());
        jobs.any(|job| {
            job.state == JobState::ReplacedInPlace || (job.is_current() && !job.result.exact)
        }) || self.files().any(|(_, file)| file.is_rewritten)
    }

    /// Equal for trees that must get the same verdict from a steady test.
    pub fn fingerprint(&self) -> Option<u64> {
        // Tags differ with every plan, and change no code.
        let code = |(path, hash): &(PathBuf, u64)| match self.files.get(path) {
            Some(file) if file.is_program() || file.content.hash == *hash => file.content.code,
            _ => *hash,
        };
        let outputs = self.jobs().filter(|job| job.has_modules()).map(|job| {
            let is_known = job.is_current() && !job.in_test && job.result.outputs.is_some();
            is_known.then(|| Vec::from_iter(job.result.written.iter().map(code)))
        });
        let all = outputs.collect::<Option<Vec<_>>>()?;
        (!all.is_empty()).then(|| crate::files::hash(&all))
    }
}

/// The order in which modules are searched and listed, whatever order they were compiled in.
pub fn order(module: &ModuleInfo) -> impl Ord + '_ {
    (&module.name, &module.stage, module.id)
}
