//! `exec`: one build under a given plan, with its outputs left in place.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::workspace::Request;
use super::{Session, Setup};
use crate::tree::{Author, Paths};

/// Programs that make again what is missing.
const BUILD_TOOLS: &[&str] = &["cargo", "cmake", "gmake", "make", "meson", "ninja", "samu"];

impl Session {
    /// Runs `words` under the plan in `setup`, on the user's own terminal.
    pub fn exec(&mut self, mut setup: Setup, words: &[OsString]) -> Result<ExitStatus> {
        let (program, args) = words.split_first().context("no command was given")?;
        self.check_setup(&setup)?;
        if setup.clean.is_some() && !program.as_encoded_bytes().contains(&b'/') {
            which::which(program).with_context(|| format!("cannot run {}", program.display()))?;
        }
        let line = match words {
            [shell, flag, line] if shell == "sh" && flag == "-c" => {
                line.to_string_lossy().into_owned()
            }
            _ => shlex::try_join(words.iter().filter_map(|word| word.to_str()))?,
        };
        let (name, state) = (Path::new(program).file_name(), &mut self.workspace.state);
        setup.build = state
            .setup
            .build
            .take()
            .filter(|_| setup.root == state.setup.root);
        // Another command may only read the outputs of earlier ones, so nothing is moved from under it.
        let is_build = BUILD_TOOLS.iter().any(|tool| name == Some(tool.as_ref()))
            || [&setup.build, &state.last_exec]
                .iter()
                .any(|it| it.as_ref() == Some(&line));
        state.last_exec = Some(line);
        let plan = setup.pins.clone();
        let request = Request::strict(&plan);
        self.workspace.remove_untagged(&self.progress)?;
        self.start(setup)?;

        let (workspace, mut aside) = (&mut self.workspace, Paths::new());
        if is_build {
            workspace.state.tree.begin_round(request.goal());
            aside = workspace.state.tree.set_aside();
        } else {
            workspace.state.tree.next_round();
        }
        workspace.open_build(request, &aside)?;
        let mut command = Command::new(program);
        workspace.environment()?.apply(command.args(args));
        let status = workspace.guarding_folder(|_| Ok(command.status()))?;
        let activity = workspace.take_in(Author::Build, Some(workspace.state.started));
        let stale = workspace.state.tree.verify(request.goal()).err();
        workspace.close_build()?;

        let status = status.with_context(|| format!("cannot run {}", program.display()))?;
        let tree = &workspace.state.tree;
        // A link with no LTO is attached, but no plan can reach it.
        let compiled =
            |id: &_| request.is_ordinary() || tree.job(*id).is_some_and(|job| job.has_modules());
        let has_jobs = tree.modules().next().is_some();
        let attached = activity?.ran.iter().any(compiled) || (is_build && has_jobs);
        if attached && workspace.state.is_tainted() {
            self.progress.say("The outputs were built under a plan. `shmbisect reset` takes them out of the tree.");
        }
        if status.success() {
            ensure!(attached, self.nothing_attached());
            if let Some(stale) = stale.filter(|_| is_build) {
                let names = self.workspace.describe(&stale);
                self.progress.say(&format!("The command did not make these again, so the plan has not reached them: {names}."));
            }
            self.check_plan(&plan)?;
        }
        Ok(status)
    }
}
