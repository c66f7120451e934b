//! Finds the link that the driver would have run, had it not been sent to the launcher.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::inputs::library_folders;
use crate::compilers::clang::{Driver, with_temporaries};
use crate::folder::Folder;
use crate::launch::{Answer, lossy, response};

/// The user's own linker, and what to give it.
pub struct RealLink {
    pub toolchain: Toolchain,
    pub args: Vec<OsString>,
}

/// What a driver chooses for every link with the same options.
#[derive(Serialize, Deserialize)]
pub struct Toolchain {
    pub linker: PathBuf,
    /// The real paths of the library folders that the driver adds by itself.
    pub system_folders: Vec<PathBuf>,
}

impl RealLink {
    /// `args` are those that the launcher was given. Answers are kept in `folder`.
    pub fn find(folder: Option<&Folder>, args: &[OsString]) -> Result<Self> {
        let Some(driver) = Driver::parent()? else {
            // A tool saw the launcher's path in the output of `clang -v`, and runs it by itself.
            let toolchain = Toolchain {
                linker: which::which("ld").context("cannot find the linker ld")?,
                system_folders: Vec::new(),
            };
            let args = args.to_vec();
            return Ok(Self { toolchain, args });
        };
        let cwd = std::env::current_dir()?.into_os_string();
        let question = ("linker", driver.identity(), cwd, toolchain_options(&driver));
        let answer = folder.map(|folder| Answer::to(folder, &question));
        if let Some(toolchain) = answer.as_ref().and_then(Answer::get) {
            let args = args.to_vec();
            return Ok(Self { toolchain, args });
        }

        let given = response::expand(args, response::gnu);
        let (linker, ordinary) = link_step(&driver, &given)?;
        let toolchain = Toolchain {
            linker: which::which(&linker)
                .with_context(|| format!("cannot find the linker {}", linker.display()))?,
            system_folders: system_folders(&lossy(&ordinary), &lossy(&driver.line)),
        };
        // For some targets, such as Fuchsia, the driver's options depend on the linker's name. Such
        // a link has to ask each time.
        if without_gold_plugin(&given) != without_gold_plugin(&ordinary) {
            let args = ordinary;
            return Ok(Self { toolchain, args });
        }
        if let Some(answer) = answer.filter(|_| serde_json::to_vec(&toolchain).is_ok()) {
            answer.set(&toolchain)?;
        }
        let args = args.to_vec();
        Ok(Self { toolchain, args })
    }
}

/// The options that may change the linker or the default folders: all but those that name inputs.
fn toolchain_options(driver: &Driver) -> Vec<String> {
    let mut options = driver.args.options(|operand| Path::new(operand).is_file());
    options.retain(|word| {
        !["-l", "-L", "-Wl,", "-D", "-I"]
            .iter()
            .any(|it| word.starts_with(it))
    });
    options
}

/// The linker and the arguments of the ordinary step that is most like the one that is running.
fn link_step(driver: &Driver, given: &[OsString]) -> Result<(OsString, Vec<OsString>)> {
    let mut steps = driver.steps(&[])?;
    steps.retain(|step| {
        !step
            .get(1)
            .is_some_and(|word| word == "-cc1" || word == "-cc1as")
    });
    let known = std::collections::HashSet::<_>::from_iter(given);
    let shared = |step: &Vec<OsString>| step.iter().filter(|word| known.contains(word)).count();
    let mut step = (steps.into_iter().max_by_key(shared)).context("clang names no linker")?;
    // With offloading, the step is a wrapper that is told which linker to run.
    let wrapped = (step.iter()).find_map(|word| word.to_str()?.strip_prefix("--linker-path="));
    if let Some(linker) = wrapped {
        return Ok((linker.into(), given.to_vec()));
    }
    let linker = step.remove(0);
    Ok((linker, with_temporaries(step, given)))
}

/// The driver adds LLVMgold for any linker that is not called `ld.lld`. lld ignores it.
fn without_gold_plugin(args: &[OsString]) -> Vec<&OsString> {
    let mut args = Vec::from_iter(args);
    if let Some(at) = args.iter().position(|arg| *arg == "-plugin") {
        args.drain(at..args.len().min(at + 2));
    }
    args
}

/// The library folders of a link, less those that the user gave to the driver.
fn system_folders(link: &[String], driver: &[String]) -> Vec<PathBuf> {
    let passed_on = driver
        .iter()
        .filter(|word| *word != "-Xlinker")
        .flat_map(|word| match word.strip_prefix("-Wl,") {
            Some(list) => list.split(',').map(String::from).collect(),
            None => vec![word.replace("--library-directory", "--library-path")],
        });
    let mut users = library_folders(&Vec::from_iter(passed_on));
    users.extend(
        std::env::var_os("LIBRARY_PATH")
            .iter()
            .flat_map(std::env::split_paths),
    );
    let mut folders = library_folders(link);
    for user in users {
        // The user may name a default folder too, so each mention takes only one away.
        if let Some(index) = folders.iter().position(|folder| *folder == user) {
            folders.remove(index);
        }
    }
    folders
        .iter()
        .flat_map(|folder| folder.canonicalize())
        .collect()
}
