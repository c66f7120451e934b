//! Random modules, with pipelines shaped like LLVM's.

use fastrand::Rng;
use shmbisect_client::{
    Action, Entry, JobId, Kind, MODULE_UNIT, ModuleId, ModuleInfo, Outcome, Pass, Record, Unit,
};

use crate::search::Verified;

const PIPELINE: [(Kind, &[&str]); 4] = [
    (Kind::Ir, &["sroa", "simplifycfg"]),
    (
        Kind::Ir,
        &["instcombine", "tailcallelim", "gvn", "instcombine"],
    ),
    (Kind::Ir, &["loop-vectorize", "simplifycfg"]),
    (Kind::Codegen, &["x86-isel"]),
];

/// A module's place in the project, and an entry's place in its record.
pub type Spot = (usize, usize);

/// What each module does with everything on.
#[derive(Clone, Default)]
pub struct Project {
    pub modules: Vec<Record>,
}

impl Project {
    /// From 3 to 12 modules, of 1 to 6 functions each.
    pub fn random(rng: &mut Rng) -> Self {
        let mut project = Self::default();
        for _ in 0..rng.usize(3..=12) {
            project.add_module(rng.usize(1..=6), rng);
        }
        project
    }

    /// Adds a module with a job of its own, and returns its place.
    pub fn add_module(&mut self, functions: usize, rng: &mut Rng) -> usize {
        let module = self.modules.len();
        self.modules.push(Record {
            module: ModuleInfo {
                id: ModuleId(module as u64),
                job: JobId(module as u64),
                name: format!("m{module:03}.c"),
                stage: "compile".into(),
                target: String::new(),
            },
            closed: true,
            ..Record::default()
        });
        for (kind, passes) in PIPELINE {
            if kind == Kind::Ir {
                self.push(
                    module,
                    kind,
                    "globalopt",
                    MODULE_UNIT,
                    None,
                    Outcome::Unchanged,
                );
            }
            for function in (0..functions).map(|index| format!("f{module}_{index}")) {
                for pass in passes {
                    let outcome = match kind {
                        Kind::Codegen => Outcome::Started,
                        _ if rng.f32() < 0.4 => Outcome::Changed,
                        _ => Outcome::Unchanged,
                    };
                    self.push(module, kind, pass, &function, Some(&function), outcome);
                }
            }
        }
        module
    }

    /// Appends the next instance of a pass on a unit.
    pub fn push(
        &mut self,
        module: usize,
        kind: Kind,
        pass: &str,
        unit: &str,
        function: Option<&str>,
        outcome: Outcome,
    ) -> Spot {
        let record = &mut self.modules[module];
        let pass = Pass {
            kind,
            name: pass.into(),
            alias: String::new(),
        };
        let unit = Unit {
            name: unit.into(),
            function: function.map(Into::into),
        };
        let (pass, unit) = (
            intern(&mut record.passes, pass),
            intern(&mut record.units, unit),
        );
        let earlier = record
            .entries
            .iter()
            .rfind(|e| (e.pass, e.unit) == (pass, unit));
        record.entries.push(Entry {
            pass,
            unit,
            instance: earlier.map_or(1, |entry| entry.instance + 1),
            outcome,
            transformations: 0,
        });
        (module, record.entries.len() - 1)
    }

    pub fn entry(&self, (module, index): Spot) -> &Entry {
        &self.modules[module].entries[index]
    }

    pub fn action(&self, spot: Spot) -> Action {
        self.modules[spot.0].action(self.entry(spot))
    }

    pub fn spot(&self, module: &ModuleInfo, action: &Action) -> Spot {
        let spots = self.spots(module.id.0 as usize);
        spots
            .into_iter()
            .find(|&spot| self.action(spot) == *action)
            .unwrap()
    }

    pub fn spots(&self, module: usize) -> Vec<Spot> {
        (0..self.modules[module].entries.len())
            .map(|index| (module, index))
            .collect()
    }

    pub fn spots_of(&self, verified: &Option<Verified>) -> Vec<Spot> {
        let actions = &verified.as_ref().expect("it was looked for").actions;
        actions
            .iter()
            .map(|(module, action)| self.spot(module, action))
            .collect()
    }

    /// The actions of a module that may change something. There is at least one.
    pub fn changes(&self, module: usize) -> Vec<Spot> {
        let mut spots = self.spots(module);
        spots.retain(|&spot| self.entry(spot).outcome.may_have_changed());
        spots
    }

    /// Up to `count` of a module's changes, in order.
    pub fn some_changes(&self, module: usize, count: usize, rng: &mut Rng) -> Vec<Spot> {
        let mut spots = rng.choose_multiple(self.changes(module), count);
        spots.sort_unstable();
        spots
    }

    /// Any change in the project, all being equally likely.
    pub fn any_change(&self, rng: &mut Rng) -> Spot {
        let all: Vec<_> = (0..self.modules.len())
            .flat_map(|m| self.changes(m))
            .collect();
        rng.choice(all).unwrap()
    }

    /// A change in each of `N` different modules.
    pub fn changes_apart<const N: usize>(&self, rng: &mut Rng) -> [Spot; N] {
        let mut modules: Vec<_> = (0..self.modules.len()).collect();
        rng.shuffle(&mut modules);
        std::array::from_fn(|index| self.some_changes(modules[index], 1, rng)[0])
    }
}

fn intern<T: PartialEq>(table: &mut Vec<T>, item: T) -> u32 {
    let place = table
        .iter()
        .rposition(|known| *known == item)
        .unwrap_or_else(|| {
            table.push(item);
            table.len() - 1
        });
    place as u32
}
