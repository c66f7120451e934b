//! A runner whose compiler is a formula.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use anyhow::{Result, ensure};
use shmbisect_client::{
    ModuleId, Outcome, Record,
    plan::{Decision, ModulePlan, Plan},
};

use super::{Project, Spot};
use crate::model::Fidelity;
use crate::model::{FailureKind, Hints, Phase};
use crate::search::{
    Conclusion, Event, Failure, ModuleSummary, Options, Runner, Trial, Verdict, search,
};

/// How a simulated build and test end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Pass,
    /// The test exits 125.
    Decline,
    Test(FailureKind),
    LinkError,
    /// The module's compile fails once it has been optimised.
    CompileError(usize),
    /// The compiler dies in this action.
    Crash(Spot),
}

impl End {
    pub fn wrong_if(wrong: bool) -> Self {
        if wrong {
            Self::Test(FailureKind::Exit)
        } else {
            Self::Pass
        }
    }

    fn failure(self) -> Option<Failure> {
        let (phase, way, module) = match self {
            Self::Pass | Self::Decline => return None,
            Self::Test(way) => (Phase::Test, way, None),
            Self::LinkError => (Phase::Build, FailureKind::Exit, None),
            Self::CompileError(module) | Self::Crash((module, _)) => {
                (Phase::Build, FailureKind::Exit, Some(module))
            }
        };
        let modules = module
            .map(|module| ModuleId(module as u64))
            .into_iter()
            .collect();
        Some(Failure {
            phase,
            way,
            modules,
        })
    }
}

/// A module compiled under one plan.
struct Object {
    plan: ModulePlan,
    ran: Vec<bool>,
}

/// Every module, compiled under one plan.
pub struct Build<'p> {
    project: &'p Project,
    objects: Vec<Rc<Object>>,
}

impl Build<'_> {
    pub fn ran(&self, (module, index): Spot) -> bool {
        self.objects[module].ran[index]
    }

    pub fn all(&self, spots: &[Spot]) -> bool {
        spots.iter().all(|&spot| self.ran(spot))
    }

    pub fn any(&self, spots: &[Spot]) -> bool {
        spots.iter().any(|&spot| self.ran(spot))
    }

    pub fn transformed(&self, spot: Spot, number: u32) -> bool {
        let (plan, action) = (&self.objects[spot.0].plan, self.project.action(spot));
        let skipped = plan.skipped_transformations(&action.pass, &action.unit, action.instance);
        self.ran(spot) && !skipped.iter().any(|range| range.contains(&number))
    }

    /// The modules in which anything ran.
    pub fn modules_on(&self) -> Vec<usize> {
        (0..self.objects.len())
            .filter(|&m| self.objects[m].ran.contains(&true))
            .collect()
    }

    /// A number that differs between builds, as a checksum of their objects would.
    pub fn checksum(&self) -> u64 {
        let ran = self.objects.iter().flat_map(|object| &object.ran);
        xxhash_rust::xxh3::xxh3_64(&ran.map(|&ran| u8::from(ran)).collect::<Vec<_>>())
    }
}

/// Recompiling from bitcode. It gives the modules that are not wholly on, and under
/// [`Fidelity::Confirm`] only those that are wholly off.
pub struct Shortcuts<'p> {
    /// How a build ends in which these modules were recompiled, if not as it really would.
    pub distortion: Box<Distortion<'p>>,
    /// Whether trials say when their code is the same.
    pub outputs_known: bool,
}

type Distortion<'p> = dyn Fn(&Build, &[usize]) -> Option<End> + 'p;

impl<'p> Shortcuts<'p> {
    pub fn new(
        outputs_known: bool,
        distortion: impl Fn(&Build, &[usize]) -> Option<End> + 'p,
    ) -> Option<Self> {
        Some(Self {
            distortion: Box::new(distortion),
            outputs_known,
        })
    }
}

pub struct Simulator<'p> {
    project: &'p Project,
    bug: Box<dyn Fn(&Build) -> End + 'p>,
    /// How often a bad and a good build fail, and the source of that chance.
    pub flaky: Option<(f64, f64, fastrand::Rng)>,
    /// Call sites, and the entries that are gone once the call is inlined.
    pub removals: Vec<(Spot, Spot)>,
    /// How trials take shortcuts, if they do.
    pub shortcuts: Option<Shortcuts<'p>>,
    /// Every trial from this one on ends in a link error.
    pub breaks_at: usize,
    /// The trial from which on the runner returns errors.
    pub interrupt_at: usize,
    pub hints: Arc<Hints>,
    pub is_partial: bool,
    /// Whether a module that is wholly on has only an outline, until its record is asked for.
    pub has_outlines: bool,
    /// The modules for which that was done.
    pub recorded_whole: Vec<usize>,
    pub trials: Vec<(Plan, Fidelity)>,
    pub events: Vec<Event>,
    /// How many actions ran in each compile that the store could not spare.
    pub compiles: Vec<usize>,
    store: HashMap<(usize, Plan), Rc<Object>>,
    symptom: Option<(Phase, FailureKind)>,
    /// The last plan's true end, for reruns.
    last: Option<End>,
    /// The modules that the last trial took by a shortcut.
    recompiled: Vec<usize>,
}

impl<'p> Simulator<'p> {
    pub fn new(project: &'p Project, bug: impl Fn(&Build) -> End + 'p) -> Self {
        Self {
            project,
            bug: Box::new(bug),
            flaky: None,
            removals: Vec::new(),
            shortcuts: None,
            breaks_at: usize::MAX,
            interrupt_at: 20_000,
            hints: Arc::default(),
            is_partial: false,
            has_outlines: false,
            recorded_whole: Vec::new(),
            trials: Vec::new(),
            events: Vec::new(),
            compiles: Vec::new(),
            store: HashMap::new(),
            symptom: None,
            last: None,
            recompiled: Vec::new(),
        }
    }

    /// Searches, and checks what is promised of every finding: both sides of each culprit were
    /// built with real compiles, and differ as claimed; chains fail; workarounds pass.
    pub fn search(&mut self, options: &Options) -> Conclusion {
        let conclusion = search(self, options).unwrap();
        for culprit in &conclusion.culprits {
            let spot = self.project.spot(&culprit.module, &culprit.action);
            let (good, bad) = (self.build(&culprit.good), self.build(&culprit.bad));
            for other in (0..self.project.modules.len()).flat_map(|m| self.project.spots(m)) {
                assert_eq!(good.ran(other) != bad.ran(other), other == spot);
            }
            let mut claims = vec![(&culprit.good, true), (&culprit.bad, false)];
            claims.extend(culprit.chain.iter().map(|chain| (&chain.plan, false)));
            claims.extend(culprit.workaround.iter().map(|skips| (&skips.plan, true)));
            for (plan, passes) in claims {
                let confirms = |(tried, fidelity): &(Plan, Fidelity)| {
                    tried == plan && *fidelity >= Fidelity::Confirm
                };
                assert!(options.by_hand || self.trials.iter().any(confirms));
                assert!(self.flaky.is_some() || (self.end(plan) == End::Pass) == passes);
            }
        }
        conclusion
    }

    pub fn build(&mut self, plan: &Plan) -> Build<'p> {
        let project = self.project;
        let objects = (0..project.modules.len()).map(|module| self.object(plan, module));
        Build {
            project,
            objects: objects.collect(),
        }
    }

    fn is_outline(&self, trial: &Trial, module: usize) -> bool {
        let (plan, _) = &self.trials[trial.number as usize];
        self.has_outlines && plan.narrowed(&self.project.modules[module].module) == Plan::default()
    }

    fn end(&mut self, plan: &Plan) -> End {
        let build = self.build(plan);
        (self.bug)(&build)
    }

    /// How a build that really ends with `end` does with shortcuts, and its `Trial::outputs`.
    fn take_shortcuts(
        &mut self,
        plan: &Plan,
        fidelity: Fidelity,
        rerun: bool,
        end: End,
    ) -> (End, Option<u64>) {
        let build = self.build(plan);
        let mut recompiled = Vec::from_iter(0..build.objects.len());
        recompiled.retain(|module| {
            let ran = &build.objects[*module].ran;
            let allowed = match fidelity {
                Fidelity::Any | Fidelity::Rerun => ran.contains(&false),
                Fidelity::Confirm => !ran.contains(&true),
                Fidelity::Strict => false,
            };
            // A rerun keeps the real compiles that are in the tree.
            allowed && (!rerun || self.recompiled.contains(module))
        });
        let shortcuts = self.shortcuts.as_ref().expect("the caller checked");
        let distorted = (shortcuts.distortion)(&build, &recompiled);
        let outputs = build.checksum() ^ u64::from(distorted.is_some());
        self.recompiled = recompiled;
        let outputs = shortcuts.outputs_known.then_some(outputs);
        (distorted.unwrap_or(end), outputs)
    }

    fn object(&mut self, plan: &Plan, module: usize) -> Rc<Object> {
        let record = &self.project.modules[module];
        let stored = self.store.entry((module, plan.narrowed(&record.module)));
        let object = stored.or_insert_with_key(|(_, plan)| {
            let plan = ModulePlan::new(plan, &record.module);
            let decide = |e| plan.decide(record.pass(e), record.unit(e), e.instance);
            let ran: Vec<_> = record
                .entries
                .iter()
                .map(|e| decide(e) == Decision::Run)
                .collect();
            self.compiles.push(ran.iter().filter(|&&ran| ran).count());
            Rc::new(Object { plan, ran })
        });
        Rc::clone(object)
    }
}

impl Runner for Simulator<'_> {
    fn trial(&mut self, plan: &Plan, fidelity: Fidelity) -> Result<Trial> {
        ensure!(self.trials.len() < self.interrupt_at, "interrupted");
        let rerun = self.trials.last().is_some_and(|(last, _)| last == plan);
        let mut end = self
            .last
            .filter(|_| rerun)
            .unwrap_or_else(|| self.end(plan));
        self.last = Some(end);
        let mut outputs = None;
        if self.shortcuts.is_some() {
            (end, outputs) = self.take_shortcuts(plan, fidelity, rerun, end);
        }
        if let Some((bad_fails, good_fails, rng)) = &mut self.flaky {
            end = End::wrong_if(
                rng.f64()
                    < if end == End::Pass {
                        *good_fails
                    } else {
                        *bad_fails
                    },
            );
        }
        if self.trials.len() >= self.breaks_at {
            end = End::LinkError;
        }
        let failure = end.failure();
        let symptom = failure.as_ref().map(|failure| (failure.phase, failure.way));
        self.symptom = self.symptom.or(symptom);
        self.trials.push((plan.clone(), fidelity));
        Ok(Trial {
            number: self.trials.len() as u32 - 1,
            verdict: match end {
                End::Pass => Verdict::Good,
                _ if symptom.is_some() && symptom == self.symptom => Verdict::Bad,
                _ => Verdict::Untestable,
            },
            failure,
            reused: false,
            shortcut: !self.recompiled.is_empty(),
            outputs,
        })
    }

    fn modules(&mut self, trial: &Trial) -> Result<Vec<ModuleSummary>> {
        let summary = |(module, record): (usize, &Record)| ModuleSummary {
            info: record.module.clone(),
            actions: record.entries.len() as u32,
            weight: self.project.changes(module).len() as u64 + 1,
            is_outline: self.is_outline(trial, module),
        };
        Ok(self
            .project
            .modules
            .iter()
            .enumerate()
            .map(summary)
            .collect())
    }

    fn record(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>> {
        let (module, plan) = (
            module.0 as usize,
            self.trials[trial.number as usize].0.clone(),
        );
        if self.is_outline(trial, module) {
            self.recorded_whole.push(module);
        }
        let build = self.build(&plan);
        let mut record = self.project.modules[module].clone();
        for (index, entry) in record.entries.iter_mut().enumerate() {
            if !build.ran((module, index)) {
                entry.outcome = Outcome::Skipped;
            }
        }
        for &(site, gone) in &self.removals {
            if site.0 == module && build.ran(site) {
                record.entries.remove(gone.1);
            }
        }
        if let End::Crash((crashed, index)) = (self.bug)(&build)
            && crashed == module
        {
            record.entries.truncate(index + 1);
            record.entries[index].outcome = Outcome::Started;
            record.closed = false;
        }
        Ok(Arc::new(record))
    }

    fn outline(&mut self, trial: &Trial, module: ModuleId) -> Result<Arc<Record>> {
        if !self.is_outline(trial, module.0 as usize) {
            return self.record(trial, module);
        }
        let mut record = self.project.modules[module.0 as usize].clone();
        (record.entries.iter_mut()).for_each(|entry| entry.outcome = Outcome::Skipped);
        Ok(Arc::new(record))
    }

    fn is_partial(&self) -> bool {
        self.is_partial
    }

    fn hints(&self) -> Arc<Hints> {
        self.hints.clone()
    }

    fn explain(&mut self, trial: &Trial) -> String {
        format!("the log of trial {}", trial.number)
    }

    fn notify(&mut self, event: Event) {
        self.events.push(event);
    }
}
