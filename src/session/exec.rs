//! `exec`: one build under a given plan, with its outputs left in place.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::open_build::Order;
use super::tree::{Effort, Jobs};
use super::{Session, Setup};

/// Programs that remake what is missing, and that are safe for `reset` to run again.
const BUILD_TOOLS: &[&str] = &["cargo", "cmake", "gmake", "make", "meson", "ninja", "samu"];

impl Session {
    /// Runs `words` under the plan in `setup`, on the user's own terminal.
    pub fn exec(&mut self, mut setup: Setup, words: &[OsString]) -> Result<ExitStatus> {
        self.require_no_hand_search()?;
        let (program, args) = words.split_first().context("no command was given")?;
        let line = match words {
            [shell, flag, line] if shell == "sh" && flag == "-c" => {
                line.to_string_lossy().into_owned()
            }
            _ => shlex::try_join(words.iter().filter_map(|word| word.to_str()))?,
        };
        let name = Path::new(program).file_name().unwrap_or_default();
        let known_build = self
            .state
            .setup
            .build
            .take()
            .filter(|_| setup.root == self.state.setup.root);
        let is_build =
            BUILD_TOOLS.iter().any(|tool| name == *tool) || known_build.as_ref() == Some(&line);
        // Another command may only read the outputs of earlier ones, so nothing is moved from under it.
        let redoes_jobs = is_build || self.state.last_exec.as_ref() == Some(&line);
        setup.build = if is_build {
            Some(line.clone())
        } else {
            known_build
        };
        self.state.last_exec = Some(line);
        let plan = setup.pins.clone();
        self.start(setup)?;

        let order = Order::exactly(&plan);
        let stale = if redoes_jobs {
            self.stale(order)
        } else {
            Jobs::new()
        };
        self.open_build(
            order,
            &stale,
            self.state.tree.effort(&stale).min(Effort::Products),
        )?;
        let status = self
            .environment()?
            .apply(Command::new(program).args(args))
            .status();
        let collected = self.collect(false);
        let missing = self.awaited(false);
        self.find_products();
        self.close_build()?;

        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        let attached =
            !collected?.jobs.is_empty() || (redoes_jobs && !self.state.tree.jobs.is_empty());
        if attached && self.state.is_tainted() {
            self.progress
                .say("The outputs were built under a plan. `shmbisect reset` restores the tree.");
        }
        if status.success() {
            ensure!(attached, self.nothing_attached());
            if !missing.is_empty() {
                let names = self.state.tree.names(&missing);
                self.progress.say(&format!("The command did not compile these again, so the plan has not reached them: {names}."));
            }
            self.check_plan(&plan)?;
        }
        Ok(status)
    }
}
