//! Compiles saved bitcode with rustc. It is given a stub, whose modules the plugin replaces with the
//! saved ones. Their objects then take the place of the old ones in the crate's rlib.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use shmbisect_client::llvm::{codegen_unit, recompile};

use super::Rustc;
use crate::cache::{CacheEntry, recompile::VariantOrder};
use crate::compilers::Recompile;
use crate::{archive, files};

impl Recompile for Rustc {
    fn saved_all(&self, modules: usize, succeeded: bool) -> bool {
        // A rustc that failed may not have come to all its modules.
        succeeded && modules > 0
    }

    fn takes_several_jobs(&self) -> bool {
        false
    }

    fn add_inputs(
        &self,
        command: &mut Command,
        scratch: &Path,
        _: &[recompile::Slot],
        first: &VariantOrder,
    ) -> Result<()> {
        add_stub(command, scratch, first)
    }

    fn objects(&self, scratch: &Path, _: &[recompile::Slot]) -> Result<Vec<Vec<u8>>> {
        objects(scratch)
    }

    fn output(
        &self,
        order: &VariantOrder,
        objects: Vec<Vec<u8>>,
        entry: &CacheEntry,
    ) -> Result<Vec<u8>> {
        rlib(order, &objects, entry)
    }
}

/// Has rustc compile a crate with a codegen unit for each of the order's modules.
fn add_stub(command: &mut Command, scratch: &Path, order: &VariantOrder) -> Result<()> {
    let units = order.modules.len();
    let unit = |number| format!("pub mod m{number} {{ #[inline(never)] pub fn f() {{}} }}\n");
    let source = scratch.join("stub.rs");
    fs_err::write(
        &source,
        "#![no_std]\n".to_owned() + &String::from_iter((0..units).map(unit)),
    )?;
    command.arg(source).arg("--out-dir").arg(scratch);
    // Unless it is given a number, rustc merges small units. Given 1, it drops ThinLTO.
    command.args((units > 1).then(|| format!("-Ccodegen-units={units}")));
    // With no imports, each object stands by itself, and fits with those of other runs.
    command.args((order.bitcode.is_early()).then_some("-Cllvm-args=-import-cutoff=0"));
    Ok(())
}

/// The stub's objects, by the number of their unit.
fn objects(scratch: &Path) -> Result<Vec<Vec<u8>>> {
    let is_rlib = |path: &std::path::PathBuf| path.extension().is_some_and(|end| end == "rlib");
    let path = files::list(scratch)?.into_iter().find(is_rlib);
    let rlib = fs_err::read(path.context("rustc wrote no rlib")?)?;
    let numbered = (archive::members(&rlib)?.into_iter())
        .filter_map(|(name, data)| Some((recompile::number(name)?, data.to_vec())));
    Ok(BTreeMap::from_iter(numbered).into_values().collect())
}

/// The rlib that has `objects` for the order's modules.
fn rlib(order: &VariantOrder, objects: &[Vec<u8>], entry: &CacheEntry) -> Result<Vec<u8>> {
    let mut rlibs = HashMap::new();
    let base = order.base.files[0].0;
    for hash in order.reused.iter().map(|&(_, hash)| hash).chain([base]) {
        rlibs.entry(hash).or_insert_with(|| entry.read(hash));
    }
    let members_of = |hash| archive::members(rlibs[hash].as_ref().context("a lost rlib")?);

    let names = order.modules.iter().map(|saved| &saved.info.name);
    let mut units: HashMap<_, _> = names.zip(objects.iter().map(Vec::as_slice)).collect();
    for (module, hash) in &order.reused {
        let mut members = members_of(hash)?.into_iter();
        let found = members.find(|(name, _)| codegen_unit(name, "") == module.info.name);
        units.insert(&module.info.name, found.context("a unit has no object")?.1);
    }
    let mut members = members_of(&base)?;
    for (name, data) in &mut members {
        *data = units.remove(&codegen_unit(name, "")).unwrap_or(data);
    }
    ensure!(units.is_empty(), "a unit has no place in the rlib");
    archive::write(&members)
}
