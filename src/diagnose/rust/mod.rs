//! Diagnoses a failure in Rust. Stable rustc has no sanitizer, so the program is cleared only if it
//! has no `unsafe` at all, or by Miri.

mod miri;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use shmbisect_client::plan::Plan;

use super::experiments::Effect;
use super::{Diagnosis, Fault, Lab, SourceLine};
use crate::launch::lossy;
use crate::model::{JobChange, Tweak};
use crate::names;
use crate::search::Culprit;
use crate::toolchain::{output, unattached};
use miri::{Miri, MiriRun};

/// Looks for undefined behaviour. `diagnosis` points to what the culprit changed, and the whole build
/// `is_rust` or has another language too.
pub(super) fn examine_program(
    lab: &mut impl Lab,
    cause: &Culprit,
    is_rust: bool,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let is_safe = |path: &PathBuf| {
        path.extension().is_none_or(|it| it != "rs")
            || std::fs::read_to_string(path).is_ok_and(|text| !text.contains("unsafe"))
    };
    let sources = is_rust.then(|| sources(lab)).flatten();
    if sources.is_some_and(|all| !all.is_empty() && all.iter().all(is_safe)) {
        let reason =
            "No source in the build has `unsafe`, so the program has no undefined behaviour.";
        diagnosis.reasons.push(reason.into());
        return Ok(());
    }

    let job = lab.job(cause.module.job);
    let miri = Miri::for_test(lab.commands()).filter(|_| job.is_some_and(|it| !it.is_sandboxed));
    let unchecked =
        "The build may have `unsafe` code, and stable rustc has no sanitizer to check it.";
    let Some(miri) = miri else {
        let doubt = format!(
            "{unchecked} Run what your test does under Miri, as with `cargo +nightly miri test`."
        );
        diagnosis.doubts.push(doubt);
        return Ok(());
    };
    let command = miri.shown();
    let doubt = match miri.run(lab)? {
        MiriRun::Missing => format!(
            "{unchecked} Miri can, but is not installed. Run `rustup toolchain install nightly -c miri,rust-src`, and then `{command}`."
        ),
        MiriRun::Clean => {
            diagnosis.note("Miri", "nothing found");
            let reason = "Miri runs the same test, which passes with no undefined behaviour.";
            diagnosis.reasons.push(reason.into());
            return Ok(());
        }
        MiriRun::Stopped => {
            diagnosis.note("Miri", Effect::Untestable.words());
            format!(
                "{unchecked} Miri did not get through the test: see `logs/miri.log`, or run `{command}`."
            )
        }
        MiriRun::Undefined(finding) => {
            let (root, function) = (lab.root(), cause.action.unit.function.as_deref());
            let line = SourceLine::read(&finding.place, &root, &root);
            let place = line.place.to_string();
            diagnosis.note("Miri", format!("undefined behaviour at `{place}`"));
            let is_changed = diagnosis.source.iter().any(|it| it.place == line.place);
            if is_changed || function.is_some_and(|it| finding.is_near(&names::function(it))) {
                diagnosis.blame(Fault::Program, finding.cause(), true);
                diagnosis.reasons.push(format!(
                    "Miri stops the same test in the function that the step changes, or in one that it calls: {}. To see it, run `{command}`.",
                    finding.message
                ));
                diagnosis.function = finding.frames.into_iter().next();
                diagnosis.point_to(vec![line]);
                return Ok(());
            }
            format!(
                "Miri finds undefined behaviour at `{place}`, which may be another fault: {}. It stops at the first, so mend that and run `{command}`.",
                finding.message
            )
        }
    };
    diagnosis.doubts.push(doubt);
    Ok(())
}

/// Every file that a compiler read, if that can be known. Cargo has rustc list them, and for any
/// other build it is asked now.
fn sources(lab: &impl Lab) -> Option<Vec<PathBuf>> {
    let mut sources = lab.sources()?;
    for id in BTreeSet::from_iter(lab.modules().iter().map(|module| module.job)) {
        let job = lab.job(id).filter(|job| !job.is_sandboxed)?;
        let args = lossy(&job.args);
        if args.iter().any(|arg| arg.starts_with("--emit=dep-info,")) {
            continue;
        }
        let mut is_value = false;
        let others = args.iter().filter(|arg| {
            let takes_value = *arg == "--emit" || *arg == "-o";
            !(std::mem::replace(&mut is_value, takes_value)
                || takes_value
                || arg.starts_with("--emit="))
        });
        let mut command = unattached(&job.program);
        command.current_dir(&job.cwd).args(others);
        let depfile = output(command.arg("--emit=dep-info=-")).ok()?;
        // With no other output, it writes only an empty rule for each file.
        let paths = depfile.lines().filter_map(|line| line.strip_suffix(':'));
        sources.extend(paths.map(|path| job.cwd.join(path.replace("\\ ", " "))));
    }
    Some(sources)
}

/// Checks a MIR pass with the options that rustc's developers would use.
pub(super) fn examine_mir(
    lab: &mut impl Lab,
    culprit: &Culprit,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let name = &culprit.module.name;
    let with = |flag: &str| {
        let tweak = Tweak::of([(culprit.module.job, JobChange::flags([flag]))]);
        (
            tweak,
            format!("`RUSTC_BOOTSTRAP=1` and `{flag}` for `{name}`"),
        )
    };

    // This one changes the order of the functions, so no prefix could be kept under it.
    let (tweak, how) = with("-Zvalidate-mir");
    let result = match Effect::of(lab.trial("Validating the MIR", &Plan::default(), &tweak)?) {
        Effect::StillFails => "nothing found",
        Effect::Untestable if lab.output().contains("broken MIR") => "it finds broken MIR",
        effect => effect.words(),
    };
    diagnosis.note(&format!("The full build, with {how}"), result);

    let (tweak, how) = with(&format!(
        "-Zmir-enable-passes=-{}",
        culprit.action.pass.name
    ));
    let effect = Effect::of(lab.trial("Trying without the pass", &Plan::default(), &tweak)?);
    diagnosis.note(&format!("The full build, with {how}"), effect.words());

    // The two sides of a culprit in MIR are prefixes, so its number is how many actions they list.
    let rules = culprit.bad.narrowed(&culprit.module).rules;
    let limit: usize = rules
        .into_iter()
        .filter_map(|it| it.instances)
        .map(Iterator::count)
        .sum();
    diagnosis.note(
        &format!("With `-Zmir-opt-bisect-limit={limit}` for `{name}`, and no optimisation by LLVM"),
        format!("it fails, and with {} it passes", limit.saturating_sub(1)),
    );
    Ok(())
}
