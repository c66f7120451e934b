//! The builds that discover jobs, and what becomes of the files that those jobs replace.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use shmbisect_client::plan::Plan;
use tracing::debug;

use super::LOG;
use super::select::Selector;
use super::survey::Survey;
use crate::cache::InputFile;
use crate::model::Fidelity;
use crate::session::disk::{aside, symbols::Symbols};
use crate::session::workspace::Request;
use crate::session::{Session, limits};
use crate::tree::{FileKind, Jobs, Paths};
use crate::{cache, files};

impl Session {
    /// Runs the builds that discover the jobs of `chosen`, and takes in what those files were.
    pub(super) fn make_again(
        &mut self,
        survey: &Survey,
        selector: &Selector,
        chosen: &Paths,
        is_ordinary: bool,
    ) -> Result<()> {
        let (pins, off) = (self.setup().pins.clone(), self.search_options().nothing());
        let known = self.compiling_jobs();
        let objects = chosen.iter().filter(|it| !survey.files[*it].is_program());
        let objects = Paths::from_iter(objects.cloned());
        for path in &objects {
            files::copy(path, &self.original(path))?;
        }

        self.workspace.set_candidates(chosen)?;
        let mut plan = if is_ordinary { &pins } else { &off };
        let mut adopted = Jobs::new();
        let built = self.build_candidates(survey, &mut plan, &pins, &mut adopted);
        let closed = match built {
            Ok(_) => self.workspace.close_build(),
            // The originals spare the restoring of the tree from compiling what was done so far.
            Err(_) => {
                (self.workspace.abandon_build()).and_then(|()| self.adopt(survey, &mut adopted))
            }
        };
        let waiting = self.workspace.waiting_candidates();
        self.workspace.set_candidates(&Paths::new())?;
        let recompiled = by_another_compiler(survey, &objects);
        for path in &objects {
            // A compiler that fails deletes its output.
            match path.exists() || built.as_ref().is_ok_and(|&passed| passed) {
                true => fs_err::remove_file(self.original(path))?,
                false => aside::relocate(&self.original(path), path)?,
            }
        }
        closed?;
        if !built? && self.log.symptom().is_some() && !self.build_is_test() {
            bail!(
                "the build fails when it makes the tree's objects again; mend it, or add --clean:\n{}",
                self.tail(LOG)
            );
        }
        // The restoring of the tree puts the originals back.
        ensure!(
            recompiled.is_empty(),
            "this build does not use the compiler that made {}: give --build the CC that the tree \
             was built with, or add --clean",
            self.workspace.shown(&recompiled)
        );
        self.workspace.state.not_remade.extend(waiting);
        // The files whose times were put back must not seem to be the next build's work.
        files::next_tick();

        self.admit_holders(survey, selector, plan)?;
        self.note_modules(survey, &known, &adopted)
    }

    /// Where a copy of an object is kept until its job is known.
    fn original(&self, path: &Path) -> PathBuf {
        let name = format!("original-{:016x}", files::hash(&path));
        self.workspace.folder.work().join(name)
    }

    /// Builds, more cautiously after each failure, and says whether the last build passed.
    fn build_candidates<'p>(
        &mut self,
        survey: &Survey,
        plan: &mut &'p Plan,
        ordinary: &'p Plan,
        adopted: &mut Jobs,
    ) -> Result<bool> {
        let mut may_move = true;
        loop {
            let passed = self.build_and_close(plan, false)?;
            let mut waiting = self.workspace.waiting_candidates();
            let is_compiled = |path: &PathBuf| !survey.files[path].is_program();
            let has_jobs = !self.compiling_jobs().is_empty();
            if passed
                && self.setup().test.is_some()
                && (!has_jobs || waiting.iter().any(is_compiled))
            {
                // It may be the test that compiles them, as `cargo test` does.
                self.build_and_close(plan, true)?;
                waiting = self.workspace.waiting_candidates();
            }
            self.adopt(survey, adopted)?;

            if !passed && *plan != ordinary {
                self.progress.say("The build fails with those unoptimised, so the rest of them are compiled as usual.");
                *plan = ordinary;
            } else if !passed && self.workspace.moves_candidates() && !self.build_is_test() {
                may_move = false;
                self.workspace.move_candidates(Paths::new());
            } else if passed
                && self.compiling_jobs().is_empty()
                && !waiting.is_empty()
                && std::mem::take(&mut may_move)
            {
                debug!("the build does not go by times, so the files are moved aside");
                self.workspace.move_candidates(waiting);
            } else {
                return Ok(passed);
            }
        }
    }

    /// Builds under `plan` and says whether that passed. The test's run gives no verdict.
    pub(super) fn build_and_close(&mut self, plan: &Plan, runs_test: bool) -> Result<bool> {
        let request = Request {
            fidelity: Fidelity::Rerun,
            ..Request::strict(plan)
        };
        self.is_discovering = true;
        let built = self.build(request, LOG);
        self.is_discovering = false;
        let built = built?;
        if let Some(proof) = built.as_ref().ok().filter(|_| runs_test) {
            let limit = limits::test(self.setup(), &self.log);
            (self.workspace).test(proof, limit.unwrap_or(limits::FIRST_TEST), LOG)?;
        }
        self.workspace.close_build()?;
        Ok(built.is_ok())
    }

    /// Stores the original object of each job that has run under a plan, and notes the job.
    fn adopt(&mut self, survey: &Survey, adopted: &mut Jobs) -> Result<()> {
        let (state, folder) = (&self.workspace.state, &self.workspace.folder);
        let planned = state
            .tree
            .jobs()
            .filter(|job| job.is_current() && job.is_planned());
        let is_as_before = |input: &InputFile| {
            input.modified < state.started
                || (input.path.canonicalize().ok())
                    .is_some_and(|it| survey.metadata.get(&it) == Some(&input.hash))
        };
        // A library's old code would not fit new metadata.
        let fits = |output: &PathBuf| {
            (survey.metadata.get(output)).is_none_or(|&it| files::hash_file(output) == Some(it))
        };
        for result in planned.map(|job| &job.result) {
            let original = result.stored.first().map(|path| self.original(path));
            if let Some(original) = original.filter(|it| it.exists() && !state.setup.no_shortcuts)
                && !adopted.contains(&result.job)
                && result.stored.iter().all(fits)
                && cache::adopt(folder, result, &original, is_as_before)?
            {
                debug!(
                    "{} has the tree's own object as its ordinary one",
                    result.name
                );
                adopted.insert(result.job);
            }
        }
        Ok(())
    }

    /// Finds the older files that hold the new jobs' code, and has the build bring them up to date.
    fn admit_holders(&mut self, survey: &Survey, selector: &Selector, plan: &Plan) -> Result<()> {
        self.workspace.admit_watched()?;
        let tree = &self.workspace.state.tree;
        let (replaced, unchanged) = (survey.files.keys().cloned()).partition(|it| tree.knows(it));
        let holders = selector.holders(&replaced, &unchanged);
        let (state, has_holders) = (&mut self.workspace.state, !holders.is_empty());
        state.tree.admit(holders);
        state.tree.note_tested(survey.tested.iter().cloned());
        if has_holders
            || state
                .tree
                .verify(Request::strict(plan).goal())
                .is_err_and(|it| !it.files.is_empty())
        {
            self.build_and_close(plan, false)?;
        }
        Ok(())
    }
}

/// The objects that gcc has made in place of another compiler, or the reverse.
fn by_another_compiler(survey: &Survey, objects: &Paths) -> Paths {
    let differs = |path: &&PathBuf| {
        let (before, bytes) = (
            &survey.files[*path],
            std::fs::read(path).unwrap_or_default(),
        );
        let was_by_gcc = before.parts.iter().any(|it| it.is_by_gcc);
        before.content.kind == FileKind::Object
            && Symbols::of(&bytes).is_some_and(|it| it.is_by_gcc() != was_by_gcc)
    };
    objects.iter().filter(differs).cloned().collect()
}
