//! Turns what a trial showed into a verdict, by comparing it with the first failure.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use shmbisect_client::plan::Plan;

use super::build::BuildFailure;
use super::commands::tail;
use super::log::{Line, Modules};
use super::trial::Question;
use super::{Mode, Session};
use crate::cli::plan_options;
use crate::model::{FailureKind, Phase};
use crate::search::{Failure, Trial, Verdict};

/// What happened in a trial.
pub enum Seen {
    BuildFailed(BuildFailure),
    /// The test failed in this way or passed, after this long.
    Tested(Option<FailureKind>, Duration),
    CannotTell,
    /// The outputs are those of this trial.
    Twin(Trial),
}

impl Session {
    /// Judges what was seen, and logs the trial. It took no known time if a person judged it.
    pub(super) fn conclude(
        &mut self,
        question: Question,
        seen: Seen,
        took: Option<Duration>,
    ) -> Result<Trial> {
        let failure = if let Seen::BuildFailed(failure) = seen {
            Some(failure)
        } else {
            None
        };
        if self.log.lines().is_empty() {
            self.check_first(failure)?;
        }
        if self.state.tree.products.is_none() && failure.is_none() {
            self.find_products();
        }
        self.close_build()?;

        let trial = self.judge(&seen, *question.plan == self.state.setup.pins);
        let modules: Modules = self
            .state
            .tree
            .modules()
            .map(|module| (module.info.id, module.clone()))
            .collect();
        let seconds = took.unwrap_or_default().as_secs_f64();
        let line = Line {
            trial: trial.clone(),
            question: question.hash(),
            task: self.progress.task(),
            marked: took.is_none(),
            failed_job: failure.and_then(|failure| failure.job),
            fingerprint: self
                .state
                .tree
                .fingerprint()
                .filter(|_| matches!(seen, Seen::Tested(..))),
            seconds,
            test_seconds: if let Seen::Tested(_, took) = seen {
                took.as_secs_f64()
            } else {
                0.0
            },
            modules_on: modules
                .values()
                .filter(|module| module.ran > 0)
                .count()
                .try_into()?,
            actions_on: modules.values().map(|module| u64::from(module.ran)).sum(),
            modules: Vec::new(),
            gone: Vec::new(),
        };
        self.log.append(line, &modules)?;
        self.progress.end_trial(&trial, seconds);
        Ok(trial)
    }

    fn judge(&self, seen: &Seen, is_original: bool) -> Trial {
        let jobs_took_shortcut = (self.state.tree.jobs.values()).any(|job| !job.receipt.exact);
        let good = Trial {
            number: self.log.next_number(),
            verdict: Verdict::Good,
            failure: None,
            reused: false,
            shortcut: jobs_took_shortcut,
            outputs: self.state.tree.fingerprint(),
        };
        let jobs = &self.state.tree.jobs;
        let (failure, failed_job) = match *seen {
            Seen::Twin(ref twin) => {
                return Trial {
                    number: good.number,
                    reused: true,
                    ..twin.clone()
                };
            }
            Seen::CannotTell => {
                return Trial {
                    verdict: Verdict::Untestable,
                    ..good
                };
            }
            Seen::Tested(None, _) => return good,
            Seen::Tested(Some(way), _) => (
                Failure {
                    phase: Phase::Test,
                    way,
                    modules: Vec::new(),
                },
                None,
            ),
            Seen::BuildFailed(BuildFailure { way, job }) => {
                let modules = job
                    .and_then(|job| jobs.get(&job))
                    .into_iter()
                    .flat_map(|job| &job.receipt.modules);
                (
                    Failure {
                        phase: Phase::Build,
                        way,
                        modules: modules.map(|module| module.info.id).collect(),
                    },
                    job,
                )
            }
        };
        let verdict = match self.log.symptom() {
            None if is_original => Verdict::Bad,
            None => Verdict::Untestable,
            Some((symptom, first)) => match first.failed_job.and_then(|job| jobs.get(&job)) {
                // The job that failed at first is cured. What fails after it is another bug.
                Some(job) if !job.doubtful => Verdict::Good,
                _ if (symptom.phase, symptom.way, first.failed_job)
                    == (failure.phase, failure.way, failed_job) =>
                {
                    Verdict::Bad
                }
                _ => Verdict::Untestable,
            },
        };
        Trial {
            verdict,
            failure: Some(failure),
            ..good
        }
    }

    /// Turns what makes the first trial useless into an error that names the next step.
    fn check_first(&self, failure: Option<BuildFailure>) -> Result<()> {
        let tree = &self.state.tree;
        if let Some(failure) = failure {
            let job = failure.job.and_then(|job| tree.jobs.get(&job));
            ensure!(
                job.map_or(tree.modules().next().is_some(), |job| !job
                    .receipt
                    .modules
                    .is_empty()),
                "the build fails before anything is optimised; mend it, or check --build:\n{}",
                tail(&self.trial_log())
            );
        }
        self.require_attached()?;
        self.check_plan(&self.state.setup.pins)
    }

    pub(super) fn require_attached(&self) -> Result<()> {
        if self.state.tree.modules().next().is_none() {
            bail!(self.nothing_attached());
        }
        Ok(())
    }

    pub(super) fn nothing_attached(&self) -> String {
        let first = match self.state.setup.mode {
            Mode::Hand => Some(
                "the shell is not attached, or the tree was up to date: run `eval \"$(shmbisect env)\"`, clean, and build",
            ),
            _ => self
                .state
                .setup
                .clean
                .is_none()
                .then_some("the tree was up to date: add --clean 'make clean', or the like"),
        };
        let others = [
            "the compiler is not clang or rustc (gcc, say): build with CC=clang",
            "the build clears its environment: put `shmbisect launch` before the compiler",
        ];
        format!(
            "no compiler attached. Either\n  - {}",
            Vec::from_iter(first.into_iter().chain(others)).join(", or\n  - ")
        )
    }

    /// Fails if the user's plan names something that the build does not have.
    pub(super) fn check_plan(&self, plan: &Plan) -> Result<()> {
        if *plan == Plan::default() {
            return Ok(());
        }
        let records = super::load_records(self.folder.clone(), self.state.tree.records());
        let records = records.collect::<Result<Vec<_>>>()?;
        if let Some(warning) = crate::cli::inlining::unmatched(plan, &records) {
            self.progress.say(&warning);
        }
        plan_options::check(plan, &records)
    }
}
