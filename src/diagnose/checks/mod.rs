//! Looks for undefined behaviour in a subject's sources, with nothing in them optimised.
//!
//! A check only makes findings. `program` decides whether one has to do with the failure.

mod address;
mod aliasing;
mod memory;
mod undefined;
mod warnings;

use anyhow::Result;
use shmbisect_client::plan::Plan;

pub(super) use address::{address, may_go_out_of_bounds};
pub(super) use aliasing::aliasing;
pub(super) use memory::memory;
pub use memory::uses_in;
pub(super) use undefined::undefined;
pub(super) use warnings::warnings;

use super::Lab;
use super::experiments::{from_ir, trial_once};
use super::runtime::{self, LogEntry, RuntimeLog};
use super::subject::Source;
use crate::compilers::CheckFlags;
use crate::model::{Cause, Location, Tweak};
use crate::search::Verdict;

const NO_RUNTIME: &str = "its runtime could not be compiled for this target";

/// Undefined behaviour that a check saw or suspects.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Finding {
    pub cause: Cause,
    /// Where it happens, and then where else it shows.
    pub places: Vec<Location>,
    /// What happens there, as a clause with code between backticks.
    pub what: String,
    /// Whether it was seen as the test ran.
    pub observed: bool,
    /// Whether it damages memory, so that no build of the program can be relied on.
    pub is_never_harmless: bool,
}

impl Finding {
    fn observed(cause: Cause, places: Vec<Location>, what: impl Into<String>) -> Self {
        Self {
            cause,
            places,
            what: what.into(),
            observed: true,
            is_never_harmless: false,
        }
    }
}

/// What came of a check.
pub(super) struct CheckResult {
    pub name: &'static str,
    pub findings: Vec<Finding>,
    /// Why it may have missed something, as a clause.
    pub gap: Option<String>,
    pub has_started: bool,
}

impl CheckResult {
    fn not_run(name: &'static str, why: impl Into<String>) -> Self {
        Self {
            name,
            findings: Vec::new(),
            gap: Some(why.into()),
            has_started: false,
        }
    }

    /// `findings` is `None` if the check's runtime was not seen to start.
    fn ran(name: &'static str, verdict: Verdict, findings: Option<Vec<Finding>>) -> Self {
        let gap = match (&findings, verdict) {
            (Some(_), Verdict::Good) => None,
            (Some(_), _) => Some("the test did not pass with it, and may have stopped early"),
            (None, Verdict::Untestable) => Some("the build or the test did not work with it"),
            (None, _) => Some("the checked code did not run, or could not write its findings"),
        };
        let (mut unique, has_started) = (Vec::new(), findings.is_some());
        for finding in findings.into_iter().flatten() {
            if !unique.contains(&finding) {
                unique.push(finding);
            }
        }
        Self {
            name,
            findings: unique,
            gap: gap.map(Into::into),
            has_started,
        }
    }
}

impl Source {
    pub(in crate::diagnose) fn check_flags(&self) -> &'static CheckFlags {
        self.job
            .flags()
            .checks()
            .expect("only such a job is a source")
    }
}

/// Runs the test on instrumented IR for each source, with a runtime. `None` if that has no form for
/// their target.
fn run_instrumented(
    lab: &mut impl Lab,
    (purpose, runtime): (&str, &str),
    plan: &Plan,
    texts: Vec<(&Source, String)>,
) -> Result<Option<(Verdict, Option<Vec<LogEntry>>)>> {
    let all = Vec::from_iter(texts.iter().map(|(_, text)| text));
    let log = RuntimeLog::new(lab, &(purpose, plan.digest(), all))?;
    let mut tweak = Tweak::sanitized();
    for (source, text) in texts {
        let Some(assembly) = runtime::assembly(source, runtime, &log)? else {
            return Ok(None);
        };
        let mut change = from_ir(lab, &(text + &runtime::after_ir(&assembly)))?;
        change
            .flags
            .extend(source.check_flags().native.iter().map(|&flag| flag.into()));
        tweak.jobs.insert(source.module.job, change);
    }
    let verdict = trial_once(lab, purpose, plan, &tweak)?;
    Ok(Some((verdict, log.read()?)))
}
