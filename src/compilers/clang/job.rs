//! clang's jobs, which arrive from the hook.
//!
//! When a command compiles one file, the hook runs in the driver and passes the driver's arguments.
//! Otherwise it runs in each `-cc1` child, and the driver is this process's parent.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::args::{Cc1Args, DriverArgs};
use super::attach;
use super::distcc::{self, Distributed, Route};
use super::paused::Paused;
use crate::cache::{Inputs, ReplayCommand, inputs};
use crate::compilers::llvm;
use crate::launch::{self, Invocation, Job, Launch, Ticket, Variables};
use crate::launch::{is_probe, lossy, response, run_with};
use crate::model::Tool;
use crate::toolchain::bundle;

const RECORDS_COMMAND: &[&str] = &[
    "-frecord-command-line",
    "-frecord-gcc-switches",
    "-grecord-command-line",
    "-grecord-gcc-switches",
];

/// Takes over from the hook. `args` are the paused compiler's id, its executable and its command line.
pub fn launch(args: &[OsString]) -> Result<ExitStatus> {
    let ([pid, program], args) = args
        .split_first_chunk()
        .context("the hook passed too few arguments")?;
    let (paused, program) = (Paused::adopt(pid)?, PathBuf::from(program));
    let cwd = env::current_dir()?;
    let compile = Compile::read(args)?.filter(|compile| {
        !is_probe(&cwd, compile.source.as_ref()) && !is_probe(&cwd, &compile.object)
    });
    let (Some((folder, ticket)), Some(compile)) = (Ticket::current()?, compile) else {
        return unattached(paused, &program, args);
    };

    let mut launch = Launch::begin(
        folder,
        ticket,
        compile.job(&program, &cwd),
        &compile.command,
    )?;
    launch.result.records_command = compile.driver.has(RECORDS_COMMAND);
    launch.result.defers_to_linker = compile.driver.has_prefix(&["-flto"]);
    let plugin = launch.meanwhile(|| llvm::plugin_for(&program));
    let clang = plugin.and_then(|plugin| {
        let route = Route::find(&launch, &program, args)?;
        let clang = Local {
            paused: Some(paused),
            program,
            plugin: plugin.path,
            compile,
        };
        Ok(Distributed::new(route, clang))
    });
    launch.run(clang)
}

/// Runs the command as if there were no hook.
fn unattached(paused: Paused, program: &Path, args: &[OsString]) -> Result<ExitStatus> {
    let text = lossy(args);
    if DriverArgs::parse(&text[1..]).only_parses() {
        distcc::stop_escape()?;
    }
    // It cannot go on: clang 22 loads pass plugins even to preprocess.
    drop(paused);
    // A driver has yet to read the configuration file, but `-cc1` was given what it holds.
    let hook = bundle::HOOK.unpack()?;
    let ours = |index: usize| {
        let (this, next) = (Path::new(&text[index]), text.get(index + 1).map(Path::new));
        text[index].ends_with(shmbisect_client::llvm::PLUGIN_FILE)
            || [hook.as_path(), attach::INCLUDES.as_ref()]
                .iter()
                .any(|&value| this == value || next == Some(value))
    };
    let kept = (1..args.len())
        .filter(|&index| !ours(index))
        .map(|index| &args[index]);
    launch::replace_with(attach::unhook(
        Command::new(program).arg0(&args[0]).args(kept),
    ))
}

/// The compilation of one source file.
struct Compile {
    /// The name that the driver was started under, which sets its language and target.
    name: String,
    driver: DriverArgs,
    source: String,
    /// Where this process writes its code: a temporary file, if a link follows.
    object: PathBuf,
    /// Whether the driver, asked to compile only this file, would write just that.
    separable: bool,
    /// See [`Launch::begin`].
    command: Vec<String>,
}

impl Compile {
    /// `None` if the command optimises nothing.
    fn read(args: &[OsString]) -> Result<Option<Self>> {
        let own = lossy(&response::expand(args, response::gnu));
        let cc1 = (own.get(1).is_some_and(|arg| arg == "-cc1")).then_some(Cc1Args(&own));
        let mut command = match cc1 {
            Some(_) => lossy(&response::expand(
                &launch::Process::parent().line()?,
                response::gnu,
            )),
            None => own.clone(),
        };
        let (name, rest) = command.split_first().context("the compiler has no name")?;
        let (name, driver) = (name.clone(), DriverArgs::parse(rest));

        let found = match &cc1 {
            Some(cc1) if cc1.has(&["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"]) => {
                let separable = !cc1.has(&["-S"]) || driver.has(&["-S"]);
                cc1.source()
                    .zip(cc1.value("-o"))
                    .map(|(source, object)| (source, object.into(), separable))
            }
            None if !driver.only_parses() => driver
                .source()
                .map(|source| (source, driver.output(source.as_ref()), true)),
            _ => None,
        };
        let Some((source, object, separable)) = found else {
            return Ok(None);
        };
        let source = source.to_owned();
        command.push(source.clone());
        Ok(Some(Self {
            name,
            driver,
            source,
            object,
            separable,
            command,
        }))
    }

    /// The driver's arguments for compiling the source alone, without the output.
    fn alone(&self) -> Vec<String> {
        let mut args = self.driver.flags.clone();
        args.extend(
            self.language()
                .into_iter()
                .flat_map(|language| ["-x", language])
                .map(String::from),
        );
        args.extend(["-c", &self.source].map(String::from));
        args
    }

    fn language(&self) -> Option<&str> {
        self.driver
            .inputs
            .iter()
            .find(|(path, _)| *path == self.source)?
            .1
            .as_deref()
    }

    fn job(&self, program: &Path, cwd: &Path) -> Job {
        let source = Path::new(&self.source);
        let is_stream =
            |path: &Path| path == "-" || path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let outputs: Vec<_> = [self.object.clone()]
            .into_iter()
            .chain(self.driver.depfile(source))
            .collect();
        let storable = !self.driver.touches_unlisted_files()
            && !is_stream(source)
            && !outputs.iter().any(|path| is_stream(path));
        let trigger = Some(self.driver.output(source)).filter(|path| !is_stream(path));
        Job {
            tool: Tool::Clang,
            // As the user named it, if that still works from elsewhere: `clang++` is not `clang`.
            program: which::which(&self.name).unwrap_or_else(|_| program.to_owned()),
            args: self.alone(),
            cwd: cwd.to_owned(),
            subject: source.to_owned(),
            flags: self.driver.flags.clone(),
            triggers: Vec::from_iter(trigger.map(|path| cwd.join(path))),
            outputs: storable.then(|| outputs.iter().map(|path| cwd.join(path)).collect()),
        }
    }
}

struct Local {
    paused: Option<Paused>,
    program: PathBuf,
    plugin: PathBuf,
    compile: Compile,
}

impl Local {
    /// A second clang with the plugin, and no hook.
    fn command(&self, args: &[String]) -> Command {
        let mut plugin = OsString::from("-fpass-plugin=");
        plugin.push(&self.plugin);
        let mut command = Command::new(&self.program);
        command.arg0(&self.compile.name).args(args).arg(plugin);
        attach::unhook(&mut command).args(["-Qunused-arguments", "-fno-crash-diagnostics"]);
        command
    }
}

impl Invocation for Local {
    fn compile(&mut self, variables: &Variables, flags: &[String]) -> Result<ExitStatus> {
        if let Some(paused) = self.paused.take().filter(|_| flags.is_empty()) {
            return paused.resume(&self.plugin, variables);
        }
        let mut command = self.command(&self.compile.alone());
        command.arg("-o").arg(&self.compile.object);
        let assembly = (!self.compile.separable).then_some("-S");
        run_with(command.args(assembly).args(flags), variables)
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        let command = self.command(&self.compile.driver.flags);
        ReplayCommand::new(&self.compile.name, &command).filter(|_| self.compile.separable)
    }

    fn code_files(&self) -> Option<Vec<PathBuf>> {
        Some(vec![std::path::absolute(&self.compile.object).ok()?])
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let (driver, source) = (&self.compile.driver, &self.compile.source);
        let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
        let mut paths = vec![source.clone()];
        paths.extend(
            driver
                .depfile(source.as_ref())
                .iter()
                .flat_map(|path| inputs::prerequisites(&read(path))),
        );

        // The graph's labels have lost the sysroot, which is `/` unless a flag says otherwise.
        let sysroots: Vec<_> = ["", "/"]
            .into_iter()
            .chain(driver.values("--sysroot"))
            .chain(driver.values("-isysroot"))
            .collect();
        let graph = read(attach::INCLUDES.as_ref());
        let mut complete = graph.ends_with("}\n");
        for label in graph
            .lines()
            .filter_map(|line| line.split_once("label=\"")?.1.strip_suffix("\"];"))
        {
            let before = paths.len();
            paths.extend(
                sysroots
                    .iter()
                    .map(|root| format!("{root}{label}"))
                    .filter(|path| is_file(path)),
            );
            complete &= paths.len() > before;
        }
        // A forced include is in the graph only if it includes something itself.
        for forced in ["-include", "--include", "-imacros"]
            .into_iter()
            .flat_map(|name| driver.values(name))
        {
            complete &= is_file(forced) || paths.iter().any(|path| path.ends_with(forced));
            paths.extend(
                [".pch", ".gch"]
                    .map(|suffix| format!("{forced}{suffix}"))
                    .into_iter()
                    .filter(|path| is_file(path)),
            );
        }
        // Profiles, ignore lists, precompiled headers and other plugins.
        let named = driver
            .flags
            .iter()
            .filter_map(|flag| flag.rsplit('=').next());
        paths.extend(named.filter(|path| is_file(path)).map(String::from));

        Inputs::read(paths, Vec::new(), started).incomplete_unless(complete)
    }
}

fn is_file(path: &str) -> bool {
    Path::new(path).is_file()
}
