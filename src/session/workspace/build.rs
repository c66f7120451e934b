//! The loop that carries out a rebuild's rounds.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use shmbisect_client::{plan::Plan, tag};
use tracing::debug;

use super::Workspace;
use crate::cache::Shortcuts;
use crate::model::{Fidelity, Phase, Tweak};
use crate::process::Ending;
use crate::session::limits;
use crate::tree::{
    AfterBuild, Author, BuildFailure, Goal, Jobs, Paths, Policy, Proof, Rebuild, Stale,
};
use crate::{files, names};

/// What a build is to make.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub plan: &'a Plan,
    pub fidelity: Fidelity,
    pub tweak: Option<&'a Tweak>,
}

impl<'a> Request<'a> {
    /// A build under `plan` that takes no shortcut.
    pub fn strict(plan: &'a Plan) -> Self {
        Self {
            plan,
            fidelity: Fidelity::Strict,
            tweak: None,
        }
    }

    pub fn goal(self) -> Goal<'a> {
        Goal {
            plan: self.plan,
            fidelity: self.fidelity,
            tweak: self.tweak.map(|tweak| (tweak, files::hash(tweak))),
        }
    }

    /// What the log knows it by.
    pub fn hash(self) -> u64 {
        files::hash(&(self.plan.digest(), self.fidelity, self.tweak))
    }

    pub fn is_ordinary(self) -> bool {
        *self.plan == Plan::default() && self.tweak.is_none()
    }
}

/// What a build needs to know of the search.
#[derive(Default)]
pub struct BuildOptions<'a> {
    /// The name of its log.
    pub log: &'a str,
    /// How long it may go with no job starting or ending.
    pub limit: Option<Duration>,
    /// Whether the symptom is a hang, which only the build can show, and so would be waited for twice.
    pub may_hang: bool,
    /// The plans that the search may ask for next.
    pub expected: &'a [Arc<Plan>],
    /// The names of the files that jobs read.
    pub read: HashSet<&'a OsStr>,
}

impl Workspace {
    /// The rounds that bring the tree to `request`.
    pub fn rebuild<'a>(&self, request: Request<'a>, build_is_test: bool) -> Rebuild<'a> {
        let policy = Policy {
            can_clean: self.state.setup.clean.is_some() && self.state.setup.build.is_some(),
            must_build: build_is_test || !self.is_built,
            build_is_test,
        };
        Rebuild::new(request.goal(), policy)
    }

    /// Builds until the tree is proven to meet the request, or the build fails. The last build stays
    /// open, for the test.
    pub fn build(
        &mut self,
        rebuild: &mut Rebuild,
        request: Request,
        options: &BuildOptions,
    ) -> Result<Result<Proof, BuildFailure>> {
        let mut has_looked_everywhere = false;
        loop {
            self.begin_round(rebuild, request, options)?;
            let (mut ended, mut failed) = (None, Vec::new());
            if rebuild.needs_build(&self.state.tree) {
                let began = self.state.open.as_ref().map(|open| open.began);
                ended = self.run_build(options)?.way();
                let activity = self.take_in(Author::Build, began)?;
                self.is_built = ended.is_none();
                if !self.state.setup.no_shortcuts {
                    self.shortcuts()?;
                }
                if let Some(shortcuts) = &mut self.shortcuts {
                    let (tree, passed) = (&self.state.tree, self.is_built);
                    shortcuts.learn_from_build(tree, &activity.ran, &activity.written, passed);
                }
                failed = activity.failed;
            }
            match rebuild.after_build(&mut self.state.tree, ended, &failed) {
                AfterBuild::Test(proof) => return Ok(Ok(proof)),
                AfterBuild::Failed(failure) => return Ok(Err(failure)),
                AfterBuild::Again => {}
                AfterBuild::Stop(stale) => {
                    // A session whose folder was deleted may have left planned objects behind.
                    if std::mem::replace(&mut has_looked_everywhere, true)
                        || !self.find_planned(SystemTime::UNIX_EPOCH)
                    {
                        return Err(self.stale_error(&stale));
                    }
                }
            }
        }
    }

    /// Closes the last build, takes what shortcuts it can, and opens the next with the stale files aside.
    pub fn begin_round(
        &mut self,
        rebuild: &mut Rebuild,
        request: Request,
        options: &BuildOptions,
    ) -> Result<()> {
        self.close_build()?;
        let stale = rebuild.begin(&mut self.state.tree);
        if rebuild.cleans() {
            debug!("cleaning, since nothing less makes the build redo what is stale");
            self.clean()?;
        }
        if !self.state.setup.no_shortcuts && !options.may_hang {
            self.take_shortcuts(request, &stale, options)?;
        }
        for (path, reason) in self.state.tree.explain_stale_files() {
            debug!("{} is stale: {reason}", path.display());
        }
        let aside = rebuild.set_aside(&mut self.state.tree);
        self.open_build(request, &aside)
    }

    fn shortcuts(&mut self) -> Result<()> {
        if self.shortcuts.is_none() {
            let request = tag::request(files::owner(&self.state.setup.root), None);
            let (region, lock) = (self.region()?, self.lock.try_clone()?);
            self.shortcuts = Some(Shortcuts::new(self.folder.clone(), region, request, lock));
        }
        Ok(())
    }

    fn take_shortcuts(
        &mut self,
        request: Request,
        stale: &Jobs,
        options: &BuildOptions,
    ) -> Result<()> {
        self.shortcuts()?;
        self.admit_plan(request)?;
        let (Some(shortcuts), state) = (&mut self.shortcuts, &mut self.state) else {
            return Ok(());
        };
        let (work, limit) = (
            (request.goal(), stale),
            options.limit.unwrap_or(limits::UNKNOWN),
        );
        let waited =
            shortcuts.recompile(&state.tree, work, options.expected, &self.supervisor, limit);
        state.cost.compiles += shortcuts.take_compiles();
        waited?;
        // A test that builds might not make again what it made from a replaced object.
        if request.tweak.is_none() && self.test_builds != Some(true) {
            shortcuts.replace_in_place(&mut state.tree, work, &options.read)?;
            self.is_built &= stale.is_empty();
            self.look(Author::Build, &[]);
        }
        Ok(())
    }

    fn run_build(&mut self, options: &BuildOptions) -> Result<Ending> {
        let line = self
            .state
            .setup
            .build
            .clone()
            .context("there is no build command")?;
        // Each job touches this folder as it starts and as it ends.
        let results = self.folder.results(self.state.builds);
        let quiet_for = || files::stamp(&results)?.1.elapsed().ok();
        let overdue =
            |age| (options.limit).is_some_and(|limit| age > limit && quiet_for() > Some(limit));
        self.state.cost.builds += 1;
        self.is_built = false;
        self.run_attached(
            Phase::Build,
            (&line, self.shell(&line)?),
            options.log,
            overdue,
        )
    }

    /// A few of the paths, as the user would type them.
    pub fn shown(&self, paths: &Paths) -> String {
        let root = &self.state.setup.root;
        let relative = paths.iter().map(|path| path.trim_prefix(root));
        names::some_of(relative.map(|path| path.display().to_string()))
    }

    /// What is stale, as a list for people.
    pub fn describe(&self, stale: &Stale) -> String {
        let files = &stale.files | &stale.missing;
        match files.is_empty() {
            true => self.state.tree.names(&stale.jobs),
            false => self.shown(&files),
        }
    }

    pub fn stale_error(&self, stale: &Stale) -> anyhow::Error {
        let advice = match self.state.setup.clean {
            Some(_) => {
                "Not even --clean made it do so. Check that --build makes all that the test runs"
            }
            None => "Check that --build makes all that the test runs, or add --clean",
        };
        anyhow!(
            "no verdict can be given, because the build does not bring this trial's code into {}.\n{advice}.",
            self.describe(stale)
        )
    }
}
