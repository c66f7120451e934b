//! One trial: build, test, and make sure that what was seen can be believed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use shmbisect_client::plan::Plan;
use tracing::debug;

use super::discovery::{BUILD_FAILS, Scope};
use super::judge::{Seen, judge};
use super::log::{Line, Modules};
use super::sources::Changed;
use super::workspace::{BuildOptions, FolderMoved, Request, TestRun, last_output, tail};
use super::{Discovery, Mode, Session, limits};
use crate::model::{CannotObey, FailureKind, Fidelity, Phase};
use crate::search::{Trial, Verdict};
use crate::toolchain::bundle::HOOK;
use crate::tree::{AfterTest, BuildFailure, Proof, Rebuild, Stale};
use crate::{names, progress, unmatched};

/// What a test exits with when it cannot tell.
const CANNOT_TELL: i32 = 125;

/// The name of a trial's log.
pub fn log_name(number: u32) -> String {
    format!("trial-{number:03}.log")
}

impl Session {
    /// Answers from the log, or else with a trial.
    pub(super) fn ask(&mut self, request: Request) -> Result<Trial> {
        self.workspace.supervisor.check()?;
        if let Some(trial) = self.log.replay(request.hash()) {
            return Ok(trial);
        }
        let started = Instant::now();
        loop {
            let log = self.begin_trial(request)?;
            let seen = match self.setup().mode {
                Mode::Hand => self.observe_by_hand(request, &log),
                _ => self.observe(self.strictest(request), &log),
            };
            match seen {
                Err(error) if error.is::<FolderMoved>() && self.log.lines().is_empty() => {
                    self.workspace.clean()?;
                }
                Err(error) if error.is::<FolderMoved>() => {}
                // The first plan is the user's own, and so they must hear of it.
                Err(error) if error.is::<CannotObey>() && !self.log.lines().is_empty() => {
                    self.workspace.abandon_build()?;
                    return self.record_trial(request, Seen::CannotTell, Some(started.elapsed()));
                }
                Err(error) => return Err(error),
                Ok(seen) if self.sources_held(&log)? => {
                    return self.record_trial(request, seen, Some(started.elapsed()));
                }
                Ok(_) => {}
            }
        }
    }

    /// What is built for `request`, given `--no-shortcuts` and what a build with none would cost.
    pub(super) fn strictest<'a>(&self, mut request: Request<'a>) -> Request<'a> {
        let is_free = request.fidelity == Fidelity::Confirm && self.discovery.is_exact;
        if self.setup().no_shortcuts || is_free {
            request.fidelity = Fidelity::Strict;
        }
        request
    }

    /// Saves the plan, and starts the trial's log with a command that repeats it.
    fn begin_trial(&mut self, request: Request) -> Result<String> {
        let number = self.log.next_number();
        self.progress.begin_trial(number);
        let (name, title) = (log_name(number), progress::title(self.progress.task()));
        debug!("trial {number}: {title}");
        let log = self.workspace.folder.logs().join(&name);
        request.plan.save(log.with_extension("plan"))?;
        let plan = self
            .workspace
            .out()
            .logs()
            .join(&name)
            .with_extension("plan");
        let build = self.setup().build.as_deref().unwrap_or("BUILD");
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
        let repeat = shlex::try_join(words)?;
        fs_err::write(log, format!("# Trial {number}: {title}\n# {repeat}\n"))?;
        Ok(name)
    }

    /// Builds and tests, until what was seen is proven to be the request's doing.
    pub(super) fn observe(&mut self, request: Request, log: &str) -> Result<Seen> {
        let mut rebuild = self.new_rebuild(request);
        loop {
            let proof = match self.build_for(&mut rebuild, request, log)? {
                Ok(proof) => proof,
                Err(seen) => return Ok(seen),
            };
            let Some(run) = self.test(&proof, log)? else {
                continue;
            };
            let is_first = self.log.lines().is_empty();
            if is_first && matches!(run.ending.code(), Some(126 | 127)) {
                let tail = self.tail(log);
                bail!("the test command was not found, or cannot be run; check --test:\n{tail}");
            }
            let (tree, passed) = (&mut self.workspace.state.tree, run.ending.way().is_none());
            match rebuild.after_test(tree, passed, &run.failed) {
                AfterTest::Proven => {}
                AfterTest::Again => continue,
                AfterTest::Untestable => return Ok(Seen::CannotTell),
                AfterTest::Stop(files) => {
                    return Err(self.workspace.stale_error(&Stale {
                        files,
                        ..Stale::default()
                    }));
                }
            }
            let limit = limits::watch(run.took, run.ending.way());
            if !self.has_watched && !self.watch(&proof, request, limit)? {
                continue;
            }
            return Ok(match run.ending.code() {
                // Once the test has run, 126 and 127 are more likely a miscompiled program's doing.
                Some(CANNOT_TELL..=127) => Seen::CannotTell,
                _ => Seen::Tested(run.ending.way(), run.took),
            });
        }
    }

    /// Sees what the test runs within `limit`. False if some of that was stale.
    pub(super) fn watch(
        &mut self,
        proof: &Proof,
        request: Request,
        limit: Duration,
    ) -> Result<bool> {
        if !self.awaits_discovery() {
            self.require_attached()?;
        }
        // A search that is replayed must have the hints that it had at first.
        let wants_hints = self.log.lines().is_empty();
        let hints = (self.workspace).watch_test(proof, limit, wants_hints)?;
        if wants_hints {
            Discovery::save_hints(&hints, &self.workspace.folder)?;
            self.hints = Arc::new(hints);
        }
        self.has_watched = true;
        Ok(self.workspace.state.tree.verify(request.goal()).is_ok())
    }

    /// Whether a failing build is what the search is about.
    pub(super) fn build_is_test(&self) -> bool {
        let symptom = self.log.symptom();
        symptom.is_some_and(|(symptom, _)| symptom.phase == Phase::Build)
            || (self.setup().test.is_none() && self.setup().mode == Mode::Run)
    }

    /// Builds, and gives what was seen if that settles the trial with no test.
    pub(super) fn build_for(
        &mut self,
        rebuild: &mut Rebuild,
        request: Request,
        log: &str,
    ) -> Result<Result<Proof, Seen>> {
        let mut built = self.build_with(rebuild, request, log)?;
        // The first failure becomes the symptom, so a mishap must not pass for it.
        let is_mishap =
            |failure: &BuildFailure| failure.kind == FailureKind::Exit && failure.job.is_none();
        if self.log.lines().is_empty()
            && self.setup().test.is_some()
            && built.as_ref().is_err_and(is_mishap)
        {
            built = self.build(request, log)?;
        }
        // A link or a test inside the build may fail for what up-to-date objects hold.
        let tree = &self.workspace.state.tree;
        let is_after_compiling = |failure: &BuildFailure| {
            let job = failure.job.and_then(|job| tree.job(job));
            job.is_none_or(|job| job.result.link_inputs.is_some())
        };
        if self.log.lines().is_empty()
            && self.awaits_discovery()
            && built.as_ref().is_err_and(is_after_compiling)
            && self.discover(Scope::All, Some(BUILD_FAILS))?
        {
            built = self.build(request, log)?;
        }
        let tree = &self.workspace.state.tree;
        let fingerprint = tree
            .fingerprint()
            .filter(|_| request.fidelity == Fidelity::Any);
        Ok(
            match (built, fingerprint.and_then(|code| self.log.same_code(code))) {
                (Err(failure), _) => Err(Seen::BuildFailed(failure)),
                _ if self.build_is_test() => Err(Seen::Tested(None, Duration::ZERO)),
                (_, Some(earlier)) => Err(Seen::SameAs(earlier.clone())),
                (Ok(proof), None) => Ok(proof),
            },
        )
    }

    pub(super) fn new_rebuild<'a>(&self, request: Request<'a>) -> Rebuild<'a> {
        self.workspace.rebuild(request, self.build_is_test())
    }

    /// Builds until the tree meets `request`, or the build fails.
    pub(super) fn build(
        &mut self,
        request: Request,
        log: &str,
    ) -> Result<Result<Proof, BuildFailure>> {
        let request = self.strictest(request);
        self.build_with(&mut self.new_rebuild(request), request, log)
    }

    fn build_with(
        &mut self,
        rebuild: &mut Rebuild,
        request: Request,
        log: &str,
    ) -> Result<Result<Proof, BuildFailure>> {
        let symptom = self
            .log
            .symptom()
            .map(|(symptom, _)| (symptom.phase, symptom.way));
        let options = BuildOptions {
            log,
            limit: self
                .build_limit()
                .filter(|_| !self.is_discovering || self.build_is_test()),
            may_hang: symptom == Some((Phase::Build, FailureKind::Hang)),
            // A command of a search by hand ends before its trial is tested.
            expected: if self.setup().mode == Mode::Run {
                &self.expected
            } else {
                &[]
            },
            read: self.sources.names(),
        };
        self.workspace.build(rebuild, request, &options)
    }

    fn build_limit(&self) -> Option<Duration> {
        limits::build(self.setup(), &self.log, self.discovery.seconds)
    }

    /// `None` if the tree had to be changed to find the time limit, and must be built again.
    fn test(&mut self, proof: &Proof, log: &str) -> Result<Option<TestRun>> {
        let limit = limits::test(self.setup(), &self.log).or(self.first_limit);
        let run = self
            .workspace
            .test(proof, limit.unwrap_or(limits::FIRST_TEST), log)?;
        if limit.is_none() && run.ending.way() == Some(FailureKind::Hang) {
            self.progress.say("The test is still running. Timing it unoptimised, to tell slow from hung (--timeout saves this).");
            if self.awaits_discovery() {
                let limit = limits::watch(Duration::ZERO, run.ending.way());
                self.watch(proof, Request::strict(&Plan::default()), limit)?;
                self.widen()?;
                // The whole test may run more than its first seconds did.
                (self.has_watched, self.discovery.scope) = (false, None);
            }
            self.first_limit = Some(self.time_unoptimised(log)?);
            return Ok(None);
        }
        Ok(Some(run))
    }

    /// The limit past which the first test has hung, rather than being slow.
    fn time_unoptimised(&mut self, log: &str) -> Result<Duration> {
        self.require_attached()?;
        let off = self.search_options().nothing();
        let request = Request {
            fidelity: Fidelity::Rerun,
            ..Request::strict(&off)
        };
        let Ok(proof) = self.build(request, log)? else {
            return Ok(limits::UNKNOWN);
        };
        let run = self.workspace.test(&proof, limits::UNKNOWN, log)?;
        match run.ending.way() {
            None => Ok(limits::hang(run.took.as_secs_f64())),
            Some(FailureKind::Hang)
                if self.discovery.left > 0 && self.discover(Scope::All, None)? =>
            {
                self.time_unoptimised(log)
            }
            Some(FailureKind::Hang) => bail!(
                "the test did not end in {} seconds even unoptimised; if it needs longer, pass --timeout",
                run.took.as_secs()
            ),
            Some(_) => Ok(limits::UNKNOWN),
        }
    }

    /// Fails if a source has been edited. False if files only seemed to be, and the trial is to be
    /// done again: a file that comes back when the original plan does is generated.
    pub(super) fn sources_held(&mut self, log: &str) -> Result<bool> {
        let state = &self.workspace.state;
        self.sources
            .learn(&state.tree, &self.workspace.folder, state.started)?;
        let suspects = self.sources.changed();
        if suspects.is_empty() {
            return Ok(true);
        }
        if self.setup().build.is_some() {
            let pins = self.setup().pins.clone();
            drop(self.build(Request::strict(&pins), log)?);
        }
        if let Some(edited) = self.sources.changed().first() {
            bail!(Changed(edited.display().to_string()));
        }
        suspects.iter().for_each(|file| self.sources.excuse(file));
        self.sources.save(&self.workspace.folder)?;
        Ok(false)
    }

    /// Judges what was seen, and logs the trial. It took no known time if a person judged it.
    pub(super) fn record_trial(
        &mut self,
        request: Request,
        seen: Seen,
        took: Option<Duration>,
    ) -> Result<Trial> {
        let failure = match seen {
            Seen::BuildFailed(failure) => Some(failure),
            _ => None,
        };
        let is_first = self.log.lines().is_empty();
        // Until jobs have been looked for, it is not known whether a search can begin.
        let begins = is_first && (failure.is_some() || !self.awaits_discovery());
        if begins {
            self.check_first(failure)?;
            self.commit_start()?;
        }
        let state = &mut self.workspace.state;
        let trial = judge(
            &seen,
            *request.plan == state.setup.pins,
            &state.tree,
            &self.log,
        );
        let is_symptom = self.log.symptom().is_none() && trial.verdict == Verdict::Bad;
        if is_symptom {
            state.build_failure = trial.failure.clone().filter(|it| it.phase == Phase::Build);
        }
        let modules = Modules::from_iter(state.tree.modules().map(|it| (it.info.id, it.clone())));
        let seconds = took.unwrap_or_default().as_secs_f64();
        let test_took = match seen {
            Seen::Tested(_, took) => Some(took),
            _ => None,
        };
        let line = Line {
            question: request.hash(),
            task: self.progress.task(),
            marked: took.is_none(),
            failed_job: failure.and_then(|failure| failure.job),
            fingerprint: test_took.and(trial.outputs),
            seconds,
            test_seconds: test_took.unwrap_or_default().as_secs_f64(),
            modules_on: modules
                .values()
                .filter(|module| module.ran > 0)
                .count()
                .try_into()?,
            actions_on: modules.values().map(|module| u64::from(module.ran)).sum(),
            modules: Vec::new(),
            gone: Vec::new(),
            trial: trial.clone(),
        };
        self.workspace.close_build()?;
        self.log.append(&self.workspace.folder, line, &modules)?;
        self.workspace.state.build_limit = self.build_limit();
        self.progress.end_trial(&trial, seconds);
        if is_symptom && took.is_some() {
            self.show_failure(&trial, test_took.unwrap_or_default());
        }
        if begins {
            self.announce_unsearched();
        }
        Ok(trial)
    }

    /// Quotes the first failure, and says how to run less of a test that `took` long.
    fn show_failure(&self, trial: &Trial, took: Duration) {
        let setup = self.setup();
        let (what, line) = match trial.failure.as_ref().map(|failure| failure.phase) {
            Some(Phase::Test) => ("test", &setup.test),
            _ => ("build", &setup.build),
        };
        let log = self.workspace.folder.logs().join(log_name(trial.number));
        if let Some(line) = line
            && let Some((output, ending)) = last_output(&log, line)
        {
            let heading = format!("The {what} fails ({ending})");
            self.progress.show_failure(&heading, &output);
            (self.progress).suggest_single_test(line, &output, &setup.root, took);
        }
    }

    /// Turns what makes the first trial useless into an error that names the next step.
    fn check_first(&self, failure: Option<BuildFailure>) -> Result<()> {
        let tree = &self.workspace.state.tree;
        if let Some(failure) = failure {
            // A link with no LTO optimises nothing, but may fail for what a compile did.
            let job = failure.job.and_then(|job| tree.job(job));
            let job = job.filter(|job| job.has_modules() || job.result.link_inputs.is_none());
            let tail = self.tail(&log_name(self.log.next_number()));
            let advice = match tail.contains("unable to load plugin") && tail.contains(HOOK.name) {
                true => "this clang can load no library, so put `shmbisect launch` before it",
                false => "mend it, or check --build",
            };
            ensure!(
                job.map_or(tree.modules().next().is_some(), |job| job.has_modules()),
                "the build fails before anything is optimised; {advice}:\n{tail}"
            );
        }
        self.require_attached()?;
        self.check_plan(&self.setup().pins)
    }

    /// The last lines of the log of this name.
    pub(super) fn tail(&self, log: &str) -> String {
        tail(&self.workspace.folder.logs().join(log))
    }

    pub(super) fn require_attached(&self) -> Result<()> {
        let (tree, only) = (&self.workspace.state.tree, &self.setup().only);
        let names = tree.modules().map(|module| module.info.name.clone());
        match names::some_of(BTreeSet::from_iter(names)) {
            _ if self.has_suspects() => Ok(()),
            _ if only.is_everything() => bail!(self.nothing_attached()),
            known if known.is_empty() => bail!(
                "--only {} matches no source of the objects that the build can make",
                only.0.join(", ")
            ),
            known => bail!(
                "--only {} matches no module. The build has {known}",
                only.0.join(", ")
            ),
        }
    }

    /// Whether any module is known that the search may switch off.
    pub(super) fn has_suspects(&self) -> bool {
        let mut modules = self.workspace.state.tree.modules();
        modules.any(|module| self.setup().only.covers(&module.info.name))
    }

    pub(super) fn nothing_attached(&self) -> String {
        let mut jobs = self.workspace.state.tree.jobs().map(|job| &job.result);
        if let Some((name, why)) =
            jobs.find_map(|it| Some((&it.name, it.fallback.as_ref().and(it.unattached.as_ref())?)))
        {
            return format!("no plan can reach {name}: {why}");
        }
        let first = match self.setup().mode {
            Mode::Hand => Some(
                "the shell is not attached, or the tree was up to date: run `eval \"$(shmbisect env)\"`, clean, and build",
            ),
            Mode::Run => (self.setup().clean.is_none()).then_some(
                "the build is up to date, and makes no object in this folder again: add --clean 'make clean', or the like",
            ),
            _ => (self.setup().clean.is_none())
                .then_some("the tree was up to date: add --clean 'make clean', or the like"),
        };
        let others = [
            "the compiler is not clang, GCC or rustc: put `shmbisect launch` before it",
            "the build clears its environment: put `shmbisect launch` before the compiler",
        ];
        let causes = Vec::from_iter(first.into_iter().chain(others)).join(", or\n  - ");
        format!("no compiler attached. Either\n  - {causes}")
    }

    /// Fails if the user's plan names something that the build does not have.
    pub(super) fn check_plan(&self, plan: &Plan) -> Result<()> {
        if *plan == Plan::default() {
            return Ok(());
        }
        let hashes = self.workspace.state.tree.records();
        let records = super::load_records(self.workspace.folder.clone(), hashes);
        let records = records.collect::<Result<Vec<_>>>()?;
        if let Some(warning) = unmatched::describe_replay(plan, &records) {
            self.progress.say(&warning);
        }
        unmatched::check(plan, &records)
    }
}
