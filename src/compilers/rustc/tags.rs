//! Puts tags into what rustc has written, where no plugin did. It has no option that adds a string.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{archive, files, toolchain::with_comment};

/// Adds `tags` to the `.comment` of an ELF file, or of each object in an archive. Any other file is
/// left as it is, and the tree then goes by when it was made.
pub fn add(path: &Path, tags: &[String]) -> Result<()> {
    let bytes = fs_err::read(path)?;
    let text = tags.join("\0");
    let tagged = match archive::members(&bytes) {
        Ok(members) => {
            let contents = members.iter().map(|(name, data)| {
                // The others hold rustc's metadata, and are never linked.
                name.ends_with(".o")
                    .then(|| with_comment(data.to_vec(), &text))?
            });
            let contents = Vec::from_iter(contents);
            let members = members.iter().zip(&contents);
            let members = members.map(|(&(name, old), new)| (name, new.as_deref().unwrap_or(old)));
            Some(archive::write(&Vec::from_iter(members))?)
        }
        Err(_) => with_comment(bytes.clone(), &text),
    };
    let mode = fs_err::metadata(path)?.permissions().mode();
    let replaced = tagged.map_or(Ok(()), |tagged| files::replace(path, &tagged, mode & 0o777));
    replaced.with_context(|| format!("cannot tag {}", path.display()))
}
