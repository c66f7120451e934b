//! The benchmarks. `./dev bench NAME` builds and runs one.

mod decisions;
mod packages;
mod results;
mod search;
mod shell;
mod workloads;

use clap::Parser;

/// Progress goes to stderr, and the result to stdout.
#[derive(Parser)]
enum Benchmark {
    /// What a decision costs, against daemons and in-process maps.
    Decisions(decisions::Options),
    /// The time to find a planted bug, against the object swap and a rebuild per step.
    Search(search::Options),
    /// Whether a search with default options is right on real projects, and what it takes.
    Packages(packages::Options),
    /// Runs and times a test for `search`.
    #[command(hide = true)]
    TimedTest(search::TimedTest),
    /// A part of `decisions` that needs a process of its own.
    #[command(subcommand, hide = true)]
    Helper(decisions::Helper),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Decisions(options) => decisions::run(&options),
        Benchmark::Search(options) => search::run(&options),
        Benchmark::Packages(options) => packages::run(&options),
        Benchmark::TimedTest(test) => test.run(),
        Benchmark::Helper(helper) => helper.run(),
    }
}
