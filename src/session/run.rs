//! `run`: the whole search, from the first build to the report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shmbisect_client::{ModuleId, ModuleInfo, Record, plan::MIR, plan::Plan};

use super::discovery::{Outdated, Scope};
use super::judge::judge;
use super::log::Line;
use super::sources::Changed;
use super::trial::log_name;
use super::watchdog::Watchdog;
use super::workspace::{FolderMoved, Request};
use super::{Mode, Session, Setup, limits, state};
use crate::model::{Control, FailureKind, Fidelity, Hints};
use crate::process::Interrupted;
use crate::report::Report;
use crate::search::{
    self, Conclusion, Event, ModuleSummary, Options, Runner, SearchOutcome, Trial, Verdict,
};
use crate::tree::{self, JobState};

/// A flaky test that fails 30% of the time misses this often in a row less than once in 100.
const FLAKY_RECHECKS: u32 = 14;

impl Session {
    /// Searches, or resumes the same search, and restores the tree. `announce` gets the report
    /// before that, since it takes a build.
    pub fn run(
        &mut self,
        setup: Setup,
        announce: impl FnOnce(&Report) -> Result<()>,
    ) -> Result<Report> {
        self.check_setup(&setup)?;
        let _watchdog = Watchdog::start(self.workspace.out())?;
        let deadline = setup.max_time.map(|limit| Instant::now() + limit);
        self.workspace.supervisor.stop_at(deadline);
        let searched = self.begin(setup).and_then(|()| self.search());
        self.workspace.supervisor.stop_at(None);
        let is_interrupted = searched
            .as_ref()
            .is_err_and(|error| error.is::<Interrupted>());
        let report = match is_interrupted && deadline.is_some_and(|at| at <= Instant::now()) {
            true => self.run_out_of_time(),
            false => searched,
        };
        self.progress.idle();
        let announced = match report
            .as_ref()
            .ok()
            .or(self.report.as_ref().filter(|_| is_interrupted))
        {
            Some(report) => self.workspace.publish().and_then(|()| announce(report)),
            None => Ok(()),
        };
        let restored = match &report {
            Err(error) if error.is::<Changed>() => self.workspace.reset(&mut self.progress),
            Ok(report) if !is_interrupted => self.restore_and_end(report.outcome),
            _ => self.workspace.restore(&mut self.progress),
        };
        match (restored.and_then(|()| self.cancel_start()), &report) {
            (Ok(()), _) if is_interrupted => {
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

    /// Restores the tree after a search that has run its course.
    fn restore_and_end(&mut self, outcome: SearchOutcome) -> Result<()> {
        let hangs = (self.log.symptom()).is_some_and(|(it, _)| it.way == FailureKind::Hang);
        let test_limit = limits::test(self.setup(), &self.log).filter(|_| !hangs);
        (self.workspace).restore_with_test(test_limit, &mut self.progress)?;
        match self.setup().quick && outcome != SearchOutcome::NeverFails {
            true => self.workspace.end_quick_search(),
            false => self.workspace.end_search(),
        }
    }

    /// Resumes the unfinished search if its verdicts still hold, or else begins a new one.
    fn begin(&mut self, setup: Setup) -> Result<()> {
        let trials = self.log.lines().len();
        // `--clean` is how a user mends a search that could not reach all the jobs.
        let gains_clean = setup.clean.is_some() && self.discovery.scope.is_some();
        if setup.continues(self.setup())
            && !gains_clean
            && trials > 0
            && self.sources.changed().is_empty()
        {
            self.workspace.state.setup = setup.clone();
            self.workspace.state.environment = state::environment();
            self.workspace.folder.create()?;
            self.workspace.remove_planned(&self.progress)?;
            self.progress.activity("Checking the last verdicts");
            if self.last_verdicts_hold()? {
                self.earlier_seconds = self.log.seconds();
                self.progress.say(&format!(
                    "Resuming after trial {trials}. To start again, run `shmbisect reset` first."
                ));
                return Ok(());
            }
            self.progress.say(
                "The build or the test has changed since the unfinished search. Starting again.",
            );
            self.workspace.restore(&mut self.progress)?;
        } else if self.setup().mode == Mode::Run && trials > 0 {
            self.progress.say(
                "The commands or the sources differ from the unfinished search's. Starting again.",
            );
        }
        self.has_watched = false;
        self.start_search(setup)
    }

    /// Runs the last bad and the last good trial again. A makefile or a test script can be edited
    /// with no change to any file that a compiler reads.
    fn last_verdicts_hold(&mut self) -> Result<bool> {
        let commands = |session: &Self| {
            let jobs = session.workspace.state.tree.jobs().map(|job| &job.result);
            let steady = jobs.filter(|job| !job.unsteady && !job.modules.is_empty());
            BTreeMap::from_iter(steady.map(|job| (job.job, job.command)))
        };
        let before = commands(self);
        self.workspace.state.tree.distrust_jobs();
        let runs = self.runs_to_repeat();
        for verdict in [Verdict::Bad, Verdict::Good] {
            let is_it = |line: &&Line| line.trial.verdict == verdict && line.task.is_some();
            let Some(line) = self.log.lines().iter().rfind(is_it) else {
                continue;
            };
            let Ok(plan) = self.plan_of(line) else {
                return Ok(false);
            };
            if !self.gives(&plan, verdict, runs, "resume.log")? {
                return Ok(false);
            }
        }
        // A job whose flags changed keeps its id, and becomes unsteady.
        let after = commands(self);
        Ok(before.keys().all(|job| after.contains_key(job)))
    }

    /// How many runs it may take to see a verdict again.
    pub(super) fn runs_to_repeat(&self) -> u32 {
        if self.log.is_flaky() {
            FLAKY_RECHECKS
        } else {
            1
        }
    }

    /// Whether one of so many runs of `plan` gets the verdict. None of them is logged.
    pub(super) fn gives(
        &mut self,
        plan: &Plan,
        verdict: Verdict,
        mut runs: u32,
        log: &str,
    ) -> Result<bool> {
        let request = self.strictest(Request {
            fidelity: Fidelity::Rerun,
            ..Request::strict(plan)
        });
        while runs > 0 {
            if self.verdict(request, log)? == verdict {
                return Ok(true);
            }
            runs -= 1;
        }
        Ok(false)
    }

    /// Builds and tests, and logs no trial.
    pub(super) fn verdict(&mut self, request: Request, log: &str) -> Result<Verdict> {
        loop {
            match self.observe(request, log) {
                Err(error) if error.is::<FolderMoved>() => {}
                seen => {
                    return Ok(judge(&seen?, false, &self.workspace.state.tree, &self.log).verdict);
                }
            }
        }
    }

    pub(super) fn plan_of(&self, line: &Line) -> Result<Plan> {
        let log = self
            .workspace
            .folder
            .logs()
            .join(log_name(line.trial.number));
        Ok(Plan::load(log.with_extension("plan"))?)
    }

    pub(super) fn search_options(&self) -> Options {
        Options {
            quick: self.setup().quick,
            by_hand: self.setup().mode == Mode::Hand,
            pins: self.setup().pins.clone(),
            only: self.setup().only.clone(),
        }
    }

    /// Replays the log, and searches on from its end. A `quick` search stops at the first culprit.
    pub(super) fn find(&mut self, quick: bool) -> Result<Conclusion> {
        if self.awaits_discovery() && self.setup().pins != Plan::default() {
            self.discover(Scope::All, Some("the tree was not built under your plan"))?;
        }
        loop {
            match self.find_once(quick) {
                Ok(Some(conclusion)) => return Ok(conclusion),
                Ok(None) => {}
                Err(error) if error.is::<Outdated>() => {
                    self.progress.say(
                        "The tree's objects were not what the build makes now. Searching again.",
                    );
                    self.log.truncate(&self.workspace.folder, 0)?;
                    self.has_watched = false;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` if the search must be done again.
    fn find_once(&mut self, quick: bool) -> Result<Option<Conclusion>> {
        self.log.rewind(&self.workspace.folder)?;
        let options = Options {
            quick,
            ..self.search_options()
        };
        let conclusion = search::search(self, &options)?;
        let has_failed = self.log.symptom().is_some();
        if self.is_partial() && has_failed && conclusion.may_lie_elsewhere() {
            if self.widen()? {
                self.forget_all_but_symptom()?;
            }
            return Ok(None);
        }
        if conclusion.outcome != SearchOutcome::FailsUnoptimised || self.ran_nothing_stale()? {
            return Ok(Some(conclusion));
        }
        self.progress
            .say("The test ran a stale program that it had not run at first. Searching again.");
        self.forget_all_but_symptom().map(|()| None)
    }

    /// Drops the trials after the first failure, whose plans no longer mean what they did.
    fn forget_all_but_symptom(&mut self) -> Result<()> {
        let kept = self
            .log
            .symptom()
            .map_or(0, |(_, line)| line.trial.number as usize);
        match kept < self.log.lines().len() {
            true => self.log.truncate(&self.workspace.folder, kept),
            false => Ok(()),
        }
    }

    /// Watches the test fail with the least optimised. With the bug gone, it may get as far as a
    /// program that it did not run at first, and that no trial has brought up to date.
    fn ran_nothing_stale(&mut self) -> Result<bool> {
        let bad = self
            .log
            .lines()
            .iter()
            .filter(|line| line.trial.verdict == Verdict::Bad);
        let least = bad.min_by_key(|line| line.actions_on);
        let Some(line) = least.filter(|_| self.has_watched) else {
            return Ok(true);
        };
        let plan = self.plan_of(line)?;
        let way = line.trial.failure.as_ref().map(|failure| failure.way);
        let limit = limits::watch(Duration::from_secs_f64(line.test_seconds), way);
        let request = Request::strict(&plan);
        match self.build(request, "watch.log")? {
            Ok(proof) => self.watch(&proof, request, limit),
            Err(_) => Ok(true),
        }
    }
}

impl Runner for Session {
    fn trial(&mut self, plan: &Plan, fidelity: Fidelity) -> Result<Trial> {
        let trial = self.ask(Request {
            plan,
            fidelity,
            tweak: None,
        })?;
        // A compiler that died is all the search needs to begin with.
        let has_job = (trial.failure.as_ref()).is_some_and(|it| !it.modules.is_empty());
        if trial.verdict == Verdict::Bad && !has_job && self.awaits_discovery() && self.widen()? {
            self.forget_all_but_symptom()?;
        }
        Ok(trial)
    }

    fn is_partial(&self) -> bool {
        self.awaits_discovery() || (self.setup().discovers() && self.discovery.left > 0)
    }

    fn mir_modules(&self) -> Vec<ModuleInfo> {
        let jobs = self.workspace.state.tree.jobs();
        let reached = jobs.filter(|job| job.has_modules() && job.state != JobState::Unreachable);
        let mut crates = Vec::from_iter(reached.filter_map(|job| job.result.mir.as_ref()));
        crates.sort_by_key(|it| (it.depth, tree::order(&it.info)));
        crates.into_iter().map(|it| it.info.clone()).collect()
    }

    fn control(&self, module: &ModuleInfo) -> Control {
        if module.stage == MIR {
            return Control::Limit;
        }
        let job = self.workspace.state.tree.job(module.job);
        job.and_then(|job| job.result.fallback.as_ref())
            .map_or_default(|it| it.control)
    }

    fn hints(&self) -> Arc<Hints> {
        self.hints.clone()
    }

    fn expect(&mut self, plans: Vec<Plan>) {
        self.expected = plans.into_iter().map(Arc::new).collect();
    }

    fn explain(&mut self, trial: &Trial) -> String {
        self.tail(&log_name(trial.number))
    }

    fn modules(&mut self, trial: &Trial) -> Result<Vec<ModuleSummary>> {
        let modules = self.modules_as_of(trial.number).into_iter();
        let mut modules: Vec<_> = modules
            .map(|module| ModuleSummary {
                info: module.info,
                actions: module.actions,
                weight: u64::from(module.changed) + 1,
                is_outline: module.is_outline,
            })
            .collect();
        modules.sort_by(|a, b| tree::order(&a.info).cmp(&tree::order(&b.info)));
        Ok(modules)
    }

    fn record(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>> {
        let hash = self.real_records(trial.number, &[module])?[0];
        let folder = &self.workspace.folder;
        // The replay after a power cut will read it again.
        fs_err::File::open(folder.record(hash))?.sync_data()?;
        Ok(Arc::new(folder.load_record(hash)?))
    }

    fn outline(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>> {
        let hash = self.module_as_of(trial.number, module)?.record;
        Ok(Arc::new(self.workspace.folder.load_record(hash)?))
    }

    fn expect_records(&mut self, trial: &Trial, modules: &[ModuleId]) -> Result<()> {
        self.real_records(trial.number, modules).map(drop)
    }

    fn notify(&mut self, event: Event) {
        self.progress.notify(event);
    }
}
