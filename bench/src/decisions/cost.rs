//! Measuring time.

use std::{iter::Sum, ops::Add, time::Instant};

use anyhow::Result;
use nix::time::ClockId;
use serde::{Deserialize, Serialize};

/// The time that some actions took, in nanoseconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    pub actions: usize,
    pub wall: f64,
    /// In user and kernel mode, in all threads of the process.
    pub cpu: f64,
}

impl Cost {
    pub fn of<T>(actions: usize, work: impl FnOnce() -> Result<T>) -> Result<(Self, T)> {
        let cpu = cpu_time()?;
        let wall = Instant::now();
        let result = work()?;
        let wall = wall.elapsed().as_nanos() as f64;
        Ok((
            Self {
                actions,
                wall,
                cpu: cpu_time()? - cpu,
            },
            result,
        ))
    }

    pub fn wall_each(self) -> f64 {
        self.wall / self.actions as f64
    }

    pub fn cpu_each(self) -> f64 {
        self.cpu / self.actions as f64
    }
}

fn cpu_time() -> Result<f64> {
    let now = ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?;
    Ok(std::time::Duration::from(now).as_nanos() as f64)
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            actions: self.actions + other.actions,
            wall: self.wall + other.wall,
            cpu: self.cpu + other.cpu,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// The median of each of some measurements. They take turns, so a noisy moment hits them alike.
pub fn medians<T, const N: usize>(
    rounds: usize,
    cases: [T; N],
    mut measure: impl FnMut(&T) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (case, samples) in cases.iter().zip(&mut samples) {
            samples.push(measure(case)?);
        }
    }
    Ok(samples.map(|mut samples| *samples.select_nth_unstable_by(rounds / 2, f64::total_cmp).1))
}
