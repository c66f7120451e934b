//! The store: what each command made under earlier plans, so that going back costs only a copy.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::agreement;
use crate::cache::{Checked, Inputs, SavedBitcode};
use crate::model::{JobEnd, JobResult, ModuleState, Stage, Wanted};
use crate::{files, folder::Folder};

/// How many variants are kept besides all on and all off: the two that a binary search may need
/// next, and the two pairs before them.
const PARTIAL_VARIANTS: usize = 6;

/// The file has no field names, so its number must change whenever [`Index`] does.
const INDEX: &str = "index.4";

/// The outputs of one command under one plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Variant {
    pub modules: Vec<ModuleState>,
    /// The hash and the mode of each of the entry's outputs.
    pub files: Vec<(u64, u32)>,
    /// See [`JobResult::exact`].
    pub exact: bool,
    /// Whether every module was wholly on or wholly off.
    pub uniform: bool,
    /// The hash of its [`SavedBitcode`]. Variants that have the same one can share objects.
    pub origin: Option<u64>,
}

impl Variant {
    fn has_plans_of(&self, other: &Self) -> bool {
        let plan = |module: &ModuleState| (module.info.id, module.plan);
        (self.modules.iter().map(plan)).eq(other.modules.iter().map(plan))
    }

    /// Notes in a job's result that its outputs, at `paths`, are now this variant's.
    pub fn describe(&self, result: &mut JobResult, paths: &[PathBuf]) {
        (result.end, result.served, result.tweak) = (JobEnd::Done, true, None);
        result.exact = self.exact;
        result.modules = self.modules.clone();
        result.outputs = Some(files::hash(&self.files));
        result.written = vec![(paths[0].clone(), self.files[0].0)];
    }
}

/// What an entry holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// What the command read when it last compiled.
    pub inputs: Inputs,
    /// The bitcode that real compiles saved.
    pub origins: BTreeMap<Stage, SavedBitcode>,
    /// The newest first.
    pub variants: Vec<Variant>,
    /// How a recompile disagreed with a real compile. If one did, the command is not recompiled.
    pub disagreement: Option<String>,
}

impl Index {
    /// Drops every recompiled variant, and forbids more.
    pub(super) fn stop_recompiling(&mut self, disagreement: String) {
        self.variants.retain(|variant| variant.exact);
        self.disagreement = Some(disagreement);
    }

    /// How a variant that was recompiled under the same plan differs from a `real` compile's.
    fn contradicted_by(&self, real: &Variant, folder: &Folder) -> Option<String> {
        let mut recompiled = self.variants.iter();
        let recompiled = recompiled.find(|old| !old.exact && old.has_plans_of(real))?;
        let mut origins = self.origins.values();
        let bitcode = origins.find(|bitcode| Some(bitcode.hash()) == recompiled.origin)?;
        // Only these start from the same IR: a recompiled ThinLTO stage imports nothing.
        let is_saved = |module: &ModuleState| bitcode.saved.iter().any(|it| it.info == module.info);
        let mut pairs = recompiled.modules.iter().zip(&real.modules);
        pairs.find_map(|(ours, theirs)| {
            let found = is_saved(ours).then(|| agreement::disagreement(folder, ours, theirs))?;
            found.unwrap_or_else(|error| Some(format!("they cannot be compared: {error:#}")))
        })
    }

    /// Takes no lock. A damaged index counts as empty, so the job compiles.
    pub fn read(folder: &Folder, command: u64) -> Self {
        let bytes = std::fs::read(folder.cache_entry(command).join(INDEX)).unwrap_or_default();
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
pub struct CacheEntry {
    folder: Folder,
    path: PathBuf,
    pub index: Index,
    _lock: File,
}

impl CacheEntry {
    /// Opens the entry, and empties it if the command's inputs have changed.
    pub fn open(folder: &Folder, command: u64, checked: &mut Checked) -> Result<Self> {
        let mut entry = Self::open_unchecked(folder, command)?;
        if !entry.index.inputs.are_current(checked) {
            entry.index = Index::default();
        }
        Ok(entry)
    }

    /// Opens the entry to add to it. Its inputs are not checked, so nothing may be served from it.
    pub fn open_unchecked(folder: &Folder, command: u64) -> Result<Self> {
        let path = folder.cache_entry(command);
        fs_err::create_dir_all(&path)?;
        let lock = File::open(&path)?;
        lock.lock()?;
        Ok(Self {
            folder: folder.clone(),
            path,
            index: Index::read(folder, command),
            _lock: lock,
        })
    }

    /// Where a module's bitcode is kept.
    pub fn bitcode(folder: &Folder, command: u64, module: impl Display) -> PathBuf {
        folder.cache_entry(command).join(bitcode_name(module))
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
        files::replace_keeping_time(output, &bytes, mode).map(|()| true)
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
        let real = variant.as_ref().filter(|variant| variant.exact);
        if let Some(how) = real.and_then(|real| self.index.contradicted_by(real, &self.folder)) {
            self.index.stop_recompiling(how);
        }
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
            &postcard::to_vec(&self.index)?,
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
