//! Runs `llvm-reduce` or C-Vise with a test that this process answers, since it holds the build tree.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::Mode;

use crate::files;
use crate::process::Group;
use crate::report::investigate::stock::LlvmTools;
use crate::toolchain::unattached;

/// Sends the candidate's path through one pipe, and exits with what comes back through another. Each
/// candidate has its own, since a reducer may stop a test that it no longer needs.
const TEST: &str = r#"#!/bin/sh
candidate=${1:-$PWD/$SHMBISECT_CANDIDATE}
mkfifo "$candidate.answer" && exec 3<>"$candidate.answer" || exit
echo "$candidate" >"$TMPDIR/questions"
read -r status <&3
rm "$candidate.answer"
exit "$status"
"#;

/// How often the reducer is checked for having ended, in milliseconds.
const POLL: u8 = 50;

/// A program that shrinks a file.
pub struct Reducer {
    command: Command,
    /// The name of that file, whose extension says what it holds.
    input: &'static str,
}

impl Reducer {
    pub fn of_ir(tools: &LlvmTools) -> Self {
        let mut command = tools.command(tools.tool("llvm-reduce"));
        command.args(["--test=./test.sh", "-o", "output.ll"]);
        let input = "input.ll";
        Self { command, input }
    }

    pub fn of_source(is_c: bool) -> Result<Self> {
        let cvise = which::which("cvise")
            .context("reducing a source takes C-Vise: sudo apt install cvise")?;
        let mut command = unattached(&cvise);
        // There is one tree to test in. The user's own limit holds for each trial.
        command.args(["--n", "1", "--timeout", "86400", "--tidy", "./test.sh"]);
        let input = if is_c { "input.c" } else { "input.cc" };
        Ok(Self { command, input })
    }

    /// Offers smaller and smaller forms of `input`, for as long as one `is_interesting`. Reducers
    /// often come to the same text again, and that is asked only once about each.
    pub fn reduce(
        mut self,
        group: &Group,
        input: &str,
        mut is_interesting: impl FnMut(&str) -> Result<bool>,
    ) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path();
        fs::write(folder.join(self.input), input)?;
        files::replace(&folder.join("test.sh"), TEST.as_bytes(), 0o700)?;
        nix::unistd::mkfifo(&folder.join("questions"), Mode::S_IRWXU)?;
        let mut questions = BufReader::new(open_pipe(&folder.join("questions"))?);
        let log = fs::File::create(folder.join("log"))?.into_file();
        let name = Path::new(self.command.get_program()).display().to_string();
        let mut reducer = (self.command.arg(self.input).current_dir(folder))
            .env("TMPDIR", folder)
            .env("SHMBISECT_CANDIDATE", self.input)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(group.id().as_raw())
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;

        let mut verdicts = HashMap::new();
        while reducer.try_wait()?.is_none() {
            let pipe = PollFd::new(questions.get_ref().as_fd(), PollFlags::POLLIN);
            if questions.buffer().is_empty() && poll(&mut [pipe], POLL) != Ok(1) {
                continue;
            }
            let mut line = String::new();
            questions.read_line(&mut line)?;
            let path = folder.join(line.trim_end_matches('\n'));
            let answer = files::if_present(open_pipe(&path.with_added_extension("answer")))?;
            let candidate = files::if_present(fs::read_to_string(&path))?;
            if let Some((mut answer, candidate)) = answer.zip(candidate) {
                let key = files::hash(&candidate);
                let verdict = match verdicts.get(&key) {
                    Some(&known) => known,
                    None => is_interesting(&candidate)?,
                };
                verdicts.insert(key, verdict);
                writeln!(answer, "{}", u8::from(!verdict))?;
            }
        }
        // It may crash late on some input, and what it has found by then still holds.
        let printed = fs::read_to_string(folder.join("log"))?;
        ensure!(
            !verdicts.is_empty(),
            "{name} failed:\n{}",
            printed.trim_end()
        );
        Ok(())
    }
}

/// Opens both ends, so that neither side waits for the other to open it.
fn open_pipe(path: &Path) -> std::io::Result<fs::File> {
    fs::OpenOptions::new().read(true).write(true).open(path)
}

#[test]
fn a_candidate_that_comes_again_is_not_tested_again() {
    let folder = tempfile::tempdir().unwrap();
    let script =
        "for text in good bad good bad; do printf $text >$1; ./test.sh; echo $? >>$0; done";
    let (mut command, statuses) = (
        crate::process::shell(script),
        folder.path().join("statuses"),
    );
    command.arg(&statuses);
    let group = Group::new(&tempfile::tempfile().unwrap()).unwrap();
    let (input, mut tested) = ("input.c", Vec::new());
    let is_interesting = |candidate: &str| {
        tested.push(candidate.to_owned());
        Ok(candidate == "good")
    };
    let reducer = Reducer { command, input };
    reducer.reduce(&group, "", is_interesting).unwrap();
    assert_eq!(tested, ["good", "bad"]);
    assert_eq!(fs::read_to_string(statuses).unwrap(), "0\n1\n0\n1\n");
}
