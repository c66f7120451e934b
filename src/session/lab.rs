//! The experiments that the report runs once the search is over.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shmbisect_client::{JobId, ModuleId, plan::Plan};

use super::workspace::Request;
use super::{Mode, Session, limits};
use crate::files;
use crate::launch::{Job, Tweak};
use crate::model::Fidelity;
use crate::report::{JobCommand, Lab};
use crate::search::Verdict;

impl Session {
    fn command(&self, job: JobId) -> Option<Job> {
        files::load(&self.workspace.folder.command(job)).ok()?
    }

    /// The log is asked and not the tree, from which an experiment's flags may take a module.
    fn job_of(&self, module: ModuleId) -> Result<JobId> {
        let found = (self.log.lines().iter().flat_map(|line| &line.modules))
            .find(|state| state.info.id == module);
        Ok(found
            .with_context(|| format!("no trial has the module {module}"))?
            .info
            .job)
    }
}

impl Lab for Session {
    fn job(&self, module: ModuleId) -> Option<JobCommand> {
        let job = self.command(self.job_of(module).ok()?)?;
        Some(JobCommand {
            tool: job.tool,
            program: job.program,
            args: job.args.into_iter().map(Into::into).collect(),
            cwd: job.cwd,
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

    fn try_flags(&mut self, plan: &Plan, module: ModuleId, flags: &[String]) -> Result<Verdict> {
        // Nobody is asked to test by hand for what is only a hint.
        if self.setup().mode == Mode::Hand {
            return Ok(Verdict::Untestable);
        }
        let tweak = Tweak {
            job: self.job_of(module)?,
            flags: flags.to_vec(),
            snapshots: None,
        };
        for _ in 0..self.progress.runs_to_trust_a_pass() {
            let verdict = self
                .ask(Request {
                    plan,
                    fidelity: Fidelity::Confirm,
                    tweak: Some(&tweak),
                })?
                .verdict;
            if verdict != Verdict::Good {
                return Ok(verdict);
            }
        }
        Ok(Verdict::Good)
    }

    fn snapshots(&mut self, plan: &Plan, module: ModuleId) -> Result<PathBuf> {
        let (work, builds) = (self.workspace.folder.work(), self.workspace.state.builds);
        let folder = work.join(format!("snapshots-{builds}"));
        fs_err::create_dir_all(&folder)?;
        let tweak = Tweak {
            job: self.job_of(module)?,
            flags: Vec::new(),
            snapshots: Some((module, folder.clone())),
        };
        let request = Request {
            plan,
            fidelity: Fidelity::Any,
            tweak: Some(&tweak),
        };
        let log = "snapshots.log";
        self.progress.activity("Saving the IR around each action");
        let built = self.build(request, log)?;
        let in_test = (self.workspace.state.tree.job(tweak.job)).is_some_and(|job| job.in_test);
        if let Some(proof) = built
            .ok()
            .filter(|_| in_test && self.setup().test.is_some())
        {
            let limit = limits::test(self.setup(), &self.log).unwrap_or(limits::UNKNOWN);
            self.workspace.test(&proof, limit, log)?;
        }
        self.workspace.close_build()?;
        Ok(folder)
    }
}
