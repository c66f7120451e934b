//! Compares what a recompile did with what the real compile did.
//!
//! Both start from the same IR and run the same pipeline. So they must come to the same actions in
//! the same order, up to the first one that only one of them ran.

use anyhow::Result;
use shmbisect_client::{Entry, Kind, Outcome, Record, Unit};

use crate::folder::Folder;
use crate::model::ModuleState;

/// Says how a recompiled module differs from a real compile of the same bitcode, if it does. If
/// their plans differ, neither may skip single transformations or replay inlining.
pub fn disagreement(
    folder: &Folder,
    recompiled: &ModuleState,
    real: &ModuleState,
) -> Result<Option<String>> {
    if recompiled.record == real.record {
        return Ok(None);
    }
    let load = |module: &ModuleState| folder.load_record(module.record);
    Ok(compare(&load(recompiled)?, &load(real)?))
}

fn compare(recompiled: &Record, real: &Record) -> Option<String> {
    let same_plan = recompiled.plan_digest == real.plan_digest;
    let is_skipped = |entry: &Entry| entry.outcome == Outcome::Skipped;
    for place in 0..recompiled.entries.len().max(real.entries.len()) {
        let [ours, theirs] = [recompiled, real].map(|record| record.entries.get(place));
        if let (Some(ours), Some(theirs)) = (ours, theirs)
            && key(recompiled, ours) == key(real, theirs)
        {
            // Under two plans outcomes may differ early: an inliner's comes before its call sites.
            match same_plan {
                false if is_skipped(ours) != is_skipped(theirs) => return None,
                true if ours.outcome != theirs.outcome => {}
                _ => continue,
            }
        }
        return Some(format!(
            "action {} of {} is {} from bitcode, and {} from source",
            place + 1,
            real.module.name,
            describe(recompiled, ours),
            describe(real, theirs)
        ));
    }
    None
}

/// What names an action. A pass's alias does not: it depends on whether LLVM had registered the
/// pass by the time that the plugin first listed them, which varies between threads.
fn key<'r>(record: &'r Record, entry: &Entry) -> (Kind, &'r str, &'r Unit, u32) {
    let pass = record.pass(entry);
    (pass.kind, &pass.name, record.unit(entry), entry.instance)
}

fn describe(record: &Record, entry: Option<&Entry>) -> String {
    entry.map_or("missing".to_owned(), |entry| {
        let (pass, unit) = (&record.pass(entry).name, &record.unit(entry).name);
        format!("{pass} #{} on {unit} ({:?})", entry.instance, entry.outcome)
    })
}

#[cfg(test)]
mod tests {
    use shmbisect_client::Pass;

    use super::*;

    /// Each letter is a pass. It changed something if it is upper case, and `-` skips the last.
    fn record(plan_digest: u64, actions: &str) -> Record {
        let pass = |letter: char| Pass {
            kind: Kind::Ir,
            name: letter.into(),
            alias: String::new(),
        };
        let mut record = Record {
            plan_digest,
            passes: ('a'..='z').map(pass).collect(),
            units: vec![Unit {
                name: "f".into(),
                function: None,
            }],
            ..Record::default()
        };
        for letter in actions.bytes() {
            if letter == b'-' {
                record.entries.last_mut().unwrap().outcome = Outcome::Skipped;
                continue;
            }
            record.entries.push(Entry {
                pass: u32::from(letter.to_ascii_lowercase() - b'a'),
                unit: 0,
                instance: 1,
                outcome: match letter.is_ascii_uppercase() {
                    true => Outcome::Changed,
                    false => Outcome::Unchanged,
                },
                transformations: 0,
            });
        }
        record
    }

    #[test]
    fn actions_must_agree_until_the_plans_diverge() {
        let agree = |plan, ours| compare(&record(plan, ours), &record(0, "AbCd")).is_none();
        assert!(agree(0, "AbCd") && agree(1, "AbCd") && agree(1, "abc-xyz"));
        for ours in ["AxC-", "Abx-", "AbC", "AbCde"] {
            assert!(!agree(1, ours), "{ours}");
        }
        assert!(!agree(0, "ABCd") && !agree(0, "AbC-d"));
    }
}
