//! Begins a search or an `exec`, so that one which cannot start changes nothing.

use std::process::Stdio;

use anyhow::{Result, bail, ensure};

use super::disk::roots::Roots;
use super::{Discovery, Log, Mode, Session, Setup, Sources, State, state};
use crate::tree::Tree;
use crate::{files, folder::Folder, process, report, toolchain::cache};

impl Session {
    /// Fails if `setup` cannot be begun here.
    pub(super) fn check_setup(&mut self, setup: &Setup) -> Result<()> {
        let (out, state) = (self.workspace.out(), &self.workspace.state);
        ensure!(state.setup.mode != Mode::Hand, by_hand_in(out));
        // A search by hand has no process to hold the tree's lock, so it leaves its address.
        let address = cache::dir()?.join(format!("by-hand-{:016x}", files::owner(&setup.root)));
        if let Some(other) = files::if_present(fs_err::read_link(&address))? {
            let other = Folder::new(&other)?;
            let is_going_on = State::read(&other)
                .is_ok_and(|it| it.setup.mode == Mode::Hand && it.setup.root == setup.root);
            ensure!(!is_going_on, by_hand_in(&other));
            fs_err::remove_file(&address)?;
        }
        if setup.mode == Mode::Hand {
            fs_err::os::unix::fs::symlink(out.path(), address)?;
        }
        // The clean command may make the build's script, and the build may make the test's.
        let commands = [
            ("--clean", &setup.clean, Lookup::Any),
            (
                "--build",
                &setup.build,
                if setup.clean.is_some() {
                    Lookup::Names
                } else {
                    Lookup::Any
                },
            ),
            ("--test", &setup.test, Lookup::Nothing),
        ];
        for (option, line, lookup) in commands {
            if let Some(line) = line {
                check_command(option, line, lookup, setup)?;
            }
        }
        self.workspace.check_attaching()
    }

    /// Begins a search. If the build has changed since the last one, its first run does every job that
    /// this folder knows of. The last search is put by until [`Self::commit_start`].
    pub(super) fn start_search(&mut self, setup: Setup) -> Result<()> {
        // The old build command is not run: it may be the very thing that was wrong.
        self.workspace.remove_planned(&self.progress)?;
        let folder = self.workspace.folder.clone();
        files::if_present(fs_err::remove_dir_all(folder.previous().path()))?;
        if folder.trials().exists() {
            fs_err::create_dir_all(folder.previous().path())?;
            fs_err::rename(folder.session(), folder.previous().session())?;
            files::if_present(fs_err::rename(folder.logs(), folder.previous().logs()))?;
            fs_err::create_dir(folder.session())?;
            files::if_present(fs_err::rename(
                folder.previous().members(),
                folder.members(),
            ))?;
        }
        files::if_present(fs_err::remove_dir_all(folder.logs()))?;
        self.log = Log::default();
        (self.discovery, self.hints) = Default::default();
        let state = &mut self.workspace.state;
        let is_same_build = (&setup.root, &setup.build, state::environment())
            == (&state.setup.root, &state.setup.build, state.environment);
        if setup.discovers() && is_same_build {
            // The tree's objects are that build's, so only where they are is worth keeping.
            let roots = Roots::of(&setup.root, &state.tree);
            self.discovery.folders = roots.iter().cloned().collect();
            state.tree = Tree::default();
        }
        state.tree.forget();
        state.stamps.clear();
        self.start(setup)?;
        self.discovery.save(&self.workspace.folder)?;
        Discovery::save_hints(&self.hints, &self.workspace.folder)
    }

    /// Forgets the last commands, but not what the tree holds, and runs the clean command.
    pub(super) fn start(&mut self, setup: Setup) -> Result<()> {
        let workspace = &mut self.workspace;
        workspace.state.restart(setup);
        workspace.clear_jobs()?;
        self.sources = Sources::default();
        self.sources.save(&workspace.folder)?;
        workspace.save()?;
        workspace.clean()?;
        workspace.state.started = files::next_tick();
        workspace.save()
    }

    /// Drops the last search and its report, now that this one has begun.
    pub(super) fn commit_start(&self) -> Result<()> {
        let folder = &self.workspace.folder;
        files::if_present(fs_err::remove_dir_all(folder.previous().path()))?;
        report::remove(folder.path())
    }

    /// Brings the last search back, after one that could not begin. The tree is restored.
    pub(super) fn cancel_start(&mut self) -> Result<()> {
        let (folder, state) = (&self.workspace.folder, &mut self.workspace.state);
        let previous = folder.previous();
        if !previous.session().exists() {
            return Ok(());
        }
        files::if_present(fs_err::rename(folder.members(), previous.members()))?;
        for (old, new) in [
            (previous.session(), folder.session()),
            (previous.logs(), folder.logs()),
        ] {
            files::if_present(fs_err::remove_dir_all(&new))?;
            files::if_present(fs_err::rename(old, new))?;
        }
        fs_err::remove_dir_all(previous.path())?;
        let failed = std::mem::replace(state, State::require(folder)?);
        state.builds = failed.builds;
        // The next search must know to run these jobs again, or it would find them up to date.
        if failed.tree.jobs().next().is_some() {
            state.tree = failed.tree;
            state.tree.forget();
        }
        self.workspace.save()
    }
}

fn by_hand_in(out: &Folder) -> String {
    let out = out.path().display();
    format!("a search by hand is going on in {out}; end it with `shmbisect reset --out {out}`")
}

/// Which first words of a command must name a program already.
#[derive(PartialEq)]
enum Lookup {
    Any,
    /// Those that are looked for on `PATH`.
    Names,
    Nothing,
}

/// Fails if the shell cannot parse the command, or find the program that it starts with.
fn check_command(option: &str, line: &str, lookup: Lookup, setup: &Setup) -> Result<()> {
    let parsed = std::process::Command::new("sh")
        .args(["-n", "-c", line])
        .output()?;
    let complaint = String::from_utf8_lossy(&parsed.stderr);
    ensure!(
        parsed.status.success(),
        "the shell cannot read {option}: {}",
        complaint.trim_end()
    );

    let word = line.split_whitespace().next().unwrap_or_default();
    let is_plain =
        |c: char| c.is_alphanumeric() || "-_.+".contains(c) || (c == '/' && lookup == Lookup::Any);
    let defines_function = line.trim_start()[word.len()..]
        .trim_start()
        .starts_with('(');
    if lookup == Lookup::Nothing
        || word.is_empty()
        || !word.chars().all(is_plain)
        || defines_function
    {
        return Ok(());
    }
    let mut find = process::shell(r#"command -v -- "$0""#);
    if !find
        .arg(word)
        .current_dir(&setup.root)
        .stdout(Stdio::null())
        .status()?
        .success()
    {
        bail!("{word}: not found; check {option}");
    }
    Ok(())
}
