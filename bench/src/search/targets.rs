//! The targets, checked against whatever was measured.

use super::{
    Case,
    bug::Damage,
    is_gcc,
    measurement::{
        Answer, Measurement,
        Method::{self, Attached, Clean, Full, Quick, Rebuild, Swap},
    },
    own_time::OwnTime,
};
use crate::{
    results::{
        Results,
        Target::{AtLeast, AtMost},
    },
    workloads::{LEVELDB, LIBGIT2, OPENSSL, SQLITE},
};

pub fn check(all: &[Case], own_time: &[OwnTime]) -> Results {
    let mut results = Results::default();
    // GCC's workloads come last, and have targets of their own.
    let (cases, gcc) = all.split_at(all.partition_point(|case| !is_gcc(case.workload)));
    if let Some(ratio) = mean(wall_ratios(gcc, Swap)) {
        results.ratios.insert("gcc_object_swap", ratio);
        let what = "GCC: object swap and `-fdisable` over `--quick`, geometric mean";
        results.check(what, ratio, "×", AtLeast(2.0));
    }
    for cases in gcc.chunk_by(|a, b| a.workload == b.workload) {
        if let Some(percent) = attaching_adds(cases) {
            let what = format!("CPU time that attaching adds to {}", cases[0].workload);
            results.check(&what, percent, "%", AtMost(5.0));
        }
    }
    if let Some(ratio) = mean(wall_ratios(cases, Swap)) {
        results.ratios.insert("object_swap", ratio);
    }
    if let Some(ratio) = mean(wall_ratios(cases, Rebuild)) {
        results.ratios.insert("rebuild_per_step", ratio);
    }
    let mut check = |what: &str, value: Option<f64>, unit, target| {
        if let Some(value) = value {
            results.check(what, value, unit, target);
        }
    };

    let swap = wall_ratios(cases, Swap);
    let least = swap.iter().copied().reduce(f64::min);
    let what = "Object swap over `--quick`";
    check(
        &format!("{what}, geometric mean"),
        mean(swap),
        "×",
        AtLeast(3.0),
    );
    check(&format!("{what}, worst workload"), least, "×", AtLeast(1.5));
    let what = "Rebuild per step over `--quick`, geometric mean (run on Lua, else worked out)";
    check(what, mean(wall_ratios(cases, Rebuild)), "×", AtLeast(10.0));

    for (workload, bound) in [(LIBGIT2, 1.0), (LEVELDB, 1.0), (SQLITE, 1.5)] {
        let builds = against(cases, Clean)
            .filter(|(case, ..)| case.workload == workload.name)
            .map(|(_, quick, clean)| quick.cpu_without_tests() / clean.cpu_without_tests());
        let what = format!("`--quick` on {}, in CPU time without tests", workload.name);
        check(&what, mean(builds), "clean builds", AtMost(bound));
    }

    let openssl = against(cases, Clean).filter(|(case, ..)| case.workload == OPENSSL.name);
    let answered = openssl.filter_map(|(_, quick, clean)| {
        Some(quick.work.answered_after? / (clean.total.wall - clean.tests.wall))
    });
    let what = "The culprit in OpenSSL, in wall time";
    check(what, mean(answered), "clean builds", AtMost(0.333));

    let what = "CPU time that attaching adds to a build of libgit2";
    check(what, attaching_adds(cases), "%", AtMost(5.0));

    for (damage, bugs, bound) in [
        (Damage::Result, "wrong results", 1.0),
        (Damage::Signal, "crashes", 0.667),
    ] {
        let runs = against(cases, Swap)
            .filter(|(case, ..)| case.damage == damage)
            .map(|(_, us, swap)| us.test_runs as f64 / swap.test_runs as f64);
        let what = format!("Test runs over the object swap's, for {bugs}, geometric mean");
        check(&what, mean(runs), "×", AtMost(bound));
    }
    let over_allowance = |cases| {
        mean(against(cases, Full).map(|(_, quick, full)| {
            full.total.wall
                / (2.0 * quick.total.wall + 3.0 * full.work.real_compile.unwrap_or_default())
        }))
    };
    let workloads = cases.chunk_by(|a, b| a.workload == b.workload);
    let what = "The default run over twice `--quick` and three real compiles, worst workload";
    check(
        what,
        workloads.filter_map(over_allowance).reduce(f64::max),
        "×",
        AtMost(1.0),
    );

    // The stand-in compiler does no work, so libgit2 says what a job of a real run costs.
    let share = |own: &OwnTime, method| {
        let libgit2 = against(cases, Clean).filter(|(case, ..)| case.workload == LIBGIT2.name);
        mean(libgit2.filter_map(|(case, _, clean)| {
            let job = case.of(method)?.cpu_without_tests() / clean.work.compiles as f64;
            Some(100.0 * own.per_job() / job)
        }))
    };
    for own in own_time {
        let what = format!(
            "Own time on {} jobs, as a share of the run (worked out)",
            own.jobs
        );
        check(&what, share(own, Quick), "%", AtMost(5.0));
    }
    if let [few, .., many] = own_time {
        let what = format!("Own time per job, {} jobs over {}", many.jobs, few.jobs);
        check(
            &what,
            Some(many.per_job() / few.per_job()),
            "×",
            AtMost(1.25),
        );
    }

    for own in own_time {
        let what = format!("Own CPU time per job, on {} jobs", own.jobs);
        results.note(what, 1000.0 * own.per_job(), "ms");
        if let Some(share) = share(own, Clean) {
            results.note("The same, as a share of one clean build", share, "%");
        }
    }
    for (whose, methods) in [
        ("shmbisect", [Quick, Full]),
        ("the baselines", [Swap, Rebuild]),
    ] {
        if all
            .iter()
            .any(|case| methods.iter().any(|&m| case.of(m).is_some()))
        {
            let what = format!("Wrong answers from {whose}");
            results.note(what, wrong(all, &methods) as f64, "answers");
        }
    }
    results
}

/// In per cent of a clean build's CPU time.
fn attaching_adds(cases: &[Case]) -> Option<f64> {
    let ratio =
        |case: &Case| Some(case.of(Attached)?.total.cpu / case.of(Clean)?.cpu_without_tests());
    cases.iter().find_map(ratio).map(|it| 100.0 * (it - 1.0))
}

pub fn wrong(cases: &[Case], methods: &[Method]) -> usize {
    (cases.iter().flat_map(|case| &case.measurements))
        .filter(|m| methods.contains(&m.method) && matches!(m.work.answer, Answer::Wrong(_)))
        .count()
}

/// Each case in which both `--quick` and `method` ran, with their results in that order.
fn against(
    cases: &[Case],
    method: Method,
) -> impl Iterator<Item = (&Case, &Measurement, &Measurement)> {
    (cases.iter()).filter_map(move |case| Some((case, case.of(Quick)?, case.of(method)?)))
}

/// For each workload, a method's wall time over that of `--quick`.
fn wall_ratios(cases: &[Case], method: Method) -> Vec<f64> {
    let ratio = |cases| {
        mean(against(cases, method).map(|(_, quick, other)| other.total.wall / quick.total.wall))
    };
    let workloads = cases.chunk_by(|a, b| a.workload == b.workload);
    workloads.filter_map(ratio).collect()
}

/// The geometric mean.
fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let logs: Vec<_> = values.into_iter().map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}
