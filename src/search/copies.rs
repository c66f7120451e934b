//! Functions that several modules hold, such as C++ inline functions and templates.
//!
//! The linker keeps one copy. So an innocent action can turn a build bad, by making it use a copy
//! that another action damaged.

use std::collections::{BTreeSet, HashSet};

use shmbisect_client::{Action, Kind, ModuleId, Unit, inlining::CallSite, plan::Rule};

use super::{
    Result, Search, Task, Verdict,
    boundary::probes,
    confirm::{ConfirmedCulprit, FailingBuild},
    shrink::shrink,
    steps::skipping,
};

impl Search<'_> {
    /// The failing build without the actions already blamed in other copies of their functions, if it
    /// has any and fails without them. Then the module is needed for another reason.
    pub(super) fn without_blamed_copies(
        &mut self,
        failing: &FailingBuild,
        earlier: &[ConfirmedCulprit],
    ) -> Result<Option<FailingBuild>> {
        let actions = earlier.iter().map(|confirmed| &confirmed.culprit.action);
        let copies: Vec<_> = actions
            .filter(|action| action.unit.function.is_some())
            .filter_map(|action| failing.steps.find(action))
            .collect();
        let on = [
            failing.on.clone(),
            skipping(&failing.steps.actions(&copies)),
        ]
        .concat();
        if copies.is_empty() || self.judge_side(failing, &on)? != Verdict::Bad {
            return Ok(None);
        }
        self.failing_build(failing.context.clone(), on, failing.steps.module().id)
            .map(Some)
    }

    /// Whether all that a culprit is known to do is to remove its module's copy of a function, so
    /// that the linker takes the copy of one of the `others`.
    pub(super) fn yields_to(
        &mut self,
        confirmed: &ConfirmedCulprit,
        others: &[&ConfirmedCulprit],
    ) -> Result<bool> {
        let good = self.steps(&confirmed.culprit.good, confirmed.culprit.module.id)?;
        let removed = &good.emitted() - &confirmed.steps.emitted();
        Ok(others
            .iter()
            .any(|other| !other.steps.emitted().is_disjoint(&removed)))
    }

    /// The action that damaged the function which a culprit inlines, if there is one.
    ///
    /// Until it is inlined, damage to a copy that the linker drops has no effect. So the same
    /// actions are applied to every other copy, with the inlining off. If that fails too, the
    /// inlining is innocent, and the module whose copy is linked shows which action is not.
    pub(super) fn find_damaged_copy(
        &mut self,
        confirmed: &ConfirmedCulprit,
    ) -> Result<Option<ConfirmedCulprit>> {
        let Some(inlined) = actions_on_callee(confirmed) else {
            return Ok(None);
        };
        let own_module = confirmed.culprit.module.id;
        let mut parts: Vec<(ModuleId, Vec<Rule>)> = vec![(own_module, confirmed.good.clone())];
        let functions: HashSet<_> = inlined.iter().map(|action| &action.unit).collect();
        for steps in self.holders(|unit| functions.contains(unit))? {
            let same = |entry: &&_| inlined.contains(&steps.record.action(entry));
            if steps.module().id != own_module {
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
            confirmed.context.iter().chain(own).cloned().collect()
        };
        let mut fails = self.gives(Verdict::Bad, |search, some| search.plan(&rules(some)));
        if !fails(&parts, &[])? {
            return Ok(None);
        }
        let mut needed = shrink(&parts, |_| 1, fails)?;
        let Some((holder, on)) = needed.pop() else {
            return Ok(None);
        };
        let failing = self.failing_build(rules(&needed), on, holder)?;
        self.find_action(&failing).map(Some)
    }
}

/// If the culprit is an inlining, what had run by then on its callee and on what that had inlined.
fn actions_on_callee(confirmed: &ConfirmedCulprit) -> Option<HashSet<Action>> {
    let ConfirmedCulprit { culprit, steps, .. } = confirmed;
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
