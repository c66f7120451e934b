//! Looks closer at a culprit: the one transformation inside it, and the chain that leads to it.

use shmbisect_client::{
    Entry,
    plan::{Decision, Rule},
};

use super::{
    Result, Search, Stop, Task, Verdict, Verified,
    boundary::{boundary, probes},
    confirm::ConfirmedCulprit,
    shrink::shrink,
    steps::{function_of, weight},
};

impl Search<'_> {
    /// The first of the culprit's transformations after which the build is bad, from 1.
    pub(super) fn find_transformation(
        &mut self,
        confirmed: &ConfirmedCulprit,
    ) -> Result<Option<u32>> {
        let ConfirmedCulprit { culprit, steps, .. } = confirmed;
        let count = steps
            .find(&culprit.action)
            .map_or(0, |entry| entry.transformations);
        if count == 0 {
            return Ok(None);
        }
        self.judge
            .begin(Task::Transformation, probes(count as usize) + 2);
        let first = |allowed: usize| {
            let mut plan = culprit.bad.clone();
            plan.rules.push(Rule {
                transformations: Some(allowed as u32 + 1..=u32::MAX),
                ..Rule::action(Decision::Skip, culprit.module.id, &culprit.action)
            });
            plan
        };
        let gap = boundary((0..count).map(|_| 1), |allowed, next| {
            let next = next.iter().copied().map(first).collect();
            self.judge.verdict_before(&first(allowed), next)
        })?;
        // A pass can do damage that its counter does not count.
        let confirmed = gap.len() == 1
            && self.judge.confirm(&first(gap.start), 1)? == Verdict::Good
            && self.judge.confirm(&first(gap.end), 1)? == Verdict::Bad;
        Ok(confirmed.then_some(gap.end as u32))
    }

    /// Shrinks the culprit's bad side to the actions that the failure needs beside it.
    pub(super) fn find_chain(&mut self, confirmed: &ConfirmedCulprit) -> Result<Verified> {
        let ConfirmedCulprit { culprit, steps, .. } = confirmed;
        let last = steps.find(&culprit.action).ok_or(Stop::Doubt)?;
        let others = steps.entries.iter().copied().filter(|&entry| entry != last);
        let plan = |search: &Self, some: &[Entry]| {
            search.plan(
                &[
                    &confirmed.context[..],
                    &steps.rules(some.iter().chain([&last])),
                ]
                .concat(),
            )
        };
        self.judge.begin_open_ended(Task::Chain);

        // Most chains are short and lie in one function, so the smaller sets are tried first.
        let changed = |entry: &Entry| entry.outcome.may_have_changed();
        let near = |entry: &Entry| {
            function_of(steps.record.unit(entry)) == function_of(&culprit.action.unit)
        };
        let sets: [Vec<_>; 4] = [
            Vec::new(),
            others.clone().filter(changed).filter(near).collect(),
            others.clone().filter(changed).collect(),
            others.collect(),
        ];
        for set in sets {
            if !self.judge.is(Verdict::Bad, &plan(self, &set))? {
                continue;
            }
            let mut chain = shrink(&set, weight, self.gives(Verdict::Bad, plan))?;
            let plan = plan(self, &chain);
            if self.judge.confirm(&plan, 1)? != Verdict::Bad {
                break;
            }
            chain.push(last);
            chain.sort_by_cached_key(|entry| steps.entries.iter().position(|e| e == entry));
            let actions = steps.actions(&chain);
            return Ok(Verified { actions, plan });
        }
        Err(Stop::Doubt)
    }
}
