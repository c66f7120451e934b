//! MemorySanitizer, for stack variables. It is an IR pass, so it can check IR from any step.

use std::collections::BTreeSet;

use anyhow::Result;
use shmbisect_client::plan::Plan;

use super::{CheckResult, Finding, NO_RUNTIME, run_instrumented};
use crate::diagnose::subject::{Source, Subject};
use crate::diagnose::{Lab, runtime};
use crate::ir::IrModule;
use crate::model::{Cause, Location};
use crate::search::Verdict;

const NAME: &str = "MemorySanitizer";
const WARNING: &str = "@__msan_warning(i32 ";

/// Takes the place of `llvm.assume`. It warns if the condition is false, or is uninitialised.
const CHECKED_ASSUME: &str = "
define internal void @shmbisect.assume(i1 noundef %holds) {
  br i1 %holds, label %true, label %false
false:
  call void @shmbisect.false(i32 0)
  br label %true
true:
  ret void
}
declare void @shmbisect.false(i32)
";

/// A use of an uninitialised value, by its function and line.
pub type Use = (String, Option<Location>);

pub fn memory(lab: &mut impl Lab, subject: &Subject) -> Result<CheckResult> {
    let texts = Vec::from_iter(subject.sources.iter().map(|source| (source, &*source.ir)));
    let Some((verdict, uses)) = run(lab, &subject.unoptimised(), &texts)? else {
        return Ok(CheckResult::not_run(NAME, NO_RUNTIME));
    };
    let finding = |(_, place): Use| {
        let what = format!("{NAME} saw an uninitialised value used");
        Some(Finding::observed(
            Cause::UninitialisedRead,
            vec![place?],
            what,
        ))
    };
    let findings = uses.map(|uses| uses.into_iter().filter_map(finding).collect());
    Ok(CheckResult::ran(NAME, verdict, findings))
}

/// The uses that the test meets with `ir` in place of a source. `None` if that cannot be told.
pub fn uses_in(
    lab: &mut impl Lab,
    plan: &Plan,
    source: &Source,
    ir: &str,
) -> Result<Option<BTreeSet<Use>>> {
    Ok(run(lab, plan, &[(source, ir)])?.and_then(|(_, uses)| uses))
}

fn run(
    lab: &mut impl Lab,
    plan: &Plan,
    texts: &[(&Source, &str)],
) -> Result<Option<(Verdict, Option<BTreeSet<Use>>)>> {
    let (mut sites, mut numbered) = (Vec::new(), Vec::new());
    for &(source, text) in texts {
        let flags = [source.check_flags().memory, &["-emit-llvm"]].concat();
        let Some(text) = runtime::compile(source, "input.ll", &prepared(text), &flags)? else {
            return Ok(None);
        };
        let ir = IrModule::new(&text);
        let text = ir.edited(|function, line| {
            let line = line.replace(
                "call void @shmbisect.false(i32 ",
                &format!("call void {WARNING}"),
            );
            let (call, rest) = line.split_once(WARNING).filter(|_| !function.is_empty())?;
            sites.push((function.to_owned(), ir.place(&line)));
            Some(format!(
                "{call}{WARNING}{}){}",
                sites.len() - 1,
                rest.split_once(')')?.1
            ))
        });
        numbered.push((source, text));
    }
    let ran = run_instrumented(lab, ("Checking with MSan", runtime::MEMORY), plan, numbered)?;
    let site = |entry: &runtime::LogEntry| sites.get(entry.numbers[0] as usize).cloned();
    Ok(ran.map(|(verdict, entries)| {
        (
            verdict,
            entries.map(|all| all.iter().filter_map(site).collect()),
        )
    }))
}

/// The pass checks only the functions that ask for it.
fn prepared(text: &str) -> String {
    let edited =
        IrModule::new(text).edited(|function, line| match line.starts_with("attributes #") {
            true => Some(line.replacen("{ ", "{ sanitize_memory ", 1)),
            false if function.is_empty() || line.contains(") [") => None,
            false => Some(line.replace("@llvm.assume(i1 ", "@shmbisect.assume(i1 noundef ")),
        });
    edited + CHECKED_ASSUME
}
