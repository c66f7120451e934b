//! What to do next, from a new goal until the tree is proven to meet it.
//!
//! Each round moves the stale files aside, and builds. If that leaves something
//! stale, a round follows that runs the clean command first. If that fails too, there is no verdict.

use shmbisect_client::JobId;
use tracing::debug;

use super::file::{Presence, Remaking};
use super::{CLIENTS, FailedJob, Goal, JobState, Jobs, Paths, Proof, Stale, Tree, TreeFile};
use crate::model::{FailureKind, JobEnd};

/// A round can uncover stale files that were not known before it. After this many, the build is
/// taken to make new ones each time.
const MOST_REPEATS: u32 = 3;

/// What a rebuild may and must do.
#[derive(Clone, Copy)]
pub struct Policy {
    /// Whether there is a clean command.
    pub can_clean: bool,
    /// Whether the build runs even if nothing is stale.
    pub must_build: bool,
    /// Whether a failing build is the symptom, and so needs proof as a failing test does.
    pub build_is_test: bool,
}

/// How a build failed.
#[derive(Clone, Copy, Debug)]
pub struct BuildFailure {
    pub kind: FailureKind,
    /// The job to blame, if one failed.
    pub job: Option<JobId>,
    /// Whether it is the plan's doing. If not, a stale or a missing file may explain it.
    pub is_proven: bool,
}

impl BuildFailure {
    /// The failure of a build that ended as `kind`, blamed on the job that best explains it.
    pub fn blame(kind: FailureKind, failed: &[FailedJob]) -> Self {
        let ended = |end: JobEnd| failed.iter().find(|job| job.end == end).map(|job| job.id);
        let (kind, job) = match (kind, ended(JobEnd::Crashed)) {
            (FailureKind::Hang, _) => (kind, ended(JobEnd::Running)),
            (_, Some(job)) => (FailureKind::Signal, Some(job)),
            _ => (kind, ended(JobEnd::Failed)),
        };
        Self {
            kind,
            job,
            is_proven: true,
        }
    }
}

/// What follows a round's build.
#[derive(Debug)]
pub enum AfterBuild {
    /// The test may run.
    Test(Proof),
    /// Another round.
    Again,
    Failed(BuildFailure),
    /// Nothing makes the build replace these.
    Stop(Stale),
}

/// What a test's result is worth.
#[derive(Debug, PartialEq)]
pub enum AfterTest {
    Proven,
    /// Another round, and the test again.
    Again,
    /// The test did not make a program that it runs.
    Untestable,
    /// Nothing makes the test replace these.
    Stop(Paths),
}

/// The rounds that bring the tree to one goal.
pub struct Rebuild<'a> {
    goal: Goal<'a>,
    policy: Policy,
    /// Whether this round cleans first.
    cleans: bool,
    /// Whether this round builds, even if nothing is stale.
    builds: bool,
    repeats: u32,
    /// The files that have been moved since the way of rebuilding last changed.
    moved: Paths,
    /// The last round's failure, if this round only asks whether moving files caused it.
    unexplained: Option<BuildFailure>,
}

impl<'a> Rebuild<'a> {
    pub fn new(goal: Goal<'a>, policy: Policy) -> Self {
        Self {
            goal,
            policy,
            cleans: false,
            builds: policy.must_build,
            repeats: 0,
            moved: Paths::new(),
            unexplained: None,
        }
    }

    /// Begins a round, and gives the jobs that must run in it. Files that were aside are back.
    pub fn begin(&mut self, tree: &mut Tree) -> Jobs {
        let stale = tree.begin_round(self.goal);
        let file_needs_clean =
            |path: &std::path::PathBuf| tree.files[path].remaking == Remaking::NeedsClean;
        self.cleans |= self.policy.can_clean
            && self.unexplained.is_none()
            && (stale.iter().any(|id| tree.jobs[id].needs_clean)
                || tree.stale_files().iter().any(file_needs_clean)
                || tree.missing_files(false).iter().any(file_needs_clean));
        if self.cleans {
            tree.was_cleaned = true;
            tree.settle_removed();
        }
        stale
    }

    /// Whether the clean command runs before this round's files are moved.
    pub fn cleans(&self) -> bool {
        self.cleans
    }

    /// Gives the files to move aside.
    pub fn set_aside(&mut self, tree: &mut Tree) -> Paths {
        if self.unexplained.is_some() {
            return Paths::new();
        }
        let aside = tree.set_aside();
        self.moved.extend(aside.iter().cloned());
        aside
    }

    /// Whether this round has anything for the build to do.
    pub fn needs_build(&self, tree: &Tree) -> bool {
        self.builds || self.cleans || tree.verify(self.goal).is_err()
    }

    /// Decides what follows a build that `ended` so, once the tree has its results and its files.
    pub fn after_build(
        &mut self,
        tree: &mut Tree,
        ended: Option<FailureKind>,
        failed: &[FailedJob],
    ) -> AfterBuild {
        // `make | tee` exits 0 whatever happens. A new job that fails may only test the compiler.
        let counts = |job: &FailedJob| {
            job.has_succeeded || (self.policy.build_is_test && job.end == JobEnd::Crashed)
        };
        let ignored = failed.iter().any(counts).then_some(FailureKind::Exit);
        self.builds = false;
        if let Some(kind) = ended.or(ignored) {
            return self.after_failure(tree, BuildFailure::blame(kind, failed), failed);
        }
        self.unexplained = None;
        failed
            .iter()
            .for_each(|job| drop(tree.jobs.remove(&job.id)));
        (tree.is_complete, tree.was_cleaned) = (true, false);
        tree.settle_removed();
        if tree.drop_forgotten(false) {
            self.cleans = false;
            return AfterBuild::Again;
        }
        let stale = match tree.verify(self.goal) {
            Ok(proof) => return AfterBuild::Test(proof),
            Err(stale) => stale,
        };
        debug!("the build left something stale: {stale:?}");
        if self.repeat(&stale.files) {
            return AfterBuild::Again;
        }
        if stale.jobs.is_empty() && stale.files.is_empty() && tree.do_without(&stale.missing) {
            self.cleans = false;
            return AfterBuild::Again;
        }
        if self.clean_next(tree, &stale) || self.give_up(tree, &stale.jobs) {
            return AfterBuild::Again;
        }
        AfterBuild::Stop(stale)
    }

    fn after_failure(
        &mut self,
        tree: &mut Tree,
        failure: BuildFailure,
        failed: &[FailedJob],
    ) -> AfterBuild {
        let unproven = |failure| BuildFailure {
            is_proven: false,
            ..failure
        };
        let stale = Stale {
            files: tree.stale_files(),
            ..Stale::default()
        };
        if let Some(first) = self.unexplained.take() {
            // The build has itself removed or replaced what was put back, as one that cleans does.
            if stale.files.is_empty() {
                return AfterBuild::Failed(failure);
            }
            return match self.policy.build_is_test && self.clean_next(tree, &stale) {
                true => AfterBuild::Again,
                false => AfterBuild::Failed(unproven(first)),
            };
        }
        let blamed = failed.iter().find(|job| Some(job.id) == failure.job);
        if blamed.is_some_and(|job| job.was_optimising) {
            return AfterBuild::Failed(failure);
        }
        if tree.drop_forgotten(false) {
            (self.builds, self.cleans) = (true, false);
            return AfterBuild::Again;
        }
        // The build may need a file that was moved, and that it does not know how to make.
        let is_in_doubt = |file: &TreeFile| {
            file.presence == Presence::Aside
                && !file.in_test
                && file.remaking != Remaking::Incremental
        };
        if failure.kind != FailureKind::Hang && tree.files.values().any(is_in_doubt) {
            debug!("the build failed with files aside; it runs again with them back");
            (self.unexplained, self.builds, self.cleans) = (Some(failure), true, false);
            return AfterBuild::Again;
        }
        // The same goes for a linker's input that an earlier restore took out.
        let is_lost = |(_, file): &(_, &TreeFile)| {
            file.presence == Presence::Removed
                && !(file.in_test || file.is_program())
                && file.remaking != Remaking::Incremental
        };
        let lost = tree.files.iter().filter(is_lost);
        let lost = Stale {
            missing: lost.map(|(path, _)| path.clone()).collect(),
            ..Stale::default()
        };
        if failure.kind != FailureKind::Hang && !lost.missing.is_empty() {
            return match self.clean_next(tree, &lost) {
                true => AfterBuild::Again,
                false => AfterBuild::Failed(unproven(failure)),
            };
        }
        if stale.files.is_empty() {
            return AfterBuild::Failed(failure);
        }
        self.builds = true;
        match self.policy.build_is_test
            && (self.repeat(&stale.files) || self.clean_next(tree, &stale))
        {
            true => AfterBuild::Again,
            false => AfterBuild::Failed(unproven(failure)),
        }
    }

    /// Decides what a test's result is worth, once the tree has its jobs' results and its files.
    pub fn after_test(&mut self, tree: &mut Tree, passed: bool, failed: &[FailedJob]) -> AfterTest {
        let probes = failed
            .iter()
            .filter(|job| !job.has_succeeded && !job.was_optimising);
        probes.for_each(|job| drop(tree.jobs.remove(&job.id)));
        if tree.drop_forgotten(true) {
            return AfterTest::Again;
        }
        if !passed
            && failed
                .iter()
                .any(|job| job.has_succeeded && job.end == JobEnd::Failed)
        {
            return AfterTest::Untestable;
        }
        // A test cannot have used what was aside, and a compiler that died explains what is missing.
        let died = failed.iter().any(|job| job.was_optimising);
        let mut stale = Stale {
            jobs: tree.stale_jobs(self.goal),
            files: tree.stale_files(),
            missing: tree.missing_files(true),
        };
        stale
            .jobs
            .retain(|&id| !died && id != CLIENTS && !tree.is_aside(id));
        stale.missing.retain(|_| !died && !passed);
        if stale.jobs.is_empty() && stale.files.is_empty() && stale.missing.is_empty() {
            return AfterTest::Proven;
        }
        debug!("the test left something stale: {stale:?}");
        if self.repeat(&stale.files)
            || self.clean_next(tree, &stale)
            || self.give_up(tree, &stale.jobs)
        {
            return AfterTest::Again;
        }
        match stale.files.is_empty() {
            true => AfterTest::Untestable,
            false => AfterTest::Stop(stale.files),
        }
    }

    /// Whether another round of the same sort has new files to move.
    fn repeat(&mut self, stale: &Paths) -> bool {
        let helps = !stale.is_subset(&self.moved) && self.repeats < MOST_REPEATS;
        self.repeats += u32::from(helps);
        helps
    }

    /// Makes the next round clean, if that is still to be tried, and remembers what needed it.
    fn clean_next(&mut self, tree: &mut Tree, stale: &Stale) -> bool {
        if !std::mem::take(&mut self.policy.can_clean) || self.cleans {
            return false;
        }
        for id in &stale.jobs {
            tree.jobs
                .entry(*id)
                .and_modify(|job| job.needs_clean = true);
        }
        for paths in [&stale.files, &stale.missing] {
            tree.change(paths, |file| file.remaking = Remaking::NeedsClean);
        }
        (self.cleans, self.repeats) = (true, 0);
        self.moved.clear();
        true
    }

    /// Goes on without jobs that nothing runs again, if there are any.
    fn give_up(&mut self, tree: &mut Tree, jobs: &Jobs) -> bool {
        self.cleans = false;
        self.moved.clear();
        !jobs.is_empty() && tree.give_up(jobs)
    }
}

impl Tree {
    /// Drops the jobs and files that only an earlier search's build, or else its test, made. Says
    /// whether any of those files is aside, and must be put back.
    fn drop_forgotten(&mut self, in_test: bool) -> bool {
        (self.jobs).retain(|_, job| job.state != JobState::Forgotten || job.in_test != in_test);
        let mut was_aside = false;
        self.files.retain(|_, file| {
            let goes = file.remaking == Remaking::Forgotten && file.in_test == in_test;
            was_aside |= goes && file.presence == Presence::Aside;
            !goes
        });
        self.tested.retain(|path| self.files.contains_key(path));
        was_aside
    }

    /// Stops waiting for files that the build did without, if the test is known to do so too.
    fn do_without(&mut self, missing: &Paths) -> bool {
        // A test that links programs of its own may read any object or library.
        let only_runs = self.tested.iter().all(|path| !self.files[path].in_test);
        let is_unused = !self.tested.is_empty() && only_runs && self.tested.is_disjoint(missing);
        if is_unused {
            self.change(missing, |file| file.remaking = Remaking::Unused);
        }
        is_unused
    }

    /// Whether an output of the job has been moved aside.
    fn is_aside(&self, id: JobId) -> bool {
        let mut files = self.jobs[&id]
            .outputs()
            .filter_map(|path| self.files.get(path));
        files.any(|file| file.presence == Presence::Aside)
    }

    /// Like [`Tree::verify`], for a build and a test that a person ran. What is still aside was not
    /// tested. If the person `insists`, jobs that left no file to move are given up.
    pub fn verify_by_hand(&mut self, goal: Goal, insists: bool) -> Result<(), Stale> {
        self.is_complete = true;
        self.drop_forgotten(false);
        let (jobs, probes): (Jobs, Jobs) = (self.stale_jobs(goal).into_iter())
            .partition(|&id| !insists || (self.is_aside(id) && !self.jobs[&id].in_test));
        let mut missing = self.missing_files(false);
        let was_linked = (self.files()).any(|(_, it)| it.is_program() && it.made_in == self.round);
        missing.retain(|path| !was_linked && self.files[path].is_program());
        let mut files = self.stale_files();
        files.extend(self.stale_unidentified());
        if jobs.is_empty() && files.is_empty() && missing.is_empty() {
            let of_build = probes.into_iter().filter(|id| !self.jobs[id].in_test);
            self.give_up(&of_build.collect());
            return Ok(());
        }
        Err(Stale {
            jobs,
            files,
            missing,
        })
    }
}
