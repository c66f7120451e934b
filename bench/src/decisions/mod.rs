//! What a decision costs. `docs/internals/performance.md` describes the method.

mod chart;
mod cost;
mod daemons;
mod instructions;
mod ledger;
mod memory;
mod micro;
mod processes;
mod threads;
mod trace;

use std::{env, io, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use fs_err as fs;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use shmbisect_client::{
    Record,
    plan::{Decision, Plan, Rule},
};

use crate::{
    results::{
        Results,
        Target::{AtLeast, AtMost},
    },
    shell::{cores, folder},
    workloads,
};
use cost::{Cost, medians};
use processes::{Transport, replay_into_region};

use trace::Job;

/// No limit on the actions to take from a job.
const WHOLE: usize = usize::MAX;

#[derive(Args)]
pub struct Options {
    /// Print JSON, in which `ratios` holds each baseline's cost over ours.
    #[arg(long)]
    json: bool,
    /// Run only these parts.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// Where to write the scaling curve.
    #[arg(long, default_value_os_t = folder().join("scaling.svg"))]
    chart: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Calls,
    Daemons,
    Scaling,
    Threads,
    Memory,
    Instructions,
}

#[derive(Subcommand)]
pub enum Helper {
    Save { recordings: PathBuf },
    Replay(processes::Replay),
    Criterion,
}

impl Helper {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Save { recordings } => trace::save(recordings),
            Self::Replay(replay) => replay.run(),
            Self::Criterion => micro::run(),
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let jobs: Vec<_> = workloads::ALL
        .into_iter()
        // It would double the time that recording takes, and its files are like libgit2's.
        .filter(|workload| workload.name != workloads::OPENSSL.name)
        .map(trace::jobs)
        .collect::<Result<_>>()?;
    let jobs: Vec<&Job> = jobs.iter().flatten().collect();
    let records: Vec<&Record> = jobs.iter().flat_map(|job| &job.records).collect();

    let mut results = Results::default();
    results.note("Machine", cores() as f64, "cores");
    let pool = format!("Pool of {} jobs and {} modules", jobs.len(), records.len());
    results.note(
        pool,
        trace::actions(records.iter().copied()) as f64,
        "actions",
    );
    let parts = if options.only.is_empty() {
        Part::value_variants()
    } else {
        &options.only
    };
    for part in parts {
        match part {
            Part::Calls => calls()?,
            Part::Daemons => daemons(&jobs, &mut results)?,
            Part::Scaling => fs::write(&options.chart, scaling(&jobs, &mut results)?)?,
            Part::Threads => threads(&records, &mut results)?,
            Part::Memory => memory(&records, &mut results)?,
            Part::Instructions => {
                let extra = 100.0 * (instructions::ratio()? - 1.0);
                results.check(
                    "Instructions added to a build of Lua, with the saving of bitcode that the target leaves out",
                    extra,
                    "%",
                    AtMost(3.0),
                );
            }
        }
    }
    if options.json {
        println!("{}", serde_json::to_string(&results)?);
    } else {
        print!("{results}");
    }
    Ok(())
}

/// A plan under which actions must be matched against rules, as in the module under search.
fn plan_with_a_rule() -> Result<Plan> {
    let rule = Rule::parse(Decision::Skip, "pass=instcombine instance=2")?;
    Ok(Plan {
        rules: vec![rule],
        ..Plan::default()
    })
}

/// criterion prints to stdout, which is kept for the result.
fn calls() -> Result<()> {
    let status = Command::new(env::current_exe()?)
        .args(["helper", "criterion"])
        .stdout(io::stderr())
        .status()?;
    ensure!(status.success(), "criterion failed");
    Ok(())
}

fn daemons(jobs: &[&Job], results: &mut Results) -> Result<()> {
    let sockets = tempfile::tempdir()?;
    let unix = sockets.path().join("daemon");
    daemons::start_unix(&unix)?;
    let tcp = daemons::start_tcp()?;

    // A daemon's cost is its round trip, so the start of each job is sample enough.
    let on = Plan::default();
    let with_rule = plan_with_a_rule()?;
    let cases = [
        (Transport::Region, &on),
        (Transport::Region, &with_rule),
        (Transport::Unix, &on),
        (Transport::Tcp, &on),
    ];
    let [ours, by_rule, unix, tcp] = medians(5, cases, |&(transport, plan)| {
        let cost = match transport {
            Transport::Region => replay_into_region(jobs, 1, plan, WHOLE),
            Transport::Unix => processes::replay(jobs, 1, transport, &unix.to_string_lossy(), 500),
            Transport::Tcp => processes::replay(jobs, 1, transport, &tcp.to_string(), 20),
        };
        cost.map(Cost::wall_each)
    })?;
    results.note("A recorded decision, pooled", ours, "ns");
    results.note("The same, under a plan with a rule", by_rule, "ns");
    results.check(
        "That, over one with no rule",
        by_rule / ours,
        "×",
        AtMost(1.5),
    );
    results.ratio(
        "unix_socket",
        "Daemon on a Unix socket",
        [unix, ours],
        // On one core the daemon needs no waking, which is its best case.
        Some(AtLeast(if cores() == 1 { 250.0 } else { 200.0 })),
    );
    results.ratio(
        "tcp_per_query",
        "Daemon with a TCP connection per query",
        [tcp, ours],
        None,
    );

    let median = |jobs: &[&Job], plan: &Plan, limit| {
        medians(3, [()], |()| {
            replay_into_region(jobs, 1, plan, limit).map(Cost::wall_each)
        })
    };
    for workload in jobs.chunk_by(|a, b| a.workload == b.workload) {
        results.note(
            format!("A recorded decision, {} alone", workload[0].workload),
            median(workload, &on, WHOLE)?[0],
            "ns",
        );
    }
    results.note(
        "A whole process with 100 actions",
        median(jobs, &on, 100)?[0] * 100.0 / 1000.0,
        "µs",
    );
    Ok(())
}

/// Replays the same 512 jobs with more and more at once. Returns the curve.
fn scaling(jobs: &[&Job], results: &mut Results) -> Result<String> {
    const TARGET: f64 = 1.25;
    // Each child takes two descriptors, and the usual soft limit is 1,024.
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;

    let counts = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];
    let jobs: Vec<_> = jobs.iter().copied().cycle().take(512).collect();
    let costs = medians(3, counts, |&at_once| {
        replay_into_region(&jobs, at_once, &Plan::default(), WHOLE).map(Cost::cpu_each)
    })?;
    let [one, .., most] = costs;
    results.note("CPU per decision, one process", one, "ns");
    results.check(
        "CPU per decision, 512 processes over one",
        most / one,
        "×",
        AtMost(TARGET),
    );
    Ok(chart::scaling(
        &Vec::from_iter(counts.into_iter().zip(costs)),
        TARGET,
        cores(),
    )?)
}

fn threads(records: &[&Record], results: &mut Results) -> Result<()> {
    let cases = [
        threads::region,
        threads::shared::<threads::Locked>,
        threads::shared::<threads::Concurrent>,
        threads::unshared,
    ];
    let [ours, locked, concurrent, unshared] =
        medians(5, cases, |case| case(records).map(Cost::wall_each))?;
    results.note(
        format!("Wall time per decision, {} threads", threads::count()),
        ours,
        "ns",
    );
    results.ratio(
        "parking_lot_map",
        "Map under a parking_lot mutex",
        [locked, ours],
        Some(AtLeast(2.0)),
    );
    results.ratio("dashmap", "DashMap", [concurrent, ours], Some(AtLeast(2.0)));
    results.note(
        "A private map for each module, which nobody else can read",
        unshared,
        "ns",
    );
    Ok(())
}

fn memory(records: &[&Record], results: &mut Results) -> Result<()> {
    let million = memory::million(records)?;
    let mut size = (0, 0);
    let [small, large] = medians(3, [1, 100], |&copies| {
        let (cost, bytes) = memory::fill(&million, copies)?;
        size = (bytes, cost.actions);
        Ok(cost.cpu_each())
    })?;
    let (bytes, actions) = size;
    let what = format!(
        "Memory per action, with {} million in 10,000 modules",
        actions / 1_000_000
    );
    results.check(what, bytes as f64 / actions as f64, "bytes", AtMost(40.0));
    results.note(
        "CPU per decision, with 1 million in 100 modules",
        small,
        "ns",
    );
    results.check(
        "CPU per decision, the large region over the small",
        large / small,
        "×",
        AtMost(1.5),
    );
    Ok(())
}
