//! Single calls with everything in cache, under criterion.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;
use criterion::Criterion;
use shmbisect_client::{Client, Descriptor, JobId, Kind, Module, plan::Plan};

use super::processes::fresh_region;
use crate::shell::folder;

const FUNCTION: &str = "_ZN7leveldb6DBImpl16DoCompactionWorkEPNS0_15CompactionStateE";

pub fn run() -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(800))
        .nresamples(5000)
        .output_directory(&folder().join("criterion"));
    let by_handle = |module: &Module, calls| {
        let (pass, unit) = (
            module.pass(Kind::Ir, "instcombine", ""),
            module.unit(FUNCTION, Some(FUNCTION)),
        );
        for _ in 0..calls {
            module.finish(module.ask(black_box(pass), black_box(unit)), true);
        }
    };
    let by_name = |module: &Module, calls| {
        (0..calls).for_each(|_| by_handle(module, 1));
    };
    let on = Plan::default();
    measure(&mut criterion, "decision by handle", &on, by_handle);
    measure(&mut criterion, "decision by name", &on, by_name);
    measure(
        &mut criterion,
        "decision under a rule",
        &super::plan_with_a_rule()?,
        by_handle,
    );
    Ok(())
}

/// Each sample gets a fresh region, which bounds the memory that the log takes.
fn measure(criterion: &mut Criterion, name: &str, plan: &Plan, repeat: impl Fn(&Module, u64)) {
    criterion.bench_function(name, |bencher| {
        bencher.iter_custom(|calls| {
            let (_place, region) = fresh_region(plan).expect("a region can be made");
            let module = Client::new(&region, JobId(0))
                .open(&Descriptor::default())
                .expect("it has room");
            let start = Instant::now();
            repeat(&module, calls);
            start.elapsed()
        });
    });
}
