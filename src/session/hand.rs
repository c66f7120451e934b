//! The search by hand. Each command replays the search up to the first trial that has no verdict.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Plan;

use super::judge::Seen;
use super::trial::log_name;
use super::workspace::{BuildOptions, Request};
use super::{Log, Mode, Session, Setup, State};
use crate::model::{FailureKind, Fidelity};
use crate::report::{self, Report};
use crate::search::{Event, Task};
use crate::tree::{Author, BuildFailure};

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
pub enum HandStatus {
    /// A trial waits for its verdict. This says what to do.
    Waiting(String),
    /// It is over.
    Done(Box<Report>),
}

/// A trial that waits for a person's verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub plan: Plan,
    #[serde(alias = "care")]
    fidelity: Fidelity,
    task: Task,
    trials_left: Option<u32>,
    /// Whether a verdict on it has been refused.
    #[serde(default)]
    was_refused: bool,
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
            .map_or_default(|left| format!(" (about {left} left in this step)"));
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
    pub fn start_by_hand(&mut self, setup: Setup) -> Result<HandStatus> {
        self.check_setup(&setup)?;
        match self.start_search(setup).and_then(|()| self.advance()) {
            Ok(step) if self.log.lines().is_empty() => self.commit_start().map(|()| step),
            Ok(step) => Ok(step),
            // A first build that fails has begun nothing, and must not stand in the next one's way.
            Err(error) => {
                self.workspace.reset(&mut self.progress)?;
                self.cancel_start().and(Err(error))
            }
        }
    }

    /// Gives the waiting trial its verdict, and goes on to the next.
    pub fn mark(&mut self, mark: Mark) -> Result<HandStatus> {
        self.require_hand()?;
        let state = &self.workspace.state;
        let Some((pending, open)) = state.pending.clone().zip(state.open.clone()) else {
            // The last command was killed before it opened a trial, or the search is over.
            self.progress
                .say("No trial was waiting for a verdict, so this one was not taken.");
            return self.advance();
        };
        let request = Request {
            plan: &pending.plan,
            fidelity: pending.fidelity,
            tweak: None,
        };
        let author = match self.setup().build {
            Some(_) => Author::Test,
            None => Author::Build,
        };
        let activity = self.workspace.take_in(author, Some(open.began))?;
        let blamed = BuildFailure::blame(FailureKind::Exit, &activity.failed);
        let seen = match mark {
            Mark::Skip => Seen::CannotTell,
            Mark::Bad if blamed.kind == FailureKind::Signal => Seen::BuildFailed(blamed),
            _ => {
                self.require_built(self.strictest(request), pending.was_refused)?;
                Seen::Tested(
                    (mark == Mark::Bad).then_some(FailureKind::Exit),
                    Duration::ZERO,
                )
            }
        };
        if self.sources_held(&log_name(self.log.next_number()))? {
            self.progress.notify(Event::Task(pending.task));
            self.record_trial(request, seen, None)?;
        }
        self.advance()
    }

    /// Takes back the latest verdict that a person gave.
    pub fn undo(&mut self) -> Result<HandStatus> {
        self.require_hand()?;
        let last = self.log.lines().iter().rposition(|line| line.marked);
        let folder = &self.workspace.folder;
        self.log
            .truncate(folder, last.context("there is no verdict to undo")?)?;
        report::remove(folder.path())?;
        self.advance()
    }

    /// Fails unless a search by hand is going on.
    pub fn require_hand(&self) -> Result<()> {
        ensure!(
            self.setup().mode == Mode::Hand,
            "no search by hand is going on; begin one with `shmbisect start`"
        );
        Ok(())
    }

    /// Refuses a verdict on a tree that does not hold the trial's code, and has it built again.
    fn require_built(&mut self, request: Request, was_refused: bool) -> Result<()> {
        self.require_attached()?;
        let Err(stale) = self
            .workspace
            .state
            .tree
            .verify_by_hand(request.goal(), was_refused)
        else {
            return Ok(());
        };
        let names = self.workspace.describe(&stale);
        (self.workspace.state.pending.iter_mut()).for_each(|pending| pending.was_refused = true);
        self.open_for_person(request)?;
        bail!(
            "the verdict was not taken: this trial's plan has not reached {names}.\n\
             Build again, in a shell where `eval \"$(shmbisect env)\"` has run. If that is not enough, clean first."
        )
    }

    /// Moves the stale files aside, for a build that a person will run.
    fn open_for_person(&mut self, request: Request) -> Result<()> {
        let mut rebuild = self.new_rebuild(request);
        (self.workspace).begin_round(&mut rebuild, request, &BuildOptions::default())
    }

    fn advance(&mut self) -> Result<HandStatus> {
        self.workspace.state.pending = None;
        self.workspace.abandon_build()?;
        self.workspace.remove_untagged(&self.progress)?;
        let step = match self.search() {
            Ok(report) => HandStatus::Done(Box::new(report)),
            Err(error) if error.is::<Waiting>() => HandStatus::Waiting(
                self.workspace
                    .state
                    .instructions(&self.log)
                    .unwrap_or_default(),
            ),
            Err(error) => return Err(error),
        };
        self.progress.idle();
        self.workspace.save()?;
        Ok(step)
    }

    /// Opens a trial, builds it if the build is known, and waits unless that settles it.
    pub(super) fn observe_by_hand(&mut self, request: Request, log: &str) -> Result<Seen> {
        let built = self.strictest(request);
        if self.setup().build.is_none() {
            self.open_for_person(built)?;
        } else if let Err(seen) = self.build_for(&mut self.new_rebuild(built), built, log)? {
            return Ok(seen);
        }
        self.workspace.state.pending = Some(Pending {
            plan: request.plan.clone(),
            fidelity: request.fidelity,
            task: self.progress.task().unwrap_or(Task::Confirm),
            trials_left: self.progress.trials_left(),
            was_refused: false,
        });
        bail!(Waiting)
    }
}
