//! The experiments that the report runs once the search is over.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shmbisect_client::{JobId, ModuleId, plan::Plan};

use super::open_build::Order;
use super::tree::Effort;
use super::trial::Question;
use super::{Mode, Session, limits};
use crate::launch::Tweak;
use crate::model::Fidelity;
use crate::report::{JobCommand, Lab};
use crate::search::Verdict;

impl Session {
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
        let setup = &self.state.setup;
        let own = [&setup.build, &setup.test].into_iter().flatten();
        let jobs = (self.state.tree.jobs.keys()).filter_map(|&job| self.command(job));
        (own.filter_map(|line| shlex::split(line)))
            .chain(jobs.map(|job| job.args))
            .collect()
    }

    fn try_flags(&mut self, plan: &Plan, module: ModuleId, flags: &[String]) -> Result<Verdict> {
        // Nobody is asked to test by hand for what is only a hint.
        if self.state.setup.mode == Mode::Hand {
            return Ok(Verdict::Untestable);
        }
        let tweak = Tweak {
            job: self.job_of(module)?,
            flags: flags.to_vec(),
            snapshots: None,
        };
        for _ in 0..self.progress.runs_to_trust_a_pass() {
            let verdict = self
                .ask(Question {
                    plan,
                    care: Fidelity::Confirm,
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
        let folder = self
            .folder
            .work()
            .join(format!("snapshots-{}", self.state.builds));
        fs_err::create_dir_all(&folder)?;
        let tweak = Tweak {
            job: self.job_of(module)?,
            flags: Vec::new(),
            snapshots: Some((module, folder.clone())),
        };
        let log = self.folder.logs().join("snapshots.log");
        self.progress.activity("Saving the IR around each action");
        self.build(
            Order {
                plan,
                fidelity: Fidelity::Any,
                tweak: Some(&tweak),
            },
            Effort::Outputs,
            &log,
        )?;
        if self.state.setup.test.is_some() && self.awaited(true).contains(&tweak.job) {
            self.run_test(
                limits::test(&self.state.setup, &self.log).unwrap_or(limits::UNKNOWN),
                &log,
            )?;
            self.collect(true)?;
        }
        self.close_build()?;
        Ok(folder)
    }
}
