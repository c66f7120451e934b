//! Running commands, and the benchmarks' folder.

use std::{
    env,
    num::NonZero,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Context, Result, ensure};

/// Where downloads, build trees and recordings are kept between runs: `target/bench`, unless
/// `SHMBISECT_BENCH_DIR` gives another absolute path.
pub fn folder() -> PathBuf {
    let usual = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/bench");
    env::var_os("SHMBISECT_BENCH_DIR").map_or(usual, PathBuf::from)
}

/// The `shmbisect` that was built with this program.
pub fn shmbisect() -> Result<PathBuf> {
    let path = env::current_exe()?.with_file_name("shmbisect");
    ensure!(
        path.is_file(),
        "{} is missing; `./dev bench` builds it",
        path.display()
    );
    Ok(path)
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// A shell that runs `script` in `folder`.
pub fn sh(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder);
    // Meson uses any compiler cache that it finds. A hit would falsify the times, and may be an
    // object with another checkout's path in it.
    command.envs([("CCACHE_DISABLE", "1"), ("SCCACHE_RECACHE", "1")]);
    command
}

/// What a command prints. If it fails, its output is the error.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(
        output.status.success(),
        "{command:?} failed ({}):\n{stdout}{stderr}",
        output.status
    );
    Ok(stdout.into_owned())
}
