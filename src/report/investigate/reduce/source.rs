//! Shrinks a preprocessed source with C-Vise.
//!
//! For wrong code, a candidate is compiled in place of the user's file. The test must fail with the
//! build's own flags, and pass both with the workaround and unoptimised under UBSan. Functions get
//! renamed as they shrink, so flags tell the two sides apart where a plan could not.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use shmbisect_client::ModuleId;
use shmbisect_client::plan::{Decision, Plan, Rule};

use super::reducer::Reducer;
use crate::diagnose::{self, Diagnosis, Experiment, JobCommand, Lab, Preprocessed};
use crate::files;
use crate::model::{Cause, Tweak};
use crate::process::Group;
use crate::report::investigate::{preprocess, scrub::Scrubber, secrets};
use crate::report::{Report, file, model::ReportedCulprit};
use crate::search::Verdict;

/// Stops at undefined behaviour, with no runtime.
const TRAPS: [&str; 2] = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"];

/// Parts of the warnings that show that a candidate has become invalid.
const INVALID: [&str; 8] = [
    "uninitialized",
    "return-type",
    "implicit-",
    "int-conversion",
    "incompatible-pointer",
    "array-bounds",
    "strict-aliasing",
    "sequence-point",
];

/// A compiler bug that has a preprocessed source.
pub struct SourceReduction {
    module: ModuleId,
    folder: PathBuf,
    is_c: bool,
    crashes: bool,
    /// The flags with which the build passes. There may be none.
    workaround: Vec<String>,
}

impl SourceReduction {
    /// `None` if the report in `out` has no source for this culprit.
    pub(super) fn of(
        report: &Report,
        diagnosis: &Diagnosis,
        culprit: &ReportedCulprit,
        out: &Path,
    ) -> Option<Self> {
        let source = report.source(diagnosis.bug)?;
        let workaround = Experiment::passed(&diagnosis.workarounds);
        (source.crashes || ![Cause::CompilerCrash, Cause::CompilerHang].contains(&diagnosis.cause))
            .then(|| Self {
                module: culprit.action.module_id,
                folder: out.join(&culprit.folder),
                is_c: source.file.ends_with(file::C_SOURCE),
                crashes: source.crashes,
                workaround: workaround.map_or_default(|it| it.flags.clone()),
            })
    }

    pub fn run(&self, lab: &mut impl Lab, group: &Group) -> Result<String> {
        let reducer = Reducer::of_source(self.is_c)?;
        let (module, job) = super::module_and_job(lab, self.module)?;
        ensure!(
            self.crashes || !job.has_llvm_ir(&module),
            "the report has no IR reproducer to shrink"
        );
        let input =
            Preprocessed::of(&job).context("the culprit's source cannot be preprocessed")?;
        let lines = input
            .0
            .lines()
            .filter(|it| !it.starts_with("# ") && !it.trim().is_empty());
        let input = String::from_iter(lines.flat_map(|line| [line, "\n"]));

        let scrubber = Scrubber::new(secrets(lab));
        let name = file::REDUCED_SOURCES[usize::from(!self.is_c)];
        let (path, mut smallest) = (self.folder.join(name), None);
        let failing = Plan::load(self.folder.join(file::BAD))?;
        let at_first = self.count_warnings(&job, &input)?.unwrap_or_default();
        let ended = reducer.reduce(group, &input, |candidate| {
            lab.check_interrupt()?;
            let mut gives = |verdict, decision, flags: &[String]| -> Result<bool> {
                let mut change = diagnose::from_ir(lab, candidate)?;
                change.flags.extend_from_slice(flags);
                let mut plan = failing.clone();
                plan.rules.push(Rule::module(decision, module.id));
                let tweak = Tweak::of([(module.job, change)]);
                Ok(diagnose::trial_once(lab, "Reducing", &plan, &tweak)? == verdict)
            };
            let holds = match self.crashes {
                true => {
                    preprocess::crashes(&job, &job.code_flags(), (name, candidate.as_bytes()))?
                        == Some(true)
                }
                false => {
                    let found = self.count_warnings(&job, candidate)?;
                    found.is_some_and(|found| {
                        found.iter().zip(at_first).all(|(now, first)| *now <= first)
                    }) && gives(Verdict::Bad, Decision::Run, &[])?
                        && gives(Verdict::Good, Decision::Skip, &TRAPS.map(Into::into))?
                        && (self.workaround.is_empty()
                            || gives(Verdict::Good, Decision::Run, &self.workaround)?)
                }
            };
            if holds {
                smallest = Some(candidate.lines().count());
                let mut text = candidate.as_bytes().to_vec();
                scrubber.scrub_source(&mut text);
                files::replace(&path, &text, 0o600)?;
            }
            Ok(holds)
        });
        let claim = match self.crashes {
            true => "The compiler still crashes on it.",
            false => {
                "In place of your file it fails the test when optimised, and passes unoptimised under UBSan. Check that it is still valid code."
            }
        };
        let reached = super::reached(ended, smallest)?;
        Ok(format!(
            "{reached}: {}\n{claim}\n  {}",
            path.display(),
            preprocess::stock_command(&job, &scrubber, name)
        ))
    }

    /// How many warnings of each [`INVALID`] kind a text gets. `None` if it does not compile.
    fn count_warnings(
        &self,
        job: &JobCommand,
        text: &str,
    ) -> Result<Option<[usize; INVALID.len()]>> {
        let scratch = tempfile::tempdir()?;
        let name = file::REDUCED_SOURCES[usize::from(!self.is_c)];
        fs::write(scratch.path().join(name), text)?;
        let mut command = crate::toolchain::unattached(&job.program);
        command.args(job.code_flags()).args(["-Wall", "-S", name]);
        let output = command
            .current_dir(scratch.path())
            .stdin(Stdio::null())
            .output()?;
        let printed = String::from_utf8_lossy(&output.stderr);
        let names = Vec::from_iter(
            printed
                .lines()
                .filter_map(|it| Some(it.rsplit_once(" [-W")?.1)),
        );
        let count = |kind| names.iter().filter(|name| name.contains(kind)).count();
        Ok(output.status.success().then(|| INVALID.map(count)))
    }
}
