//! Finds a load that reads what was stored as a type that it may not alias.
//!
//! It asks what TypeSanitizer does. That one needs LLVM 20, and a runtime that can only be linked
//! into an executable.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{CheckResult, Finding, NO_RUNTIME, run_instrumented};
use crate::diagnose::subject::Subject;
use crate::diagnose::{Lab, runtime};
use crate::ir::{IrModule, edit::Access};
use crate::model::Cause;

const NAME: &str = "A check of the type of each access";

const DECLARATIONS: &str = "declare void @shmbisect_stored(ptr, i32, i32)\n\
                            declare void @shmbisect_loading(ptr, i32, i32)\n";

pub fn aliasing(lab: &mut impl Lab, subject: &Subject) -> Result<CheckResult> {
    // Site 0 is any access that may alias all others.
    let (mut sites, mut texts) = (vec![None], Vec::new());
    for source in &subject.sources {
        let ir = IrModule::new(&source.ir);
        let text = ir.edited(|_, line| {
            let access = Access::of(line)?;
            let (address, size) = (access.address, access.size()?);
            let site = ir.access_type(line).zip(ir.place(line)).map_or(0, |site| {
                sites.push(Some(site));
                sites.len() - 1
            });
            let call = |name| {
                format!("  call void @shmbisect_{name}(ptr {address}, i32 {size}, i32 {site})")
            };
            match access.loaded {
                Some(_) => (site > 0).then(|| format!("{}\n{line}", call("loading"))),
                None => Some(format!("{line}\n{}", call("stored"))),
            }
        });
        texts.push((source, text + DECLARATIONS));
    }
    let check = ("Checking the types of accesses", runtime::ALIASING);
    let Some((verdict, entries)) = run_instrumented(lab, check, &subject.unoptimised(), texts)?
    else {
        return Ok(CheckResult::not_run(NAME, NO_RUNTIME));
    };
    let finding = |pair: [u32; 2]| {
        let [load, store] = pair.map(|site| sites.get(site as usize)?.as_ref());
        let ((read, here), (written, there)) = load.zip(store)?;
        (!read.may_alias(written)).then(|| {
            let what = format!(
                "it reads as `{}` what was stored as `{}`",
                read.name(),
                written.name()
            );
            Finding::observed(
                Cause::StrictAliasing,
                vec![here.clone(), there.clone()],
                what,
            )
        })
    };
    let pairs =
        entries.map(|entries| BTreeSet::from_iter(entries.iter().map(|entry| entry.numbers)));
    let findings = pairs.map(|pairs| pairs.into_iter().filter_map(finding).collect());
    Ok(CheckResult::ran(NAME, verdict, findings))
}
