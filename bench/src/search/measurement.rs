//! What one method took to find one bug.

use std::{fmt, ops::Add, time::Instant};

use anyhow::Result;
use clap::ValueEnum;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// One clean build and one test.
    Clean,
    /// One clean build, attached.
    Attached,
    /// `shmbisect run --quick`.
    Quick,
    /// `shmbisect run`.
    Full,
    /// The object swap.
    Swap,
    /// A clean build for each step.
    Rebuild,
    /// shmbisect's own share, on thousands of jobs.
    OwnTime,
}

impl Method {
    pub fn title(self) -> &'static str {
        match self {
            Self::Clean => "one clean build",
            Self::Attached => "one attached build",
            Self::Quick => "shmbisect run --quick",
            Self::Full => "shmbisect run",
            Self::Swap => "object swap",
            Self::Rebuild => "rebuild per step",
            Self::OwnTime => "own time",
        }
    }
}

/// Seconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Time {
    pub wall: f64,
    /// In user and kernel mode, of child processes and all that they waited for.
    pub cpu: f64,
}

impl Time {
    pub fn of<T>(work: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let (cpu, started) = (children_cpu()?, Instant::now());
        let result = work()?;
        let time = Self {
            wall: started.elapsed().as_secs_f64(),
            cpu: children_cpu()? - cpu,
        };
        Ok((time, result))
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            wall: self.wall * factor,
            cpu: self.cpu * factor,
        }
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            wall: self.wall + other.wall,
            cpu: self.cpu + other.cpu,
        }
    }
}

fn children_cpu() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Right,
    Wrong(String),
    /// A clean build gives none.
    None,
    /// The method did not run, and its figures are estimates.
    WorkedOut,
}

/// What a method says of its own work.
#[derive(Clone, Serialize)]
pub struct Work {
    pub compiles: u64,
    pub answer: Answer,
    /// When the answer was printed, if that was before the end.
    pub answered_after: Option<f64>,
    /// The wall time of one ordinary compile of the culprit's file, for the default run on C or C++.
    pub real_compile: Option<f64>,
}

impl Work {
    pub fn new(compiles: u64, answer: Answer) -> Self {
        Self {
            compiles,
            answer,
            answered_after: None,
            real_compile: None,
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Measurement {
    pub method: Method,
    /// Tests included.
    pub total: Time,
    pub tests: Time,
    pub test_runs: u64,
    #[serde(flatten)]
    pub work: Work,
}

impl Measurement {
    /// The first column is the caller's.
    pub const HEADING: &str = "\
        | Bug | Method | Wall s | Answer at s | CPU s | Tests' wall s | Tests' CPU s | Compiles | Test runs | Answer |\n\
        | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | --- |";

    pub fn cpu_without_tests(&self) -> f64 {
        self.total.cpu - self.tests.cpu
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            total, tests, work, ..
        } = self;
        let answered = (work.answered_after).map_or_default(|s| format!("{s:.1}"));
        let answer = match &work.answer {
            Answer::Right => "right",
            Answer::Wrong(answer) => &format!("WRONG: {answer}"),
            Answer::None => "",
            Answer::WorkedOut => "worked out, not run",
        };
        write!(
            f,
            "| {} | {:.1} | {answered} | {:.1} | {:.1} | {:.1} | {} | {} | {answer} |",
            self.method.title(),
            total.wall,
            total.cpu,
            tests.wall,
            tests.cpu,
            work.compiles,
            self.test_runs,
        )
    }
}
