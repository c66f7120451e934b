//! The benchmarks. `./dev bench NAME` builds and runs one.

mod decisions;
mod results;
mod shell;
mod workloads;

use clap::Parser;

/// Progress goes to stderr, and the result to stdout.
#[derive(Parser)]
enum Benchmark {
    /// What a decision costs, against daemons and in-process maps.
    Decisions(decisions::Options),
    /// A part of `decisions` that needs a process of its own.
    #[command(subcommand, hide = true)]
    Helper(decisions::Helper),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Decisions(options) => decisions::run(&options),
        Benchmark::Helper(helper) => helper.run(),
    }
}
