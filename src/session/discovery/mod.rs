//! Starts a search from a tree that is built already, with no first build.
//!
//! The tree's objects are the ordinary variants of jobs that are not known yet. The build is made to
//! compile some of them again with everything off, which shows their jobs, and is the one compile
//! that most of them need. Each original goes into the store. The objects whose functions the
//! failing test ran come first, and more are taken in while switching them off is no cure.

mod build;
mod records;
mod select;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shmbisect_client::ModuleId;
use tracing::debug;

pub use records::Outdated;
pub use select::Scope;

use super::disk::markers;
use super::disk::roots::{self, Roots};
use super::{Session, unsearched};
use crate::model::{Hints, ModuleState};
use crate::tree::{Jobs, Paths};
use crate::{files, folder::Folder, names};
use select::Selector;
use survey::Survey;

const LOG: &str = "discovery.log";

/// A reason for discovering jobs with an optimised build.
pub const BUILD_FAILS: &str = "it is the build that fails";

/// `session/discovery.json`: what is known of the failing test, and how far the search reaches.
#[derive(Default, Serialize, Deserialize)]
pub struct Discovery {
    /// Where an earlier search's jobs wrote.
    pub folders: Paths,
    /// The widest scope whose jobs have been looked for.
    pub scope: Option<Scope>,
    /// How many files a wider scope could take in.
    pub left: usize,
    /// Whether each job's all-off variant is its own command's work, so that a build with no
    /// shortcut costs no more than any other.
    pub is_exact: bool,
    /// The ordinary modules of the discovered jobs, which earlier trials did not know of.
    pub modules: BTreeMap<ModuleId, ModuleState>,
    /// The records of those that were outlines, once their jobs have compiled.
    records: BTreeMap<ModuleId, u64>,
    /// The files that the build has been asked to make again.
    tried: Paths,
    /// How long those builds took.
    pub seconds: f64,
    /// The files that the build made otherwise than they were, which changed a verdict.
    pub outdated: Option<String>,
}

fn path(folder: &Folder, name: &str) -> PathBuf {
    folder.session().join(name).with_extension("json")
}

impl Discovery {
    pub fn load(folder: &Folder) -> Result<(Self, Hints)> {
        let advice = "cannot resume; run `shmbisect reset`";
        let discovery = files::load(&path(folder, "discovery")).context(advice)?;
        let hints = files::load(&path(folder, "hints")).context(advice)?;
        Ok((discovery.unwrap_or_default(), hints.unwrap_or_default()))
    }

    pub fn save(&self, folder: &Folder) -> Result<()> {
        files::save_durably(&path(folder, "discovery"), self)
    }

    pub fn save_hints(hints: &Hints, folder: &Folder) -> Result<()> {
        files::save_durably(&path(folder, "hints"), hints)
    }
}

impl Session {
    /// Whether jobs are to be discovered, and none has been looked for yet.
    pub(super) fn awaits_discovery(&self) -> bool {
        self.setup().discovers() && self.discovery.scope.is_none()
    }

    /// Takes the next scope into the search. False if that brings no new job, and nor does any wider.
    pub(super) fn widen(&mut self) -> Result<bool> {
        let is_first = self.awaits_discovery();
        let mut has_new = false;
        while self.setup().discovers() && !has_new {
            let scope = match self.discovery.scope {
                None => Scope::Ran,
                Some(scope)
                    if self.discovery.left > 0
                        && let Some(wider) = scope.wider() =>
                {
                    wider
                }
                Some(_) => break,
            };
            has_new = self.discover(scope, self.build_is_test().then_some(BUILD_FAILS))?;
            // The first build may have compiled all that the test runs.
            if is_first && self.has_suspects() {
                break;
            }
        }
        if is_first || has_new {
            self.require_attached()?;
            self.commit_start()?;
            self.announce_unsearched();
        }
        Ok(has_new)
    }

    /// Has the build make the files of `scope` again, and says whether that showed a new job. They
    /// are compiled unoptimised, unless there is a reason `why_ordinary`.
    pub(super) fn discover(
        &mut self,
        mut scope: Scope,
        why_ordinary: Option<&str>,
    ) -> Result<bool> {
        self.workspace.close_build()?;
        self.progress.activity("Reading the tree's objects");
        let (known, started) = (self.compiling_jobs(), Instant::now());
        let mut surveyed = None;
        // A job can lead to a folder that was not known to be the build's.
        while let roots = self.discovery_roots()
            && surveyed.as_ref() != Some(&roots)
        {
            scope = self.discover_in(&roots, scope, why_ordinary)?;
            surveyed = Some(roots);
            if self.compiling_jobs().is_empty() {
                let tested = self.workspace.state.watched.iter().flatten();
                (self.discovery.folders).extend(tested.filter_map(|it| roots::build_folder(it)));
            }
        }
        self.discovery.scope = self.discovery.scope.max(Some(scope));
        self.discovery.seconds += started.elapsed().as_secs_f64();
        self.discovery.save(&self.workspace.folder)?;
        Ok(!self.compiling_jobs().is_subset(&known))
    }

    fn compiling_jobs(&self) -> Jobs {
        let modules = self.workspace.state.tree.modules();
        modules.map(|module| module.info.job).collect()
    }

    fn discovery_roots(&self) -> Roots {
        let state = &self.workspace.state;
        Roots::with(&state.setup.root, &state.tree, &self.discovery.folders)
    }

    /// Gives the scope that it took, which is wider than `scope` if the test could not be watched.
    fn discover_in(
        &mut self,
        roots: &Roots,
        scope: Scope,
        why_ordinary: Option<&str>,
    ) -> Result<Scope> {
        let survey = Survey::of(roots, &self.workspace);
        let state = &mut self.workspace.state;
        let stamps = survey.others.iter();
        (state.stamps).extend(
            stamps
                .filter(|it| markers::is_external_build_stamp(it))
                .cloned(),
        );
        let is_built = |path: &Path| state.tree.knows(path);
        let selector = Selector::new(&survey, &self.hints, &state.setup.only, is_built);
        let scope = scope.max(selector.narrowest());
        let chosen = &selector.files(scope) - &self.discovery.tried;
        let tried = &self.discovery.tried | &chosen;
        let left = (&selector.files(Scope::All) - &tried).len();
        state.tree.set_undiscovered(selector.undiscovered(&tried));
        if !chosen.is_empty() {
            debug!("to discover their jobs, the build is to make these again: {chosen:?}");
            self.announce_discovery(&survey, &chosen, scope, left, why_ordinary);
            self.make_again(&survey, &selector, &chosen, why_ordinary.is_some())?;
        }
        (self.discovery.tried, self.discovery.left) = (tried, left);
        Ok(scope)
    }

    fn announce_discovery(
        &mut self,
        survey: &Survey,
        chosen: &Paths,
        scope: Scope,
        left: usize,
        why_ordinary: Option<&str>,
    ) {
        let objects = chosen.iter().filter(|it| !survey.files[*it].is_program());
        let count = match objects.count() as u64 {
            // Programs are linked again in any case.
            0 if self.has_suspects() => return,
            0 => names::count(chosen.len() as u64, "program"),
            objects => names::count(objects, "file"),
        };
        let which = match (scope, self.discovery.scope) {
            _ if !self.setup().only.is_everything() => format!("{count} that --only may cover"),
            (Scope::Ran, _) => {
                format!("{count} whose code the test ran, and leaving {left} as built")
            }
            (Scope::Linked, None) => {
                format!("{count} of the tested programs, since their functions could not be traced")
            }
            (Scope::All, None) if why_ordinary.is_some() => count,
            (Scope::All, None) => format!("{count}, since what the test runs could not be seen"),
            (Scope::Linked, Some(_)) => {
                format!("{count} more, which the tested programs also hold")
            }
            (Scope::All, Some(_)) => format!("{count} more, from the rest of the tree"),
        };
        let line = match why_ordinary {
            None => format!("Compiling, unoptimised, {which}."),
            Some(why) => format!("Compiling {which}. This is an optimised build, because {why}."),
        };
        self.progress.say(&line);
        self.progress.activity("Compiling");
    }

    pub(super) fn announce_unsearched(&mut self) {
        let unsearched = unsearched::find(&mut self.workspace, false);
        unsearched::describe(&unsearched).for_each(|line| self.progress.say(&line));
    }
}
