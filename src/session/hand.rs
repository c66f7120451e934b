//! The search by hand. Each command replays the search up to the first trial that has no verdict.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Plan;

use super::judge::Seen;
use super::tree::Effort;
use super::trial::Question;
use super::{Log, Mode, Session, Setup, State};
use crate::model::FailureKind;
use crate::model::Fidelity;
use crate::report::{self, Report};
use crate::search::{Event, Task};

/// A person's verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// It works.
    Good,
    /// It fails as it did at first.
    Bad,
    /// It cannot be tested.
    Skip,
}

/// Where a search by hand has got to.
pub enum Step {
    /// A trial waits for its verdict. This says what to do.
    Waiting(String),
    /// It is over.
    Done(Box<Report>),
}

/// A trial that waits for a person's verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub plan: Plan,
    care: Fidelity,
    task: Task,
    trials_left: Option<u32>,
}

/// Unwinds the search at the trial that a person must judge.
#[derive(Debug, thiserror::Error)]
#[error("a trial waits for its verdict")]
struct Waiting;

impl State {
    /// What the trial that waits for a verdict is for, and what to do next.
    pub fn instructions(&self, log: &Log) -> Option<String> {
        let (pending, number) = (self.pending.as_ref()?, log.next_number());
        let left = pending
            .trials_left
            .map_or(String::new(), |left| format!(" (about {left} left)"));
        let todo = match (&self.setup.build, number) {
            (Some(_), _) => "It is built. Test it",
            (None, 1) => "Run `eval \"$(shmbisect env)\"`, make a clean build and test it",
            (None, _) => "Build and test",
        };
        Some(format!(
            "Trial {number}: {}{left}.\n{todo}, then run `shmbisect good`, `bad` or `skip`.",
            pending.task
        ))
    }
}

impl Session {
    /// Begins a search by hand.
    pub fn start_by_hand(&mut self, setup: Setup) -> Result<Step> {
        self.start_search(setup)?;
        // A first build that fails has begun nothing, and must not stand in the next one's way.
        self.advance().or_else(|error| self.reset().and(Err(error)))
    }

    /// Gives the waiting trial its verdict, and goes on to the next.
    pub fn mark(&mut self, mark: Mark) -> Result<Step> {
        self.require_hand()?;
        let Some(Pending {
            plan, care, task, ..
        }) = self
            .state
            .pending
            .clone()
            .filter(|_| self.state.open.is_some())
        else {
            // The last command was killed before it opened a trial, or the search is over.
            self.progress
                .say("No trial was waiting for a verdict, so this one was not taken.");
            return self.advance();
        };
        let question = Question {
            plan: &plan,
            care,
            tweak: None,
        };
        let collected = self.collect(self.state.setup.build.is_some())?;
        let blamed = collected.blame(FailureKind::Exit);
        let seen = match mark {
            Mark::Skip => Seen::CannotTell,
            Mark::Bad if blamed.way == FailureKind::Signal => Seen::BuildFailed(blamed),
            _ => {
                self.require_redone(question)?;
                Seen::Tested(
                    (mark == Mark::Bad).then_some(FailureKind::Exit),
                    Duration::ZERO,
                )
            }
        };
        if self.sources_held(&self.trial_log())? {
            self.progress.notify(Event::Task(task));
            self.conclude(question, seen, None)?;
        }
        self.advance()
    }

    /// Takes back the latest verdict that a person gave.
    pub fn undo(&mut self) -> Result<Step> {
        self.require_hand()?;
        let last = self
            .log
            .lines()
            .iter()
            .rposition(|line| line.marked)
            .context("there is no verdict to undo")?;
        self.log.truncate(last)?;
        report::remove(self.folder.path())?;
        self.advance()
    }

    /// Fails unless a search by hand is going on.
    pub fn require_hand(&self) -> Result<()> {
        ensure!(
            self.state.setup.mode == Mode::Hand,
            "no search by hand is going on; begin one with `shmbisect start`"
        );
        Ok(())
    }

    /// Refuses a verdict on a tree that does not obey the trial's plan.
    fn require_redone(&mut self, question: Question) -> Result<()> {
        self.require_attached()?;
        let missing = self.awaited(true);
        // A job that leaves no output, and does not run when all is linked anew, only tested the compiler.
        let only_probes = self
            .state
            .open
            .as_ref()
            .is_some_and(|open| open.effort > Effort::Outputs && !open.moved_outputs);
        if missing.is_empty() || self.log.lines().is_empty() || (only_probes && self.relinked()) {
            self.try_harder(Effort::Clean, &missing);
            return Ok(());
        }
        let names = self.state.tree.names(&missing);
        self.open_build(question.order(), &missing, Effort::Products)?;
        bail!(
            "the verdict was not taken: this trial's plan has not reached {names}.\n\
             Build again, in a shell where `eval \"$(shmbisect env)\"` has run. If that is not enough, clean first."
        )
    }

    fn advance(&mut self) -> Result<Step> {
        self.state.pending = None;
        self.abandon_build()?;
        let step = match self.search() {
            Ok(report) => Step::Done(Box::new(report)),
            Err(error) if error.is::<Waiting>() => {
                Step::Waiting(self.state.instructions(&self.log).unwrap_or_default())
            }
            Err(error) => return Err(error),
        };
        self.progress.idle();
        self.state.save(&self.folder)?;
        Ok(step)
    }

    /// Opens a trial, builds it if the build is known, and waits unless that settles it.
    pub(super) fn observe_by_hand(&mut self, question: Question, log: &Path) -> Result<Seen> {
        if self.state.setup.build.is_none() {
            let stale = self.stale(question.order());
            self.resume(question.order(), &stale)?;
            self.open_build(
                question.order(),
                &stale,
                self.state.tree.effort(&stale).min(Effort::Products),
            )?;
        } else if let Some(seen) = self.build_for(question, Effort::Outputs, log)? {
            return Ok(seen);
        }
        self.state.pending = Some(Pending {
            plan: question.plan.clone(),
            care: question.care,
            task: self.progress.task().unwrap_or(Task::Confirm),
            trials_left: self.progress.trials_left(),
        });
        bail!(Waiting)
    }
}
