//! What the build tree holds: each job's latest receipt, and so which jobs a plan makes stale.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Plan;
use shmbisect_client::{JobId, ModuleInfo};

use super::swap::Swaps;
use crate::files;
use crate::model::Wanted;
use crate::model::{Fidelity, JobEnd, JobResult, ModuleState};

/// Stands for every compiler that attached by itself, with no launcher: a JIT, say.
pub const CLIENTS: JobId = JobId(0);

/// Some of the tree's jobs.
pub type Jobs = BTreeSet<JobId>;

/// What it takes to make the build run a job again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effort {
    /// Moving its outputs aside.
    #[default]
    Outputs,
    /// Moving aside all that was linked, too.
    Products,
    /// The clean command.
    Clean,
}

/// A job, as the tree has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobState {
    /// Its latest receipt, with the triggers of all.
    pub receipt: JobResult,
    /// Whether the test runs it, and the build does not.
    pub in_test: bool,
    pub effort: Effort,
    /// Nothing made the build run it again, so no trial waits for it.
    pub out_of_reach: bool,
    /// It was cut short, so its outputs may not be what the receipt says.
    pub doubtful: bool,
    /// Its triggers' sizes and times when its build closed. `None` until then.
    stamp: Option<u64>,
}

impl JobState {
    /// Whether its outputs are still the ones that it wrote, and not some later build's.
    fn is_intact(&self) -> bool {
        self.stamp.is_none_or(|stamp| stamp == self.stamp_now())
    }

    fn stamp_now(&self) -> u64 {
        files::hash(&Vec::from_iter(
            self.receipt.triggers.iter().map(|path| files::stamp(path)),
        ))
    }

    /// Whether it wrote outputs that may differ from an ordinary build's, and they are still there.
    pub fn is_tainted(&self) -> bool {
        let (receipt, ordinary) = (&self.receipt, Plan::default().digest());
        let planned = receipt.modules.iter().any(|module| module.plan != ordinary);
        (planned || self.doubtful || receipt.tweak.is_some() || receipt.records_command)
            && self.is_intact()
    }

    /// Its triggers, and the files that libtool puts in their place in a makefile.
    pub fn triggers(&self) -> impl Iterator<Item = PathBuf> {
        self.receipt.triggers.iter().flat_map(|path| {
            let folder = path
                .ancestors()
                .skip(1)
                .find(|folder| !folder.ends_with(".libs"))
                .unwrap_or(path);
            let stand_in = folder
                .join(path.file_name().unwrap_or_default())
                .with_extension("lo");
            [path.clone()].into_iter().chain(
                path.extension()
                    .is_some_and(|ext| ext == "o")
                    .then_some(stand_in),
            )
        })
    }
}

/// The build tree.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tree {
    pub jobs: BTreeMap<JobId, JobState>,
    /// The programs and libraries that a whole build wrote. `None` until one has.
    pub products: Option<BTreeSet<PathBuf>>,
    pub swaps: Swaps,
    /// When a plan that skips something first reached the tree.
    pub tainted_since: Option<SystemTime>,
    /// Whether this process's latest build ran to its end.
    pub built: bool,
}

impl Tree {
    /// Takes in a receipt, and says whether the job's outputs may have changed.
    pub fn accept(&mut self, mut receipt: JobResult, in_test: bool) -> bool {
        let job = self.jobs.entry(receipt.job).or_insert_with(|| JobState {
            in_test,
            ..JobState::default()
        });
        let old = std::mem::take(&mut job.receipt);
        // A job that ended early, or a test that did, has not shown all its modules.
        if receipt.end != JobEnd::Done || receipt.job == CLIENTS {
            let seen: BTreeSet<_> = receipt
                .modules
                .iter()
                .map(|module| module.info.id)
                .collect();
            receipt.modules.extend(
                old.modules
                    .into_iter()
                    .filter(|module| !seen.contains(&module.info.id)),
            );
        }
        receipt.triggers = BTreeSet::from_iter(receipt.triggers.into_iter().chain(old.triggers))
            .into_iter()
            .collect();
        receipt.unsteady |= old.unsteady;
        let changed =
            receipt.job != CLIENTS && (receipt.outputs.is_none() || receipt.outputs != old.outputs);
        *job = JobState {
            in_test: job.in_test && in_test,
            effort: job.effort,
            doubtful: receipt.end != JobEnd::Done,
            receipt,
            ..JobState::default()
        };
        changed
    }

    /// Notes the outputs of the jobs that have just run.
    pub fn stamp(&mut self) {
        for job in self.jobs.values_mut().filter(|job| job.stamp.is_none()) {
            job.stamp = Some(job.stamp_now());
        }
    }

    /// Keeps of each job only what is needed to make the next build redo it.
    pub fn forget(&mut self) {
        (self.products, self.built, self.swaps) = Default::default();
        for (&id, job) in &mut self.jobs {
            let receipt = JobResult {
                job: id,
                triggers: std::mem::take(&mut job.receipt.triggers),
                ..JobResult::default()
            };
            // No file has this stamp, so the job is stale and its outputs are not ours to remove.
            *job = JobState {
                receipt,
                in_test: job.in_test,
                stamp: Some(0),
                ..JobState::default()
            };
        }
    }

    /// The jobs that must be redone for the tree to obey `plan`. See [`crate::launch::Ticket::exact`].
    pub fn stale(&self, plan: &Plan, fidelity: Fidelity) -> Jobs {
        let spoilt =
            self.select(|job| job.doubtful || job.receipt.tweak.is_some() || !job.is_intact());
        &spoilt | &self.disobeying(plan, fidelity)
    }

    /// The jobs whose receipts do not meet `plan`.
    pub fn disobeying(&self, plan: &Plan, fidelity: Fidelity) -> Jobs {
        // Decoding reads only one module's rules, so this is linear in the size of the build.
        let encoded = plan.encode();
        let obeys = |job: &JobState| {
            Wanted::under(&encoded, &job.receipt.modules, fidelity)
                .is_ok_and(|wanted| wanted.is_met(job.receipt.exact))
        };
        self.select(|job| !obeys(job))
    }

    pub fn records_commands(&self) -> bool {
        self.jobs
            .values()
            .any(|job| job.receipt.records_command && job.is_intact())
    }

    pub fn select(&self, wanted: impl Fn(&JobState) -> bool) -> Jobs {
        self.jobs
            .iter()
            .filter(|(_, job)| wanted(job))
            .map(|(&id, _)| id)
            .collect()
    }

    /// Those of `ids` that are known.
    pub fn among<'a>(&'a self, ids: &'a Jobs) -> impl Iterator<Item = &'a JobState> {
        ids.iter().filter_map(|id| self.jobs.get(id))
    }

    pub fn update(&mut self, ids: &Jobs, change: impl Fn(&mut JobState)) {
        for id in ids {
            self.jobs.get_mut(id).map(&change);
        }
    }

    /// The most effort that any of these jobs is known to take.
    pub fn effort(&self, ids: &Jobs) -> Effort {
        self.among(ids)
            .filter(|job| !job.out_of_reach)
            .map(|job| job.effort)
            .max()
            .unwrap_or_default()
    }

    pub fn modules(&self) -> impl Iterator<Item = &ModuleState> {
        self.jobs.values().flat_map(|job| &job.receipt.modules)
    }

    /// The hashes of the modules' records, in the modules' order.
    pub fn records(&self) -> Vec<u64> {
        let mut modules: Vec<_> = self.modules().collect();
        modules.sort_by_key(|module| order(&module.info));
        modules.iter().map(|module| module.record).collect()
    }

    /// Equal for trees that must get the same verdict from a steady test.
    pub fn fingerprint(&self) -> Option<u64> {
        let outputs = self.jobs.values().map(|job| {
            job.receipt
                .outputs
                .filter(|_| !job.in_test && !job.doubtful)
        });
        outputs
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
            .map(|all| files::hash(&all))
    }

    /// What the user should know of the jobs, whatever the search finds.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut note = |jobs: Jobs, text: &str| {
            if !jobs.is_empty() {
                notes.push(format!("{text}: {}.", self.names(&jobs)));
            }
        };
        note(
            self.select(|job| job.out_of_reach && !job.receipt.modules.is_empty()),
            "Not searched, because the build would not compile them again (--clean may help)",
        );
        note(
            self.select(|job| job.receipt.unsteady),
            "These differ from one compile to the next, in their flags or their code, so the answer may not repeat",
        );
        if self
            .modules()
            .all(|module| !module.info.stage.contains("lto"))
        {
            let why = self
                .jobs
                .values()
                .find_map(|job| job.receipt.unattached.as_deref());
            let why = why.unwrap_or("only lld can load the plugin; link with -fuse-ld=lld");
            note(
                self.select(|job| job.receipt.defers_to_linker),
                &format!("Link-time optimisation and code generation were not covered ({why}) for"),
            );
        }
        notes
    }

    /// A few of the jobs' names.
    pub fn names(&self, ids: &Jobs) -> String {
        const SHOWN: usize = 5;
        let names: BTreeSet<_> = self
            .among(ids)
            .map(|job| job.receipt.name.as_str())
            .collect();
        let list = Vec::from_iter(names.iter().copied().take(SHOWN)).join(", ");
        match names.len().saturating_sub(SHOWN) {
            0 => list,
            more => format!("{list} and {more} more"),
        }
    }
}

/// The order in which modules are searched and listed, whatever order they were compiled in.
pub fn order(module: &ModuleInfo) -> impl Ord + '_ {
    (&module.name, &module.stage, module.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_trees_of_format_1_still_open() {
        let stored = r#"{"jobs": {}, "products": ["/t/app"], "roots": ["/t"], "tainted_since": null, "built": true,
            "swaps": {"safe": ["000000000000002a"], "products": ["/t/app"], "unlinked": true}}"#;
        let tree: Tree = serde_json::from_str(stored).unwrap();
        assert!(tree.swaps.outdated().eq(tree.products.iter().flatten()));
    }
}
