//! The actions that ran in a module, and the rules that name them.

use std::{collections::HashSet, sync::Arc};

use shmbisect_client::{
    Action, Entry, Kind, ModuleInfo, Outcome, Record, Unit,
    inlining::CallSite,
    plan::{Decision, Pattern, Rule},
};

/// Some entries of a record, in the order in which they are searched.
#[derive(Clone)]
pub(super) struct Steps {
    pub record: Arc<Record>,
    pub entries: Vec<Entry>,
    /// Whether they are the actions that a compile with everything off was asked about.
    pub is_outline: bool,
}

impl Steps {
    /// The entries that ran.
    pub fn new(record: Arc<Record>) -> Self {
        let ran = record
            .entries
            .iter()
            .filter(|e| e.outcome != Outcome::Skipped);
        let (mut keys, mut entries): (Vec<Entry>, Vec<_>) = ran.partition(|e| e.instance == 0);
        // Any thread may ask about a free-form key, and more than once.
        keys.sort_by_key(|entry| (record.pass(entry), record.unit(entry)));
        keys.dedup_by_key(|entry| (entry.pass, entry.unit));
        entries.append(&mut keys);
        Self {
            record,
            entries,
            is_outline: false,
        }
    }

    /// All the entries of an outline, which serve only to tell its functions apart.
    pub fn outline(record: Arc<Record>) -> Self {
        let entries = record.entries.clone();
        Self {
            record,
            entries,
            is_outline: true,
        }
    }

    pub fn module(&self) -> &ModuleInfo {
        &self.record.module
    }

    /// The entry of an action, if it ran.
    pub fn find(&self, action: &Action) -> Option<Entry> {
        self.entries.iter().copied().find(|entry| {
            entry.instance == action.instance
                && *self.record.pass(entry) == action.pass
                && *self.record.unit(entry) == action.unit
        })
    }

    /// Entries with their names, and their module's.
    pub fn actions(&self, entries: &[Entry]) -> Vec<(ModuleInfo, Action)> {
        let named = |entry| (self.module().clone(), self.record.action(entry));
        entries.iter().map(named).collect()
    }

    /// Rules that run these entries and no others: one for each stretch of instances.
    pub fn rules<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Vec<Rule> {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_unstable_by_key(|entry| (entry.unit, entry.pass, entry.instance));
        let follows = |a: &&Entry, b: &&Entry| {
            (a.unit, a.pass, a.instance + 1) == (b.unit, b.pass, b.instance) && a.instance > 0
        };
        let rule = |stretch: &[&Entry]| {
            let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
            let mut rule =
                Rule::action(Decision::Run, self.module().id, &self.record.action(first));
            rule.instances = rule.instances.map(|_| first.instance..=last.instance);
            rule
        };
        entries.chunk_by(follows).map(rule).collect()
    }

    /// The calls that were inlined, in order.
    pub fn inlinings(&self) -> impl Iterator<Item = CallSite<'_>> {
        let is_inlined = |entry: &&Entry| {
            self.record.pass(entry).kind == Kind::Inline && entry.outcome.may_have_changed()
        };
        let entries = self.entries.iter().filter(is_inlined);
        entries.filter_map(|entry| CallSite::of(self.record.unit(entry)))
    }

    /// The functions that reached the back end, whether or not its options were on.
    pub fn emitted(&self) -> HashSet<&str> {
        let record = &self.record;
        (record.entries.iter())
            .filter(|entry| record.pass(entry).kind == Kind::Codegen)
            .filter_map(|entry| record.unit(entry).function.as_deref())
            .collect()
    }
}

/// How likely an entry is to be a culprit, compared with the others. Most actions change nothing,
/// so one that does not say counts for less than one known to have changed something.
pub(super) fn weight(entry: &Entry) -> u64 {
    match entry.outcome {
        Outcome::Changed => 16,
        Outcome::Started => 4,
        Outcome::Unchanged | Outcome::Skipped => 1,
    }
}

/// The function that a unit is part of, or else the unit itself.
pub(super) fn function_of(unit: &Unit) -> &str {
    unit.function.as_deref().unwrap_or(&unit.name)
}

/// The rule for every action in a unit's [`function_of`].
pub(super) fn function_rule(decision: Decision, module: &ModuleInfo, unit: &Unit) -> Rule {
    let mut rule = Rule::module(decision, module.id);
    let field = match unit.function {
        Some(_) => &mut rule.function,
        None => &mut rule.unit,
    };
    *field = Some(Pattern::exact(function_of(unit)));
    rule
}

/// The rules that skip these actions.
pub(super) fn skipping(actions: &[(ModuleInfo, Action)]) -> Vec<Rule> {
    let skip = |(module, action): &(ModuleInfo, _)| Rule::action(Decision::Skip, module.id, action);
    actions.iter().map(skip).collect()
}
