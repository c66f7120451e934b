//! Runs `llvm-reduce` with a test that this process answers, since it holds the build tree.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;

use crate::process::Group;
use crate::report::investigate::stock::Stock;

/// Sends the candidate's path through one pipe, and exits with what comes back through the other.
const TEST: &str = r#"echo "$1" >questions; read -r status <answers; exit "$status""#;

/// How often the reducer is checked for having ended, in milliseconds.
const POLL: u8 = 50;

/// Offers smaller and smaller forms of `input`, for as long as one `is_interesting`.
pub fn reduce(
    stock: &Stock,
    group: &Group,
    input: &str,
    mut is_interesting: impl FnMut(&str) -> Result<bool>,
) -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("input.ll"), input)?;
    let pipe = |name| -> Result<fs::File> {
        let path = folder.path().join(name);
        nix::unistd::mkfifo(&path, Mode::S_IRWXU)?;
        // Open at both ends, so that neither side waits for the other to open it.
        Ok(fs::OpenOptions::new().read(true).write(true).open(path)?)
    };
    let (mut questions, mut answers) = (BufReader::new(pipe("questions")?), pipe("answers")?);
    let mut command = stock.command(stock.tool("llvm-reduce"));
    command.args([
        "--test=/bin/sh",
        "--test-arg=-c",
        &format!("--test-arg={TEST}"),
        "--test-arg=sh",
    ]);
    command
        .args(["-o", "output.ll", "input.ll"])
        .current_dir(folder.path())
        .env("TMPDIR", folder.path());
    let log = folder.path().join("log");
    command
        .stdout(Stdio::null())
        .stderr(fs::File::create(&log)?.into_file());
    let mut reducer = command
        .process_group(group.id().as_raw())
        .spawn()
        .context("cannot run llvm-reduce")?;

    let mut has_asked = false;
    while reducer.try_wait()?.is_none() {
        if poll(
            &mut [PollFd::new(questions.get_ref().as_fd(), PollFlags::POLLIN)],
            POLL,
        ) != Ok(1)
        {
            continue;
        }
        let mut path = String::new();
        questions.read_line(&mut path)?;
        let candidate = fs::read_to_string(folder.path().join(path.trim_end_matches('\n')))?;
        writeln!(answers, "{}", u8::from(!is_interesting(&candidate)?))?;
        has_asked = true;
    }
    // It may crash late on some IR, and what it has found by then still holds.
    ensure!(
        has_asked,
        "llvm-reduce failed:\n{}",
        fs::read_to_string(log)?.trim_end()
    );
    Ok(())
}
