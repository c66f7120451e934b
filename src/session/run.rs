//! `run`: the whole search, from the first build to the report.

use std::sync::Arc;

use anyhow::{Context, Result};
use shmbisect_client::{ModuleId, Record, plan::Plan};

use super::sources::Changed;
use super::trial::Question;
use super::{Mode, Session, Setup, tree};
use crate::model::Fidelity;
use crate::process::Interrupted;
use crate::progress;
use crate::report::{self, Evidence, Report, TrialLine};
use crate::search::{self, Event, ModuleSummary, Options, Runner, Trial};

impl Session {
    /// Searches, or resumes the same search, and restores the tree. `announce` gets the report
    /// before that, since it takes a build.
    pub fn run(
        &mut self,
        setup: Setup,
        announce: impl FnOnce(&Report) -> Result<()>,
    ) -> Result<Report> {
        let trials = self.log.lines().len();
        if setup.continues(&self.state.setup) && trials > 0 && self.sources.changed().is_empty() {
            self.progress.say(&format!(
                "Resuming after trial {trials}. To start again, run `shmbisect reset` first."
            ));
            self.state.setup = setup;
            self.folder.create()?;
        } else {
            if self.state.setup.mode == Mode::Run && trials > 0 {
                self.progress.say("The commands or the sources differ from the unfinished search's. Starting again.");
            }
            self.start_search(setup)?;
        }
        let report = self.search();
        self.progress.idle();
        let announced = report.as_ref().map_or(Ok(()), announce);
        let restored = match &report {
            Err(error) if !error.is::<Changed>() => self.restore(),
            _ => self.reset(),
        };
        match (restored, &report) {
            (Ok(()), Err(error)) if error.is::<Interrupted>() => {
                self.progress
                    .say("The tree is restored. The same command resumes the search.");
            }
            (Err(error), Err(_)) => self.progress.say(&format!(
                "The tree is not restored ({error:#}). Run `shmbisect reset`."
            )),
            (restored, _) => restored.context("the tree is not restored; run `shmbisect reset`")?,
        }
        announced.and(report)
    }

    /// Begins a search whose first build redoes every job that this folder knows of.
    pub(super) fn start_search(&mut self, setup: Setup) -> Result<()> {
        self.require_no_hand_search()?;
        // Jobs that the new build does not run are forgotten, so they must hold nothing of a plan.
        // The old build command is not run for this: it may be the very thing that was wrong.
        self.state.setup.build = None;
        self.restore()?;
        self.state.tree.forget();
        self.start(setup)
    }

    /// Replays the log, searches on from its end, and writes the report.
    pub(super) fn search(&mut self) -> Result<Report> {
        let setup = self.state.setup.clone();
        self.log.rewind()?;
        let options = Options {
            quick: setup.quick,
            by_hand: setup.mode == Mode::Hand,
            pins: setup.pins,
        };
        let finding = search::search(self, &options)?;
        let (mut evidence, mut notes) = (Evidence::default(), self.state.tree.notes());
        if !setup.quick && setup.build.is_some() {
            self.progress.leave_search();
            let out = self.folder.path().to_owned();
            match report::investigate(self, &finding, &out) {
                Ok(found) => evidence = found,
                Err(error) if error.is::<Interrupted>() || error.is::<Changed>() => {
                    return Err(error);
                }
                // The culprit is confirmed, so its report must not be lost with the extras.
                Err(error) => notes.push(format!("No IR or reproducer was gathered: {error:#}.")),
            }
        }
        let lines = self.log.lines();
        let trials = lines.iter().map(|line| TrialLine {
            number: line.trial.number,
            phase: progress::title(line.task),
            verdict: line.trial.verdict,
            seconds: line.seconds,
            modules_on: line.modules_on.into(),
            actions_on: line.actions_on,
        });
        let run = report::Run {
            build: setup.build.unwrap_or_default(),
            test: setup.test,
            tools: self
                .state
                .tree
                .jobs
                .values()
                .filter_map(|job| job.receipt.tool)
                .collect(),
            symptom: self.log.symptom().map(|(failure, _)| failure.clone()),
            cost: self.state.cost,
            seconds: lines.iter().map(|line| line.seconds).sum(),
            trials: trials.collect(),
            notes,
            unsearched: Vec::new(),
        };
        let report = Report::new(&finding, evidence, run);
        report.write(self.folder.path())?;
        Ok(report)
    }
}

impl Runner for Session {
    fn trial(&mut self, plan: &Plan, care: Fidelity) -> Result<Trial> {
        self.ask(Question {
            plan,
            care,
            tweak: None,
        })
    }

    fn expect(&mut self, plans: Vec<Plan>) {
        self.expected = plans.into_iter().map(Arc::new).collect();
    }

    fn modules(&mut self, trial: &Trial) -> Result<Vec<ModuleSummary>> {
        let modules = self.log.modules(trial.number as usize).values();
        let mut modules: Vec<_> = modules
            .map(|module| ModuleSummary {
                info: module.info.clone(),
                actions: module.actions,
                changed: module.changed,
            })
            .collect();
        modules.sort_by(|a, b| tree::order(&a.info).cmp(&tree::order(&b.info)));
        Ok(modules)
    }

    fn record(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>> {
        let modules = self.log.modules(trial.number as usize);
        let hash = modules
            .get(&module)
            .with_context(|| format!("trial {} has no module {module}", trial.number))?
            .record;
        // The replay after a power cut will read it again.
        fs_err::File::open(self.folder.record(hash))?.sync_data()?;
        Ok(Arc::new(self.folder.load_record(hash)?))
    }

    fn explain(&mut self, trial: &Trial) -> String {
        let name = format!("trial-{:03}.log", trial.number);
        super::commands::tail(&self.folder.logs().join(name))
    }

    fn notify(&mut self, event: Event) {
        self.progress.notify(event);
    }
}
