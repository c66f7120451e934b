//! The life of one build: publishing its plan, taking in what it did, and closing it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use shmbisect_client::region::Region;
use tracing::debug;

use super::{Request, Workspace};
use crate::compilers;
use crate::launch::BuildTicket;
use crate::model::{CannotObey, JobEnd, JobResult};
use crate::session::Mode;
use crate::session::disk::{aside, markers, roots::Roots, walk::Walker};
use crate::tree::{Author, CLIENTS, FailedJob, Jobs, Paths};
use crate::{files, folder::Folder};

/// A build that has begun, and whose jobs' results are not all in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenBuild {
    /// See [`BuildTicket::build`].
    pub number: u64,
    pub region: PathBuf,
    pub began: SystemTime,
}

/// What a build or a test did.
#[derive(Default)]
pub struct Activity {
    /// The jobs that it ran.
    pub ran: Jobs,
    pub failed: Vec<FailedJob>,
    /// The files that it wrote, of any sort.
    pub written: Vec<PathBuf>,
}

impl OpenBuild {
    /// The results that are not taken in yet, with one for the clients that had no launcher.
    pub fn results(&self, folder: &Folder) -> Result<Vec<JobResult>> {
        let mut results = Vec::new();
        for path in files::list(&folder.results(self.number))? {
            if path
                .extension()
                .is_some_and(|extension| extension == "json")
            {
                results.extend(files::load::<JobResult>(&path)?);
            }
        }
        let region = Region::open(&self.region).context("cannot read the trial's shared memory")?;
        let records = |region: &Region, job| {
            region
                .records_of(job)
                .context("cannot read the trial's shared memory")
        };
        for result in results.iter_mut().filter(|it| it.end == JobEnd::Running) {
            let spare = (result.sandboxed).then(|| Region::open(folder.spare_region(self.number)));
            let parts = records(spare.transpose()?.as_ref().unwrap_or(&region), result.job)?;
            let compiler = result.tool.map_or(compilers::DEFAULT, compilers::of);
            result.modules = folder.save_records(compiler.join_parts(parts))?;
        }
        let modules = folder.save_records(records(&region, CLIENTS)?)?;
        if !modules.is_empty() {
            results.push(JobResult {
                job: CLIENTS,
                name: "the attached clients".to_owned(),
                end: JobEnd::Done,
                exact: true,
                modules,
                ..JobResult::default()
            });
        }
        resolve_paths(&mut results);
        Ok(results)
    }
}

/// Gives each file the one name under which a walk or the kernel would show it.
fn resolve_paths(results: &mut [JobResult]) {
    let mut folders = HashMap::new();
    for result in results {
        let written = result.written.iter_mut().map(|(path, _)| path);
        let inputs = result.link_inputs.iter_mut().flatten();
        for path in written
            .chain(&mut result.triggers)
            .chain(&mut result.stored)
            .chain(inputs)
        {
            let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
                continue;
            };
            let real =
                (folders.entry(folder.to_owned())).or_insert_with(|| folder.canonicalize().ok());
            if let Some(real) = real.as_ref().filter(|real| real.to_str().is_some()) {
                *path = real.join(name);
            }
        }
    }
}

impl Workspace {
    /// Notes that the tree may be about to hold planned code, before it does.
    pub(super) fn admit_plan(&mut self, request: Request) -> Result<()> {
        if !request.is_ordinary() && self.state.planned_since.is_none() {
            self.state.planned_since = Some(files::now());
            self.save()?;
        }
        Ok(())
    }

    /// Publishes the plan, and moves `stale` aside.
    pub fn open_build(&mut self, request: Request, stale: &Paths) -> Result<()> {
        self.admit_plan(request)?;
        self.state.builds += 1;
        self.tweak = request.tweak.cloned().unwrap_or_default();
        let ticket = BuildTicket {
            build: self.state.builds,
            root: self.state.setup.root.clone(),
            region: self.region()?,
            cache: crate::toolchain::cache::dir()?,
            fidelity: request.fidelity,
            use_store: !self.state.setup.no_shortcuts,
            attended: self.state.setup.mode != Mode::Hand,
            tweak: request.tweak.cloned(),
        };
        fs_err::create_dir_all(self.folder.results(ticket.build))?;
        Region::create(&ticket.region, ticket.build, request.plan)?;
        files::replace(&self.folder.plan(), &request.plan.encode(), 0o666)?;
        self.state.open = Some(OpenBuild {
            number: ticket.build,
            region: ticket.region.clone(),
            began: files::now(),
        });
        self.save()?;
        self.keep_ordinary_programs(stale);
        let waiting = self.waiting_candidates();
        let moved = stale | &(&waiting & &self.candidates.moved);
        let mut markers = self.markers_of(&(stale | &waiting));
        markers.extend(
            waiting
                .difference(&moved)
                .chain(&self.candidates.links)
                .cloned(),
        );
        aside::set(
            &self.folder,
            &ticket.root,
            &self.state.tree,
            &moved,
            &markers,
        )?;
        files::save(&self.folder.ticket(), &ticket)
    }

    /// Only a run does this, since only there are the sources known to stay as they are.
    fn keep_ordinary_programs(&self, stale: &Paths) {
        let (setup, tree) = (&self.state.setup, &self.state.tree);
        let is_ordinary = |path: &&PathBuf| tree.is_ordinary_program(path);
        for path in stale
            .iter()
            .filter(|_| matches!(setup.mode, Mode::Run | Mode::Reduce))
            .filter(is_ordinary)
        {
            // Where that fails, the user's next build makes the program.
            let _ = std::fs::hard_link(
                path,
                aside::ordinary_program(&self.folder, &setup.root, path),
            );
        }
    }

    /// What must look old for the build to make these files again.
    pub(super) fn markers_of(&self, paths: &Paths) -> Paths {
        let stamps = self.state.stamps.iter().filter(|_| !paths.is_empty());
        let markers = paths.iter().flat_map(|path| markers::of(path));
        markers.chain(stamps.cloned()).collect()
    }

    /// Tells the model of the jobs that have run, and of the files that were written. Only the known
    /// files are looked at, unless `since` says from when to look for others.
    pub fn take_in(&mut self, author: Author, since: Option<SystemTime>) -> Result<Activity> {
        let mut activity = self.take_results(author == Author::Test)?;
        let state = &mut self.state;
        if let Some(since) = since {
            activity.written = (self
                .walker
                .get_or_insert_with(|| Walker::new(state.started)))
            .written(&Roots::of(&state.setup.root, &state.tree), since);
            let written = activity.written.iter();
            let stamps = written.filter(|path| markers::is_external_build_stamp(path));
            state.stamps.extend(stamps.cloned());
        }
        self.look(author, &activity.written);
        Ok(activity)
    }

    fn take_results(&mut self, in_test: bool) -> Result<Activity> {
        let Some(open) = &self.state.open else {
            return Ok(Activity::default());
        };
        let (results, folder) = (
            open.results(&self.folder)?,
            self.folder.results(open.number),
        );
        let mut refusal = None;
        for result in results.iter().filter(|result| result.job != CLIENTS) {
            self.state.cost.compiles += u64::from(!result.served && !result.modules.is_empty());
            match &result.end {
                JobEnd::Refused(reason) if result.cannot_obey => {
                    refusal.get_or_insert(anyhow!(CannotObey(reason.clone())));
                }
                JobEnd::Refused(reason) => refusal = Some(anyhow!(reason.clone())),
                JobEnd::Done if result.served => {
                    debug!("{} was served from the store", result.name)
                }
                JobEnd::Done => debug!("{} ran: {}", result.name, result.why_run),
                end => debug!("{} did not end well: {end:?}", result.name),
            }
        }
        let ran = Jobs::from_iter(results.iter().map(|result| result.job));
        let failed = self.state.tree.accept_all(results, in_test);
        if !ran.is_empty() {
            let taken = files::list(&folder)?;
            // Saved first, so that a kill cannot lose both a result and what it said.
            self.save()?;
            for path in taken {
                files::if_present(fs_err::remove_file(path))?;
            }
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        Ok(Activity {
            ran,
            failed,
            written: Vec::new(),
        })
    }

    /// Stops attaching, and puts back what was not made again.
    pub fn close_build(&mut self) -> Result<()> {
        files::if_present(fs_err::remove_file(self.folder.ticket()))?;
        aside::settle(&self.folder, &self.state.setup.root)?;
        self.state.tree.put_back();
        self.look(Author::Unknown, &[]);
        if let Some(open) = self.state.open.take() {
            self.save()?;
            files::if_present(fs_err::remove_dir_all(self.folder.results(open.number)))?;
        }
        Ok(())
    }

    /// Closes a build that was cut short. What it wrote is stale until it is made again.
    pub fn abandon_build(&mut self) -> Result<()> {
        self.replace_lost_region()?;
        // A job whose result is damaged or refused stays pending.
        let began = self.state.open.as_ref().map(|open| open.began);
        let author = began.map_or(Author::Unknown, |_| Author::Abandoned);
        let activity = self.take_in(author, began);
        match (&mut self.shortcuts, activity) {
            (Some(shortcuts), Ok(it)) => {
                shortcuts.learn_from_build(&self.state.tree, &it.ran, &it.written, false);
            }
            _ => self.shortcuts = None,
        }
        self.is_built = false;
        self.close_build()
    }

    /// Gives the open build an empty region, if its own is spoilt or went with a reboot.
    pub(super) fn replace_lost_region(&mut self) -> Result<()> {
        if self.state.open.is_none() {
            return Ok(());
        }
        // Claimed first, so that no other run clears it away from here on.
        let region = self.region()?;
        let is_sound = Region::open(&region).and_then(|region| region.records_of(CLIENTS));
        if is_sound.is_err() {
            let plan = self.state.pending.as_ref().map(|it| it.plan.clone());
            Region::create(&region, self.state.builds, &plan.unwrap_or_default())?;
        }
        (self.state.open.iter_mut()).for_each(|open| open.region.clone_from(&region));
        Ok(())
    }
}
