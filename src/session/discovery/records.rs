//! What the search is told of modules whose ordinary objects were not compiled attached.
//!
//! Such a module has only an outline: the record of its compile with everything off. Its real
//! record is made when the search asks for it, which also checks the object that the tree had.

use anyhow::{Context, Result, bail};
use shmbisect_client::{ModuleId, plan::Plan};

use super::LOG;
use super::survey::Survey;
use crate::cache;
use crate::model::{Fidelity, ModuleState};
use crate::search::Verdict;
use crate::session::Session;
use crate::session::workspace::Request;
use crate::tree::{Jobs, Paths};

/// The tree's objects were not what the build makes now, so the verdicts so far are void.
#[derive(Debug, thiserror::Error)]
#[error("the tree's objects were not what the build makes now; run the search again")]
pub struct Outdated;

impl Session {
    /// Notes the modules of the jobs that were not `known` before. Unless the tree's objects were
    /// all `adopted`, it first sees that the build's own fail too.
    pub(super) fn note_modules(
        &mut self,
        survey: &Survey,
        known: &Jobs,
        adopted: &Jobs,
    ) -> Result<()> {
        let tree = &self.workspace.state.tree;
        let is_searched = |module: &ModuleState| self.setup().only.covers(&module.info.name);
        self.discovery.is_exact = tree.jobs().filter(|job| job.has_modules()).all(|job| {
            job.result.exact && (job.is_planned() || !job.result.modules.iter().any(is_searched))
        });
        let new = &self.compiling_jobs() - known;
        let mut checked = Ok(());
        if !new.is_subset(adopted) && self.log.symptom().is_some() {
            let pins = self.setup().pins.clone();
            self.build_and_close(&pins, false)?;
            let tree = &self.workspace.state.tree;
            let ours = survey.tested.iter().filter(|path| tree.knows(path));
            let changed = ours.filter(|path| !tree.holds(path, &survey.files[*path].content));
            let changed = Paths::from_iter(changed.cloned());
            let in_test = new
                .iter()
                .any(|&id| tree.job(id).is_some_and(|it| it.in_test));
            if !changed.is_empty() || in_test || tree.tested().is_empty() {
                let names = match changed.is_empty() {
                    true => tree.names(&(&new - adopted)),
                    false => self.workspace.shown(&changed),
                };
                checked = self.check_still_bad(&pins, names);
            }
        }
        let ordinary = self.setup().pins.digest();
        for module in self.workspace.state.tree.modules() {
            if new.contains(&module.info.job) {
                let is_real = module.plan == ordinary || self.setup().pins != Plan::default();
                let state = if is_real {
                    module.clone()
                } else {
                    module.outline()
                };
                self.discovery.modules.insert(module.info.id, state);
            }
        }
        self.discovery.save(&self.workspace.folder)?;
        checked
    }

    /// Fails with [`Outdated`] unless a plan that was bad still is, now that `names` are made again.
    fn check_still_bad(&mut self, plan: &Plan, names: String) -> Result<()> {
        let runs = self.runs_to_repeat();
        if self.gives(plan, Verdict::Bad, runs, LOG)? {
            return self.workspace.close_build();
        }
        self.discovery.outdated = Some(names);
        self.discovery.save(&self.workspace.folder)?;
        bail!(Outdated)
    }

    /// The modules as of a trial, with those that were discovered after it.
    pub(in crate::session) fn modules_as_of(&mut self, trial: u32) -> Vec<ModuleState> {
        let logged = self.log.modules(trial as usize);
        let later =
            (self.discovery.modules.values()).filter(|it| !logged.contains_key(&it.info.id));
        logged.values().chain(later).cloned().collect()
    }

    pub(in crate::session) fn module_as_of(
        &mut self,
        trial: u32,
        id: ModuleId,
    ) -> Result<ModuleState> {
        let logged = self.log.modules(trial as usize).get(&id);
        let module = logged.or(self.discovery.modules.get(&id)).cloned();
        module.with_context(|| format!("trial {trial} has no module {id}"))
    }

    /// The hashes of some modules' real records in a trial. It compiles those that have none.
    pub(in crate::session) fn real_records(
        &mut self,
        trial: u32,
        ids: &[ModuleId],
    ) -> Result<Vec<u64>> {
        let modules = ids.iter().map(|&id| self.module_as_of(trial, id));
        let modules = modules.collect::<Result<Vec<_>>>()?;
        let record = |this: &Self, module: &ModuleState| match module.is_outline {
            true => this.discovery.records.get(&module.info.id).copied(),
            false => Some(module.record),
        };
        let lacking = modules.iter().filter(|it| record(self, it).is_none());
        let jobs = Jobs::from_iter(lacking.map(|module| module.info.job));
        if !jobs.is_empty() {
            self.compile_for_records(trial, &jobs)?;
        }
        let found = |module: &ModuleState| {
            let name = &module.info.name;
            record(self, module)
                .with_context(|| format!("the build does not compile {name} again; add --clean"))
        };
        modules.iter().map(found).collect()
    }

    fn compile_for_records(&mut self, trial: u32, jobs: &Jobs) -> Result<()> {
        let line = self.log.lines()[trial as usize - 1].clone();
        let plan = self.plan_of(&line)?;
        self.workspace.close_build()?;
        self.progress.activity("Recording the suspect's actions");
        let (tree, folder) = (&mut self.workspace.state.tree, &self.workspace.folder);
        let mut originals = Vec::new();
        for job in jobs.iter().filter_map(|&id| tree.job(id)) {
            originals.push((job.result.job, cache::disown(folder, &job.result)?));
        }
        tree.distrust(jobs);
        let request = Request {
            fidelity: Fidelity::Rerun,
            ..Request::strict(&plan)
        };
        drop(self.build(request, LOG)?);

        let tree = &self.workspace.state.tree;
        let differs = |(id, original): &&(_, Option<u64>)| {
            let job = tree.job(*id).filter(|job| job.is_current());
            job.is_none_or(|job| job.result.written.first().map(|it| it.1) != *original)
        };
        let changed = Jobs::from_iter(originals.iter().filter(differs).map(|it| it.0));
        if !changed.is_empty() && line.trial.verdict == Verdict::Bad {
            self.check_still_bad(&plan, tree.names(&changed))?;
        }
        let compiled = jobs
            .iter()
            .filter_map(|&id| self.workspace.state.tree.job(id));
        let modules = compiled
            .filter(|job| job.is_current())
            .flat_map(|it| &it.result.modules);
        let real = modules.filter(|module| !module.is_outline);
        (self.discovery.records).extend(real.map(|module| (module.info.id, module.record)));
        self.discovery.save(&self.workspace.folder)
    }
}
