//! A window over the optional passes of each function, like `llc -start-after` and its kin.

use std::str::FromStr;

use super::{Pattern, PlanError, error::malformed, name_set::NameSet};
use crate::{Kind, MODULE_UNIT, Pass, Unit};

/// The stretch of each function's pipeline in which actions may run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window {
    /// Where it opens. `None`: at the first pass.
    pub start: Option<(Side, Bound)>,
    /// Where it closes. `None`: never.
    pub stop: Option<(Side, Bound)>,
}

/// Which side of its bound a window's edge lies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Just before the action.
    Before,
    /// Just after it.
    After,
}

/// One run of a pass on each function: LLVM's `PASS[,N]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bound {
    /// The pass's name or alias.
    pub pass: Pattern,
    /// Which run, from 1.
    pub instance: u32,
}

impl Bound {
    /// As in LLVM's new pass manager, N counts from 1, and 0 also means the first.
    pub(super) fn new(pass: Pattern, instance: Option<&str>) -> Result<Self, PlanError> {
        if pass.text().is_empty() {
            malformed!("expected PASS or PASS,N, but the pass is missing");
        }
        let instance = instance.unwrap_or("1");
        match instance.parse::<u32>() {
            Ok(instance) => Ok(Self {
                pass,
                instance: instance.max(1),
            }),
            Err(_) => malformed!("expected a number after the pass, not {instance:?}"),
        }
    }
}

impl FromStr for Bound {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        let (pass, instance) = match text.rsplit_once(',') {
            Some((pass, instance)) => (pass, Some(instance.trim())),
            None => (text, None),
        };
        Self::new(Pattern::glob(pass.trim()), instance)
    }
}

/// Follows the functions of one compilation through a window.
#[derive(Debug)]
pub(super) struct WindowProgress {
    start: Option<Edge>,
    stop: Option<Edge>,
}

impl WindowProgress {
    pub(super) fn new(window: Window) -> Self {
        Self {
            start: window.start.map(Edge::new),
            stop: window.stop.map(Edge::new),
        }
    }

    /// Whether the next action is inside the window.
    pub(super) fn admit(&self, pass: &Pass, unit: &Unit, instance: u32) -> bool {
        // A call site is part of its inliner's action, which was admitted.
        if pass.kind == Kind::Inline {
            return true;
        }
        let cross = |edge: &Edge| edge.cross(pass, unit, instance);
        let started = self.start.as_ref().is_none_or(cross);
        let stopped = self.stop.as_ref().is_some_and(cross);
        started && !stopped
    }
}

#[derive(Debug)]
struct Edge {
    side: Side,
    bound: Bound,
    /// The functions that have met the bound, or `MODULE_UNIT` if a module pass is the bound.
    crossed: NameSet,
}

impl Edge {
    fn new((side, bound): (Side, Bound)) -> Self {
        Self {
            side,
            bound,
            crossed: NameSet::default(),
        }
    }

    /// Whether the next action is beyond this edge. A module pass takes every function across,
    /// and is itself beyond the edge as soon as one function is.
    fn cross(&self, pass: &Pass, unit: &Unit, instance: u32) -> bool {
        let owner = unit.function.as_deref().unwrap_or(&unit.name);
        let beyond = match owner {
            MODULE_UNIT => !self.crossed.is_empty(),
            _ => self.crossed.contains(owner) || self.crossed.contains(MODULE_UNIT),
        };
        let met = instance == self.bound.instance && self.bound.pass.names(pass);
        if met {
            self.crossed.insert(owner);
        }
        beyond || (met && self.side == Side::Before)
    }
}
