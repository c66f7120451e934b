//! Finds one bug: its modules, a culprit in each, and which of them is the cause.

use shmbisect_client::{
    ModuleInfo,
    plan::{Decision, Rule},
};

use super::{
    ModuleSummary, Range, Result, Role, Search, Stop, Task, Verdict,
    convict::{BAD_RUNS, Convict, Scene},
    modules::Required,
};
use crate::model::FailureKind;

impl Search<'_> {
    /// The confirmed culprits of one bug in the whole build, the cause first.
    pub(super) fn find_bug(&mut self) -> Result<Vec<Convict>> {
        let whole = self.whole(&[]);
        let modules = self.judge.runner.modules(&self.judge.trial(&whole))?;

        // A failed build never reached some modules, and switching off the rest costs compiles.
        let failed = self.failed_modules(&whole);
        let crashed: Vec<_> = modules
            .iter()
            .filter(|m| failed.contains(&m.info.id))
            .cloned()
            .collect();
        if !crashed.is_empty() {
            self.floor = self.pins.everything().clone();
            self.floor
                .rules
                .extend(failed.iter().map(|&id| Rule::module(Decision::Skip, id)));
            if let Some(convicts) = self.search_above_floor(&crashed)? {
                return Ok(convicts);
            }
        }

        self.floor = self.pins.nothing();
        if let Some(convicts) = self.search_above_floor(&modules)? {
            return Ok(convicts);
        }

        self.judge.begin(Task::Confirm, BAD_RUNS);
        if self.judge.confirm(&self.plan(&[]), BAD_RUNS)? != Verdict::Bad {
            return Err(Stop::Doubt);
        }
        if self
            .judge
            .symptom()
            .is_some_and(|symptom| symptom.way != FailureKind::Exit)
            && let Some(floor) = self.find_floor(&modules)?
        {
            self.floor = floor;
            return self.search_above_floor(&modules)?.ok_or(Stop::Doubt);
        }
        Err(Stop::FloorFails)
    }

    /// The culprits among `modules`, or none if the floor itself fails.
    fn search_above_floor(&mut self, modules: &[ModuleSummary]) -> Result<Option<Vec<Convict>>> {
        let convicts = (self.find_modules(modules))
            .and_then(|required| self.search_modules(&required, modules.len()));
        match convicts {
            Err(Stop::FloorFails) => Ok(None),
            convicts => self.assign_roles(convicts?).map(Some),
        }
    }

    /// Searches every suspect. If none has a culprit, it must be in a module that cannot be off.
    fn search_modules(&mut self, required: &Required, total: usize) -> Result<Vec<Convict>> {
        let (mut convicts, mut left) = (Vec::new(), Range::default());
        for (place, module) in required.suspects.iter().chain(&required.needy).enumerate() {
            if place >= required.suspects.len() && !convicts.is_empty() {
                break;
            }
            match self.search_module(module, required, total, &convicts) {
                Err(Stop::Undecided(range)) => {
                    left.actions = if left.modules.is_empty() {
                        range.actions
                    } else {
                        Vec::new()
                    };
                    left.modules.extend(range.modules);
                }
                convict => convicts.push(convict?),
            }
        }
        if convicts.is_empty() {
            Err(Stop::Undecided(left))
        } else {
            Ok(convicts)
        }
    }

    /// Searches one module, with the other required ones on.
    fn search_module(
        &mut self,
        module: &ModuleInfo,
        required: &Required,
        total: usize,
        earlier: &[Convict],
    ) -> Result<Convict> {
        let ids = required.ids();
        let context = self.switch_on(ids.iter().copied().filter(|&id| id != module.id));
        let on = self.switch_on([module.id]);
        // The record must come from a build with the same modules on upstream.
        let plan = if ids.len() == total {
            self.whole(&[])
        } else {
            self.plan(&self.switch_on(ids))
        };
        let steps = self.failing_steps(&plan, module.id)?;
        let scene = Scene { context, on, steps };
        let scene = self.spare_copy(&scene, earlier)?.unwrap_or(scene);
        let scene = self
            .find_function(&scene, required.suspects.len() == 1)?
            .unwrap_or(scene);
        self.find_action(&scene)
    }

    fn assign_roles(&mut self, mut convicts: Vec<Convict>) -> Result<Vec<Convict>> {
        for index in 0..convicts.len() {
            let (before, rest) = convicts.split_at(index);
            let others: Vec<_> = before.iter().chain(&rest[1..]).collect();
            if !others.is_empty() && self.yields_to(&rest[0], &others)? {
                convicts[index].culprit.role = Role::Exposes;
                continue;
            }
            match self.find_damaged_copy(&rest[0]) {
                Ok(Some(cause)) => {
                    let mut inlining = std::mem::replace(&mut convicts[index], cause);
                    inlining.culprit.role = Role::Exposes;
                    convicts.push(inlining);
                }
                Ok(None) | Err(Stop::Undecided(_)) => {}
                Err(Stop::FloorFails) => return Err(Stop::Doubt),
                Err(stop) => return Err(stop),
            }
        }
        convicts.sort_by_key(|convict| convict.culprit.role);
        convicts[0].culprit.role = Role::Cause;
        Ok(convicts)
    }
}
