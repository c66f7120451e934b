//! Makes an object that the tree had before the search its job's ordinary variant.

use std::path::Path;

use anyhow::Result;

use super::{CacheEntry, InputFile, Variant};
use crate::folder::Folder;
use crate::model::{JobResult, ModuleState};

/// Adds the `original` object of a job that has just run under a plan. The job's other outputs, such
/// as its dependency file, do not depend on the plan. False if a file that it read has changed
/// since before the search, as the original was then compiled from other input.
pub fn adopt(
    folder: &Folder,
    result: &JobResult,
    original: &Path,
    is_as_before: impl Fn(&InputFile) -> bool,
) -> Result<bool> {
    let entry = CacheEntry::open_unchecked(folder, result.command)?;
    let is_unchanged = entry.index.inputs.files.iter().all(is_as_before);
    let Some(planned) = entry.index.variants.first().filter(|_| is_unchanged) else {
        return Ok(false);
    };
    let mut variant = Variant {
        modules: planned.modules.iter().map(ModuleState::outline).collect(),
        files: planned.files.clone(),
        exact: true,
        uniform: true,
        origin: None,
    };
    variant.files[0].0 = entry.put(&fs_err::read(original)?)?;
    entry.close(Some(variant)).map(|()| true)
}

/// Drops a job's adopted variant, so that the build compiles it. Gives the hash of that object.
pub fn disown(folder: &Folder, result: &JobResult) -> Result<Option<u64>> {
    let mut entry = CacheEntry::open_unchecked(folder, result.command)?;
    let is_adopted = |variant: &mut Variant| variant.modules.iter().any(|it| it.is_outline);
    let adopted = entry.index.variants.extract_if(.., is_adopted).last();
    entry.close(None)?;
    Ok(adopted.map(|variant| variant.files[0].0))
}
