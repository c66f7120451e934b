//! One rule: a decision, and the actions it is for.

use std::ops::RangeInclusive;

use super::{Decision, Pattern};
use crate::{Action, Kind, ModuleId, ModuleInfo, Pass, Unit};

/// A decision for the actions that match every field that is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rule {
    /// What becomes of those actions.
    pub decision: Decision,
    /// The one module.
    pub module_id: Option<ModuleId>,
    /// The module's name.
    pub module: Option<Pattern>,
    /// The module's stage.
    pub stage: Option<Pattern>,
    /// The kind of action.
    pub kind: Option<Kind>,
    /// The mangled name of the function that the unit is, or is part of.
    pub function: Option<Pattern>,
    /// The unit's name.
    pub unit: Option<Pattern>,
    /// The pass's name or alias.
    pub pass: Option<Pattern>,
    /// Which runs of the pass on the unit.
    pub instances: Option<RangeInclusive<u32>>,
    /// Which transformations inside the action, from 1. Such a rule never decides the action.
    pub transformations: Option<RangeInclusive<u32>>,
}

impl Rule {
    /// The rule for every action.
    pub fn all(decision: Decision) -> Self {
        Self {
            decision,
            ..Self::default()
        }
    }

    /// The rule for every action of one module.
    pub fn module(decision: Decision, module: ModuleId) -> Self {
        Self {
            module_id: Some(module),
            ..Self::all(decision)
        }
    }

    /// The rule for one action.
    pub fn action(decision: Decision, module: ModuleId, action: &Action) -> Self {
        Self {
            kind: Some(action.pass.kind),
            unit: Some(Pattern::exact(&action.unit.name)),
            pass: Some(Pattern::exact(&action.pass.name)),
            instances: (action.instance > 0).then_some(action.instance..=action.instance),
            ..Self::module(decision, module)
        }
    }

    /// Whether the fields about modules match.
    pub fn matches_module(&self, module: &ModuleInfo) -> bool {
        self.module_id.is_none_or(|id| id == module.id)
            && accepts(&self.module, &module.name)
            && accepts(&self.stage, &module.stage)
    }

    /// Whether the fields about passes match.
    pub fn matches_pass(&self, pass: &Pass) -> bool {
        self.kind.is_none_or(|kind| kind == pass.kind)
            && self.pass.as_ref().is_none_or(|name| name.names(pass))
    }

    /// Whether the fields about units match.
    pub fn matches_unit(&self, unit: &Unit) -> bool {
        accepts(&self.unit, &unit.name)
            && self.function.as_ref().is_none_or(|pattern| {
                unit.function
                    .as_ref()
                    .is_some_and(|name| pattern.matches(name))
            })
    }

    /// Whether an action matches, given that its module does.
    pub fn matches_action(&self, pass: &Pass, unit: &Unit, instance: u32) -> bool {
        self.instances
            .as_ref()
            .is_none_or(|range| range.contains(&instance))
            && self.matches_pass(pass)
            && self.matches_unit(unit)
    }

    /// The same rule, for a module that is known to match.
    pub(super) fn within_module(self) -> Self {
        Self {
            module_id: None,
            module: None,
            stage: None,
            ..self
        }
    }
}

impl Pattern {
    /// Whether this matches the pass's name or its alias.
    pub fn names(&self, pass: &Pass) -> bool {
        self.matches(&pass.name) || (!pass.alias.is_empty() && self.matches(&pass.alias))
    }
}

fn accepts(pattern: &Option<Pattern>, name: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.matches(name))
}
