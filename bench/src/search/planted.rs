//! A workload's tree with the planted pass switched on, and its timed test.

use std::{
    env,
    io::Write,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{self, Command},
};

use anyhow::{Result, ensure};
use clap::Args;
use fs_err as fs;
use nix::sys::resource::{Resource, setrlimit};

use super::{
    bug::Bug,
    home, is_cargo,
    measurement::{Answer, Measurement, Method, Time, Work},
    quote,
};
use crate::{
    shell::{output, sh},
    workloads::Workload,
};

/// How a shell reports SIGABRT, which the planted bug raises.
const ABORTED: i32 = 134;

pub struct Planted {
    pub workload: &'static Workload,
    pub bug: Bug,
    pub tree: PathBuf,
    /// Shell commands that load the planted pass, with no change to the tree.
    pub exports: String,
    /// The workload's test, under [`TimedTest`].
    pub test: String,
    test_log: PathBuf,
}

impl Planted {
    /// `tests/planted/planted.cpp` lists the kinds of damage.
    pub fn new(workload: &'static Workload, bug: Bug, damage: &str) -> Result<Self> {
        let load = if is_cargo(workload) {
            let flag = format!("-Zllvm-plugins={}", plugin(23)?.display());
            format!("RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS={}", quote(flag)?)
        } else {
            let edits = format!("# +-fpass-plugin={}", plugin(19)?.display());
            format!("CCC_OVERRIDE_OPTIONS={}", quote(edits)?)
        };
        let exports = format!(
            "export {load} PLANTED_DAMAGE={damage} PLANTED_MODULES={} PLANTED_FUNCTIONS={}",
            quote(&bug.modules)?,
            quote(&bug.function)?
        );
        let test_log = home().join(format!("{}.tests", workload.name));
        let test = format!(
            "{} timed-test {} {}",
            quote(env::current_exe()?)?,
            quote(&test_log)?,
            quote(workload.test)?
        );
        Ok(Self {
            workload,
            bug,
            tree: workload.clean_tree()?,
            exports,
            test,
            test_log,
        })
    }

    /// A shell in the tree, whose compilers have the bug.
    pub fn sh(&self, script: &str) -> Command {
        sh(&self.tree, &format!("{}\n{script}", self.exports))
    }

    pub fn run(&self, script: &str) -> Result<String> {
        output(&mut self.sh(script))
    }

    /// Runs the test. A failure that is not the planted one is an error.
    pub fn fails(&self) -> Result<bool> {
        let ran = sh(&self.tree, &self.test).output()?;
        ensure!(
            matches!(ran.status.code(), Some(0 | ABORTED)),
            "{} failed without the planted bug ({}):\n{}",
            self.workload.test,
            ran.status,
            String::from_utf8_lossy(&ran.stderr)
        );
        Ok(!ran.status.success())
    }

    /// Times `work`, from a clean tree.
    pub fn measure(
        &self,
        method: Method,
        work: impl FnOnce() -> Result<Work>,
    ) -> Result<Measurement> {
        self.workload.clean_tree()?;
        fs::write(&self.test_log, "")?;
        let (total, work) = Time::of(work)?;
        let log = fs::read_to_string(&self.test_log)?;
        let tests: Vec<Time> = (log.lines().map(serde_json::from_str)).collect::<Result<_, _>>()?;
        Ok(Measurement {
            method,
            total,
            test_runs: tests.len() as u64,
            tests: tests.into_iter().fold(Time::default(), |a, b| a + b),
            work,
        })
    }

    /// Times a clean build of `jobs` compiles and one test. `None` if the test passes.
    pub fn failing_build(&self, jobs: u64) -> Result<Option<Measurement>> {
        let mut fails = false;
        let measurement = self.measure(Method::Clean, || {
            self.run(&self.workload.build())?;
            fails = self.fails()?;
            Ok(Work::new(jobs, Answer::None))
        })?;
        Ok(fails.then_some(measurement))
    }
}

fn plugin(llvm: u32) -> Result<PathBuf> {
    let plugin = home().join(format!("planted-{llvm}.so"));
    let makefile = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests/planted/Makefile");
    output(Command::new("make").arg("-f").args([&makefile, &plugin]))?;
    Ok(plugin)
}

/// Runs a test and logs its time, so that all methods' tests are counted in the same way.
#[derive(Args)]
pub struct TimedTest {
    log: PathBuf,
    test: String,
}

impl TimedTest {
    pub fn run(&self) -> Result<()> {
        // A test that aborts would leave a core dump and its scratch files behind.
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
        let scratch = tempfile::tempdir()?;
        let mut test = sh(".".as_ref(), &self.test);
        test.envs(["TMPDIR", "TEST_TMPDIR"].map(|name| (name, scratch.path())));
        let (time, status) = Time::of(|| Ok(test.status()?))?;
        drop(scratch);

        let mut log = (fs::OpenOptions::new().create(true).append(true)).open(&self.log)?;
        writeln!(log, "{}", serde_json::to_string(&time)?)?;
        process::exit((status.code()).unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
    }
}
