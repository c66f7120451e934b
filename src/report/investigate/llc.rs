//! A reproducer for the back end: the IR that it got, and stock `llc` or `lli`.

use anyhow::Result;
use shmbisect_client::{Action, Kind};

use super::stock::{Draft, LlvmTools, ScriptCheck, ToolResult, command};
use crate::{
    diagnose::JobCommand,
    ir::{self, IrModule, diff},
    report::{
        evidence::{Change, CulpritEvidence, Shows},
        model::ReportedAction,
    },
    search::Culprit,
};

/// Arguments with which `lli` uses less of the back end, or none.
const LESS_BACK_END: [&str; 2] = ["-O0", "-force-interpreter"];
const DUMP: &str = "*** IR Dump After ";

pub(super) fn reproduce(
    tools: &LlvmTools,
    culprit: &Culprit,
    job: &JobCommand,
    module: &str,
    evidence: &mut CulpritEvidence,
) -> Result<()> {
    let level = match job.level() {
        's' | 'z' => "-O2".to_owned(),
        level => format!("-O{level}"),
    };
    let mut llc = command(["llc", &level, "-o", "-"]);
    if module.contains("\"PIC Level\"") {
        llc.push("-relocation-model=pic".to_owned());
    }
    if culprit.action.pass.kind == Kind::Gisel {
        llc.extend(command(["-global-isel", "-global-isel-abort=2"]));
    }
    let draft = |input, command, shows, check| Draft {
        input,
        command,
        shows,
        check,
        earlier_steps: 0,
    };

    let module = ir::without_use_lists(module);
    let function = culprit.action.unit.function.as_deref();
    let extracted = tools.extract(function, &module)?;
    let input = extracted.as_deref().unwrap_or(&module);

    // One run tells whether llc dies, and what the pass does if it does not.
    let only = function.filter(|_| culprit.action.pass.kind == Kind::Codegen);
    let only = only.map(|name| format!("-filter-print-funcs={name}"));
    let printing = only
        .iter()
        .flat_map(|only| command(["-print-after-all", only]));
    let mut shown = (llc.clone(), Shows::Assembly, ScriptCheck::Success);
    match tools.run(&[llc.clone(), printing.collect()].concat(), input)? {
        ToolResult::Died(shows) => shown = (llc, shows, ScriptCheck::Death),
        ToolResult::Failed => {}
        ToolResult::Done { stderr, .. } => {
            if let Some((argument, rows)) = machine_change(&stderr, &culprit.action) {
                evidence.changes.push(Change {
                    action: ReportedAction::new(&culprit.module, &culprit.action),
                    diff: Some(rows),
                    from_llc: true,
                });
                llc.extend(["before", "after"].map(|side| format!("-print-{side}={argument}")));
                llc.extend(only);
                shown = (llc, Shows::MachineChange, ScriptCheck::Success);
            }
            if IrModule::new(&module).is_safe_to_run() {
                for less in LESS_BACK_END {
                    let (lli, check) = (
                        command(["lli", &level]),
                        ScriptCheck::RunsWith(less.to_owned()),
                    );
                    if tools.offer(draft(&module, lli, Shows::WrongCode, check), evidence)? {
                        return Ok(());
                    }
                }
            }
        }
    }
    // The action that exposes a back-end bug need not be in the function that has it.
    let input = if evidence.blames_back_end() {
        &module
    } else {
        input
    };
    let (command, shows, check) = shown;
    if !tools.offer(draft(input, command, shows, check), evidence)? {
        evidence.no_reproducer("stock llc does not take the module's IR");
    }
    Ok(())
}

/// The pass's argument for `llc`, and its diff, if the action is in `-print-after-all`'s output
/// and changed something.
fn machine_change<'a>(printed: &'a str, action: &Action) -> Option<(&'a str, Vec<String>)> {
    let dumps: Vec<_> = (printed.split(DUMP).skip(1))
        .filter_map(|dump| {
            let (heading, body) = dump.split_once('\n')?;
            let (title, argument) = heading.split_once(") ***")?.0.rsplit_once(" (")?;
            Some((title, argument, body.trim_end_matches("# ")))
        })
        .collect();
    let name = action.pass.name.as_str();
    let mut runs = dumps
        .windows(2)
        .filter(|pair| pair[1].0 == name || pair[1].1 == name);
    let [(_, _, before), (_, argument, after)] =
        runs.nth(action.instance.checked_sub(1)? as usize)?
    else {
        return None;
    };
    let rows = diff::function(&action.unit.name, before, after);
    (!rows.is_empty()).then_some((argument, rows))
}
