//! The store: what each command made under earlier plans, so that going back costs only a copy.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::ModuleInfo;
use shmbisect_client::plan::{Decision, ModulePlan};
use xxhash_rust::xxh3::xxh3_64;

use super::{Inputs, ModuleState};
use crate::{files, folder::Folder};

/// A search goes back to all on, all off, and the two sides of its latest cut.
const PARTIAL_VARIANTS: usize = 2;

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

    /// Whether outputs that these modules went into will do, given how they were made.
    pub fn is_met(&self, exact: bool) -> bool {
        self.same && (exact || !self.exact)
    }
}

/// The module as the front end left it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FrontEnd {
    pub hash: u64,
    pub seconds: f64,
    /// How long the rest of that compile took.
    pub rest_seconds: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct Index {
    inputs: Inputs,
    front_end: Option<FrontEnd>,
    variants: Vec<Variant>,
}

/// The part of the store for one command, locked.
pub struct Shelf {
    path: PathBuf,
    index: Index,
    _lock: File,
}

/// What a command read when it last compiled.
pub fn inputs_of(folder: &Folder, command: u64) -> Inputs {
    read_index(&folder.shelf(command))
        .unwrap_or_default()
        .inputs
}

/// A damaged index is as good as none: the job compiles.
fn read_index(shelf: &Path) -> Option<Index> {
    postcard::from_bytes(&std::fs::read(shelf.join("index")).ok()?).ok()
}

impl Shelf {
    /// Opens the shelf, and empties it if the command's inputs have changed.
    pub fn open(path: PathBuf) -> Result<Self> {
        fs_err::create_dir_all(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        let index = read_index(&path)
            .filter(|index| index.inputs.are_current())
            .unwrap_or_default();
        Ok(Self {
            path,
            index,
            _lock: lock,
        })
    }

    pub fn variants(&self) -> &[Variant] {
        &self.index.variants
    }

    /// The variant that a plan can be served with.
    pub fn find(
        &self,
        wanted: impl Fn(&[ModuleState]) -> Result<Wanted>,
    ) -> Result<Option<&Variant>> {
        for variant in self.variants() {
            if wanted(&variant.modules)?.is_met(variant.exact) {
                return Ok(Some(variant));
            }
        }
        Ok(None)
    }

    pub fn front_end(&self) -> Option<FrontEnd> {
        self.index.front_end
    }

    /// Where the front end's module is kept.
    pub fn bitcode(&self) -> PathBuf {
        self.path.join("front-end.bc")
    }

    /// Notes what a real compile read and made.
    pub fn set_origin(&mut self, inputs: Inputs, front_end: Option<FrontEnd>) {
        self.index.inputs = inputs;
        self.index.front_end = front_end;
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
            .variants()
            .iter()
            .any(|old| Some(old.files[0].0) == current);
        let (hash, mode) = variant.files[0];
        let Some(bytes) = self.read(hash).filter(|_| is_ours) else {
            return Ok(false);
        };
        files::replace_unnoticed(output, &bytes, mode).map(|()| true)
    }

    fn read(&self, hash: u64) -> Option<Vec<u8>> {
        std::fs::read(self.file(hash))
            .ok()
            .filter(|bytes| xxh3_64(bytes) == hash)
    }

    /// Copies outputs in, and gives their hashes and modes.
    pub fn copy_in(&self, outputs: &[PathBuf]) -> Result<Vec<(u64, u32)>> {
        let copy = |output: &PathBuf| {
            let bytes = fs_err::read(output)?;
            let hash = xxh3_64(&bytes);
            fs_err::write(self.file(hash), bytes)?;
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
        let kept = self.variants().iter().flat_map(|variant| &variant.files);
        let kept: Vec<_> = kept
            .map(|&(hash, _)| self.file(hash))
            .chain([self.bitcode()])
            .collect();
        for path in files::list(&self.path)? {
            if !kept.contains(&path) {
                fs_err::remove_file(path)?;
            }
        }
        files::replace(
            &self.path.join("index"),
            &postcard::to_stdvec(&self.index)?,
            0o666,
        )
    }

    fn file(&self, hash: u64) -> PathBuf {
        self.path.join(format!("{hash:016x}"))
    }
}
