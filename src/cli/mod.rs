//! The command line: what it accepts, and how results become output and exit codes.

mod args;
mod demo;
mod inlining;
mod list;
mod package;
mod plan_options;
mod stamp;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use console::style;

use crate::folder::Folder;
use crate::launch::{self, BuildTicket};
use crate::process::Interrupted;
use crate::report::Report;
use crate::search::SearchOutcome;
use crate::session::{self, HandStatus, Log, Mark, Mode, Session, Setup, State, live_folder};
pub use args::Cli;
use args::{Command, ReportFormat};

const NO_CULPRIT: u8 = 1;
const ERROR: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs the command, or the launcher if a hook started this process.
pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    let result = match launch::as_hook(&args) {
        Some(status) => status.map(|status| launch::exit_as(status)),
        None => run(Cli::parse_from(args)),
    };
    result.unwrap_or_else(|error| {
        if error.is::<Interrupted>() {
            return INTERRUPTED.into();
        }
        let _ = writeln!(
            std::io::stderr(),
            "{} {error:#}",
            style("shmbisect:").red().bold().for_stderr()
        );
        ERROR.into()
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    let folder = cli.folder()?;
    let existing = || Session::open_existing(folder.clone());
    match cli.command {
        Command::Run(args) => return search(args.setup()?, folder),
        Command::Demo(args) => {
            let setup = demo::prepare(&args)?;
            let folder = Folder::new(
                &cli.out
                    .unwrap_or_else(|| setup.root.join(crate::folder::DEFAULT_NAME)),
            )?;
            return search(setup, folder);
        }
        Command::Start(args) => {
            let setup = args.setup()?;
            return show_status(
                Session::open(folder.clone(), &setup.root)?.start_by_hand(setup)?,
                &folder,
            );
        }
        Command::Good => return show_status(existing()?.mark(Mark::Good)?, &folder),
        Command::Bad => return show_status(existing()?.mark(Mark::Bad)?, &folder),
        Command::Skip => return show_status(existing()?.mark(Mark::Skip)?, &folder),
        Command::Undo => return show_status(existing()?.undo()?, &folder),
        Command::Status => print(&status(&folder)?)?,
        Command::Log => {
            State::read(&folder)?;
            Log::load(&live_folder(&folder))?
                .describe()
                .try_for_each(|line| print(&line))?;
        }
        Command::Reset => session::reset(folder)?,
        Command::Recover => session::recover(&folder)?,
        Command::Trace {
            list,
            hints,
            command,
        } => session::trace(&list, hints.as_deref(), &command)?,
        Command::Env => {
            let mut session = existing()?;
            session.require_hand()?;
            print(&session.environment()?.script()?)?;
        }
        Command::Exec(args) => {
            let setup = args.setup()?;
            // The session must be dropped before the exit, to remove its region.
            let status = Session::open(folder, &setup.root)?.exec(setup, &args.command)?;
            launch::exit_as(status);
        }
        Command::Launch { command } => launch::exit_as(launch::attached(&folder, &command)?),
        Command::List(options) => list::print(&options, session::records(&folder)?)?,
        Command::Reduce { bug, max_time } => print(&existing()?.reduce(bug, max_time)?)?,
        Command::Inlining(options) => {
            let records = session::records(&folder)?.collect::<Result<Vec<_>>>()?;
            print(&options.remarks(&records)?)?;
        }
        Command::Stamp(options) => print(&options.stamped()?)?,
        Command::Doctor(options) => options.examine(print)?,
        Command::Config(options) => print(&options.line()?)?,
        Command::Package(options) => options.write(Cli::command())?,
        Command::Report { format } => {
            let report = Report::load(folder.path())?;
            print(&match format {
                ReportFormat::Text => report.terminal(&shown(&folder)),
                ReportFormat::Json => report.json(),
                ReportFormat::Markdown => report.markdown(),
                ReportFormat::Html => report.html(),
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn search(setup: Setup, folder: Folder) -> Result<ExitCode> {
    let out = shown(&folder);
    let report = Session::open(folder, &setup.root)?.run(setup, |report| announce(report, &out))?;
    Ok(exit_code(&report))
}

fn show_status(status: HandStatus, folder: &Folder) -> Result<ExitCode> {
    match status {
        HandStatus::Waiting(instructions) => print(&instructions).map(|()| ExitCode::SUCCESS),
        HandStatus::Done(report) => {
            announce(&report, &shown(folder))?;
            eprintln!(
                "\nThe tree still holds the last trial's outputs. `shmbisect reset` restores it."
            );
            Ok(exit_code(&report))
        }
    }
}

fn announce(report: &Report, out: &std::path::Path) -> Result<()> {
    let _ = writeln!(std::io::stderr());
    print(&report.terminal(out))
}

fn exit_code(report: &Report) -> ExitCode {
    if report.outcome == SearchOutcome::Found {
        ExitCode::SUCCESS
    } else {
        NO_CULPRIT.into()
    }
}

fn status(folder: &Folder) -> Result<String> {
    let (state, log) = (State::read(folder)?, Log::load(&live_folder(folder))?);
    let trials = crate::names::count((log.next_number() - 1).into(), "trial");
    let mut text = match (state.setup.mode, state.instructions(&log)) {
        (_, Some(instructions)) => instructions,
        (Mode::Run, _) if BuildTicket::of(&live_folder(folder))?.is_some() => {
            format!("A run is going on, and has finished {trials}.")
        }
        (Mode::Run, _) => format!("A run stopped after {trials}. The same command resumes it."),
        (Mode::Hand, _) => {
            format!("The search ended after {trials}. `shmbisect report` shows the result.")
        }
        (Mode::Idle | Mode::AfterQuick | Mode::Reduce | Mode::Exec, _) => {
            "No search is going on.".to_owned()
        }
    };
    if state.is_tainted() {
        text +=
            "\nThe tree holds outputs that were built under a plan. `shmbisect reset` restores it.";
    }
    Ok(text)
}

/// The folder as the user would type it.
fn shown(folder: &Folder) -> std::path::PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    folder
        .path()
        .strip_prefix(here)
        .unwrap_or(folder.path())
        .to_owned()
}

/// Prints a result. A reader that has gone away, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
