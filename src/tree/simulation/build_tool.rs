//! A fake disk, and the build tool that writes to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use fastrand::Rng;
use shmbisect_client::plan::{ModulePlan, Plan};

use super::project::{self, BuildStep, FakeProject, Operation, Trigger};
use crate::files;
use crate::model::{FailureKind, JobEnd, JobResult, ModuleState};
use crate::tree::{Content, FileKind};

/// The variant of each job whose code a file holds.
pub type Variants = BTreeMap<usize, Option<u64>>;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub kind: FileKind,
    pub code: Variants,
    pub is_stripped: bool,
    /// Tells the user's files apart, which hold no job's code.
    pub salt: u64,
    /// In milliseconds.
    pub modified: u64,
    /// When it was last written or moved.
    pub changed: u64,
}

fn object_hash(job: usize, variant: Option<u64>) -> u64 {
    files::hash(&(job, variant))
}

impl File {
    /// What reading the file would show.
    pub fn content(&self) -> Content {
        let objects = self
            .code
            .iter()
            .map(|(&job, &variant)| object_hash(job, variant));
        let objects = Vec::from_iter(objects);
        let tags = self.code.iter().filter(|_| !self.is_stripped);
        let code = files::hash(&(self.kind, &objects, self.salt));
        Content {
            kind: self.kind,
            hash: match (self.kind, &objects[..]) {
                (FileKind::Object, [only]) => *only,
                _ => files::hash(&(code, self.is_stripped)),
            },
            code,
            is_stripped: self.is_stripped,
            tags: tags
                .filter_map(|(&job, &variant)| Some((project::module(job).id, variant?)))
                .collect(),
            members: if self.kind == FileKind::Archive {
                objects
            } else {
                Vec::new()
            },
        }
    }
}

pub struct Disk<'p> {
    project: &'p FakeProject,
    pub files: BTreeMap<PathBuf, File>,
    /// The outputs of the steps whose stamps exist.
    stamps: BTreeSet<PathBuf>,
    pub clock: u64,
    rng: Rng,
    /// How many more steps the build may run before it is killed.
    pub steps_left: Option<usize>,
}

#[derive(Default)]
pub struct Built {
    pub failure: Option<FailureKind>,
    pub results: Vec<JobResult>,
}

impl<'p> Disk<'p> {
    /// A tree that is not built, with some programs and objects of the user's own in it.
    pub fn new(project: &'p FakeProject, rng: Rng) -> Self {
        let mine = [
            ("/tree/mine", FileKind::Program),
            ("/tree/mine.o", FileKind::Object),
            ("/prefix/mine", FileKind::Program),
        ];
        let file = |(salt, (path, kind)): (u64, (&str, _))| {
            let file = File {
                kind,
                code: Variants::new(),
                is_stripped: salt == 1,
                salt,
                modified: 0,
                changed: 0,
            };
            (path.into(), file)
        };
        Self {
            project,
            files: (1..).zip(mine).map(file).collect(),
            stamps: BTreeSet::new(),
            clock: 1,
            rng,
            steps_left: None,
        }
    }

    pub fn users_files(&self) -> Vec<(PathBuf, u64)> {
        let outputs = self.project.outputs();
        let mine = self
            .files
            .iter()
            .filter(|(path, _)| !outputs.contains(path));
        mine.map(|(path, file)| (path.clone(), file.salt)).collect()
    }

    pub fn has_planned_code(&self) -> bool {
        (self.files.values()).any(|file| file.code.values().any(Option::is_some))
    }

    pub fn run_test(&self) -> Option<Variants> {
        Some(self.files.get(&self.project.tested)?.code.clone())
    }

    /// Like most, it leaves what is installed outside the tree.
    pub fn clean(&mut self) {
        let outputs = self.project.outputs();
        (self.files).retain(|path, _| !outputs.contains(path) || !path.starts_with("/tree"));
        self.stamps.clear();
    }

    pub fn tick(&mut self) -> u64 {
        self.clock += self.rng.u64(1..60);
        self.clock
    }

    /// Builds, attached under a plan or not at all.
    pub fn build(&mut self, plan: Option<&Plan>) -> Built {
        let mut built = Built::default();
        // The user's programs are written while the build runs, too.
        let now = self.tick();
        self.files
            .entry("/tree/mine".into())
            .and_modify(|file| file.changed = now);
        for step in &self.project.steps {
            if self.steps_left == Some(0) {
                break;
            }
            self.steps_left = self.steps_left.map(|left| left - 1);
            if self.is_due(step) && !self.run(step, plan, &mut built.results) {
                built.failure = (!self.project.exits_zero).then_some(FailureKind::Exit);
                break;
            }
        }
        built
    }

    fn is_due(&self, step: &BuildStep) -> bool {
        let Some(output) = self
            .files
            .get(&step.output)
            .filter(|_| step.trigger != Trigger::Stamp)
        else {
            return !self.stamps.contains(&step.output);
        };
        let is_newer = |unit: u64| {
            let mut inputs = step.inputs.iter().map(|input| self.files.get(input));
            inputs.any(|input| {
                input.is_none_or(|input| input.modified / unit > output.modified / unit)
            })
        };
        match step.trigger {
            Trigger::Times => is_newer(1),
            Trigger::WholeSeconds => is_newer(1000),
            Trigger::Missing | Trigger::Stamp => false,
        }
    }

    /// Runs one step, and says whether it worked.
    fn run(&mut self, step: &BuildStep, plan: Option<&Plan>, results: &mut Vec<JobResult>) -> bool {
        let inputs = step.inputs.iter().map(|input| self.files.get(input));
        let inputs: Option<Vec<_>> = inputs.collect();
        let code = inputs.map(|inputs| inputs.iter().flat_map(|it| it.code.clone()).collect());
        let (kind, code, is_stripped) = match step.action {
            Operation::Compile { job, .. } => {
                let variant = plan.and_then(|plan| self.project.variant(job, plan));
                let fails = plan.is_some_and(|plan| self.project.fails_to_compile(job, plan));
                (
                    FileKind::Object,
                    (!fails).then(|| Variants::from([(job, variant)])),
                    false,
                )
            }
            Operation::Combine(kind) => (kind, code, false),
            Operation::Copy { strips } => (FileKind::Program, code, strips),
        };
        let now = self.tick();
        let file = code.map(|code| File {
            kind,
            code,
            is_stripped,
            salt: 0,
            modified: now,
            changed: now,
        });
        results.extend(plan.and_then(|plan| self.result(step, plan, file.as_ref())));
        let Some(file) = file else {
            return false;
        };
        self.files.insert(step.output.clone(), file);
        if step.trigger == Trigger::Stamp {
            self.stamps.insert(step.output.clone());
        }
        true
    }

    /// What the launcher would say of a step that wrote `file`, if the step is a job.
    fn result(&self, step: &BuildStep, plan: &Plan, file: Option<&File>) -> Option<JobResult> {
        let (mut result, mut output) = (JobResult::default(), step.output.clone());
        match step.action {
            Operation::Compile { job, renames } => {
                output.add_extension(if renames { "tmp" } else { "" });
                let info = project::module(job);
                result.job = info.job;
                result.stored = vec![output.clone()];
                result.modules = vec![ModuleState {
                    plan: ModulePlan::new(plan, &info).digest(),
                    info,
                    record: 0,
                    actions: 1,
                    ran: 1,
                    changed: 1,
                    is_outline: false,
                }];
            }
            Operation::Combine(FileKind::Program) if !self.project.faults.unseen_links => {
                result.job = shmbisect_client::JobId(files::hash(&output));
                result.link_inputs = Some(step.inputs.clone());
            }
            Operation::Combine(_) | Operation::Copy { .. } => return None,
        }
        result.end = if file.is_some() {
            JobEnd::Done
        } else {
            JobEnd::Failed
        };
        result.written = Vec::from_iter(file.map(|file| (output.clone(), file.content().hash)));
        (result.triggers, result.exact) = (vec![output], true);
        Some(result)
    }
}
