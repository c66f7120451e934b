//! Shrinks the reproducer of a compiler bug.

mod ir;
mod reducer;
mod source;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use shmbisect_client::{ModuleId, ModuleInfo};

use crate::diagnose::{JobCommand, Lab};
use crate::names;
use crate::process::{Group, Interrupted};
use crate::report::Report;
use ir::IrReduction;
use source::SourceReduction;

/// A compiler bug that has something to shrink.
pub enum Reduction {
    /// LLVM's IR.
    Ir(Box<IrReduction>),
    /// The preprocessed source.
    Source(SourceReduction),
}

impl Reduction {
    /// Fails, and says why, if that bug of the report in `out` has nothing to reduce.
    pub fn of(report: &Report, bug: u32, out: &Path) -> Result<Self> {
        let diagnosis = report
            .diagnosis(bug)
            .with_context(|| format!("the report has no diagnosis of a bug {bug}"))?;
        ensure!(
            !diagnosis.fault.clears_compiler(),
            "this is not a compiler bug, so there is nothing to file; `shmbisect report` says why"
        );
        let culprit = report.culprits.iter().find(|it| it.bug == bug);
        let ir = culprit.and_then(|it| IrReduction::of(it, out));
        let source = || SourceReduction::of(report, diagnosis, culprit?, out).map(Self::Source);
        (ir.map(|it| Self::Ir(it.into())).or_else(source))
            .context("the report has no IR reproducer or preprocessed source to shrink; a run with --quick makes neither")
    }

    /// Writes the reduced file, and says what it is. If it is interrupted, that is the best so far.
    pub fn run(&self, lab: &mut impl Lab, group: &Group) -> Result<String> {
        match self {
            Self::Ir(reduction) => reduction.run(lab, group),
            Self::Source(reduction) => reduction.run(lab, group),
        }
    }
}

/// The culprit's module, and the job that compiles it.
fn module_and_job(lab: &impl Lab, id: ModuleId) -> Result<(ModuleInfo, JobCommand)> {
    let module = lab.modules().into_iter().find(|it| it.id == id);
    let job = module.as_ref().and_then(|module| lab.job(module.job));
    (module.zip(job)).context("the culprit's job is no longer known; run the search again")
}

/// How far a reduction that has `ended` got, given the lines of its `smallest` candidate.
fn reached(ended: Result<()>, smallest: Option<usize>) -> Result<String> {
    let how = match ended {
        Err(error) if error.is::<Interrupted>() && smallest.is_some() => "Stopped early, at",
        ended => ended.map(|()| "Reduced to")?,
    };
    let lines = smallest.context("the reproducer no longer shows the bug")?;
    Ok(format!("{how} {}", names::count(lines as u64, "line")))
}
