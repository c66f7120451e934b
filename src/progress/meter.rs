//! How far a long build or test has got.

use std::cell::Cell;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};

use super::{Display, failure};
use crate::model::Phase;
use crate::{files, names};

const LIVE_INTERVAL: Duration = Duration::from_secs(1);

/// With no terminal, the wait for the next line is the command's age, within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// Follows one command.
pub struct Meter {
    display: Display,
    phase: Phase,
    log: PathBuf,
    /// The folder in which each job puts a file as it starts.
    results: PathBuf,
    /// How many jobs the command should run, or 0 if that is not known.
    expected_jobs: usize,
    next_update: Cell<Duration>,
    next_line: Cell<Duration>,
}

impl Meter {
    pub fn new(
        display: &Display,
        phase: Phase,
        log: PathBuf,
        results: PathBuf,
        expected_jobs: usize,
    ) -> Self {
        Self {
            display: display.clone(),
            phase,
            log,
            results,
            expected_jobs,
            next_update: LIVE_INTERVAL.into(),
            next_line: SHORTEST_WAIT.into(),
        }
    }

    /// Shows how far the command has got at this age, if that is due.
    pub fn tick(&self, age: Duration) {
        if age < self.next_update.get() {
            return;
        }
        self.next_update.set(age + LIVE_INTERVAL);
        if self.phase == Phase::Test {
            self.display.test_has_taken(age);
        }
        let state = self.state(age);
        if !self.display.detail(&state) && age >= self.next_line.get() {
            self.next_line.set(age + age.min(LONGEST_WAIT));
            let age = HumanDuration(age);
            self.display.say(&format!("      After {age:#}, {state}"));
        }
    }

    fn state(&self, age: Duration) -> String {
        let results = files::list(&self.results).unwrap_or_default();
        let is_result = |path: &&PathBuf| path.extension().is_some_and(|it| it == "json");
        let jobs = match results.iter().filter(is_result).count() {
            0 => String::new(),
            jobs if jobs < self.expected_jobs => {
                let left = age.mul_f64((self.expected_jobs - jobs) as f64 / jobs as f64);
                format!(
                    ": job {} of about {}, {:#} to go",
                    HumanCount(jobs as u64),
                    HumanCount(self.expected_jobs as u64),
                    HumanDuration(left)
                )
            }
            jobs => format!(": {} so far", names::count(jobs as u64, "job")),
        };
        let line = (self.last_line()).map_or_default(|line| failure::quoted(&line));
        match self.phase {
            Phase::Build => format!("building{jobs}{line}"),
            Phase::Test => format!("testing{jobs}{line}"),
        }
    }

    fn last_line(&self) -> Option<String> {
        const LONGEST: u64 = 4096;
        let mut file = std::fs::File::open(&self.log).ok()?;
        let start = file.metadata().ok()?.len().saturating_sub(LONGEST);
        file.seek(SeekFrom::Start(start)).ok()?;
        let mut bytes = Vec::new();
        file.take(LONGEST).read_to_end(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let line = text.rsplit(['\n', '\r']).find(|it| !it.trim().is_empty())?;
        Some(line.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_jobs_and_gives_no_total_once_that_is_passed() {
        let folder = tempfile::tempdir().unwrap();
        let (log, results) = (folder.path().join("log"), folder.path().to_owned());
        std::fs::write(&log, "$ make\nCC a.o\r\x1b[32mCC b.o\x1b[0m\n").unwrap();
        let meter = Meter::new(&Display::default(), Phase::Build, log, results.clone(), 3);
        let minute = Duration::from_secs(60);
        assert_eq!(meter.state(minute), "building  | CC b.o");
        std::fs::write(results.join("1.json"), "").unwrap();
        assert_eq!(
            meter.state(minute),
            "building: job 1 of about 3, 2m to go  | CC b.o"
        );
        for name in ["2.json", "3.json", "4.json"] {
            std::fs::write(results.join(name), "").unwrap();
        }
        assert_eq!(meter.state(minute), "building: 4 jobs so far  | CC b.o");
    }
}
