//! One trial: build, test, and make sure that what was seen can be believed.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use shmbisect_client::plan::Plan;

use super::commands::tail;
use super::judge::Seen;
use super::open_build::Order;
use super::sources::Changed;
use super::tree::Effort;
use super::{Mode, Session, limits};
use crate::launch::Tweak;
use crate::model::Fidelity;
use crate::model::{FailureKind, Phase};
use crate::search::Trial;
use crate::{files, progress};

/// What a test exits with when it cannot tell.
const CANNOT_TELL: i32 = 125;

/// What the search, or the report, wants to know.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub plan: &'a Plan,
    pub care: Fidelity,
    pub tweak: Option<&'a Tweak>,
}

impl<'a> Question<'a> {
    pub fn order(self) -> Order<'a> {
        Order {
            plan: self.plan,
            fidelity: self.care,
            tweak: self.tweak,
        }
    }

    pub fn hash(self) -> u64 {
        files::hash(&(self.plan.digest(), self.care, self.tweak))
    }
}

impl Session {
    /// Answers from the log, or else with a trial.
    pub(super) fn ask(&mut self, question: Question) -> Result<Trial> {
        self.supervisor.check()?;
        if let Some(trial) = self.log.replay(question.hash()) {
            return Ok(trial);
        }
        let started = Instant::now();
        let log = self.begin_trial(question)?;
        loop {
            let seen = match self.state.setup.mode {
                Mode::Hand => self.observe_by_hand(question, &log)?,
                _ => self.observe(question, &log)?,
            };
            if self.sources_held(&log)? {
                return self.conclude(question, seen, Some(started.elapsed()));
            }
        }
    }

    /// Saves the plan, and starts the trial's log with a command that repeats it.
    fn begin_trial(&mut self, question: Question) -> Result<PathBuf> {
        let number = self.log.next_number();
        self.progress.begin_trial(number);
        let log = self.trial_log();
        let plan = log.with_extension("plan");
        question.plan.save(&plan)?;
        let build = self.state.setup.build.as_deref().unwrap_or("BUILD");
        let words = [
            "shmbisect",
            "exec",
            "--plan",
            &plan.to_string_lossy(),
            "--",
            "sh",
            "-c",
            build,
        ];
        let title = progress::title(self.progress.task());
        fs_err::write(
            &log,
            format!("# Trial {number}: {title}\n# {}\n", shlex::try_join(words)?),
        )?;
        Ok(log)
    }

    pub(super) fn trial_log(&self) -> PathBuf {
        self.folder
            .logs()
            .join(format!("trial-{:03}.log", self.log.next_number()))
    }

    fn observe(&mut self, question: Question, log: &Path) -> Result<Seen> {
        let mut effort = Effort::Outputs;
        loop {
            if let Some(seen) = self.build_for(question, effort, log)? {
                return Ok(seen);
            }
            let seen = self.test(question, log)?;
            // A test may compile too, and its jobs are checked like the build's.
            let all_ended_well = self.collect(true)?.unfinished.is_empty();
            let missing = self.awaited(true);
            let tried = self.state.open.as_ref().map_or(effort, |open| open.effort);
            match (all_ended_well && !missing.is_empty())
                .then(|| self.try_harder(tried, &missing))
                .flatten()
            {
                Some(more) => effort = more,
                None => return Ok(seen),
            }
        }
    }

    /// Builds, and gives what was seen if that settles the trial with no test.
    pub(super) fn build_for(
        &mut self,
        question: Question,
        effort: Effort,
        log: &Path,
    ) -> Result<Option<Seen>> {
        let about_build = self
            .log
            .symptom()
            .is_some_and(|(symptom, _)| symptom.phase == Phase::Build)
            || (self.state.setup.test.is_none() && self.state.setup.mode == Mode::Run);
        // Where the build is the test, it must run even if nothing is stale.
        self.state.tree.built &= !about_build;
        if let Some(failure) = self.build(question.order(), effort, log)? {
            return Ok(Some(Seen::BuildFailed(failure)));
        }
        if about_build {
            return Ok(Some(Seen::Tested(None, Duration::ZERO)));
        }
        let fingerprint = self
            .state
            .tree
            .fingerprint()
            .filter(|_| question.care == Fidelity::Any);
        Ok(fingerprint
            .and_then(|fingerprint| self.log.twin(fingerprint))
            .cloned()
            .map(Seen::Twin))
    }

    fn test(&mut self, question: Question, log: &Path) -> Result<Seen> {
        let limit = limits::test(&self.state.setup, &self.log);
        let (mut ending, mut took) = self.run_test(limit.unwrap_or(limits::FIRST_TEST), log)?;
        if limit.is_none() && ending.way() == Some(FailureKind::Hang) {
            let limit = self.time_unoptimised(log)?;
            if let Some(failure) = self.build(question.order(), Effort::Outputs, log)? {
                return Ok(Seen::BuildFailed(failure));
            }
            (ending, took) = self.run_test(limit, log)?;
        }
        Ok(match ending.code() {
            Some(126 | 127) if self.log.lines().is_empty() => {
                bail!(
                    "the test command was not found, or cannot be run; check --test:\n{}",
                    tail(log)
                )
            }
            // Once the test has run, these are more likely the work of a miscompiled program.
            Some(CANNOT_TELL..=127) => Seen::CannotTell,
            _ => Seen::Tested(ending.way(), took),
        })
    }

    /// The limit past which the first test has hung, rather than being slow.
    fn time_unoptimised(&mut self, log: &Path) -> Result<Duration> {
        self.collect(true)?;
        self.require_attached()?;
        self.find_products();
        self.progress.say("The test is still running. Timing it unoptimised, to tell slow from hung (--timeout saves this).");
        if self
            .build(Order::exactly(&Plan::off()), Effort::Outputs, log)?
            .is_some()
        {
            return Ok(limits::UNKNOWN);
        }
        let (ending, took) = self.run_test(limits::UNKNOWN, log)?;
        self.collect(true)?;
        match ending.way() {
            None => Ok(limits::hang(took.as_secs_f64())),
            Some(FailureKind::Hang) => bail!(
                "the test did not end in {} seconds even unoptimised; if it needs longer, pass --timeout",
                took.as_secs()
            ),
            Some(_) => Ok(limits::UNKNOWN),
        }
    }

    /// Fails if a source has been edited. False if files only seemed to be, and the trial is to be
    /// done again: a file that comes back when the original plan does is generated.
    pub(super) fn sources_held(&mut self, log: &Path) -> Result<bool> {
        self.sources
            .learn(&self.state.tree, &self.folder, self.state.started)?;
        let suspects = self.sources.changed();
        if suspects.is_empty() {
            return Ok(true);
        }
        if self.state.setup.build.is_some() {
            self.build(
                Order::exactly(&self.state.setup.pins.clone()),
                Effort::Outputs,
                log,
            )?;
        }
        if let Some(edited) = self.sources.changed().first() {
            bail!(Changed(edited.display().to_string()));
        }
        suspects.iter().for_each(|file| self.sources.excuse(file));
        self.sources.save(&self.folder)?;
        Ok(false)
    }
}
