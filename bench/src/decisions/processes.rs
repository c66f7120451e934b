//! Replaying each job in a fresh process, so that attaching, page faults and detaching all count.
//!
//! Processes start in waves. Each loads its actions, which is not timed, and waits for the rest of
//! its wave. Then it attaches and replays, and stays attached until the whole wave has done so.

use std::{
    env,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use shmbisect_client::{
    Client,
    plan::Plan,
    region::{Place, Region},
};

use super::{
    cost::Cost,
    daemons::{Remote, Route},
    trace::{self, Job},
};

/// How a client reaches whatever decides.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Transport {
    Region,
    Unix,
    Tcp,
}

/// A stand-in for one compiler process.
#[derive(Args)]
pub struct Replay {
    transport: Transport,
    address: String,
    /// The most actions to take from the job.
    limit: usize,
    file: PathBuf,
}

impl Replay {
    pub fn run(&self) -> Result<()> {
        let mut records = trace::load(&self.file)?;
        let job = records[0].module.job;
        let mut left = self.limit;
        records.retain_mut(|record| {
            record.entries.truncate(left);
            left -= record.entries.len();
            !record.entries.is_empty()
        });

        wait_for_wave()?;
        trace::warm(&records);
        let through = |route: Route| {
            records
                .iter()
                .for_each(|record| trace::replay(record, Remote::new(&route)));
            Ok(None)
        };
        let (work, client) = Cost::of(trace::actions(&records), || match self.transport {
            Transport::Unix => through(Route::KeptOpen(UnixStream::connect(&self.address)?)),
            Transport::Tcp => through(Route::EachTime(self.address.parse()?)),
            Transport::Region => {
                let client = Client::new(&Region::open(&self.address)?, job);
                for record in &records {
                    trace::replay(record, client.open(&trace::descriptor(record))?);
                }
                Ok(Some(client))
            }
        })?;
        wait_for_wave()?;
        let (detaching, _) = Cost::of(0, || Ok(client.map(drop)))?;
        Ok(serde_json::to_writer(io::stdout(), &(work + detaching))?)
    }
}

/// Tells the parent that this process is ready, and waits to be let go.
fn wait_for_wave() -> Result<()> {
    io::stdout().write_all(b"\n")?;
    io::stdout().flush()?;
    Ok(io::stdin().read_exact(&mut [0])?)
}

/// Replays `jobs`, `at_once` at a time, and sums what they took.
pub fn replay(
    jobs: &[&Job],
    at_once: usize,
    transport: Transport,
    address: &str,
    limit: usize,
) -> Result<Cost> {
    let mut costs = Vec::new();
    for wave in jobs.chunks(at_once) {
        let start = |job: &&Job| {
            let mut command = Command::new(env::current_exe()?);
            command.args([
                "helper",
                "replay",
                &format!("{transport:?}").to_lowercase(),
                address,
                &limit.to_string(),
            ]);
            command
                .arg(&job.file)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
        };
        let mut children: Vec<Child> = wave.iter().map(start).collect::<io::Result<_>>()?;
        for _ in 0..2 {
            for pipe in children.iter_mut().flat_map(|child| &mut child.stdout) {
                pipe.read_exact(&mut [0]).context("a replay failed")?;
            }
            for pipe in children.iter_mut().flat_map(|child| &mut child.stdin) {
                pipe.write_all(b"\n")?;
            }
        }
        for child in children {
            costs.push(serde_json::from_slice(&child.wait_with_output()?.stdout)?);
        }
    }
    Ok(costs.into_iter().sum())
}

/// A region where a search would have it.
pub fn fresh_region(plan: &Plan) -> Result<(Place, Region)> {
    let place = Place::claim(&format!("benchmark {}", std::process::id()))?;
    let region = Region::create(place.path(), 1, plan)?;
    Ok((place, region))
}

/// Replays `jobs` into a fresh region, and checks that it holds them all.
pub fn replay_into_region(
    jobs: &[&Job],
    at_once: usize,
    plan: &Plan,
    limit: usize,
) -> Result<Cost> {
    let (place, region) = fresh_region(plan)?;
    let cost = replay(
        jobs,
        at_once,
        Transport::Region,
        &place.path().to_string_lossy(),
        limit,
    )?;
    ensure!(
        trace::actions(&region.records()?) == cost.actions,
        "the region lost actions"
    );
    Ok(cost)
}
