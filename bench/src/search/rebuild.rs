//! Rebuild per step: one index over all actions of the build, and a clean build for each step.

use std::thread;

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::{
    measurement::{Answer, Measurement, Method, Work},
    planted::Planted,
    stock::{Log, first_bad},
    swap::{Build, clang::Clang},
};
use crate::shell::cores;

/// The index runs through the files in turn, so it becomes a limit for each file. That lets the
/// builds run in parallel, and charges nothing for a daemon.
pub fn search(planted: &Planted) -> Result<Measurement> {
    planted.measure(Method::Rebuild, || {
        let clang = Clang::new(planted)?;
        let units = &clang.units;
        let mut compiles = 0;
        let mut build = |limit: &dyn Fn(usize) -> Option<usize>| {
            let commands = (0..units.len()).map(|i| Clang::limited(&units[i], limit(i)));
            let printed = in_parallel(planted, commands.collect())?;
            compiles += units.len() as u64;
            clang.link().map(|()| printed)
        };

        let logs = Vec::from_iter(build(&|_| None)?.iter().map(|text| Log::new(text)));
        ensure!(planted.fails()?, "the bad build passes");
        let before = |unit: usize| logs[..unit].iter().map(Log::len).sum::<usize>();
        let index = first_bad(before(logs.len()), |index| {
            build(&|unit| Some(index.saturating_sub(before(unit))))?;
            planted.fails()
        })?;

        let unit = (1..units.len()).filter(|&u| before(u) < index).count();
        let answer = logs[unit].blame(index - before(unit), &units[unit].module, &planted.bug);
        Ok(Work::new(compiles, answer))
    })
}

/// One clean build and test to count the actions, and one for each halving.
pub fn work_out(clean: &Measurement, actions: u64) -> Measurement {
    let builds = 1 + u64::from(actions.next_power_of_two().ilog2());
    Measurement {
        method: Method::Rebuild,
        total: clean.total.times(builds as f64),
        tests: clean.tests.times(builds as f64),
        test_runs: builds,
        work: Work::new(builds * clean.work.compiles, Answer::WorkedOut),
    }
}

/// What each command prints.
fn in_parallel(planted: &Planted, commands: Vec<String>) -> Result<Vec<String>> {
    let mut printed = Vec::from_iter(commands.iter().map(|_| Ok(String::new())));
    let queue = Mutex::new(commands.iter().zip(&mut printed));
    let next = || queue.lock().next();
    thread::scope(|scope| {
        for _ in 0..cores() {
            scope.spawn(|| {
                while let Some((command, printed)) = next() {
                    *printed = planted.run(command);
                }
            });
        }
    });
    printed.into_iter().collect()
}
