//! The arguments, and the one validated [`Setup`] that they become.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::attach;
use crate::cli::demo::DemoOptions;
use crate::cli::inlining::RemarkOptions;
use crate::cli::list::ListOptions;
use crate::cli::package::PackageOptions;
use crate::cli::plan_options::PlanOptions;
use crate::cli::stamp::StampOptions;
use crate::folder::{DEFAULT_NAME, Folder};
use crate::model::Only;
use crate::session::{Mode, Setup, live_folder};
use crate::toolchain::{ConfigOptions, DoctorOptions};

/// The heading of the options that most searches do without.
const LESS_COMMON: &str = "Less common options";

/// A week.
const MAX_TIMEOUT: f64 = 604_800.0;

/// Finds the optimisation step that breaks a program, with no edit to its build
#[derive(Parser)]
#[command(
    name = "shmbisect",
    version,
    max_term_width = 100,
    after_help = "Example:\n  shmbisect run --build 'make -j16' --test './app'\n\n\
                  Exit status: 0 a culprit was found, 1 none was, 2 a usage or set-up error."
)]
pub struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,

    /// The folder for the report, the logs and the session [default: shmbisect.out]
    #[arg(long, global = true, value_name = "DIR", display_order = 100, help_heading = LESS_COMMON)]
    pub(super) out: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Find the step that breaks the program, say whose fault it is, and write a report
    ///
    /// Run it in the tree that fails, as it is. Most searches need only --build and --test:
    ///
    ///   shmbisect run --build 'make -j16' --test 'make check'
    ///   shmbisect run --build 'make -j16'      (if it is the compiler that crashes)
    ///
    /// Commands run through `sh -c` in the current folder. The tree is restored at the end.
    /// After Ctrl-C or a kill, the same command resumes.
    #[command(verbatim_doc_comment)]
    Run(RunArgs),
    /// Bisect a bundled example
    Demo(DemoOptions),
    /// Begin a search by hand, for a test on a device or by eye
    Start(StartArgs),
    /// Print the exports that attach this shell's builds: eval "$(shmbisect env)"
    Env,
    /// Say that this trial's build works
    Good,
    /// Say that this trial's build fails as the first did
    Bad,
    /// Say that this trial's build cannot be tested
    Skip,
    /// Take back the last `good`, `bad` or `skip`
    Undo,
    /// Say where the search stands
    Status,
    /// List the trials so far
    Log,
    /// End the search, and restore the tree
    Reset,
    /// Run one build under a plan, and leave its outputs in place
    Exec(ExecArgs),
    /// Run a compiler, attached: a prefix for builds that clear their environment
    ///
    /// It looks for the session in --out, or else in a shmbisect.out in this folder or above it.
    /// With no search going on, it only runs the compiler.
    Launch {
        /// The compiler and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
        command: Vec<OsString>,
    },
    /// Show the actions that the last build recorded
    List(ListOptions),
    /// Print the last report again
    Report {
        /// The form to print it in
        #[arg(long, value_enum, default_value_t)]
        format: ReportFormat,
    },
    /// Shrink a compiler bug's reproducer, for as long as your own test shows the bug
    ///
    /// It builds and tests in the tree of the last run, many times, and then restores it. Ctrl-C
    /// keeps the smallest input so far.
    Reduce {
        /// Which bug of the report
        #[arg(long, default_value_t = 1, value_name = "N")]
        bug: u32,
        /// Stop after this long, and keep the smallest input so far
        #[arg(long, value_name = "SECS", value_parser = duration)]
        max_time: Option<Duration>,
    },
    /// Print the last build's inlining decisions, as remark lines for --replay-inlining
    Inlining(RemarkOptions),
    /// Print a module's IR with a plan in it, which stock opt obeys once it loads the plugin
    Stamp(StampOptions),
    /// Try the compilers that are installed, and say how to fix what does not work
    Doctor(DoctorOptions),
    /// Print where the C header, the C library or a tool's plugin is
    Config(ConfigOptions),
    /// Take a killed run's planned code out of the tree
    #[command(hide = true)]
    Recover,
    /// Run a command, and list the files that its processes map
    #[command(hide = true)]
    Trace {
        list: PathBuf,
        hints: Option<PathBuf>,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Lay out an installation, with the manual pages, completions, libraries and plugins
    #[command(hide = true)]
    Package(PackageOptions),
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum ReportFormat {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

#[derive(Args)]
pub(super) struct RunArgs {
    /// Your ordinary incremental build
    #[arg(long, value_name = "CMD")]
    build: String,
    /// Exits 0 if the program works, and 125 if it cannot tell. Without it, a failing build is the bug
    #[arg(long, value_name = "CMD")]
    test: Option<String>,
    /// Search only these files, folders or crates. It may hold * and ?, and may be repeated
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    only: Vec<String>,
    /// Stop at the first confirmed culprit. Without it, the same command goes on to the diagnosis
    #[arg(long)]
    quick: bool,
    /// Stop after this long, and report what is known. The same command resumes
    #[arg(long, value_name = "SECS", value_parser = duration, help_heading = LESS_COMMON)]
    max_time: Option<Duration>,
    /// Count the test as hung after this long, or a compiler if there is no --test [default: derived from the first runs]
    #[arg(long, value_name = "SECS", value_parser = seconds, help_heading = LESS_COMMON)]
    timeout: Option<f64>,
    #[command(flatten)]
    build_args: BuildArgs,
}

#[derive(Args)]
pub(super) struct StartArgs {
    /// Your incremental build, if each trial is to be built for you
    #[arg(long, value_name = "CMD")]
    build: Option<String>,
    /// Stop at the first confirmed culprit, with no chain or workaround
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    build_args: BuildArgs,
}

#[derive(Args)]
pub(super) struct ExecArgs {
    /// The build
    #[arg(required = true, last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    build_args: BuildArgs,
}

#[derive(Args)]
struct BuildArgs {
    /// Runs once first, so that the build compiles everything. `run` needs none on a built tree
    #[arg(long, value_name = "CMD", help_heading = LESS_COMMON)]
    clean: Option<String>,
    /// Compile every job from its source, through the build: slower, and independent of the cache
    #[arg(long, help_heading = LESS_COMMON)]
    no_shortcuts: bool,
    #[command(flatten)]
    plan: PlanOptions,
}

fn seconds(text: &str) -> Result<f64> {
    let seconds: f64 = text.trim().parse()?;
    ensure!(
        seconds > 0.0 && seconds <= MAX_TIMEOUT,
        "give more than 0 and at most {MAX_TIMEOUT} seconds"
    );
    Ok(seconds)
}

fn duration(text: &str) -> Result<Duration> {
    seconds(text).map(Duration::from_secs_f64)
}

fn pattern(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "name a file, a folder or a crate");
    Ok(text.to_owned())
}

impl Cli {
    /// The output folder. A command that joins a search finds it from an attached shell or a subfolder.
    pub(super) fn folder(&self) -> Result<Folder> {
        if let Some(out) = &self.out {
            return Folder::new(out);
        }
        let here = Folder::new(DEFAULT_NAME.as_ref())?;
        if matches!(
            self.command,
            Command::Run(_) | Command::Start(_) | Command::Exec(_)
        ) {
            return Ok(here);
        }
        let attached = env::var_os(attach::SESSION).map(PathBuf::from);
        let above = here
            .path()
            .ancestors()
            .skip(1)
            .map(|folder| folder.join(DEFAULT_NAME));
        let folders = attached
            .into_iter()
            .chain(above)
            .map(|path| Folder::new(&path))
            .collect::<Result<Vec<_>>>()?;
        let going_on = folders
            .iter()
            .find(|folder| live_folder(folder).ticket().exists());
        let used = [&here]
            .into_iter()
            .chain(&folders)
            .find(|folder| folder.lock().exists());
        Ok(going_on.or(used).unwrap_or(&here).clone())
    }
}

impl BuildArgs {
    fn setup(&self, mode: Mode) -> Result<Setup> {
        Ok(Setup {
            mode,
            root: env::current_dir()?,
            clean: self.clean.clone(),
            no_shortcuts: self.no_shortcuts,
            pins: self.plan.plan()?,
            ..Setup::default()
        })
    }
}

impl RunArgs {
    pub fn setup(self) -> Result<Setup> {
        let Self {
            build,
            test,
            only,
            quick,
            max_time,
            timeout,
            build_args,
        } = self;
        Ok(Setup {
            build: Some(build),
            test,
            only: Only::new(&only, &env::current_dir()?),
            quick,
            max_time,
            timeout,
            ..build_args.setup(Mode::Run)?
        })
    }
}

impl StartArgs {
    pub fn setup(self) -> Result<Setup> {
        Ok(Setup {
            build: self.build,
            quick: self.quick,
            ..self.build_args.setup(Mode::Hand)?
        })
    }
}

impl ExecArgs {
    pub fn setup(&self) -> Result<Setup> {
        self.build_args.setup(Mode::Exec)
    }
}
