//! A link as a job. With `-flto`, it is one module: the analysis of the whole program, and then
//! each partition.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;

use super::attach::LINKER;
use super::driver::GccDriver;
use super::installation::{GccInstallation, load};
use crate::compilers::linker::inputs;
use crate::launch::{Invocation, Job, Launch, Variables};
use crate::launch::{is_probe, lossy, program, replace_with, response, run_with};
use crate::model::{JobChange, Tool};
use crate::toolchain::output;

/// The driver's options, from which `lto-wrapper` makes those of each compile that it runs.
const OPTIONS: &str = "COLLECT_GCC_OPTIONS";

/// Takes the place of `collect2`, which runs the user's own linker.
pub fn launch(args: &[OsString]) -> Result<ExitStatus> {
    let driver = GccDriver::running()?;
    let mut command = Command::new(driver.real(LINKER)?);
    command.args(args);

    let cwd = env::current_dir()?;
    let args = response::expand(args, response::gnu);
    let words = lossy(&args);
    // The driver leaves this one to the linker's default.
    let links = !words.iter().any(|it| it == "--version" || it == "--help");
    let output = inputs::output(&words).or(links.then_some("a.out"));
    let output = output.map(Path::new).filter(|path| !is_probe(&cwd, path));
    let (Some((folder, ticket)), Some(output)) = (driver.session(), output) else {
        return replace_with(&mut command);
    };

    let job = Job::link(
        Tool::Collect2,
        driver.program.clone(),
        lossy(&driver.line),
        cwd,
        output,
    );
    let mut launch = Launch::begin(folder, ticket, job, &())?;
    launch.result.link_inputs = Some(inputs::inputs(&args, &system_folders(&driver)?));
    let plugin = launch
        .with_heartbeat(|| GccInstallation::of(&driver))?
        .plugin;
    launch.result.unattached = plugin.clone().err();
    let folder = launch.folder.clone();
    let plugin = plugin.ok();
    let status = launch.run(Ok(Collect2 { command, plugin }))?;
    program::note_linked(output, &folder)?;
    Ok(status)
}

/// The real paths of the library folders that the driver adds by itself.
fn system_folders(driver: &GccDriver) -> Result<Vec<PathBuf>> {
    driver.remembered("libraries", || {
        let mut command = driver.command();
        command.env_remove("LIBRARY_PATH").env("LC_ALL", "C");
        let listed = output(command.arg("-print-search-dirs"))?;
        let line = listed
            .lines()
            .find_map(|it| it.strip_prefix("libraries: ="));
        let folders = env::split_paths(line.unwrap_or_default());
        Ok(folders.flat_map(|it| it.canonicalize()).collect())
    })
}

struct Collect2 {
    command: Command,
    plugin: Option<PathBuf>,
}

impl Invocation for Collect2 {
    const HAS_MODULES: bool = false;

    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let mut options = env::var_os(OPTIONS).unwrap_or_default();
        for flag in (self.plugin.as_deref().map(load).iter()).chain(&change.flags) {
            options.push(format!(" '{}'", flag.replace('\'', "'\\''")));
        }
        run_with(self.command.env(OPTIONS, options), variables)
    }
}
