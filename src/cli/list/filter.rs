//! Picks the actions to list. Each name is matched once per module, not once per action.

use std::collections::HashSet;

use anyhow::{Result, bail};
use shmbisect_client::{Entry, ModuleInfo, Record, Unit, plan::Pattern};

use super::ListOptions;
use crate::{names, unmatched::no_match};

pub(super) struct Filter<'a> {
    module: Criteria<'a>,
    function: Criteria<'a>,
    pass: Criteria<'a>,
    changed: bool,
}

/// The wanted part of one record.
pub(super) struct Matches<'a> {
    pub record: &'a Record,
    /// Whether each of the record's units is wanted.
    pub units: Vec<bool>,
    passes: Vec<bool>,
    changed: bool,
}

impl<'a> Filter<'a> {
    pub(super) fn new(options: &'a ListOptions) -> Self {
        Self {
            module: Criteria::new("module", &options.module),
            function: Criteria::new("function", &options.function),
            pass: Criteria::new("pass", &options.pass),
            changed: options.changed,
        }
    }

    pub(super) fn select<'r>(&mut self, record: &'r Record) -> Option<Matches<'r>> {
        let module = &record.module;
        if !self
            .module
            .test(&module.name, |pattern| names_module(pattern, module))
        {
            return None;
        }
        Some(Matches {
            record,
            units: (record.units.iter())
                .map(|unit| (self.function).test(names::owner(unit), |p| names_function(p, unit)))
                .collect(),
            passes: (record.passes.iter())
                .map(|pass| self.pass.test(&pass.name, |pattern| pattern.names(pass)))
                .collect(),
            changed: self.changed,
        })
    }

    /// Fails if a filter matched no name at all, which is most likely a typo.
    pub(super) fn check(&self) -> Result<()> {
        for wanted in [&self.module, &self.function, &self.pass] {
            if let (Some(pattern), Some(seen)) = (wanted.pattern, &wanted.misses) {
                bail!(no_match(
                    wanted.what,
                    pattern,
                    seen.iter().map(String::as_str)
                ));
            }
        }
        Ok(())
    }
}

impl Matches<'_> {
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.record.entries.iter().filter(|entry| {
            self.passes[entry.pass as usize]
                && self.units[entry.unit as usize]
                && (!self.changed || entry.outcome.may_have_changed())
        })
    }
}

struct Criteria<'a> {
    what: &'static str,
    pattern: Option<&'a Pattern>,
    /// The names seen, for suggestions, until one matches.
    misses: Option<HashSet<String>>,
}

impl<'a> Criteria<'a> {
    fn new(what: &'static str, pattern: &'a Option<Pattern>) -> Self {
        Self {
            what,
            pattern: pattern.as_ref(),
            misses: Some(HashSet::new()),
        }
    }

    fn test(&mut self, name: &str, matches: impl FnOnce(&Pattern) -> bool) -> bool {
        let wanted = self.pattern.is_none_or(matches);
        if wanted {
            self.misses = None;
        } else if let Some(misses) = &mut self.misses {
            misses.insert(name.to_owned());
        }
        wanted
    }
}

fn names_module(pattern: &Pattern, module: &ModuleInfo) -> bool {
    let file_name = module.name.rsplit('/').next().unwrap_or_default();
    [&module.name, file_name, &module.id.to_string()]
        .iter()
        .any(|name| pattern.matches(name))
}

fn names_function(pattern: &Pattern, unit: &Unit) -> bool {
    let symbol = names::owner(unit);
    pattern.matches(symbol)
        || names::demangle(symbol)
            .is_some_and(|name| pattern.matches(&name) || pattern.matches(names::bare(&name)))
}
