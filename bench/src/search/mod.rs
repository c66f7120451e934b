//! The time from the command to the culprit. `docs/internals/search-speed.md` describes the method.

mod bug;
mod chart;
mod measurement;
mod ours;
mod own_time;
mod planted;
mod random_plans;
mod rebuild;
mod stock;
mod survey;
mod swap;
mod targets;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, builder::PossibleValuesParser};
use fs_err as fs;
use serde::Serialize;

use crate::{
    results::Results,
    shell::{cores, folder},
    workloads::{self, Workload},
};
use bug::{Bug, Damage};
use measurement::{Measurement, Method};
use own_time::OwnTime;
use planted::Planted;

pub use planted::TimedTest;
use survey::Survey;

#[derive(Args)]
pub struct Options {
    /// Print JSON, in which `ratios` holds each baseline's time over ours.
    #[arg(long)]
    json: bool,
    /// Use only these workloads.
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(workloads::ALL.map(|w| w.name)))]
    workload: Vec<String>,
    /// The seed of the first bug in each workload. Further bugs take the next seeds.
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// How many bugs to plant in each workload, one at a time. 0 leaves only `own-time`.
    #[arg(long, default_value_t = 3)]
    bugs: u32,
    /// Run only these methods.
    #[arg(long, value_delimiter = ',')]
    only: Vec<Method>,
    /// How shmbisect is made to steer the compilers. `level` is for the workloads in C.
    #[arg(long, default_value = "plugin")]
    way: ours::Control,
    /// Time nothing: only write each bug's script, for profiling by hand.
    #[arg(long, conflicts_with = "only")]
    plant: bool,
    /// Time nothing: build and test each GCC workload under this many random plans.
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["only", "plant"])]
    random_plans: Option<usize>,
    /// The numbers of jobs at which `own-time` is measured.
    #[arg(long, value_delimiter = ',', default_value = "1000,10000", value_parser = clap::value_parser!(u32).range(1..))]
    jobs: Vec<u32>,
    /// Where to write the plot.
    #[arg(long, default_value_os_t = folder().join("search.svg"))]
    chart: PathBuf,
}

/// One bug, and what each method took to find it.
#[derive(Serialize)]
struct Case {
    workload: &'static str,
    seed: u64,
    bug: Bug,
    damage: Damage,
    measurements: Vec<Measurement>,
}

#[derive(Serialize)]
struct Output {
    cores: usize,
    cases: Vec<Case>,
    own_time: Vec<OwnTime>,
    #[serde(flatten)]
    targets: Results,
}

impl Options {
    fn wants(&self, method: Method) -> bool {
        !self.plant && (self.only.is_empty() || self.only.contains(&method))
    }
}

impl Case {
    /// A measured result comes before one that was worked out.
    fn of(&self, method: Method) -> Option<&Measurement> {
        self.measurements.iter().find(|m| m.method == method)
    }

    fn name(&self) -> String {
        format!("{}, seed {}", self.workload, self.seed)
    }
}

pub fn run(options: &Options) -> Result<()> {
    fs::create_dir_all(home())?;
    let mut cases = Vec::new();
    for workload in workloads::ALL {
        let is_wanted =
            options.workload.is_empty() || options.workload.iter().any(|w| w == workload.name);
        if let Some(count) = options.random_plans {
            let seeds = (options.seed.into()..).take(count);
            if is_wanted && is_gcc(workload.name) {
                random_plans::try_all(workload, seeds)?;
            }
        } else if is_wanted && options.bugs > 0 {
            cases.extend(cases_of(workload, options)?);
        }
    }
    if options.random_plans.is_some() {
        return Ok(());
    }
    let sizes = (options.jobs.iter()).filter(|_| options.wants(Method::OwnTime));
    let own_time: Vec<_> = sizes
        .map(|&jobs| own_time::measure(jobs).inspect(|own| eprintln!("{own}")))
        .collect::<Result<_>>()?;
    if options.plant {
        return Ok(());
    }

    fs::write(&options.chart, chart::times(&cases)?)?;
    let output = Output {
        cores: cores(),
        targets: targets::check(&cases, &own_time),
        cases,
        own_time,
    };
    if options.json {
        println!("{}", serde_json::to_string(&output)?);
    } else {
        println!("{}", Measurement::HEADING);
        for case in &output.cases {
            for measurement in &case.measurements {
                println!("| {} {measurement}", case.name());
            }
        }
        print!("\n{}", output.targets);
    }
    let wrong = targets::wrong(&output.cases, &[Method::Quick, Method::Full]);
    ensure!(wrong == 0, "shmbisect gave {wrong} wrong answers");
    Ok(())
}

fn cases_of(workload: &'static Workload, options: &Options) -> Result<Vec<Case>> {
    ours::warm_up(workload)?;
    let (mut survey, healthy) = (Survey::of(workload)?, Planted::healthy(workload)?);
    let mut builds = Vec::new();
    if options.wants(Method::Attached)
        && (workload.name == workloads::LIBGIT2.name || is_gcc(workload.name))
    {
        builds.push(ours::attached_build(&healthy, survey.jobs)?);
    }
    builds.insert(0, healthy.clean_build(survey.jobs)?);
    let seeds = (u64::from(options.seed)..).take(options.bugs as usize);
    let case = |seed| case(&mut survey, workload, seed, &builds, options);
    seeds.map(case).collect()
}

/// The first of `builds` is the clean one.
fn case(
    survey: &mut Survey,
    workload: &'static Workload,
    seed: u64,
    builds: &[Measurement],
    options: &Options,
) -> Result<Case> {
    let planted = survey.draw(workload, seed)?;
    let mut case = Case {
        workload: workload.name,
        seed,
        bug: planted.bug.clone(),
        damage: planted.damage,
        measurements: Vec::new(),
    };
    let name = case.name();
    let script = ours::write_script(&planted, seed, options.way)?;
    eprintln!(
        "\n{name}: {} of {}\nto repeat: {}",
        case.damage.word(),
        case.bug,
        script.display()
    );
    if options.plant {
        planted.failing_tree()?;
    }

    eprintln!("{}", Measurement::HEADING);
    let mut add = |measurement: Measurement| {
        eprintln!("| {name} {measurement}");
        case.measurements.push(measurement);
    };
    builds.iter().cloned().for_each(&mut add);
    for method in [Method::Quick, Method::Full] {
        if options.wants(method) {
            add(ours::search(&planted, &script, method, options.way)?);
        }
    }
    if options.wants(Method::Swap) {
        add(swap::search(&planted, survey.jobs)?);
    }
    // GCC has no limit over all the actions of a build.
    if options.wants(Method::Rebuild) && !is_gcc(workload.name) {
        if workload.name == workloads::LUA.name {
            add(rebuild::search(&planted)?);
        }
        add(rebuild::work_out(&builds[0], survey.actions));
    }
    Ok(case)
}

/// Where surveys, scripts and shmbisect's logs are kept.
fn home() -> PathBuf {
    folder().join("search")
}

fn is_cargo(workload: &Workload) -> bool {
    workload.name == workloads::CARGO.name
}

fn is_gcc(workload: &str) -> bool {
    [workloads::LUA_GCC.name, workloads::LEVELDB_GCC.name].contains(&workload)
}

fn quote(word: impl AsRef<std::ffi::OsStr>) -> Result<String> {
    Ok(shlex::try_quote(&word.as_ref().to_string_lossy())?.into_owned())
}
