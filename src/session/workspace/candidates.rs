//! Files from before the search that the build is asked to make again, so that their jobs show.
//!
//! Nothing says yet that the build can make them. So they are only made to look old, which harms
//! nothing if they are prebuilt. They are moved aside just where the build tool ignores times.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::Workspace;
use crate::files;
use crate::session::disk::roots::is_in_cargo_folder;
use crate::tree::Paths;

/// Changes when a file is made again, and not when its time is changed and put back.
type FileStamp = Option<(u64, SystemTime)>;

#[derive(Default)]
pub struct Candidates {
    stamps: BTreeMap<PathBuf, FileStamp>,
    /// Those that are moved.
    pub moved: Paths,
    /// A name of our own for each that has several. Once the build has replaced such a file, its
    /// other names get their time back through this one.
    pub links: Paths,
}

impl Candidates {
    fn is_as_it_was(&self, path: &Path) -> bool {
        self.stamps.get(path) == Some(&files::stamp(path))
    }
}

impl Workspace {
    /// The candidates that the build has not made again. No build may be open.
    pub fn waiting_candidates(&self) -> Paths {
        let is_waiting =
            |path: &&PathBuf| self.candidates.is_as_it_was(path) && !self.state.tree.knows(path);
        let paths = self.candidates.stamps.keys();
        paths.filter(is_waiting).cloned().collect()
    }

    /// How many files the builds have been asked to make again, and have not been seen to.
    pub(super) fn candidate_count(&self) -> usize {
        let paths = self.candidates.stamps.keys();
        paths.filter(|path| !self.state.tree.knows(path)).count()
    }

    /// Has the builds from here on make these files again, if they can.
    pub fn set_candidates(&mut self, paths: &Paths) -> Result<()> {
        let old = std::mem::take(&mut self.candidates);
        old.links.iter().try_for_each(fs_err::remove_file)?;
        let candidates = &mut self.candidates;
        for path in paths {
            let link = (self.folder.work()).join(format!("link-{:016x}", files::hash(path)));
            files::if_present(fs_err::remove_file(&link))?;
            // Cargo does not look at the times of what it makes.
            if is_in_cargo_folder(path) {
                candidates.moved.insert(path.clone());
            } else if fs_err::metadata(path)?.nlink() > 1 && std::fs::hard_link(path, &link).is_ok()
            {
                candidates.links.insert(link);
            }
            candidates.stamps.insert(path.clone(), files::stamp(path));
        }
        self.is_built &= paths.is_empty();
        Ok(())
    }

    /// Changes which of the candidates are moved.
    pub fn move_candidates(&mut self, moved: Paths) {
        (self.candidates.moved, self.is_built) = (moved, false);
    }

    pub fn moves_candidates(&self) -> bool {
        !self.candidates.moved.is_empty()
    }
}
