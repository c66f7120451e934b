//! A compile as a job.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};

use super::assembler::{self, Assembler};
use super::attach::ASSEMBLER;
use super::cc1::CompilerProper;
use super::compile::Compile;
use super::driver::GccDriver;
use super::installation::GccInstallation;
use crate::launch::{Job, JobContext, Launch, file_in, is_probe, is_stream, program, replace_with};
use crate::model::{Control, Fallback, Tool};

/// Takes the place of the compiler proper that has this `name`.
pub fn launch(name: &str, args: &[OsString]) -> Result<ExitStatus> {
    let (driver, cc1) = (GccDriver::running()?, CompilerProper::new(name, args));
    let cwd = std::env::current_dir()?;
    let is_job = |(source, _): &(&str, &str)| {
        !is_probe(&cwd, source.as_ref()) && !is_probe(&cwd, &driver.args.output(source.as_ref()))
    };
    let files = cc1.source(&driver).zip(cc1.value("-o")).filter(is_job);
    let (Some((source, output)), Some((folder, _))) = (files, driver.session()) else {
        return replace_with(Command::new(driver.real(name)?).args(args));
    };
    // A compiler under test runs now, unattached, and so leaves nothing for the assembler's launcher.
    if !is_stream(source.as_ref())
        && driver.only_assembles()
        && driver.is_hooked(ASSEMBLER)?
        && !program::is_linked_here(&driver.real(name)?, &folder)
    {
        return assembler::defer(&cc1, output).map(|()| ExitStatus::default());
    }
    run(driver, cc1, None)
}

/// Does a compile, and assembles its output too if it has an `assembler`.
pub fn run(
    driver: GccDriver,
    cc1: CompilerProper,
    assembler: Option<Assembler>,
) -> Result<ExitStatus> {
    let Some((folder, ticket)) = driver.session() else {
        bail!("this compile outlived the build that started it");
    };
    let source = cc1
        .source(&driver)
        .context("GCC names no source")?
        .to_owned();
    let output = assembler.as_ref().map(|it| &*it.output).or(cc1.value("-o"));
    let output = output.context("GCC names no output")?;
    let job = job(&driver, &cc1, &source, output)?;
    let is_last_step = job.triggers == [job.cwd.join(output)];
    let code_files = (!is_last_step).then(|| Vec::from_iter(file_in(&job.cwd, output)));

    let real = driver.real(&cc1.name)?;
    let command = (&driver.line, &source, crate::files::stamp(&real));
    let mut launch = Launch::begin(folder, ticket, job, &command)?;
    launch.result.defers_to_linker = cc1.defers_to_linker();
    if assembler.is_none() && program::is_linked_here(&real, &launch.folder) {
        launch.result.unattached =
            Some("it is compiled by a GCC that the build links itself".into());
        return launch.run_unattached(Command::new(real).args(&cc1.line));
    }
    let compile = launch.with_heartbeat(|| GccInstallation::of(&driver));
    let compile = compile.map(|installation| {
        launch.result.fallback = installation.plugin.clone().err().map(|reason| Fallback {
            compiler: driver
                .program
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            control: Control::Level,
            reason,
        });
        Compile {
            context: JobContext::of(&launch),
            plugin: installation.plugin.ok(),
            target: installation.target,
            prerequisites: None,
            driver,
            real,
            cc1,
            source,
            assembler,
            code_files,
        }
    });
    launch.run(compile)
}

/// `output` is what the job's last step writes.
fn job(driver: &GccDriver, cc1: &CompilerProper, source: &str, output: &str) -> Result<Job> {
    let cwd = std::env::current_dir()?;
    let product = driver.args.output(source.as_ref());
    let outputs = Vec::from_iter([output].into_iter().chain(cc1.depfile()).map(Path::new));
    let is_storable = !cc1.touches_unlisted_files()
        && !is_stream(source.as_ref())
        && !outputs.iter().any(|path| is_stream(path))
        && (Path::new(output) == product || driver.only_assembles());
    let mut args = driver
        .args
        .options(|it| it == "-" || Path::new(it).is_file());
    args.extend(driver.args.compiling(source));
    Ok(Job {
        tool: if cc1.is_fortran() {
            Tool::Gfortran
        } else {
            Tool::Gcc
        },
        program: driver.program.clone(),
        args,
        subject: if is_stream(source.as_ref()) {
            product.clone()
        } else {
            source.into()
        },
        flags: driver.args.flags.clone(),
        triggers: Vec::from_iter(file_in(&cwd, &product)),
        outputs: is_storable.then(|| outputs.iter().map(|path| cwd.join(path)).collect()),
        cwd,
    })
}
