//! How long a command may take before it has hung.

use std::time::Duration;

use super::{Log, Setup};
use crate::model::{FailureKind, Phase};
use crate::search::Verdict;

/// When a first test has run this long, an unoptimised one is timed to tell slow from hung.
pub const FIRST_TEST: Duration = Duration::from_secs(20);
/// The limit while nothing is known of how long a command takes when all is well.
pub const UNKNOWN: Duration = Duration::from_secs(600);

/// Unoptimised code can be 20 times slower, and a machine busier than it was.
const SLOWDOWN: f64 = 30.0;
const AT_LEAST: Duration = Duration::from_secs(30);

/// When hanging is the symptom, half of all trials run to the limit, so it is kept close.
pub fn hang(unoptimised_seconds: f64) -> Duration {
    Duration::from_secs_f64((4.0 * unoptimised_seconds).max(2.0))
}

/// The limit on the run that is only watched, of a test that `took` so long and ended in this `way`.
/// Tracing slows a runner of many short processes severalfold, and a run that is cut short gives no
/// hints. But a test that hangs should not cost much more than one more wait.
pub fn watch(took: Duration, way: Option<FailureKind>) -> Duration {
    match way {
        Some(FailureKind::Hang) => took.mul_f64(1.25) + Duration::from_secs(2),
        _ => took * 4 + Duration::from_secs(10),
    }
}

/// The limit on the test, or `None` before any test has ended.
pub fn test(setup: &Setup, log: &Log) -> Option<Duration> {
    if let Some(seconds) = setup.timeout {
        return Some(Duration::from_secs_f64(seconds));
    }
    let slowest = |verdicts: &[Verdict]| {
        let lines = log
            .lines()
            .iter()
            .filter(|line| verdicts.contains(&line.trial.verdict));
        lines.map(|line| line.test_seconds).reduce(f64::max)
    };
    let good = slowest(&[Verdict::Good]);
    if let Some((symptom, first)) = log.symptom()
        && (symptom.phase, symptom.way) == (Phase::Test, FailureKind::Hang)
    {
        return Some(
            Duration::from_secs_f64(first.test_seconds).max(hang(good.unwrap_or_default())),
        );
    }
    // A test that failed early says little of how long a passing one takes.
    let floor = if good.is_some() { AT_LEAST } else { UNKNOWN };
    Some(floor.max(Duration::from_secs_f64(
        SLOWDOWN * slowest(&[Verdict::Good, Verdict::Bad])?,
    )))
}

/// How long a build may go with no job starting or ending, or `None` for ever. It goes by the first
/// trial, and by the seconds that it took to discover jobs.
pub fn build(setup: &Setup, log: &Log, discovering: f64) -> Option<Duration> {
    if setup.test.is_none() {
        return Some(setup.timeout.map_or(UNKNOWN, Duration::from_secs_f64));
    }
    let seen = Duration::from_secs_f64(SLOWDOWN * (log.lines().first()?.seconds + discovering));
    // A job that was discovered unoptimised may take far longer when it is optimised.
    Some(seen.max(if discovering > 0.0 {
        UNKNOWN
    } else {
        2 * AT_LEAST
    }))
}
