//! A random project: some compiles, a library, programs, and an installed copy.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fastrand::Rng;
use shmbisect_client::plan::{Decision, ModulePlan, Plan};
use shmbisect_client::{JobId, ModuleId, ModuleInfo, tag};

use crate::tree::FileKind;

/// The ways in which a build may misbehave, and what the user can give.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// Some steps do not depend on their inputs.
    pub missing_dependencies: bool,
    /// Some steps compare times in whole seconds.
    pub whole_seconds: bool,
    /// Some steps run only if a stamp file is missing.
    pub stamps: bool,
    /// Some compiles write a temporary file, and rename it.
    pub renamed_outputs: bool,
    /// One file does not compile unoptimised, and the build may exit 0 all the same.
    pub ignored_errors: bool,
    /// The tested copy lies outside the tree, and may be stripped.
    pub outputs_elsewhere: bool,
    /// Links do not go through the launcher.
    pub unseen_links: bool,
    pub can_watch: bool,
    pub can_clean: bool,
    /// The search starts from a built tree, and discovers only some of its jobs.
    pub is_built: bool,
}

impl Faults {
    pub fn draw(rng: &mut Rng) -> Self {
        let outputs_elsewhere = rng.bool();
        Self {
            missing_dependencies: rng.bool(),
            whole_seconds: rng.bool(),
            stamps: rng.bool(),
            renamed_outputs: rng.bool(),
            ignored_errors: rng.bool(),
            outputs_elsewhere,
            unseen_links: rng.bool(),
            // Nothing else can find a copy outside the tree.
            can_watch: outputs_elsewhere || rng.bool(),
            can_clean: rng.bool(),
            is_built: false,
        }
    }
}

/// How the build tool decides to run a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// Its output is missing, or older than an input.
    Times,
    /// The same, in whole seconds.
    WholeSeconds,
    /// Its output is missing.
    Missing,
    /// Its stamp is missing.
    Stamp,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Compile {
        job: usize,
        renames: bool,
    },
    /// Makes a library or a program of the inputs.
    Combine(FileKind),
    Copy {
        strips: bool,
    },
}

#[derive(Clone, Debug)]
pub struct BuildStep {
    pub action: Operation,
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
    pub trigger: Trigger,
}

#[derive(Debug)]
pub struct FakeProject {
    pub faults: Faults,
    pub jobs: usize,
    /// In an order in which they can run.
    pub steps: Vec<BuildStep>,
    /// The file that the test runs.
    pub tested: PathBuf,
    /// The job that fails to compile when it is wholly off, if any does.
    pub needs_optimisation: Option<usize>,
    pub exits_zero: bool,
}

pub fn id(job: usize) -> JobId {
    JobId(job as u64 + 1)
}

pub fn module(job: usize) -> ModuleInfo {
    ModuleInfo {
        id: ModuleId(job as u64 + 100),
        job: id(job),
        ..ModuleInfo::default()
    }
}

impl FakeProject {
    pub fn draw(rng: &mut Rng, faults: Faults) -> Self {
        let jobs = rng.usize(2..7);
        let object = |job| PathBuf::from(format!("/tree/{job}.o"));
        let mut steps = Vec::new();
        let mut add = |rng: &mut Rng, action, inputs, output: PathBuf| {
            let trigger = match rng.u32(..8) {
                0 | 1 if faults.missing_dependencies => Trigger::Missing,
                2..=4 if faults.whole_seconds => Trigger::WholeSeconds,
                5 if faults.stamps => Trigger::Stamp,
                _ => Trigger::Times,
            };
            steps.push(BuildStep {
                action,
                inputs,
                output: output.clone(),
                trigger,
            });
            output
        };
        for job in 0..jobs {
            let renames = faults.renamed_outputs && rng.bool();
            add(
                rng,
                Operation::Compile { job, renames },
                Vec::new(),
                object(job),
            );
        }
        // The last job goes only into a tool that the test does not run.
        let (archived, link) = (rng.usize(..jobs), Operation::Combine(FileKind::Program));
        let mut inputs = Vec::from_iter((archived..jobs - 1).map(object));
        if archived > 0 {
            let (members, action) = (
                (0..archived).map(object).collect(),
                Operation::Combine(FileKind::Archive),
            );
            inputs.push(add(rng, action, members, "/tree/lib.a".into()));
        }
        add(
            rng,
            link.clone(),
            vec![object(0), object(jobs - 1)],
            "/tree/tool".into(),
        );
        let mut tested = add(rng, link, inputs, "/tree/app".into());
        if faults.outputs_elsewhere || rng.bool() {
            let place = if faults.outputs_elsewhere {
                "/prefix/app"
            } else {
                "/tree/bin/app"
            };
            let action = Operation::Copy { strips: rng.bool() };
            tested = add(rng, action, vec![tested], place.into());
        }
        Self {
            faults,
            jobs,
            steps,
            tested,
            needs_optimisation: faults.ignored_errors.then(|| rng.usize(..jobs)),
            exits_zero: faults.ignored_errors && rng.bool(),
        }
    }

    pub fn modules(&self) -> impl Iterator<Item = ModuleInfo> {
        (0..self.jobs).map(module)
    }

    /// The jobs whose code the test runs.
    pub fn tested_jobs(&self) -> impl Iterator<Item = usize> + use<> {
        0..self.jobs - 1
    }

    pub fn variant(&self, job: usize, plan: &Plan) -> Option<u64> {
        tag::variant(ModulePlan::new(plan, &module(job)).digest(), None)
    }

    pub fn fails_to_compile(&self, job: usize, plan: &Plan) -> bool {
        self.needs_optimisation == Some(job)
            && ModulePlan::new(plan, &module(job)).uniform() == Some(Decision::Skip)
    }

    /// Whether a clean build under the plan would fail.
    pub fn breaks(&self, plan: &Plan) -> bool {
        (0..self.jobs).any(|job| self.fails_to_compile(job, plan))
    }

    pub fn has_stamps(&self) -> bool {
        self.steps.iter().any(|step| step.trigger == Trigger::Stamp)
    }

    /// Every file that the build writes.
    pub fn outputs(&self) -> BTreeSet<&PathBuf> {
        self.steps.iter().map(|step| &step.output).collect()
    }
}
