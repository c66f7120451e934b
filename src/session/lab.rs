//! The experiments that a diagnosis and its report run.

use std::path::PathBuf;

use anyhow::Result;
use shmbisect_client::{JobId, ModuleInfo, plan::Plan};

use super::trial::log_name;
use super::workspace::Request;
use super::{Mode, Session, limits};
use crate::diagnose::{JobCommand, Lab};
use crate::launch::Job;
use crate::model::{Fidelity, Tweak};
use crate::search::Verdict;
use crate::{files, tree};

impl Session {
    fn command(&self, job: JobId) -> Option<Job> {
        files::load(&self.workspace.folder.command(job)).ok()?
    }

    fn subfolder(path: PathBuf) -> Result<PathBuf> {
        fs_err::create_dir_all(&path)?;
        Ok(path)
    }
}

impl Lab for Session {
    fn job(&self, id: JobId) -> Option<JobCommand> {
        let (job, known) = (self.command(id)?, self.workspace.state.tree.job(id));
        Some(JobCommand {
            tool: job.tool,
            program: job.program,
            args: job.args.into_iter().map(Into::into).collect(),
            cwd: job.cwd,
            output: job.triggers.into_iter().next(),
            is_sandboxed: known.is_none_or(|job| job.result.sandboxed),
        })
    }

    fn all_commands(&self) -> Vec<Vec<String>> {
        let setup = self.setup();
        let own = [&setup.build, &setup.test].into_iter().flatten();
        let jobs = self.workspace.state.tree.jobs();
        let jobs = jobs.filter_map(|job| self.command(job.result.job));
        (own.filter_map(|line| shlex::split(line)))
            .chain(jobs.map(|job| job.args))
            .collect()
    }

    fn commands(&self) -> (Option<String>, Option<String>) {
        (self.setup().build.clone(), self.setup().test.clone())
    }

    fn run_unattached(
        &mut self,
        purpose: &str,
        line: &str,
        (log, limit): (&str, std::time::Duration),
    ) -> Result<(bool, String)> {
        self.progress.activity(purpose);
        self.workspace.run_unattached(line, log, limit)
    }

    fn modules(&self) -> Vec<ModuleInfo> {
        let modules = self
            .workspace
            .state
            .tree
            .modules()
            .map(|it| it.info.clone());
        let mut modules = Vec::from_iter(modules.filter(|it| self.setup().only.covers(&it.name)));
        modules.sort_by(|a, b| tree::order(a).cmp(&tree::order(b)));
        modules
    }

    fn functions(&self, module: &ModuleInfo) -> Result<Vec<String>> {
        let job = self.workspace.state.tree.job(module.job);
        let Some(state) =
            job.and_then(|job| job.result.modules.iter().find(|it| it.info.id == module.id))
        else {
            return Ok(Vec::new());
        };
        let units = self.workspace.folder.load_record(state.record)?.units;
        Ok(units.into_iter().filter_map(|unit| unit.function).collect())
    }

    fn sources(&self) -> Option<Vec<PathBuf>> {
        let is_whole = self.workspace.state.tree.undiscovered().next().is_none();
        (is_whole && self.setup().only.is_everything())
            .then(|| self.sources.paths().cloned().collect())
    }

    fn trial(&mut self, purpose: &str, plan: &Plan, tweak: &Tweak) -> Result<Verdict> {
        let request = Request {
            plan,
            fidelity: Fidelity::Confirm,
            tweak: Some(tweak),
        };
        if self.setup().mode == Mode::Reduce {
            files::if_present(fs_err::remove_file(
                self.workspace.folder.logs().join(REDUCE_LOG),
            ))?;
            return self.verdict(self.strictest(request), REDUCE_LOG);
        }
        self.progress.begin_experiment(purpose);
        for _ in 0..self.progress.runs_to_trust_a_pass() {
            let trial = self.ask(request)?;
            self.last_experiment = trial.number;
            if trial.verdict != Verdict::Good {
                return Ok(trial.verdict);
            }
        }
        Ok(Verdict::Good)
    }

    fn output(&self) -> String {
        let log = self
            .workspace
            .folder
            .logs()
            .join(log_name(self.last_experiment));
        String::from_utf8_lossy_owned(std::fs::read(log).unwrap_or_default())
    }

    fn compile(&mut self, plan: &Plan, tweak: &Tweak) -> Result<()> {
        let request = Request {
            plan,
            fidelity: Fidelity::Any,
            tweak: Some(tweak),
        };
        let log = "snapshots.log";
        self.progress.activity("Saving the IR");
        let built = self.build(request, log)?;
        let mut jobs = tweak
            .jobs
            .keys()
            .filter_map(|&id| self.workspace.state.tree.job(id));
        let in_test = jobs.any(|job| job.in_test) && self.setup().test.is_some();
        if let Some(proof) = built.ok().filter(|_| in_test) {
            let limit = limits::test(self.setup(), &self.log).unwrap_or(limits::UNKNOWN);
            self.workspace.test(&proof, limit, log)?;
        }
        self.workspace.close_build()
    }

    fn check_interrupt(&self) -> Result<()> {
        Ok(self.workspace.supervisor.check()?)
    }

    fn root(&self) -> PathBuf {
        self.setup().root.clone()
    }

    fn scratch(&self) -> Result<PathBuf> {
        Self::subfolder(self.workspace.folder.work().join("experiments"))
    }

    fn findings(&self) -> Result<PathBuf> {
        Self::subfolder(self.workspace.folder.findings())
    }
}

/// The log of a reduction's latest trial. It runs thousands, so no other is kept.
const REDUCE_LOG: &str = "reduce.log";
