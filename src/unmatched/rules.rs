//! Catches the parts of a plan that matched nothing, since a build that ignored them would look like a result.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use shmbisect_client::{
    Record,
    plan::{Plan, Rule},
};

use super::near::no_match;
use crate::names::count;

/// Fails if a rule or a window's bound matches no action in `records`, and says which name is wrong.
///
/// Rules with a module id come from a search, and may speak of actions that only other plans reach.
/// They fail only if none of their modules is in the build.
pub fn check(plan: &Plan, records: &[Arc<Record>]) -> Result<()> {
    let records: Vec<&Record> = records.iter().map(Arc::as_ref).collect();
    for (end, edge) in [("start", &plan.window.start), ("stop", &plan.window.stop)] {
        if let Some((_, bound)) = edge {
            let rule = Rule {
                pass: Some(bound.pass.clone()),
                instances: Some(bound.instance..=bound.instance),
                ..Rule::default()
            };
            reached(&rule, &records).map_err(|why| anyhow!("cannot {end} at {bound}: {why}"))?;
        }
    }
    for rule in &plan.rules {
        if rule.module_id.is_none() && *rule != Rule::all(rule.decision) {
            reached(rule, &records).map_err(|why| anyhow!("`{rule}` did nothing: {why}"))?;
        }
    }
    let mut ids: Vec<_> = plan
        .rules
        .iter()
        .filter_map(|rule| rule.module_id)
        .collect();
    ids.sort_unstable();
    if !ids.is_empty()
        && !records
            .iter()
            .any(|r| ids.binary_search(&r.module.id).is_ok())
    {
        bail!(
            "no module of this build has an id that the plan names, such as {}; was the plan made \
             for other commands or another target?",
            ids[0]
        );
    }
    Ok(())
}

/// Narrows the records a field at a time, to blame the first that leaves nothing.
fn reached(rule: &Rule, records: &[&Record]) -> Result<(), String> {
    for (what, pattern, name) in [
        (
            "module",
            &rule.module,
            (|r| &r.module.name) as fn(&Record) -> &str,
        ),
        ("stage", &rule.stage, |r| &r.module.stage),
    ] {
        if let Some(pattern) = pattern
            && !records.iter().any(|record| pattern.matches(name(record)))
        {
            return Err(no_match(
                what,
                pattern,
                records.iter().map(|record| name(record)),
            ));
        }
    }
    let records: Vec<_> = records
        .iter()
        .filter(|r| rule.matches_module(&r.module))
        .collect();
    let passes = || records.iter().flat_map(|record| &record.passes);
    let units = || records.iter().flat_map(|record| &record.units);
    let functions = || units().filter_map(|unit| unit.function.as_deref());

    if let Some(pattern) = &rule.pass
        && !passes().any(|pass| pattern.names(pass))
    {
        let names = passes().flat_map(|pass| [pass.name.as_str(), &pass.alias]);
        return Err(no_match("pass", pattern, names));
    }
    if let Some(pattern) = &rule.function
        && !functions().any(|name| pattern.matches(name))
    {
        return Err(no_match("function's symbol", pattern, functions()));
    }
    if let Some(pattern) = &rule.unit
        && !units().any(|unit| pattern.matches(&unit.name))
    {
        return Err(no_match(
            "unit",
            pattern,
            units().map(|unit| unit.name.as_str()),
        ));
    }

    let mut most = None;
    for record in &records {
        let passes: Vec<_> = record
            .passes
            .iter()
            .map(|pass| rule.matches_pass(pass))
            .collect();
        let units: Vec<_> = record
            .units
            .iter()
            .map(|unit| rule.matches_unit(unit))
            .collect();
        for entry in &record.entries {
            if passes[entry.pass as usize] && units[entry.unit as usize] {
                if (rule.instances.as_ref()).is_none_or(|range| range.contains(&entry.instance)) {
                    return Ok(());
                }
                most = most.max(Some(entry.instance));
            }
        }
    }
    Err(match most {
        None => "each name is in the build, but no action has them all".to_owned(),
        Some(most) => format!(
            "that instance is never reached; they count from 1, and the pass runs at most {} on a unit",
            count(most.into(), "time")
        ),
    })
}
