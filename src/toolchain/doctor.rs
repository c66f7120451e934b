//! `shmbisect doctor`: tries each compiler for real, and says how to mend what does not work.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use console::style;
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::region::{Place, Region};
use shmbisect_client::{Kind, Record, env};
use tempfile::TempDir;

use super::{cache, output};
use crate::compilers::{self, llvm};

/// The feature without which a compiler cannot be searched.
pub const BASICS: &str = "passes and call sites";

/// A small C file in which there is something to optimise.
pub const SAMPLE: &str =
    "static int g(int x) { return x * x; } int f(int x) { return g(x) + g(x + 1); }\n";

/// [`SAMPLE`] in a temporary folder. It is named as a configure step's test, so that a compile of it
/// is no job of the search.
pub struct SampleSource {
    /// The folder.
    pub folder: TempDir,
    /// The source.
    pub source: PathBuf,
    /// A path for its object.
    pub object: PathBuf,
}

impl SampleSource {
    /// Writes the source.
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let [source, object] = ["conftest.c", "conftest.o"].map(|name| folder.path().join(name));
        fs_err::write(&source, SAMPLE)?;
        Ok(Self {
            folder,
            source,
            object,
        })
    }
}

/// The options of `shmbisect doctor`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct DoctorOptions {
    /// The compilers to try, such as clang-22 or "zig cc" [default: each clang and gcc on PATH, and rustc]
    #[arg(value_name = "COMPILER")]
    compilers: Vec<PathBuf>,
}

impl DoctorOptions {
    /// Says what it finds as it goes. It is an error if no compiler can be searched.
    pub fn examine(&self, say: impl Fn(&str) -> Result<()>) -> Result<()> {
        let runner = SampleRunner::new()?;
        let regions = runner
            .place
            .path()
            .ancestors()
            .nth(2)
            .unwrap_or(runner.place.path());
        say(&format!(
            "Plugins are kept in {}, and regions in {}.",
            cache::dir()?.display(),
            regions.display()
        ))?;

        let compilers = if self.compilers.is_empty() {
            Vec::from_iter(compilers::ALL.iter().flat_map(|it| it.installed()))
        } else {
            self.compilers.clone()
        };
        let mut usable = false;
        for compiler in compilers {
            say(&format!("\n{}", style(compiler.display()).bold()))?;
            let checks = compilers::named(&compiler).examine(&compiler, &runner);
            usable |= checks.is_ok();
            for (feature, result) in checks.unwrap_or_else(|error| vec![(BASICS, Err(error))]) {
                let (mark, detail) = match result {
                    Ok(detail) => (style("yes").green(), detail),
                    Err(error) => (
                        style("no ").red(),
                        format!("{error:#}").replace('\n', "\n       "),
                    ),
                };
                say(&format!("  {mark}  {feature}: {detail}"))?;
            }
        }
        ensure!(
            usable,
            "no compiler can be searched. To get one: {}",
            llvm::INSTALL_LINE
        );
        Ok(())
    }
}

/// A feature, and how it works or why it does not.
pub type FeatureCheck = (&'static str, Result<String>);

/// A folder and a region in which to compile samples.
pub struct SampleRunner {
    folder: TempDir,
    place: Place,
}

impl SampleRunner {
    /// Makes both.
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let place = Place::claim(&folder.path().to_string_lossy())?;
        Ok(Self { folder, place })
    }

    /// Writes a sample, and returns its path.
    pub fn source(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        fs_err::write(&path, text)?;
        Ok(path)
    }

    /// The first record that `command` leaves with a `kind` of action.
    pub fn record(&self, command: &mut Command, kind: Kind) -> Result<Record> {
        // This skips nothing, but like the plans of a search it has transformations counted.
        let mut plan = Plan::default();
        plan.rules.push(Rule::parse(Decision::Skip, "kind=custom")?);
        self.record_under(&plan, command, kind)
    }

    /// The same under a plan.
    pub fn record_under(&self, plan: &Plan, command: &mut Command, kind: Kind) -> Result<Record> {
        let region = Region::create(self.place.path(), 1, plan)?;
        output(
            command
                .current_dir(&self.folder)
                .env(env::REGION, self.place.path()),
        )?;
        let mut records = region.records()?.into_iter();
        records
            .find(|record| record.passes.iter().any(|pass| pass.kind == kind))
            .context("the plugin was never called: this compiler may be linked statically")
    }
}
