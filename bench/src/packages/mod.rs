//! Breaks real projects, and checks what `shmbisect run` says of each with its default options.

mod checks;
mod package;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde::Serialize;
use serde_json::Value;

use crate::shell::{output, sh, shmbisect};
use checks::Contents;
use package::Package;

#[derive(clap::Args)]
pub struct Options {
    /// The projects to run, as bench/packages names them [default: all]
    names: Vec<String>,
    /// Only break and build them, and print the command to run by hand
    #[arg(long)]
    set_up: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// How one project went.
#[derive(Default, Serialize)]
struct Outcome {
    name: String,
    about: String,
    fault: String,
    trials: usize,
    seconds: f64,
    /// What one ordinary build from nothing and one test take.
    ordinary_seconds: f64,
    /// Each check that failed, and why.
    wrong: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut packages = Package::all()?;
    let known = Vec::from_iter(packages.iter().map(|it| it.name.clone()));
    for name in &options.names {
        ensure!(
            known.contains(name),
            "{name} is none of {}",
            known.join(", ")
        );
    }
    packages.retain(|it| options.names.is_empty() || options.names.contains(&it.name));

    let mut outcomes = Vec::new();
    for package in &packages {
        let mut outcome = Outcome {
            name: package.name.clone(),
            about: package.about.clone(),
            fault: package.answer.fault.clone(),
            ..Outcome::default()
        };
        let ran = set_up(package, &mut outcome).and_then(|tree| match options.set_up {
            true => print_command(package, &tree),
            false => search(package, &tree, &mut outcome),
        });
        outcome
            .wrong
            .extend(ran.err().map(|error| format!("{error:#}")));
        for wrong in &outcome.wrong {
            eprintln!("{}: {wrong}", package.name);
        }
        if !options.set_up {
            eprintln!("{}", outcome.row());
        }
        outcomes.push(outcome);
    }

    if options.json {
        println!("{}", serde_json::to_string_pretty(&outcomes)?);
    } else if !options.set_up {
        println!("| Project | Build | At fault | Trials | Time | One build and test | Wrong |");
        println!("| --- | --- | --- | ---: | ---: | ---: | --- |");
        outcomes.iter().for_each(|it| println!("{}", it.row()));
    }
    let wrong = outcomes.iter().filter(|it| !it.wrong.is_empty()).count();
    ensure!(wrong == 0, "{wrong} of {} went wrong", outcomes.len());
    Ok(())
}

/// The tree as its maintainer has it: built, and failing.
fn set_up(package: &Package, outcome: &mut Outcome) -> Result<PathBuf> {
    let tree = package.broken_tree().context("set-up")?;
    output(&mut sh(&tree, &package.set_up)).context("set-up")?;
    let started = Instant::now();
    fail(package, &tree).context("set-up")?;
    outcome.ordinary_seconds = started.elapsed().as_secs_f64();
    Ok(tree)
}

/// Builds and tests with no shmbisect, which must show the failure.
fn fail(package: &Package, tree: &Path) -> Result<()> {
    if package.test.is_some() {
        output(&mut sh(tree, &package.build))?;
    }
    let test = package.test.as_ref().unwrap_or(&package.build);
    let failure = output(&mut sh(tree, test))
        .err()
        .context("the broken project passes")?;
    Ok(fs::write(
        tree.with_file_name("failure.log"),
        failure.to_string(),
    )?)
}

fn print_command(package: &Package, tree: &Path) -> Result<()> {
    let (tree, arguments) = (tree.to_string_lossy(), shlex::try_join(package.options())?);
    println!(
        "cd {} && shmbisect run {arguments}",
        shlex::try_quote(&tree)?
    );
    Ok(())
}

fn search(package: &Package, tree: &Path, outcome: &mut Outcome) -> Result<()> {
    // CMake writes down the first build's dependencies only in the second.
    if package.test.is_some() {
        output(&mut sh(tree, &package.build))?;
    }
    // What the test writes is not the search's doing, nor what differs after any rebuild.
    let first = Contents::of(tree)?;
    let test = package.test.as_ref();
    drop(output(&mut sh(tree, test.unwrap_or(&package.build))));
    let before = Contents::of(tree)?;
    let unsteady = match test {
        Some(_) => before.written_since(&first),
        None => before.differences(&first),
    };

    let log = tree.with_file_name("shmbisect.log");
    eprintln!("searching {}; see {}", package.name, log.display());
    let (log, started) = (fs::File::create(log)?.into_file(), Instant::now());
    let status = Command::new(shmbisect()?)
        .arg("run")
        .args(package.options())
        .current_dir(tree)
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()?;
    outcome.seconds = started.elapsed().as_secs_f64();

    let mut check = |what, result: Result<()>| {
        (outcome.wrong).extend(result.context(what).err().map(|error| format!("{error:#}")));
    };
    let mut changed = &before.differences(&Contents::of(tree)?) - &unsteady;
    changed.retain(|path| !package.test_writes.iter().any(|it| path.starts_with(it)));
    check("tree", as_it_was(package, tree, &changed));
    ensure!(status.success(), "search: {status}");
    let report = fs::read(tree.join("shmbisect.out/report.json"))?;
    let report: Value = serde_json::from_slice(&report)?;
    check("place", checks::place(&package.answer, &report));
    check("party", checks::party(&package.answer, &report));
    check("workaround", checks::workaround(package, &report, tree));
    outcome.trials = report["trials"].as_array().map_or(0, Vec::len);
    Ok(())
}

/// No file has `changed`, and an ordinary build still shows the failure.
fn as_it_was(package: &Package, tree: &Path, changed: &BTreeSet<PathBuf>) -> Result<()> {
    ensure!(changed.is_empty(), "these differ: {changed:?}");
    fail(package, tree)
}

impl Outcome {
    fn row(&self) -> String {
        let checks = self.wrong.iter().filter_map(|it| it.split(':').next());
        let wrong = match self.wrong.is_empty() {
            true => "nothing".to_owned(),
            false => Vec::from_iter(checks).join(", "),
        };
        format!(
            "| {} | {} | {} | {} | {:.0} s | {:.1} s | {wrong} |",
            self.name, self.about, self.fault, self.trials, self.seconds, self.ordinary_seconds
        )
    }
}
