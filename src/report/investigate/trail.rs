//! The IR around each step of a chain, and what the steps changed.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shmbisect_client::{
    Kind,
    llvm::snapshots::{self, CODEGEN_INPUT, Snapshot},
    plan::{Decision, Plan, Rule},
};

use super::scrub::Scrubber;
use crate::{
    diagnose::{JobCommand, Lab, MOST_STEPS, all_snapshots, take_snapshots},
    ir::{self, diff},
    report::{
        evidence::{Change, CulpritEvidence, SourceLocation},
        model::ReportedAction,
    },
    search::{Culprit, Role, Verified},
};

pub(super) struct ChainSnapshots {
    /// The IR passes that ran, up to the culprit.
    pub steps: Vec<Snapshot>,
    /// The IR that the back end got. There is no such file if the compiler died before.
    pub codegen_input: PathBuf,
}

pub(super) fn in_back_end(culprit: &Culprit) -> bool {
    matches!(culprit.action.pass.kind, Kind::Codegen | Kind::Gisel)
}

/// The culprit's chain, if it is short enough for each step to be saved.
pub(super) fn short_chain(culprit: &Culprit) -> Option<&Verified> {
    culprit.chain.as_ref().filter(|chain| {
        chain.actions.len() <= MOST_STEPS
            && chain.plan.narrowed(&culprit.module).default == Decision::Skip
    })
}

/// The bad side, without the culprit's transformations from `first_skipped` on.
pub(super) fn with_transformations_before(culprit: &Culprit, first_skipped: u32) -> Plan {
    let mut plan = culprit.bad.clone();
    plan.rules.push(Rule {
        transformations: Some(first_skipped..=u32::MAX),
        ..Rule::action(Decision::Skip, culprit.module.id, &culprit.action)
    });
    plan
}

impl ChainSnapshots {
    /// Compiles the culprit's module under its chain. With no short one, a cause is taken alone.
    pub(super) fn take(lab: &mut impl Lab, culprit: &Culprit) -> Result<Option<Self>> {
        let folder = match short_chain(culprit) {
            Some(chain) => all_snapshots(lab, &chain.plan, &culprit.module)?,
            None if culprit.role == Role::Cause => {
                take_snapshots(lab, &culprit.bad, &culprit.module, Some(&culprit.action))?
            }
            None => return Ok(None),
        };
        let mut steps = crate::files::if_present(snapshots::load(&folder))?.unwrap_or_default();
        // A call site has no snapshot of its own: its inliner is the last action to run.
        if let Some(position) = steps.iter().position(|step| step.action == culprit.action) {
            steps.truncate(position + 1);
        }
        Ok(Some(Self {
            steps,
            codegen_input: folder.join(CODEGEN_INPUT),
        }))
    }

    /// Adds each step's diff, and the culprit's place in the source.
    pub(super) fn describe(
        &self,
        culprit: &Culprit,
        job: &JobCommand,
        scrubber: &Scrubber,
        evidence: &mut CulpritEvidence,
    ) -> Result<()> {
        let mut changed_lines = Vec::new();
        for step in &self.steps {
            let (change, lines) = change(culprit, step, scrubber)?;
            evidence.changes.push(change);
            changed_lines = if in_back_end(culprit) {
                Vec::new()
            } else {
                lines
            };
        }
        let mut own = self
            .steps
            .iter()
            .filter(|step| step.action.unit.function == culprit.action.unit.function);
        evidence.source = own
            .find_map(|step| step.source.as_ref())
            .map(|(file, line)| {
                let file = Path::new(file);
                SourceLocation {
                    file: file
                        .strip_prefix(&job.cwd)
                        .unwrap_or(file)
                        .display()
                        .to_string(),
                    line: *line,
                    changed_lines,
                }
            });
        Ok(())
    }
}

/// What the culprit's one transformation does: its action's output without it, and with it.
pub(super) fn transformation(
    lab: &mut impl Lab,
    culprit: &Culprit,
    scrubber: &Scrubber,
) -> Result<Option<Change>> {
    // Only IR passes have snapshots.
    let (Some(number), Kind::Ir) = (culprit.transformation, culprit.action.pass.kind) else {
        return Ok(None);
    };
    let mut output = |first_skipped: u32| -> Result<Option<Snapshot>> {
        let plan = with_transformations_before(culprit, first_skipped);
        let taken = snapshots::load(&all_snapshots(lab, &plan, &culprit.module)?)?;
        Ok(taken
            .into_iter()
            .find(|snapshot| snapshot.action == culprit.action))
    };
    let without = output(number)?.and_then(|snapshot| snapshot.after);
    let Some((before, with)) = without.zip(output(number + 1)?) else {
        return Ok(None);
    };
    Ok(Some(
        change(culprit, &Snapshot { before, ..with }, scrubber)?.0,
    ))
}

/// What an action changed, and the source lines of those instructions.
fn change(
    culprit: &Culprit,
    snapshot: &Snapshot,
    scrubber: &Scrubber,
) -> Result<(Change, Vec<u32>)> {
    let before = scrubber.read(&snapshot.before)?;
    let after = scrubber.read_after(snapshot)?;
    let diff =
        after.map(|after| diff::modules(&ir::IrModule::new(&before), &ir::IrModule::new(&after)));
    let (diff, source_lines) = diff.map(|diff| (diff.rows, diff.source_lines)).unzip();
    let change = Change {
        action: ReportedAction::new(&culprit.module, &snapshot.action),
        diff,
        from_llc: false,
    };
    Ok((change, source_lines.into_iter().flatten().collect()))
}
