//! A workload's tree with the planted pass switched on, and its timed test.

use std::{
    env,
    io::Write,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{self, Command},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use fs_err as fs;
use nix::sys::resource::{Resource, setrlimit};

use super::{
    bug::{Bug, Damage},
    home, is_cargo, is_gcc,
    measurement::{Answer, Measurement, Method, Time, Work},
    quote,
};
use crate::{
    shell::{output, sh},
    workloads::Workload,
};

/// How a shell reports SIGABRT, which the planted bug raises.
const ABORTED: i32 = 134;

/// What `timeout` exits with, and after how long. A wrong result can make a test loop.
const TIMED_OUT: i32 = 124;
const HUNG_SECONDS: u32 = 15;

pub struct Planted {
    pub workload: &'static Workload,
    pub bug: Bug,
    pub damage: Damage,
    pub tree: PathBuf,
    /// Shell commands that load the planted pass, with no change to the tree.
    pub exports: String,
    /// The workload's test, under [`TimedTest`].
    pub test: String,
    test_log: PathBuf,
}

impl Planted {
    pub fn new(workload: &'static Workload, bug: Bug, damage: Damage) -> Result<Self> {
        let load = if is_cargo(workload) {
            let flag = format!("-Zllvm-plugins={}", plugin("planted-23")?.display());
            format!("RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS={}", quote(flag)?)
        } else if is_gcc(workload.name) {
            let flag = format!("-fplugin={}", plugin("planted_gcc-12")?.display());
            format!("PLANTED_INSIDE=1 GCC_FLAGS={}", quote(flag)?)
        } else {
            let edits = format!("# +-fpass-plugin={}", plugin("planted-19")?.display());
            format!("CCC_OVERRIDE_OPTIONS={}", quote(edits)?)
        };
        let exports = format!(
            "export {load} PLANTED_DAMAGE={} PLANTED_MODULES={} PLANTED_FUNCTIONS={}",
            damage.word(),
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
            damage,
            tree: workload.tree()?,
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

    /// Runs the test, and gives its exit status.
    fn status(&self) -> Result<i32> {
        let test = format!("timeout {HUNG_SECONDS} {}", self.test);
        let status = sh(&self.tree, &test).output()?.status;
        status.code().context("the test was killed")
    }

    pub fn fails(&self) -> Result<bool> {
        Ok(self.status()? != 0)
    }

    /// Whether the test of the failing tree fails each time, in the way that the damage stands for.
    pub fn shows(&self) -> Result<bool> {
        self.failing_tree()?;
        let first = self.status()?;
        let is_wanted = match self.damage {
            Damage::Signal => first == ABORTED,
            _ => (1..TIMED_OUT).contains(&first),
        };
        Ok(is_wanted && self.status()? == first && self.status()? == first)
    }

    /// Times `work`, from the tree that `method` starts with.
    pub fn measure(
        &self,
        method: Method,
        work: impl FnOnce() -> Result<Work>,
    ) -> Result<Measurement> {
        match method {
            Method::Quick | Method::Full | Method::Swap => self.failing_tree()?,
            _ => drop(self.workload.clean_tree()?),
        }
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

    /// The planted pass, loaded and with nothing to damage.
    pub fn healthy(workload: &'static Workload) -> Result<Self> {
        let (modules, function) = Default::default();
        Self::new(workload, Bug { modules, function }, Damage::Signal)
    }

    /// Times a clean build of `jobs` compiles and one test. Failing trees are made from its copy.
    pub fn clean_build(&self, jobs: u64) -> Result<Measurement> {
        let measurement = self.measure(Method::Clean, || {
            self.run(&self.workload.build())?;
            ensure!(!self.fails()?, "{} fails with no bug", self.workload.test);
            Ok(Work::new(jobs, Answer::None))
        })?;
        self.run(r#"rm -rf "$PWD".failing*"#)?;
        copy_tree(&self.tree, &self.tree.with_extension("healthy"))?;
        Ok(measurement)
    }

    /// Leaves the tree as a whole build with the bug would: only the bug's file can differ from the
    /// healthy build's. The last such tree is kept, since each method starts from it.
    pub fn failing_tree(&self) -> Result<()> {
        let [failing, key] = ["failing", "failing-bug"].map(|it| self.tree.with_extension(it));
        if fs::read_to_string(&key).is_ok_and(|bug| bug == self.exports) {
            return copy_tree(&failing, &self.tree);
        }
        copy_tree(&self.tree.with_extension("healthy"), &self.tree)?;
        let outdate = match self.bug.modules.strip_suffix(".*") {
            Some(name) => format!(
                "find target -type f \\( -name 'lib{name}-*.rlib' -o -name {name} \\) -delete"
            ),
            None => {
                let source = quote(format!("*/{}", self.bug.modules.trim_prefix("/")))?;
                format!(r#"find "$PWD" -path {source} -exec touch {{}} +"#)
            }
        };
        self.run(&format!("{outdate}; {}", self.workload.build()))?;
        copy_tree(&self.tree, &failing)?;
        Ok(fs::write(key, &self.exports)?)
    }
}

/// Copies with the times, and waits for the disk so that the writing is not charged to a method.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let script = r#"rm -rf "$1"; cp -a "$0" "$1"; sync -f "$1""#;
    output(sh("/".as_ref(), script).arg(from).arg(to)).map(drop)
}

fn plugin(name: &str) -> Result<PathBuf> {
    let plugin = home().join(format!("{name}.so"));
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
