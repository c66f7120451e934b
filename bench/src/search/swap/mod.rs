//! The object swap: a search over objects that only relinks, then one over `-opt-bisect-limit`.

mod cargo;
pub mod clang;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;

use super::{
    is_cargo,
    measurement::{Measurement, Method, Work},
    planted::Planted,
    quote,
    stock::{Log, first_bad},
};

/// One compile of the build.
pub struct Unit {
    /// As shmbisect would name its module.
    pub module: String,
    /// The shell command. More flags can follow it.
    pub command: String,
    pub outputs: Vec<PathBuf>,
}

/// What differs from compiler to compiler.
pub trait Build {
    /// Builds a clean tree without optimisation, and gives the units in the order to swap them in.
    fn good(&mut self) -> Result<Vec<Unit>>;
    /// Links whatever objects are in place.
    fn link(&self) -> Result<()>;
    /// Compiles one unit with a limit, and links. With no limit it gives the log.
    fn compile_and_link(&self, unit: &Unit, limit: Option<usize>) -> Result<String>;
}

/// `jobs` is the number of compiles in a whole build.
pub fn search(planted: &Planted, jobs: u64) -> Result<Measurement> {
    let scratch = tempfile::tempdir_in(super::home())?;
    let scratch = scratch.path();
    planted.measure(Method::Swap, || {
        ensure!(planted.fails()?, "the bad build passes");
        // Links cost next to nothing, and the clean command leaves them.
        planted.run(&format!("cp -al . {}", quote(scratch.join("bad"))?))?;
        planted.run(planted.workload.clean)?;
        match is_cargo(planted.workload) {
            true => run(cargo::Cargo::new(planted, scratch)?, planted, scratch, jobs),
            false => run(clang::Clang::new(planted)?, planted, scratch, jobs),
        }
    })
}

fn run(mut build: impl Build, planted: &Planted, scratch: &Path, jobs: u64) -> Result<Work> {
    let mut objects = Objects {
        units: build.good()?,
        tree: &planted.tree,
        stash: scratch,
        bad: 0,
    };
    ensure!(!planted.fails()?, "the good build fails");
    planted.run(&format!("cp -al . {}", quote(scratch.join("good"))?))?;

    let bad = first_bad(objects.units.len(), |bad| {
        objects.swap(bad)?;
        build.link()?;
        planted.fails()
    })?;
    objects.swap(bad)?;
    let unit = &objects.units[bad - 1];

    let log = Log::new(&build.compile_and_link(unit, None)?);
    let mut compiles = jobs + 1;
    let number = first_bad(log.len(), |limit| {
        compiles += 1;
        build.compile_and_link(unit, Some(limit))?;
        planted.fails()
    })?;
    let answer = log.blame(number, &unit.module, &planted.bug);
    Ok(Work::new(compiles, answer))
}

/// The outputs in the tree: those of the first `bad` units are bad, and the rest good.
struct Objects<'a> {
    units: Vec<Unit>,
    tree: &'a Path,
    /// Holds the tree as each build left it.
    stash: &'a Path,
    bad: usize,
}

impl Objects<'_> {
    fn swap(&mut self, bad: usize) -> Result<()> {
        let (changed, side) = match bad > self.bad {
            true => (self.bad..bad, "bad"),
            false => (bad..self.bad, "good"),
        };
        for output in self.units[changed].iter().flat_map(|unit| &unit.outputs) {
            let copy = self.stash.join(side).join(output.strip_prefix(self.tree)?);
            fs::remove_file(output)?;
            fs::copy(copy, output)?;
        }
        self.bad = bad;
        Ok(())
    }
}
