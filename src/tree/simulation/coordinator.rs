//! Carries out the tree's steps on the fake disk, as a session does on a real one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use shmbisect_client::plan::Plan;

use super::build_tool::{Disk, File, Variants};
use super::project::FakeProject;
use crate::model::{Fidelity, JobResult};
use crate::tree::{
    AfterBuild, Author, ChangedFile, FileKind, Goal, Holder, Paths, Policy, Rebuild, SymbolMatch,
    Tree,
};

#[derive(Debug)]
pub struct Killed;

pub enum TrialEnd {
    /// The test ran this code, or found no program.
    Tested(Option<Variants>),
    Failed {
        is_proven: bool,
    },
    Stopped,
}

pub struct Coordinator<'a, 'p> {
    pub project: &'p FakeProject,
    disk: &'a mut Disk<'p>,
    pub tree: Tree,
    /// What is on disk of the session: its state, its journal, and results that are not taken in.
    saved: String,
    aside: BTreeMap<PathBuf, File>,
    results: Vec<JobResult>,
    /// When each file had last changed when this process read it.
    read: BTreeMap<PathBuf, u64>,
    is_built: bool,
    pub steps: u32,
    pub builds: u32,
    kill_at: Option<u32>,
}

impl<'a, 'p> Coordinator<'a, 'p> {
    pub fn new(project: &'p FakeProject, disk: &'a mut Disk<'p>, kill_at: Option<u32>) -> Self {
        Self {
            project,
            disk,
            tree: Tree::default(),
            saved: serde_json::to_string(&Tree::default()).unwrap(),
            aside: BTreeMap::new(),
            results: Vec::new(),
            read: BTreeMap::new(),
            is_built: false,
            steps: 0,
            builds: 0,
            kill_at,
        }
    }

    /// A point at which the process may be killed.
    fn step(&mut self) -> Result<(), Killed> {
        self.steps += 1;
        match self.kill_at.take_if(|at| *at + 1 == self.steps) {
            Some(_) => Err(Killed),
            None => Ok(()),
        }
    }

    fn save(&mut self) -> Result<(), Killed> {
        self.step()?;
        // Only a kill reads it, and most runs have none.
        if self.kill_at.is_some() {
            self.saved = serde_json::to_string(&self.tree).unwrap();
        }
        Ok(())
    }

    /// Tells the tree of the changes among its own files and `others`.
    fn scan(&mut self, others: Vec<PathBuf>, author: Author) {
        let paths = Paths::from_iter(self.tree.paths().cloned().chain(others));
        let look = |path: PathBuf| {
            let file = self.disk.files.get(&path);
            let before = match file {
                Some(file) => self.read.insert(path.clone(), file.changed),
                None => self.read.remove(&path),
            };
            let symbols = match file {
                Some(file) if file.is_stripped => SymbolMatch::Absent,
                Some(file) if !file.code.is_empty() => SymbolMatch::Jobs,
                _ => SymbolMatch::Other,
            };
            file.is_none_or(|file| before != Some(file.changed))
                .then(|| ChangedFile {
                    path,
                    content: file.map(File::content),
                    symbols,
                })
        };
        let changed_files = paths.into_iter().filter_map(look).collect();
        self.tree.see(changed_files, author);
    }

    /// The files that have changed since then, in the tree and beside the tested programs.
    fn walk(&self, since: u64) -> Vec<PathBuf> {
        let is_seen = |path: &PathBuf| {
            path.starts_with("/tree")
                || self
                    .tree
                    .tested()
                    .iter()
                    .any(|it| it.parent() == path.parent())
        };
        let files = self.disk.files.iter();
        let changed = files.filter(|(path, file)| file.changed >= since && is_seen(path));
        changed.map(|(path, _)| path.clone()).collect()
    }

    fn close_build(&mut self) -> Result<(), Killed> {
        while let Some(path) = self.aside.keys().next().cloned() {
            self.step()?;
            let (changed, file) = (self.disk.tick(), self.aside.remove(&path).unwrap());
            self.disk
                .files
                .entry(path)
                .or_insert(File { changed, ..file });
        }
        self.tree.put_back();
        self.scan(Vec::new(), Author::Unknown);
        self.save()
    }

    fn build(&mut self, goal: Goal) -> Result<AfterBuild, Killed> {
        let policy = Policy {
            can_clean: self.project.faults.can_clean,
            must_build: !self.is_built,
            build_is_test: false,
        };
        let mut rebuild = Rebuild::new(goal, policy);
        for _ in 0..20 {
            self.close_build()?;
            rebuild.begin(&mut self.tree);
            if rebuild.cleans() {
                self.disk.clean();
                self.scan(Vec::new(), Author::Unknown);
            }
            let aside = rebuild.set_aside(&mut self.tree);
            self.save()?;
            for path in aside {
                self.step()?;
                let file = self
                    .disk
                    .files
                    .remove(&path)
                    .expect("only what exists is moved");
                assert!(!file.code.is_empty(), "{path:?} is the user's");
                self.aside.insert(path, file);
            }
            let (mut ended, mut failed) = (None, Vec::new());
            if rebuild.needs_build(&self.tree) {
                let began = self.disk.tick();
                let killed = (0..self.project.steps.len()).find(|_| self.step().is_err());
                self.disk.steps_left = killed;
                let built = self.disk.build(Some(goal.plan));
                (self.results, ended, self.disk.steps_left) = (built.results, built.failure, None);
                killed.map_or(Ok(()), |_| Err(Killed))?;
                failed = self.take_results()?;
                self.scan(self.walk(began), Author::Build);
                (self.is_built, self.builds) = (ended.is_none(), self.builds + 1);
            }
            match rebuild.after_build(&mut self.tree, ended, &failed) {
                AfterBuild::Again => {}
                end => return Ok(end),
            }
        }
        panic!("the rounds do not end");
    }

    fn take_results(&mut self) -> Result<Vec<crate::tree::FailedJob>, Killed> {
        let failed = self.tree.accept_all(self.results.clone(), false);
        self.save()?;
        self.results.clear();
        Ok(failed)
    }

    pub fn trial(&mut self, plan: &Plan) -> Result<TrialEnd, Killed> {
        let goal = strict(plan);
        loop {
            match self.build(goal)? {
                AfterBuild::Test(_) => self.step()?,
                AfterBuild::Failed(failure) => {
                    let is_proven = failure.is_proven;
                    return Ok(TrialEnd::Failed { is_proven });
                }
                AfterBuild::Again | AfterBuild::Stop(_) => return Ok(TrialEnd::Stopped),
            }
            let ran = self.disk.run_test();
            if self.project.faults.can_watch && self.tree.tested().is_empty() {
                let tested = self.project.tested.clone();
                self.scan(vec![tested.clone()], Author::Unknown);
                self.tree.note_tested([tested]);
                if self.tree.verify(goal).is_err() {
                    continue;
                }
            }
            return Ok(TrialEnd::Tested(ran));
        }
    }

    /// In a tree that is built, has the build make the objects of `jobs` again with everything off.
    pub fn discover(&mut self, jobs: &[usize]) -> Result<(), Killed> {
        let is_chosen = |file: &File| jobs.iter().any(|job| file.code.contains_key(job));
        let objects = self
            .disk
            .files
            .iter()
            .filter(|(_, it)| it.kind == FileKind::Object);
        let (chosen, left): (BTreeMap<_, _>, BTreeMap<_, _>) = objects
            .map(|(path, file)| (path.clone(), file.clone()))
            .partition(|(_, file)| is_chosen(file));
        let left = left
            .into_iter()
            .map(|(path, file)| (path, file.content().hash));
        self.tree.set_undiscovered(left.collect());
        self.disk.files.retain(|path, _| !chosen.contains_key(path));
        self.build(strict(&Plan::off()))?;
        self.close_build()?;

        let tested = Vec::from_iter(
            self.project
                .faults
                .can_watch
                .then(|| self.project.tested.clone()),
        );
        let is_old = |(path, file): &(&PathBuf, &File)| {
            is_chosen(file) && file.code.values().all(Option::is_none) && !self.tree.knows(path)
        };
        let holder = |(path, file): (&PathBuf, &File)| Holder {
            path: path.clone(),
            content: file.content(),
            is_required: false,
        };
        let holders = self.disk.files.iter().filter(is_old).map(holder).collect();
        self.tree.admit(holders);
        self.scan(tested.clone(), Author::Unknown);
        self.tree.note_tested(tested);
        self.build(strict(&Plan::off())).map(drop)
    }

    pub fn restore(&mut self) -> Result<(), Killed> {
        self.build(strict(&Plan::default()))?;
        self.remove_planned()
    }

    fn remove_planned(&mut self) -> Result<(), Killed> {
        self.take_results()?;
        self.close_build()?;
        self.scan(self.walk(0), Author::Unknown);
        for path in self.tree.planned_files() {
            self.step()?;
            self.disk.files.remove(&path);
        }
        self.tree.removed_planned();
        self.save()
    }

    /// What the watchdog does, in a process that knows only what was saved.
    pub fn recover(&mut self) {
        self.tree = serde_json::from_str(&self.saved).unwrap();
        self.read.clear();
        self.is_built = false;
        self.remove_planned().expect("there is one kill");
    }
}

fn strict(plan: &Plan) -> Goal<'_> {
    Goal {
        plan,
        fidelity: Fidelity::Strict,
        tweak: None,
    }
}
