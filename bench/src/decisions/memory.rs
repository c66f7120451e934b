//! The size of a region, and whether a decision costs more in a large one.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use shmbisect_client::{Client, JobId, Record, plan::Plan, region::Region};

use super::{cost::Cost, processes::fresh_region, trace};

/// The mean size of a module: 100 million actions in 10,000.
const MEAN: usize = 10_000;

/// 100 whole, real modules with a million actions or just over.
pub fn million<'a>(records: &[&'a Record]) -> Result<Vec<&'a Record>> {
    let sized = |sizes: std::ops::Range<usize>| {
        records
            .iter()
            .filter(move |r| sizes.contains(&r.entries.len()))
            .cycle()
    };
    let (mut small, mut large) = (sized(MEAN / 2..MEAN), sized(MEAN..MEAN * 3));
    let mut chosen: Vec<&Record> = Vec::new();
    for count in 1..=100 {
        let behind = trace::actions(chosen.iter().copied()) + MEAN / 2 < count * MEAN;
        let next = if behind { large.next() } else { small.next() };
        chosen.push(next.context("the workloads have no modules of a middling size")?);
    }
    Ok(chosen)
}

/// Fills a region with `copies` of `records`, attaching afresh for each module. Gives the cost,
/// and the bytes that the file system has allotted.
pub fn fill(records: &[&Record], copies: usize) -> Result<(Cost, u64)> {
    let (place, _region) = fresh_region(&Plan::default())?;
    let mut cost = Cost::default();
    for (job, &record) in (0..).zip(records.iter().cycle().take(copies * records.len())) {
        trace::warm(std::slice::from_ref(record));
        let (module, ()) = Cost::of(record.entries.len(), || {
            let client = Client::new(&Region::open(place.path())?, JobId(job));
            trace::replay(record, client.open(&trace::descriptor(record))?);
            Ok(())
        })?;
        cost = cost + module;
    }
    Ok((cost, place.path().metadata()?.blocks() * 512))
}
