//! The object swap: a search over objects that only relinks, then one inside the bad file.

mod cargo;
pub mod clang;
mod gcc;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;

use super::{
    is_cargo, is_gcc,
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
    /// Finds the pass and the function in the bad unit.
    fn search_unit(&self, unit: &Unit) -> Result<Work>;
}

/// The search over LLVM's limit. `compile_and_link` gives the log when it has no limit.
fn search_limit(
    planted: &Planted,
    unit: &Unit,
    compile_and_link: impl Fn(Option<usize>) -> Result<String>,
) -> Result<Work> {
    let log = Log::new(&compile_and_link(None)?);
    let mut compiles = 1;
    let number = first_bad(log.len(), |limit| {
        compiles += 1;
        compile_and_link(Some(limit))?;
        planted.fails()
    })?;
    Ok(Work::new(
        compiles,
        log.blame(number, &unit.module, &planted.bug),
    ))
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
            false if is_gcc(planted.workload.name) => {
                run(gcc::Gcc::new(planted)?, planted, scratch, jobs)
            }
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
    let mut work = build.search_unit(&objects.units[bad - 1])?;
    work.compiles += jobs;
    Ok(work)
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
