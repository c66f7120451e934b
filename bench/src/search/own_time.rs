//! shmbisect's own time in a search of thousands of jobs, whose compiler is `stand-in-clang`.

use std::{fmt, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use nix::{
    sys::wait::{Id, WaitPidFlag, waitid},
    unistd::Pid,
};
use serde::Serialize;
use shmbisect_client::llvm::PLUGIN_FILE;

use super::{
    bug::Bug,
    home,
    measurement::{Answer, Time},
    ours,
};
use crate::shell::{cores, output, sh, shmbisect};

/// Each job includes this many headers of this size, which the launcher reads and hashes.
const HEADERS: usize = 100;
const HEADER_BYTES: usize = 8192;

/// The unit of times in `/proc`, which Linux's ABI fixes.
const TICKS_PER_SECOND: f64 = 100.0;

const RULES: &str = "\
rule cc
  command = exec ../bin/clang -c $in -o $out
rule link
  command = rm -f $out && llvm-ar-19 qcS $out @$out.rsp
  rspfile = $out.rsp
  rspfile_content = $in
";

#[derive(Serialize)]
pub struct OwnTime {
    pub jobs: u32,
    /// How often a compiler was started.
    starts: u64,
    total: Time,
    /// CPU seconds: the total, less what those starts cost without shmbisect.
    pub own: f64,
    /// The coordinator's part of that. The rest is mostly the launchers'.
    pub coordinator: f64,
}

impl OwnTime {
    pub fn per_job(&self) -> f64 {
        self.own / f64::from(self.jobs)
    }
}

impl fmt::Display for OwnTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} jobs, {} compiler starts: {:.1} s wall, {:.1} s CPU, of which our own {:.1} s, \
             of which the coordinator's {:.1} s",
            self.jobs, self.starts, self.total.wall, self.total.cpu, self.own, self.coordinator
        )
    }
}

/// The tree and the output folder stay, for profiling by hand.
pub fn measure(jobs: u32) -> Result<OwnTime> {
    let root = home().join(format!("jobs-{jobs}"));
    if root.exists() {
        fs::remove_dir_all(&root)?;
    }
    install(&root)?;
    let (tree, log) = (root.join("tree"), root.join("starts"));
    let bug = write_tree(&tree, jobs)?;
    let build = format!("ninja -j{}", cores());

    fs::write(&log, "")?;
    let (plain, _) = Time::of(|| output(sh(&tree, &build).env("STAND_IN_LOG", &log)))?;
    output(&mut sh(&tree, "ninja -t clean"))?;
    fs::write(&log, "")?;

    let mut command = Command::new(root.join("bin/shmbisect"));
    command.current_dir(&tree).env("STAND_IN_LOG", &log);
    command.args(["run", "--quick", "--build", &build]);
    command.args(["--test", "! grep -q planted all.a"]);
    let mut coordinator = 0.0;
    let (total, work) = Time::of(|| {
        ours::follow(
            command,
            &root.join("out"),
            (&bug, ours::Control::Plugin),
            |pid| cpu_at_exit(pid).map(|cpu| coordinator = cpu),
        )
    })?;
    ensure!(work.answer == Answer::Right, "{:?}", work.answer);

    let starts = fs::metadata(&log)?.len();
    Ok(OwnTime {
        jobs,
        starts,
        total,
        own: total.cpu - plain.cpu * starts as f64 / f64::from(jobs),
        coordinator,
    })
}

/// Lays shmbisect out as a release archive does, but with an empty LLVM plugin: the stand-in has
/// no LLVM, and calls the client itself.
fn install(root: &Path) -> Result<()> {
    let (bin, lib) = (root.join("bin"), root.join("lib/shmbisect/llvm-19"));
    fs::create_dir_all(&bin)?;
    fs::create_dir_all(&lib)?;
    let shmbisect = shmbisect()?;
    fs::copy(
        shmbisect.with_file_name("stand-in-clang"),
        bin.join("clang"),
    )?;
    fs::copy(shmbisect, bin.join("shmbisect"))?;
    let empty = format!("cc -shared -x c /dev/null -o {PLUGIN_FILE}");
    output(&mut sh(&lib, &empty)).map(drop)
}

fn write_tree(tree: &Path, jobs: u32) -> Result<Bug> {
    fs::create_dir_all(tree)?;
    let mut includes = String::new();
    for header in (0..HEADERS).map(|number| format!("{number}.h")) {
        fs::write(tree.join(&header), [b' '; HEADER_BYTES])?;
        includes += &format!("{header}\n");
    }
    let (mut ninja, mut link) = (RULES.to_owned(), "build all.a: link".to_owned());
    for job in 0..jobs {
        fs::write(tree.join(format!("{job:06}.c")), &includes)?;
        ninja += &format!("build {job:06}.o: cc {job:06}.c\n");
        link += &format!(" {job:06}.o");
    }
    fs::write(tree.join("build.ninja"), ninja + &link + "\n")?;

    // The same place at every size, so that the searches are alike.
    let victim = format!("{:06}.c", jobs / 3);
    fs::write(tree.join(&victim), format!("victim\n{includes}"))?;
    Ok(Bug {
        modules: victim,
        function: "victim".into(),
    })
}

/// Waits for a child to exit, and reads its CPU time without its children's.
fn cpu_at_exit(pid: u32) -> Result<f64> {
    let id = Id::Pid(Pid::from_raw(pid.cast_signed()));
    waitid(id, WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)?;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat
        .rsplit_once(") ")
        .context("no name in /proc/PID/stat")?;
    // utime and stime are fields 14 and 15 in proc(5), and the name is field 2.
    let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}
