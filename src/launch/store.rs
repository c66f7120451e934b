//! The store: what each command made under earlier plans, so that going back costs only a copy.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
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
            match std::fs::read(self.file(hash)) {
                Ok(bytes) if xxh3_64(&bytes) == hash => files::replace(output, &bytes, mode)?,
                _ => return Ok(false),
            }
        }
        Ok(variant.files.len() == outputs.len())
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
