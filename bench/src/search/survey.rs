//! Which functions a workload's test runs and how many actions each has, and drawing from those.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use fs_err as fs;
use serde::{Deserialize, Serialize};

use super::{
    bug::{Bug, Damage},
    home,
    planted::Planted,
    quote,
};
use crate::{shell::shmbisect, workloads::Workload};

/// It costs a build, so it is kept between runs.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// The compiles in a clean build.
    pub jobs: u64,
    pub actions: u64,
    candidates: Vec<Candidate>,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    bug: Bug,
    actions: u64,
    /// Whether the test fails with each damage, where that is known.
    shows: BTreeMap<Damage, bool>,
}

/// The output of `shmbisect list --json`.
#[derive(Deserialize)]
struct List {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    module: String,
    module_id: String,
    stage: String,
    function: String,
    actions: u64,
}

impl Group {
    /// True for one module of each job: a file's only one, or a crate's first.
    fn stands_for_job(&self) -> bool {
        let unit = self.module.split_once("-cgu.");
        self.stage == "compile" && unit.is_none_or(|(_, number)| number.parse() == Ok(0))
    }
}

fn file(workload: &Workload) -> PathBuf {
    home().join(format!("{}.survey.json", workload.name))
}

impl Survey {
    pub fn of(workload: &'static Workload) -> Result<Self> {
        if file(workload).exists() {
            return Ok(serde_json::from_slice(&fs::read(file(workload))?)?);
        }
        eprintln!("finding the functions that {}'s test runs", workload.name);
        let everywhere = Bug {
            modules: "*".into(),
            function: "*".into(),
        };
        let marked = Planted::new(workload, everywhere, Damage::Mark)?;
        workload.clean_tree()?;
        let out = tempfile::tempdir_in(home())?;
        let shmbisect = format!("{} --out {}", quote(shmbisect()?)?, quote(out.path())?);
        marked.run(&format!("{shmbisect} exec -- {}", workload.build()))?;
        let list = marked.run(&format!("{shmbisect} list --json --by module,function"))?;
        let marks = marked.run(&format!("{} 2>&1 >/dev/null", marked.test))?;
        marked.run(&format!("{shmbisect} reset"))?;

        let survey = Self::new(&serde_json::from_str(&list)?, &marks);
        survey.save(workload)?;
        Ok(survey)
    }

    fn new(list: &List, marks: &str) -> Self {
        let mut by_function = BTreeMap::<_, Vec<_>>::new();
        for group in &list.groups {
            by_function.entry(&group.function).or_default().push(group);
        }
        let ran: BTreeSet<_> = marks.lines().filter_map(Bug::marked).collect();
        let candidates = ran.into_iter().map(|(bug, returns_integer)| Candidate {
            actions: (by_function.get(&bug.function).into_iter().flatten())
                .filter(|group| bug.is_in(&group.module))
                .map(|group| group.actions)
                .sum(),
            bug,
            shows: BTreeMap::from_iter((!returns_integer).then_some((Damage::Result, false))),
        });
        let jobs = list.groups.iter().filter(|group| group.stands_for_job());
        Self {
            jobs: BTreeSet::from_iter(jobs.map(|group| &group.module_id)).len() as u64,
            actions: list.groups.iter().map(|group| group.actions).sum(),
            candidates: candidates.collect(),
        }
    }

    fn save(&self, workload: &Workload) -> Result<()> {
        Ok(fs::write(file(workload), serde_json::to_vec(self)?)?)
    }

    /// Plants the bug for `seed`. The healthy tree must have been built.
    ///
    /// A function that ran may still not show its bug: its result may not matter, and damage can
    /// change which copy of it is linked. Then the draw goes on.
    pub fn draw(&mut self, workload: &'static Workload, seed: u64) -> Result<Planted> {
        let (mut random, damage) = (fastrand::Rng::with_seed(seed), Damage::of(seed));
        loop {
            let left = |c: &Candidate| c.actions > 0 && c.shows.get(&damage) != Some(&false);
            ensure!(
                self.candidates.iter().any(left),
                "no bug shows in {}'s test",
                workload.name
            );
            let total: u64 = self.candidates.iter().map(|c| c.actions).sum();
            let index = self.owner(random.u64(..total));
            let candidate = &mut self.candidates[index];
            let planted = Planted::new(workload, candidate.bug.clone(), damage)?;
            let shows = match candidate.shows.get(&damage) {
                Some(&shows) => shows,
                None => {
                    eprintln!("trying a bug in {}", planted.bug);
                    *candidate.shows.entry(damage).or_insert(planted.shows()?)
                }
            };
            self.save(workload)?;
            if shows {
                return Ok(planted);
            }
        }
    }

    /// The candidate that has action `number`, counting through all of theirs.
    fn owner(&self, number: u64) -> usize {
        let mut end = 0;
        let before = self.candidates.iter().take_while(|candidate| {
            end += candidate.actions;
            end <= number
        });
        before.count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_functions_that_ran_are_drawn_and_by_their_own_actions() {
        let group = |module: &str, function: &str, actions| Group {
            module: module.into(),
            module_id: module.into(),
            stage: "compile".into(),
            function: function.into(),
            actions,
        };
        let groups = vec![
            group("src/a.c", "mix", 1),
            group("src/b.c", "main", 3),
            group("src/b.c", "mix", 50),
        ];
        let marks = "planted+ int a.c mix\nplanted+ int b.c main\nplanted- int b.c mix\n";
        let survey = Survey::new(&List { groups }, marks);
        assert_eq!((survey.jobs, survey.actions), (2, 54));
        assert_eq!(survey.candidates.len(), 2);
        assert_eq!([0, 1, 2, 3].map(|n| survey.owner(n)), [0, 1, 1, 1]);
    }
}
