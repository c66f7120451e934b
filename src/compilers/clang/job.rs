//! clang's jobs, which arrive from the hook.
//!
//! When a command has one step, the hook runs in the driver and passes the driver's arguments.
//! Otherwise it runs in each `-cc1` child, and the driver is this process's parent.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::args::DriverArgs;
use super::attach::{INCLUDES, unhook};
use super::cc1::{Recorded, StepProperties, without_hook};
use super::distcc::{self, Distributed, Route};
use super::driver::Driver;
use super::local::{LocalCompile, Mechanism};
use super::paused::Paused;
use super::steering::Steering;
use super::step::{Cc1Step, StepFiles};
use super::stock::{self, StockCompile};
use crate::folder::Folder;
use crate::launch::{BuildTicket, Job, Launch, is_stream, lossy, program, replace_with, response};
use crate::model::{Fallback, Tool};

/// Holds the id of a process that has already been run again without the hook.
const UNHOOKED: &str = "SHMBISECT_UNHOOKED";

/// The clang process that loaded the hook.
pub struct HookedClang {
    pub program: PathBuf,
    /// Its command line, as it would be with no hook.
    pub line: Vec<OsString>,
    /// Whether it is a `-cc1` child, and not the driver itself.
    pub is_child: bool,
    /// `None` for a `-cc1` command that the build ran by itself.
    pub driver: Option<Driver>,
}

/// Takes over from the hook. `args` describe the paused compiler, and then give its executable and
/// its command line.
pub fn launch(args: &[OsString]) -> Result<ExitStatus> {
    let ([paused, program], line) =
        (args.split_first_chunk()).context("the hook passed too few arguments")?;
    let paused = Paused::adopt(paused)?;
    let session = BuildTicket::current()?;
    let hooked = HookedClang::new(program.into(), line)?;
    let cwd = env::current_dir()?;
    let step = (session.as_ref()).and_then(|(folder, _)| hooked.step(folder, &cwd));
    let (Some((folder, ticket)), Some(step)) = (session, step) else {
        // It cannot go on: clang 22 loads pass plugins even to preprocess.
        drop(paused);
        return hooked.run_unattached();
    };

    let job = hooked.job(&step, &cwd);
    let mut launch = Launch::begin(
        folder,
        ticket,
        job,
        &(hooked.whole_command(), &step.files.source),
    )?;
    launch.result.defers_to_linker = step.properties.defers_to_linker;
    // The coordinator could not find such a file again, to restore it.
    let is_not_utf8 = |path: &String| {
        cwd.join(path)
            .to_string_lossy()
            .contains(char::REPLACEMENT_CHARACTER)
    };
    launch.result.unattached = if step.product.iter().any(is_not_utf8) {
        Some("the path of its output is not UTF-8: rename it".into())
    } else if program::is_linked_here(&hooked.program, &launch.folder) {
        Some("it is compiled by a clang that the build links itself".into())
    } else {
        None
    };
    if launch.result.unattached.is_some() {
        drop(paused);
        return launch.run_unattached(&mut hooked.ordinary());
    }
    if step.properties.hides_back_end {
        launch.result.unattached =
            Some("build without -fembed-bitcode, which keeps plans from code generation".into());
    }
    let steering = launch.with_heartbeat(|| Steering::in_search(&hooked.program, &launch.folder));
    let clang = match steering {
        Ok(Steering::Plugin(plugin)) => {
            let can_send = !hooked.is_child && step.properties.recorded == Recorded::Neither;
            let route =
                can_send.then(|| Route::find(&launch, &hooked.program, line, paused.includes()));
            let local = LocalCompile::new(hooked, step, paused, Mechanism::Plugin(plugin));
            route
                .transpose()
                .map(|route| Distributed::new(route.flatten(), local))
        }
        Ok(Steering::Flags(fallback)) => {
            let stock = StockCompile::new(&launch, &step.properties, fallback.control);
            // The real file may have another name than the build gives it.
            let named = launch.job.program.file_name().unwrap_or_default();
            let compiler = named.to_string_lossy().into();
            launch.result.fallback = Some(Fallback {
                compiler,
                ..fallback
            });
            let args = [&launch.job.args[..], &lossy(&hooked.line)].concat();
            if let Some(obstacle) = stock::obstacle(&args, &step.files) {
                drop(paused);
                launch.result.unattached = Some(obstacle.into());
                return launch.run_unattached(&mut hooked.ordinary());
            }
            let local = LocalCompile::new(hooked, step, paused, Mechanism::Flags(stock.into()));
            Ok(Distributed::new(None, local))
        }
        Err(error) => Err(error),
    };
    launch.run(clang)
}

impl HookedClang {
    fn new(program: PathBuf, line: &[OsString]) -> Result<Self> {
        let is_cc1 = |line: &[OsString]| line.get(1).is_some_and(|word| word == "-cc1");
        let driver = Driver::new(program.clone(), line.to_vec())?;
        // A long `-cc1` line comes in a response file, with the hook's options in it.
        Ok(match is_cc1(&driver.line) {
            true => Self {
                line: without_hook(&response::expand(line, response::gnu)),
                is_child: true,
                driver: Driver::parent()?,
                program,
            },
            false => Self {
                line: line.to_vec(),
                is_child: false,
                driver: Some(driver),
                program,
            },
        })
    }

    /// `None` if it runs no pass, or is a configure step's test.
    fn step(&self, folder: &Folder, cwd: &Path) -> Option<Cc1Step> {
        let guess = self.driver.as_ref().and_then(StepFiles::guess);
        // Each test has options of its own, so asking about them would slow a configure step down.
        if guess.as_ref().is_some_and(|files| files.is_probe(cwd)) {
            return None;
        }
        let step = match (&self.driver, self.is_child) {
            (Some(driver), false) => Cc1Step::in_driver(folder, driver).unwrap_or_else(|_| {
                // It cannot be asked twice, as when a response file was a pipe. The guess names the
                // job, and nothing is stored.
                let properties = StepProperties {
                    touches_unlisted_files: true,
                    ..StepProperties::default()
                };
                let guess = guess.filter(|_| !driver.args.only_parses())?;
                let mut step = Cc1Step::alone(guess, properties, None);
                step.product.take_if(|_| !driver.args.names_output());
                Some(step)
            }),
            (driver, _) => Cc1Step::in_child(folder, driver.as_ref(), &lossy(&self.line)),
        };
        step.filter(|step| !step.files.is_probe(cwd))
    }

    /// The command line that the build gave, of which this process may run only one step.
    fn whole_command(&self) -> &Vec<OsString> {
        self.driver
            .as_ref()
            .map_or(&self.line, |driver| &driver.line)
    }

    /// Whether the command names the descriptor that the hook has taken from the paused compiler.
    pub fn needs_hooks_descriptor(&self) -> bool {
        let descriptor = INCLUDES.trim_start_matches("/proc/self");
        self.whole_command()
            .iter()
            .any(|word| word.as_encoded_bytes().ends_with(descriptor.as_bytes()))
    }

    /// The command with no hook. A driver has yet to read the configuration file.
    pub fn ordinary(&self) -> Command {
        let mut command = Command::new(&self.program);
        unhook(command.arg0(&self.line[0]).args(&self.line[1..]));
        command
    }

    fn run_unattached(&self) -> Result<ExitStatus> {
        if let Some(driver) = self.driver.as_ref().filter(|_| !self.is_child)
            && driver.args.only_parses()
        {
            distcc::refuse_unattached_send()?;
        }
        // Otherwise the compiler and the launcher would start each other for ever.
        let id = std::process::id().to_string();
        ensure!(
            env::var_os(UNHOOKED).is_none_or(|earlier| earlier != *id),
            "this command names shmbisect's hook or configuration file itself: configure the build again"
        );
        replace_with(self.ordinary().env(UNHOOKED, id))
    }

    fn job(&self, step: &Cc1Step, cwd: &Path) -> Job {
        let StepFiles {
            source,
            output,
            depfile,
        } = &step.files;
        let outputs = Vec::from_iter([output].into_iter().chain(depfile).map(Path::new));
        let storable = !step.properties.touches_unlisted_files
            && !is_stream(source.as_ref())
            && !outputs.iter().any(|path| is_stream(path));
        let product = step
            .product
            .as_ref()
            .map(Path::new)
            .filter(|path| !is_stream(path));
        let driver = self.driver.as_ref();

        let mut flags = driver.map_or_default(|driver| driver.args.flags.clone());
        let mut args = step.options.clone().unwrap_or_else(|| flags.clone());
        args.extend(
            driver
                .map_or(&DriverArgs::default(), |it| &it.args)
                .compiling(&step.subject),
        );
        flags.extend(
            (step.rank > 0).then(|| format!("step {} for {}", step.rank, step.properties.target)),
        );
        // As the user named it, if that still works from elsewhere: `clang++` is not `clang`.
        let named = driver.and_then(|driver| which::which(driver.name()).ok());
        Job {
            tool: Tool::Clang,
            program: named.unwrap_or_else(|| self.program.clone()),
            args,
            cwd: cwd.to_owned(),
            subject: subject(step.subject.as_ref(), product),
            flags,
            triggers: Vec::from_iter(product.map(|path| cwd.join(path))),
            outputs: storable.then(|| outputs.iter().map(|path| cwd.join(path)).collect()),
        }
    }
}

/// A source on standard input goes by the file that was redirected there, or else by its product.
fn subject(source: &Path, product: Option<&Path>) -> PathBuf {
    if !is_stream(source) {
        return source.to_owned();
    }
    let stream = if source == "-" {
        "/proc/self/fd/0".as_ref()
    } else {
        source
    };
    let file = stream.canonicalize().ok().filter(|path| path.is_file());
    file.unwrap_or_else(|| product.unwrap_or(source).to_owned())
}
