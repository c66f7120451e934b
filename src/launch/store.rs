//! The store: what each command made under earlier plans, so that going back costs only a copy.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, ModulePlan};
use xxhash_rust::xxh3::xxh3_64;

use super::{Checked, Inputs, ModuleState, Origin};
use crate::{files, folder::Folder};

/// Beside all on and all off: the two that may come next, and the two pairs before them.
const PARTIAL_VARIANTS: usize = 6;

/// Its number changes with [`Index`], which does not describe itself.
const INDEX: &str = "index.2";

/// The outputs of one command under one plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variant {
    pub modules: Vec<ModuleState>,
    /// The hash and the mode of each of the shelf's outputs.
    pub files: Vec<(u64, u32)>,
    /// See [`super::Receipt::exact`].
    pub exact: bool,
    /// Whether every module was wholly on or wholly off.
    pub uniform: bool,
    /// The hash of its [`Origin`]. Variants that have the same one can share objects.
    pub origin: Option<u64>,
}

/// What a plan asks of the modules of a variant.
pub struct Wanted {
    /// Whether it is the plan that they obeyed.
    same: bool,
    pub all_on: bool,
    pub all_off: bool,
    /// Whether only the user's real command will do.
    pub exact: bool,
}

impl Wanted {
    /// See [`super::Ticket::exact`].
    pub fn of(
        modules: &[ModuleState],
        exact: bool,
        plan_for: impl Fn(&ModuleInfo) -> Result<ModulePlan>,
    ) -> Result<Self> {
        let (mut same, mut all_on, mut all_off) = (true, true, true);
        for module in modules {
            let plan = plan_for(&module.info)?;
            same &= plan.digest() == module.plan;
            all_on &= plan.uniform() == Some(Decision::Run);
            all_off &= plan.uniform() == Some(Decision::Skip);
        }
        // An all-on variant is what the user is left with, so it is always the real thing.
        Ok(Self {
            same,
            all_on,
            all_off,
            exact: all_on || (exact && !all_off),
        })
    }

    /// The same, from the bytes of `Plan::encode`. Only each module's own rules are decoded.
    pub fn under(encoded: &[u8], modules: &[ModuleState], exact: bool) -> Result<Self> {
        Self::of(modules, exact, |module| {
            Ok(ModulePlan::decode(encoded, module)?)
        })
    }

    /// Whether outputs that these modules went into will do, given how they were made.
    pub fn is_met(&self, exact: bool) -> bool {
        self.same && (exact || !self.exact)
    }
}

/// What a shelf holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// What the command read when it last compiled.
    pub inputs: Inputs,
    /// By stage.
    pub origins: BTreeMap<String, Origin>,
    /// The newest first.
    pub variants: Vec<Variant>,
}

impl Index {
    /// Takes no lock. A damaged index is as good as none: the job compiles.
    pub fn read(folder: &Folder, command: u64) -> Self {
        let bytes = std::fs::read(folder.shelf(command).join(INDEX)).unwrap_or_default();
        postcard::from_bytes(&bytes).unwrap_or_default()
    }

    /// The variant that a plan can be served with.
    pub fn find(
        &self,
        wanted: impl Fn(&[ModuleState]) -> Result<Wanted>,
    ) -> Result<Option<&Variant>> {
        for variant in &self.variants {
            if wanted(&variant.modules)?.is_met(variant.exact) {
                return Ok(Some(variant));
            }
        }
        Ok(None)
    }
}

/// The part of the store for one command, locked.
pub struct Shelf {
    path: PathBuf,
    pub index: Index,
    _lock: File,
}

impl Shelf {
    /// Opens the shelf, and empties it if the command's inputs have changed.
    pub fn open(folder: &Folder, command: u64, checked: &mut Checked) -> Result<Self> {
        let mut shelf = Self::open_as_it_is(folder, command)?;
        if !shelf.index.inputs.are_current(checked) {
            shelf.index = Index::default();
        }
        Ok(shelf)
    }

    /// Opens the shelf to add to it. Nothing may be served from it.
    pub fn open_as_it_is(folder: &Folder, command: u64) -> Result<Self> {
        let path = folder.shelf(command);
        fs_err::create_dir_all(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        Ok(Self {
            path,
            index: Index::read(folder, command),
            _lock: lock,
        })
    }

    /// Where a module's bitcode is kept.
    pub fn bitcode(folder: &Folder, command: u64, module: impl Display) -> PathBuf {
        folder.shelf(command).join(bitcode_name(module))
    }

    /// Copies a variant to `outputs`. False if its files are lost or damaged.
    pub fn serve(&self, variant: &Variant, outputs: &[PathBuf]) -> Result<bool> {
        for (&(hash, mode), output) in variant.files.iter().zip(outputs) {
            match self.read(hash) {
                Some(bytes) => files::replace(output, &bytes, mode)?,
                None => return Ok(false),
            }
        }
        Ok(variant.files.len() == outputs.len())
    }

    /// Puts a variant's first output in place of another variant's, and keeps the file's time.
    /// False if the build has changed that file since it was made.
    pub fn swap(&self, variant: &Variant, output: &Path) -> Result<bool> {
        let current = files::hash_file(output);
        let is_ours = self
            .index
            .variants
            .iter()
            .any(|old| Some(old.files[0].0) == current);
        let (hash, mode) = variant.files[0];
        let Some(bytes) = self.read(hash).filter(|_| is_ours) else {
            return Ok(false);
        };
        files::replace_unnoticed(output, &bytes, mode).map(|()| true)
    }

    /// One of a variant's files, unless it is lost or damaged.
    pub fn read(&self, hash: u64) -> Option<Vec<u8>> {
        std::fs::read(self.file(hash))
            .ok()
            .filter(|bytes| xxh3_64(bytes) == hash)
    }

    /// Adds a file, and gives its hash.
    pub fn put(&self, bytes: &[u8]) -> Result<u64> {
        let hash = xxh3_64(bytes);
        fs_err::write(self.file(hash), bytes)?;
        Ok(hash)
    }

    /// Copies outputs in, and gives their hashes and modes.
    pub fn copy_in(&self, outputs: &[PathBuf]) -> Result<Vec<(u64, u32)>> {
        let copy = |output: &PathBuf| {
            let hash = self.put(&fs_err::read(output)?)?;
            Ok((hash, fs_err::metadata(output)?.permissions().mode() & 0o777))
        };
        outputs.iter().map(copy).collect()
    }

    /// Adds a variant, drops those that are no longer worth their space, and saves the index.
    pub fn close(mut self, variant: Option<Variant>) -> Result<()> {
        let variants = &mut self.index.variants;
        if let Some(variant) = variant {
            let plans = |variant: &Variant| {
                Vec::from_iter(variant.modules.iter().map(|module| module.plan))
            };
            variants.retain(|old| plans(old) != plans(&variant));
            variants.insert(0, variant);
        }
        let mut partial = 0;
        variants.retain(|variant| {
            partial += usize::from(!variant.uniform);
            variant.uniform || partial <= PARTIAL_VARIANTS
        });
        let kept = self
            .index
            .variants
            .iter()
            .flat_map(|variant| &variant.files);
        let saved = self.index.origins.values().flat_map(|origin| &origin.saved);
        let kept: Vec<_> = kept
            .map(|&(hash, _)| self.file(hash))
            .chain(saved.map(|saved| self.path.join(bitcode_name(saved.info.id))))
            .chain([self.path.join(INDEX)])
            .collect();
        for path in files::list(&self.path)? {
            if !kept.contains(&path) {
                fs_err::remove_file(path)?;
            }
        }
        files::replace(
            &self.path.join(INDEX),
            &postcard::to_stdvec(&self.index)?,
            0o666,
        )
    }

    fn file(&self, hash: u64) -> PathBuf {
        self.path.join(format!("{hash:016x}"))
    }
}

fn bitcode_name(module: impl Display) -> String {
    format!("{module}.bc")
}
