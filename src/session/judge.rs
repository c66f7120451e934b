//! Turns what a trial showed into a verdict, by comparing it with the first failure.

use std::time::Duration;

use super::Log;
use crate::model::{FailureKind, Phase};
use crate::search::{Failure, Trial, Verdict};
use crate::tree::{BuildFailure, Tree};

/// What happened in a trial.
pub enum Seen {
    BuildFailed(BuildFailure),
    /// The test failed in this way or passed, after this long.
    Tested(Option<FailureKind>, Duration),
    CannotTell,
    /// The code is that of this earlier trial.
    SameAs(Trial),
}

/// The next trial of `log`. It `is_original` if it built the user's own plan.
pub fn judge(seen: &Seen, is_original: bool, tree: &Tree, log: &Log) -> Trial {
    let good = Trial {
        number: log.next_number(),
        verdict: Verdict::Good,
        failure: None,
        reused: false,
        shortcut: tree.took_shortcut(),
        outputs: tree.fingerprint(),
    };
    let (phase, way, failed_job, is_proven) = match *seen {
        Seen::SameAs(ref earlier) => {
            return Trial {
                number: good.number,
                reused: true,
                shortcut: true,
                ..earlier.clone()
            };
        }
        Seen::CannotTell => {
            return Trial {
                verdict: Verdict::Untestable,
                ..good
            };
        }
        Seen::Tested(None, _) => return good,
        Seen::Tested(Some(kind), _) => (Phase::Test, kind, None, true),
        Seen::BuildFailed(failure) => (Phase::Build, failure.kind, failure.job, failure.is_proven),
    };
    let modules = failed_job.and_then(|job| tree.job(job)).into_iter();
    let modules = modules.flat_map(|job| &job.result.modules);
    let failure = Failure {
        phase,
        way,
        modules: modules.map(|module| module.info.id).collect(),
    };
    let verdict = match log.symptom() {
        _ if !is_proven => Verdict::Untestable,
        None if is_original => Verdict::Bad,
        None => Verdict::Untestable,
        Some((symptom, first)) => match first.failed_job.and_then(|job| tree.job(job)) {
            // The job that failed at first has ended well under this very plan. What fails after
            // it is another bug.
            Some(job) if job.is_current() => Verdict::Good,
            _ if (symptom.phase, symptom.way, first.failed_job) == (phase, way, failed_job) => {
                Verdict::Bad
            }
            _ => Verdict::Untestable,
        },
    };
    Trial {
        verdict,
        failure: Some(failure),
        ..good
    }
}
