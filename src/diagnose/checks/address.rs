//! AddressSanitizer, with its stock runtime.
//!
//! The checked object refers to the runtime weakly, so any link takes it, and the runtime is
//! preloaded into the build and the test. So it also reaches a library that Python loads.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSymbol};

use super::{CheckResult, Finding};
use crate::diagnose::Lab;
use crate::diagnose::runtime::{self, RuntimeLog};
use crate::diagnose::subject::{Source, Subject};
use crate::ir::{IrModule, edit::Access, is_stack_variable};
use crate::model::{Cause, JobChange, Location, Tweak};
use crate::toolchain::{self, output, unattached};
use crate::{compilers, files};

const NAME: &str = "AddressSanitizer";

/// Only errors in accesses are wanted, and all else is to go on as it would have.
const OPTIONS: &str = "halt_on_error=0:detect_leaks=0:detect_odr_violation=0:\
    alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:detect_container_overflow=0:\
    allocator_may_return_null=1:verify_asan_link_order=0:handle_segv=0:handle_sigbus=0:\
    handle_sigfpe=0:print_legend=0:stack_trace_format='frame %l %s'";

pub fn address(lab: &mut impl Lab, subject: &Subject) -> Result<CheckResult> {
    let first = &subject.sources[0];
    let library = match find_runtime(first) {
        Ok(library) => library,
        Err(why) => return Ok(CheckResult::not_run(NAME, why)),
    };
    let plan = subject.unoptimised();
    let log = RuntimeLog::new(lab, &(NAME, plan.digest()))?;
    let header = runtime::before_source(lab, &weak_references(&library)?)?;
    let mut tweak = Tweak::sanitized();
    for source in &subject.sources {
        let checks = source.check_flags();
        let flags = [checks.address, checks.native, source.job.line_tables()];
        let mut change = JobChange::flags(flags.concat());
        change.flags.extend(header.clone());
        tweak.jobs.insert(source.module.job, change);
    }
    let mut options = format!("{OPTIONS}:log_path=\"{}\"", log.path().display());
    if let Some(symbolizer) = toolchain::sibling(&first.job.program, "llvm-symbolizer") {
        options += &format!(":external_symbolizer_path=\"{}\"", symbolizer.display());
    }
    let preload = match runtime::preload(lab, first, &library) {
        Ok(preload) => preload,
        Err(error) => return Ok(CheckResult::not_run(NAME, format!("{error:#}"))),
    };
    tweak.variables = [
        ("ASAN_OPTIONS".into(), options),
        ("LD_PRELOAD".into(), preload),
    ]
    .into();
    let verdict = lab.trial("Checking with ASan", &plan, &tweak)?;

    // Each process that has anything to say writes to a file with its id after the log's name.
    let mut text = String::new();
    for path in files::list(&lab.findings()?)? {
        if path.with_extension("") == log.path() {
            text += &String::from_utf8_lossy(&fs_err::read(path)?);
        }
    }
    let reports = Vec::from_iter(text.split("ERROR: AddressSanitizer: ").skip(1));
    let lines = if reports.is_empty() {
        HashMap::new()
    } else {
        lines_of(subject)
    };
    let findings: Vec<_> = reports
        .iter()
        .filter_map(|report| finding(report, &lines))
        .collect();
    let has_others = findings.len() < reports.len();
    let mut checked = CheckResult::ran(NAME, verdict, Some(findings));
    if has_others {
        checked.gap =
            Some("it reported an error that could not be traced to a line of these files".into());
    }
    Ok(checked)
}

/// The shared runtime, or why it cannot be had.
fn find_runtime(source: &Source) -> Result<PathBuf, String> {
    let (target, host) = (&source.module.target, std::env::consts::ARCH);
    if !target.starts_with(host) || !target.contains("linux") {
        return Err(format!(
            "its runtime cannot be preloaded into a program for `{target}`"
        ));
    }
    let checks = source.check_flags();
    let find = |compiler: &Path| {
        checks.address_runtimes.iter().find_map(|name| {
            let option = format!("-print-file-name={}", name.replace("ARCH", host));
            Some(PathBuf::from(
                output(unattached(compiler).arg(option)).ok()?.trim_end(),
            ))
            .filter(|path| path.is_absolute() && path.is_file())
        })
    };
    // A compiler may come with no runtime, as `zig cc` does. That of the same version serves.
    let borrowed = || {
        let kind = compilers::of(source.job.tool);
        let own = source.job.major()?;
        let mut others = kind.installed().into_iter();
        others
            .find_map(|other| find(&other).filter(|_| kind.major(&other).is_ok_and(|it| it == own)))
    };
    find(&source.job.program).or_else(borrowed).ok_or_else(|| {
        let major = source.job.major().map_or_default(|it| it.to_string());
        let package = checks.address_package.replace("MAJOR", &major);
        format!("its runtime is not installed. To get it: `sudo apt install {package}`")
    })
}

fn weak_references(library: &Path) -> Result<String> {
    let bytes = fs_err::read(library)?;
    let file = object::File::parse(&*bytes)?;
    let names = file
        .dynamic_symbols()
        .filter_map(|symbol| symbol.name().ok());
    let names =
        names.filter(|name| name.starts_with("__asan_") || name.starts_with("__sanitizer_"));
    Ok(names.map(|name| format!(".weak {name}\n")).collect())
}

/// Each line of the sources that has code, or begins a function.
fn lines_of(subject: &Subject) -> HashMap<(String, u32), Location> {
    let lines = subject.sources.iter().flat_map(|source| source.map.lines());
    lines
        .map(|(_, place)| (place.key(), place.clone()))
        .collect()
}

/// A report has the stack of the access, and then those that allocated and freed the memory.
fn finding(report: &str, lines: &HashMap<(String, u32), Location>) -> Option<Finding> {
    let kind = report.split([' ', ':']).next()?;
    let frame = |line: &str| {
        let (line, file) = line.strip_prefix("frame ")?.split_once(' ')?;
        let (file, line) = (file.into(), line.parse().ok()?);
        lines.get(&Location { file, line }.key()).cloned()
    };
    let mut places = Vec::from_iter(
        report
            .split("\n\n")
            .filter_map(|stack| stack.lines().find_map(frame)),
    );
    places.dedup();
    let cause = match kind {
        _ if kind.ends_with("param-overlap") => Cause::OverlappingCopy,
        _ if kind.contains("use-after") || report.contains("double-free") => {
            Cause::UseAfterLifetime
        }
        _ => Cause::OutOfBounds,
    };
    let what = format!("{NAME} reported `{kind}`");
    (!places.is_empty()).then(|| Finding {
        // Reading a little past an array is common, and what is read is often not used.
        is_never_harmless: cause != Cause::OutOfBounds || report.contains("\nWRITE of size"),
        ..Finding::observed(cause, places, what)
    })
}

/// Whether a related function has an access that only this check could find fault with. One that
/// only reads and writes whole variables, and lends none, has none.
pub fn may_go_out_of_bounds(source: &Source) -> bool {
    let ir = IrModule::new(&source.ir);
    source.related_lines(&ir).any(|(function, line)| {
        let is_local = |value: &str| is_stack_variable(ir.item(function), value);
        match Access::of(line) {
            Some(access) => !access.address.starts_with('@') && !is_local(access.address),
            None if line.contains("@llvm.lifetime.") || line.contains("#dbg_") => false,
            None => {
                let is_call = line.contains("call ") || line.contains("invoke ");
                line.contains("getelementptr")
                    || is_call && line.split([' ', ',', ')']).any(is_local)
            }
        }
    })
}
