//! Functions that several modules hold, such as C++ inline functions and templates.
//!
//! The linker keeps one copy. So an innocent action can turn a build bad, by making it use a copy
//! that another action damaged.

use std::collections::{BTreeSet, HashSet};

use shmbisect_client::{Action, Kind, ModuleId, Unit, inlining::CallSite, plan::Rule};

use super::{
    Result, Search, Task, Verdict,
    boundary::probes,
    convict::{Convict, Scene},
    shrink::shrink,
    steps::skipping,
};

impl Search<'_> {
    /// The scene without the actions already convicted in other copies of their functions, if it
    /// has any and fails without them. Then the module is needed for another reason.
    pub(super) fn spare_copy(
        &mut self,
        scene: &Scene,
        earlier: &[Convict],
    ) -> Result<Option<Scene>> {
        let actions = earlier.iter().map(|convict| &convict.culprit.action);
        let copies: Vec<_> = actions
            .filter(|action| action.unit.function.is_some())
            .filter_map(|action| scene.steps.find(action))
            .collect();
        let on = [scene.on.clone(), skipping(&scene.steps.actions(&copies))].concat();
        if copies.is_empty() || self.judge_side(scene, &on)? != Verdict::Bad {
            return Ok(None);
        }
        self.scene(scene.context.clone(), on, scene.steps.module().id)
            .map(Some)
    }

    /// Whether all that a culprit is known to do is to remove its module's copy of a function, so
    /// that the linker takes the copy of one of the `others`.
    pub(super) fn yields_to(&mut self, convict: &Convict, others: &[&Convict]) -> Result<bool> {
        let good = self.steps(&convict.culprit.good, convict.culprit.module.id)?;
        let removed = &good.emitted() - &convict.steps.emitted();
        Ok(others
            .iter()
            .any(|other| !other.steps.emitted().is_disjoint(&removed)))
    }

    /// The action that damaged the function which a culprit inlines, if there is one.
    ///
    /// Until it is inlined, damage to a copy that the linker drops has no effect. So the same
    /// actions are applied to every other copy, with the inlining off. If that fails too, the
    /// inlining is innocent, and the module whose copy is linked shows which action is not.
    pub(super) fn find_damaged_copy(&mut self, convict: &Convict) -> Result<Option<Convict>> {
        let Some(inlined) = actions_on_callee(convict) else {
            return Ok(None);
        };
        let home = convict.culprit.module.id;
        let mut parts: Vec<(ModuleId, Vec<Rule>)> = vec![(home, convict.good.clone())];
        let functions: HashSet<_> = inlined.iter().map(|action| &action.unit).collect();
        for steps in self.holders(|unit| functions.contains(unit))? {
            let same = |entry: &&_| inlined.contains(&steps.record.action(entry));
            if steps.module().id != home {
                parts.push((
                    steps.module().id,
                    steps.rules(steps.entries.iter().filter(same)),
                ));
            }
        }
        if parts.len() == 1 {
            return Ok(None);
        }

        self.judge.begin(Task::Copies, probes(parts.len()) + 2);
        let rules = |parts: &[(ModuleId, Vec<Rule>)]| -> Vec<Rule> {
            let own = parts.iter().flat_map(|(_, rules)| rules);
            convict.context.iter().chain(own).cloned().collect()
        };
        let mut fails = self.gives(Verdict::Bad, |search, some| search.plan(&rules(some)));
        if !fails(&parts, &[])? {
            return Ok(None);
        }
        let mut needed = shrink(&parts, |_| 1, fails)?;
        let Some((holder, on)) = needed.pop() else {
            return Ok(None);
        };
        let scene = self.scene(rules(&needed), on, holder)?;
        self.find_action(&scene).map(Some)
    }
}

/// If the culprit is an inlining, what had run by then on its callee and on what that had inlined.
fn actions_on_callee(convict: &Convict) -> Option<HashSet<Action>> {
    let Convict { culprit, steps, .. } = convict;
    let inlines = |kind, unit| {
        let site = CallSite::of(unit).filter(|_| kind == Kind::Inline);
        site.map(|site| site.callee)
    };
    let mut functions = BTreeSet::from([inlines(culprit.action.pass.kind, &culprit.action.unit)?]);
    let inside = |functions: &BTreeSet<&str>, unit: &Unit| {
        unit.function
            .as_deref()
            .is_some_and(|name| functions.contains(name))
    };
    for entry in steps.entries.iter().rev() {
        let unit = steps.record.unit(entry);
        if entry.outcome.may_have_changed() && inside(&functions, unit) {
            functions.extend(inlines(steps.record.pass(entry).kind, unit));
        }
    }
    let actions = steps.entries.iter().map(|entry| steps.record.action(entry));
    Some(
        actions
            .filter(|action| inside(&functions, &action.unit) && *action != culprit.action)
            .collect(),
    )
}
