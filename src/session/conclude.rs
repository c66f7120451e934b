//! From the first culprit to the last word of the report, which is written again as more is known.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::sources::Changed;
use super::{Mode, Session, unsearched};
use crate::diagnose::{self, Examination, Lab, Symptom};
use crate::model::{Control, JobResult, Unsearched};
use crate::process::Interrupted;
use crate::report::{self, Evidence, Report, SteeredCompiler, TrialLine};
use crate::search::{Conclusion, SearchOutcome};
use crate::{names, progress, toolchain};

/// All that the next report is made of.
#[derive(Default)]
struct Known {
    conclusion: Conclusion,
    unsearched: Vec<Unsearched>,
    evidence: Evidence,
    notes: Vec<String>,
}

impl Session {
    /// Searches, diagnoses, and writes the report.
    pub(super) fn search(&mut self) -> Result<Report> {
        // A person is not asked to test for a diagnosis, so nothing is gained by stopping early.
        let (quick, by_hand) = (self.setup().quick, self.setup().mode == Mode::Hand);
        let mut known = self.know(quick || !by_hand)?;
        if quick {
            return self.write_report(&known, true);
        }
        if !by_hand {
            self.write_report(&known, false)?;
            if known.conclusion.outcome == SearchOutcome::Found {
                self.progress.begin_diagnosis();
            }
            self.optionally(
                "The diagnosis could not be finished",
                &mut known,
                Self::diagnose,
            )?;
        }
        if self.setup().build.is_some() {
            self.optionally(
                "No IR or reproducer was gathered",
                &mut known,
                |session, known| {
                    let out = session.workspace.folder.path().to_owned();
                    report::investigate(session, &known.conclusion, &out, &mut known.evidence)
                },
            )?;
        }
        self.write_report(&known, true)
    }

    /// The report of a run that `--max-time` has stopped.
    pub(super) fn run_out_of_time(&mut self) -> Result<Report> {
        self.progress.say("The time that --max-time allows is up.");
        if let Some(report) = &self.report {
            return Ok(report.clone());
        }
        anyhow::ensure!(
            !self.log.lines().is_empty(),
            "not even the first trial ended within --max-time"
        );
        self.commit_start()?;
        self.write_report(&Known::default(), false)
    }

    fn know(&mut self, quick: bool) -> Result<Known> {
        let conclusion = self.find(quick)?;
        if self.report.is_none() {
            self.commit_start()?;
        }
        self.expected.clear();
        self.workspace.close_build()?;
        let needs_all = conclusion.outcome == SearchOutcome::FailsUnoptimised;
        let unsearched = match conclusion.outcome {
            // With no failure, no job was looked for.
            SearchOutcome::NeverFails if self.awaits_discovery() => Vec::new(),
            _ => unsearched::find(&mut self.workspace, needs_all),
        };
        Ok(Known {
            notes: self.notes(&conclusion),
            evidence: Evidence::default(),
            conclusion,
            unsearched,
        })
    }

    /// Does work whose failure must not cost the user what is confirmed already.
    fn optionally(
        &mut self,
        otherwise: &str,
        known: &mut Known,
        work: impl FnOnce(&mut Self, &mut Known) -> Result<()>,
    ) -> Result<()> {
        match work(self, known) {
            Err(error) if !error.is::<Interrupted>() && !error.is::<Changed>() => {
                known.notes.push(format!("{otherwise}: {error:#}."));
                Ok(())
            }
            result => result,
        }
    }

    fn diagnose(&mut self, known: &mut Known) -> Result<()> {
        let Some((failure, _)) = self.log.symptom() else {
            return Ok(());
        };
        let symptom = Symptom {
            failure: failure.clone(),
            is_flaky: known.conclusion.flakiness.is_some(),
        };
        let whole = self.setup().pins.clone();
        let failing = match known.conclusion.outcome {
            SearchOutcome::FailsUnoptimised => Some(self.search_options().nothing()),
            // With no suspect, it is the test or the build that cannot be relied on.
            SearchOutcome::Inconclusive => known.conclusion.left.as_ref().map(|_| whole.clone()),
            SearchOutcome::Found | SearchOutcome::NeverFails => None,
        };
        if let Some(failing) = failing {
            let suspects = known
                .conclusion
                .left
                .as_ref()
                .map_or(&[][..], |left| &left.modules);
            known.evidence.diagnoses = vec![diagnose::without_culprit(
                self,
                (&failing, &whole),
                suspects,
                &symptom,
            )?];
        }
        let Some(cause) = known.conclusion.culprits.first().cloned() else {
            return Ok(());
        };

        let mut first = Examination::begin(self, &known.conclusion.culprits, &symptom)?;
        if first.clears_compiler() {
            known.evidence.diagnoses = vec![first.diagnosis.clone()];
            self.write_report(known, false)?;
            let is_cured = first.find_workaround(self, &cause, &whole, false)?;
            known.evidence.diagnoses = vec![first.diagnosis.clone()];
            if is_cured {
                return Ok(());
            }
        } else if let Some(preview) = first.preview(self, &whole)? {
            let lines = report::announce_workaround(&preview);
            known.evidence.diagnoses = vec![preview];
            self.write_report(known, false)?;
            (self.progress).say(&format!(
                "{lines}Next: the part of the compiler to blame, for a bug report. If that workaround is all you need, press Ctrl-C."
            ));
        } else if first.cure_every_file(self, &whole)? {
            known.evidence.diagnoses = vec![first.diagnosis];
            return Ok(());
        }

        *known = self.know(false)?;
        let (culprits, mut first) = (known.conclusion.culprits.clone(), Some(first));
        let bugs = Vec::from_iter(culprits.chunk_by(|a, b| a.bug == b.bug));
        for bug in &bugs {
            // The last report may say more of the first bug than is known again yet.
            if first.is_none() || bugs.len() > 1 {
                self.write_report(known, false)?;
            }
            let mut examination = match first.take().filter(|it| it.is_of(&bug[0])) {
                Some(examination) => examination,
                None => Examination::begin(self, bug, &symptom)?,
            };
            examination.examine_compiler(self, &bug[0], &symptom)?;
            let diagnoses = &mut known.evidence.diagnoses;
            diagnoses.push(examination.diagnosis.clone());
            self.write_report(known, false)?;
            examination.find_workaround(self, &bug[0], &whole, bugs.len() > 1)?;
            *known.evidence.diagnoses.last_mut().expect("just pushed") = examination.diagnosis;
        }
        Ok(())
    }

    fn write_report(&mut self, known: &Known, is_finished: bool) -> Result<Report> {
        let setup = self.setup().clone();
        let (lines, state) = (self.log.lines(), &self.workspace.state);
        let trials = lines.iter().map(|line| TrialLine {
            number: line.trial.number,
            phase: progress::title(line.task),
            verdict: line.trial.verdict,
            seconds: line.seconds,
            modules_on: line.modules_on.into(),
            actions_on: line.actions_on,
        });
        let compiles = state.tree.jobs().filter(|job| job.has_modules());
        let run = report::Run {
            build: setup.build.unwrap_or_default(),
            test: setup.test,
            tools: compiles.filter_map(|job| job.result.tool).collect(),
            symptom: self.log.symptom().map(|(failure, _)| failure.clone()),
            cost: state.cost,
            seconds: match setup.mode {
                Mode::Hand => self.log.seconds(),
                // Much of a run's time is between its trials: finding jobs, and saving IR.
                _ => self.earlier_seconds + self.opened.elapsed().as_secs_f64(),
            },
            trials: trials.collect(),
            notes: known.notes.clone(),
            unsearched: known.unsearched.clone(),
            unfinished: !is_finished,
            by_hand: setup.mode == Mode::Hand,
        };
        let mut report = Report::new(&known.conclusion, known.evidence.clone(), run);
        report.compilers = self.compilers();
        report.write(self.workspace.folder.path())?;
        Ok(self.report.insert(report).clone())
    }

    fn compilers(&self) -> BTreeSet<SteeredCompiler> {
        let compiles = self
            .workspace
            .state
            .tree
            .jobs()
            .filter(|job| job.has_modules());
        // One job of each compiler will do, and each costs a read of its command.
        let samples = BTreeMap::from_iter(compiles.map(|job| (job.result.compiler, &job.result)));
        let describe = |result: &JobResult| {
            let (name, control) = match &result.fallback {
                Some(fallback) => (fallback.compiler.clone(), fallback.control),
                None => (
                    self.job(result.job)?
                        .program
                        .file_name()?
                        .to_string_lossy()
                        .into(),
                    Control::Plugin,
                ),
            };
            Some(SteeredCompiler { name, control })
        };
        samples.into_values().filter_map(describe).collect()
    }

    /// What the user should know of the jobs, whatever the search finds.
    fn notes(&self, conclusion: &Conclusion) -> Vec<String> {
        let tree = &self.workspace.state.tree;
        let unsteady = tree.jobs().filter(|job| job.result.unsteady);
        let names = tree.names(&unsteady.map(|job| job.result.job).collect());
        let mut notes = Vec::from_iter((!names.is_empty()).then(|| {
            format!("These differ from one compile to the next, in their flags or their code, so the answer may not repeat: {names}.")
        }));
        let fallbacks = tree.jobs().filter_map(|job| job.result.fallback.as_ref());
        notes.extend(
            BTreeSet::from_iter(fallbacks)
                .into_iter()
                .map(toolchain::describe_fallback),
        );
        if let Some(names) = &self.discovery.outdated {
            notes.push(format!("The tree was not what your build makes now, and the test gave another result once these were made again: {names}."));
        }
        let left = tree.undiscovered().count() as u64;
        if left > 0
            && conclusion.outcome == SearchOutcome::Found
            && self.setup().only.is_everything()
        {
            notes.push(format!(
                "The test was not seen to run {}, which stayed as built in every trial.",
                names::count(left, "object file")
            ));
        }
        notes
    }
}
