//! What each step of a chain changed, in a compiler whose IR is not LLVM's.

use std::path::Path;

use anyhow::Result;
use shmbisect_client::Action;

use super::scrub::Scrubber;
use super::trail::short_chain;
use crate::diagnose::{Dump, Lab, take_dumps};
use crate::ir::{diff, dump::without_places};
use crate::report::evidence::{Change, CulpritEvidence};
use crate::report::{file, model::ReportedAction};
use crate::search::Culprit;
use crate::{files, names};

/// Adds each step's diff, and writes the culprit's two dumps into `folder`.
pub(super) fn describe(
    lab: &mut impl Lab,
    culprit: &Culprit,
    scrubber: &Scrubber,
    folder: &Path,
    evidence: &mut CulpritEvidence,
) -> Result<()> {
    let (plan, actions) = match short_chain(culprit) {
        Some(chain) => {
            let own = chain.actions.iter().filter(|it| it.0 == culprit.module);
            (&chain.plan, own.map(|(_, action)| action).collect())
        }
        None => (&culprit.bad, vec![&culprit.action]),
    };
    // Diffs are made from this text too, since a secret in a row that is cut short would not be found.
    let public = |text: &str| {
        let mut bytes = without_places(text).into_bytes();
        scrubber.scrub_source(&mut bytes);
        String::from_utf8_lossy_owned(bytes)
    };
    let change = |action: &Action, dump: &Dump| {
        let title = names::unit(action.pass.kind, &action.unit.name);
        let rows = |after: &String| diff::dumps(&title, [&public(&dump.before), &public(after)]).0;
        Change {
            action: ReportedAction::new(&culprit.module, action),
            diff: dump.after.as_ref().map(rows),
            from_llc: false,
        }
    };
    let dumps = take_dumps(lab, plan, &culprit.module, &actions)?;
    for (action, dump) in actions.into_iter().zip(dumps) {
        let Some(dump) = dump else { continue };
        evidence.changes.push(change(action, &dump));
        let sides = [Some(&dump.before), dump.after.as_ref()];
        for (name, text) in file::DUMPS.into_iter().zip(sides) {
            if let Some(text) = text.filter(|_| *action == culprit.action) {
                fs_err::create_dir_all(folder)?;
                files::replace(&folder.join(name), public(text).as_bytes(), 0o666)?;
                evidence.files.push(name.into());
            }
        }
    }

    let Some(number) = culprit.transformation else {
        return Ok(());
    };
    let mut output = |first_skipped: u32| -> Result<Option<String>> {
        let plan = super::trail::with_transformations_before(culprit, first_skipped);
        let mut dumps = take_dumps(lab, &plan, &culprit.module, &[&culprit.action])?;
        Ok(dumps.pop().flatten().and_then(|dump| dump.after))
    };
    if let Some(before) = output(number)? {
        let after = output(number + 1)?;
        evidence.transformation = Some(change(&culprit.action, &Dump { before, after }));
    }
    Ok(())
}
