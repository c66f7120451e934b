//! Gathers the evidence that the search does not: what each step did to the IR, whether the back
//! end is to blame, which stock flag cures the build, and a reproducer for stock tools.

mod diff;
mod experiments;
mod ir;
mod job;
mod llc;
mod opt;
mod pipeline;
mod stock;

use std::path::Path;

use anyhow::Result;
use shmbisect_client::{
    Kind,
    llvm::snapshots::{self, CODEGEN_INPUT, Snapshot},
    plan::{Decision, Plan},
};

use super::{
    Evidence, JobCommand, Lab,
    evidence::{Change, Facts, Source},
    file,
    model::Step,
};
use crate::search::{Culprit, Finding, Role};
use experiments::Bench;
use stock::Stock;

/// Each action that runs costs two copies of its module's IR on disk.
const MOST_SNAPSHOTS: usize = 64;

/// Investigates each culprit, and writes its IR and reproducer into its folder in `out`.
///
/// A cause costs one compile and at most six builds, unless the test is flaky. What cannot be
/// found out is said in the report. Only the lab's errors and those of the disk are returned.
pub fn investigate(lab: &mut impl Lab, finding: &Finding, out: &Path) -> Result<Evidence> {
    let mut culprits = Vec::new();
    for (index, culprit) in finding.culprits.iter().enumerate() {
        let mut facts = Facts::default();
        match lab.job(culprit.module.id) {
            Some(job) => {
                facts.compiler = job.version();
                facts.flags = job.code_flags();
                let mut bench = Bench::new(lab, culprit, &job);
                if culprit.role == Role::Cause {
                    facts.back_end = bench.back_end()?;
                    facts.cures = bench.cures()?;
                }
                look_at_ir(
                    lab,
                    culprit,
                    &job,
                    &out.join(file::folder(index)),
                    &mut facts,
                )?;
            }
            None => facts.gaps.push(
                "No compile command is known for this module, so there is no IR or reproducer."
                    .into(),
            ),
        }
        culprits.push(facts);
    }
    Ok(Evidence { culprits })
}

fn look_at_ir(
    lab: &mut impl Lab,
    culprit: &Culprit,
    job: &JobCommand,
    folder: &Path,
    facts: &mut Facts,
) -> Result<()> {
    let Some(chain) = culprit
        .chain
        .as_ref()
        .filter(|c| runs_little(&c.plan, c.actions.len(), culprit))
    else {
        if culprit.role == Role::Cause {
            facts
                .gaps
                .push("There is no short chain, so there is no IR or reproducer.".into());
        }
        return Ok(());
    };
    let taken = lab.snapshots(&chain.plan, culprit.module.id)?;
    let snapshots = snapshots::load(&taken)?;
    let in_back_end = matches!(culprit.action.pass.kind, Kind::Codegen | Kind::Gisel);
    // A call site has no snapshot of its own: its inliner is the last action to run.
    let own = snapshots
        .iter()
        .position(|snapshot| snapshot.action == culprit.action);
    let steps = &snapshots[..own.map_or(snapshots.len(), |position| position + 1)];

    for (position, snapshot) in steps.iter().enumerate() {
        let (change, changed_lines) = change(culprit, snapshot)?;
        facts.changes.push(change);
        let is_culprit = position + 1 == steps.len() && !in_back_end;
        let same_function = snapshot.action.unit.function == culprit.action.unit.function;
        if let Some((file, line)) = snapshot.source.as_ref().filter(|_| same_function) {
            let file = Path::new(file);
            facts.source = Some(Source {
                file: file
                    .strip_prefix(&job.cwd)
                    .unwrap_or(file)
                    .display()
                    .to_string(),
                line: *line,
                changed_lines: if is_culprit {
                    changed_lines
                } else {
                    Vec::new()
                },
            });
        }
    }

    let stock = match Stock::find(job, folder) {
        Ok(stock) => stock,
        Err(error) => {
            facts.gaps.push(format!("There is no reproducer: {error}."));
            return Ok(());
        }
    };
    let codegen_input = taken.join(CODEGEN_INPUT);
    if (in_back_end || facts.blames_back_end()) && codegen_input.exists() {
        llc::reproduce(&stock, culprit, job, &ir::read(&codegen_input)?, facts)
    } else if !in_back_end && !steps.is_empty() {
        opt::reproduce(&stock, culprit, job, steps, facts)
    } else {
        facts
            .gaps
            .push("The compiler left no IR for this action, so there is no reproducer.".into());
        Ok(())
    }
}

/// False for a module that needs optimisation, where most actions run beside the chain.
fn runs_little(plan: &Plan, actions: usize, culprit: &Culprit) -> bool {
    plan.narrowed(&culprit.module).default == Decision::Skip && actions <= MOST_SNAPSHOTS
}

/// What an action changed, and the source lines of those instructions.
fn change(culprit: &Culprit, snapshot: &Snapshot) -> Result<(Change, Vec<u32>)> {
    let before = ir::read(&snapshot.before)?;
    let after = snapshot.after.as_deref().map(ir::read).transpose()?;
    let diff =
        after.map(|after| diff::modules(&ir::Module::new(&before), &ir::Module::new(&after)));
    let (diff, source_lines) = diff.map(|diff| (diff.rows, diff.source_lines)).unzip();
    let change = Change {
        action: Step::new(&culprit.module, &snapshot.action),
        diff,
        from_llc: false,
    };
    Ok((change, source_lines.into_iter().flatten().collect()))
}
