//! A job, and the id that it keeps from trial to trial and from checkout to checkout.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::JobId;

use crate::model::Tool;
use crate::{files, folder::Folder};

/// One run of a compiler or LTO linker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// What sort of program it is.
    pub tool: Tool,
    /// The program.
    pub program: PathBuf,
    /// A command line that does this job alone, with response files expanded.
    pub args: Vec<String>,
    /// Where it runs.
    pub cwd: PathBuf,
    /// The file that names it: its source, or what it links.
    pub subject: PathBuf,
    /// What tells it from other jobs on the same subject.
    pub flags: Vec<String>,
    /// The files whose absence makes the build run it again.
    pub triggers: Vec<PathBuf>,
    /// All that it writes, if that is known. Only then can it be served from the store.
    pub outputs: Option<Vec<PathBuf>>,
}

impl Job {
    /// Jobs and their results are saved as JSON, which holds only UTF-8. A file whose path cannot be
    /// saved is no trigger, and is not stored.
    pub(super) fn make_utf8(&mut self) {
        let is_utf8 = |path: &PathBuf| path.to_str().is_some();
        self.triggers.retain(is_utf8);
        self.outputs.take_if(|outputs| !outputs.iter().all(is_utf8));
        for path in [&mut self.program, &mut self.cwd, &mut self.subject] {
            *path = utf8(path);
        }
    }

    /// The subject, as seen from `root`.
    pub fn name(&self, root: &Path) -> String {
        relative(&self.cwd.join(&self.subject), root)
    }

    /// The job's id, and whether its flags have changed since an earlier build.
    ///
    /// Outputs are left out of the id, since scripts write to temporary names. Flags are in it,
    /// since one file may be built twice. A flag can hold the time, though, so if the flags changed
    /// since an earlier build but the source and the outputs match, the earlier id is reused.
    pub fn identify(&self, folder: &Folder, root: &Path, build: u64) -> Result<(JobId, bool)> {
        let flags: Vec<_> = self.flags.iter().map(|flag| portable(flag, root)).collect();
        let name = self.name(root);
        let id = JobId(files::hash(&(relative(&self.cwd, root), &name, flags)));
        if folder.command(id).exists() {
            return Ok((id, false));
        }
        let place = folder.place(files::hash(&(name, &self.triggers)));
        if let Some((earlier, seen)) = files::load::<(JobId, u64)>(&place)?
            && seen < build
            && !self.triggers.is_empty()
        {
            return Ok((earlier, true));
        }
        files::save(&place, &(id, build))?;
        files::save(&folder.command(id), self)?;
        Ok((id, false))
    }
}

/// Whether a path belongs to a configure step's test of the compiler. Those run unattached: a plan
/// must not change what they find, and no build would run them again.
pub fn is_probe(cwd: &Path, path: &Path) -> bool {
    const PROBES: &[&str] = &[
        "conftest",
        "CMakeTmp",
        "CMakeScratch",
        "CompilerIdC",
        "CompilerIdCXX",
        "meson-private",
    ];
    let named = |part: &Path| {
        part.file_stem()
            .is_some_and(|stem| PROBES.iter().any(|probe| stem == *probe))
    };
    path == Path::new("/dev/null") || cwd.join(path).ancestors().any(named)
}

/// Whether a path names a standard stream or a device, and not a file.
pub fn is_stream(path: &Path) -> bool {
    path == "-"
        || path.starts_with("/proc")
        || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

pub(super) fn utf8(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

fn relative(path: &Path, root: &Path) -> String {
    let path = tidy(path);
    // A path with nothing in common with the root reads better as it is.
    let near = path.components().nth(1) == root.components().nth(1);
    let shown = pathdiff::diff_paths(&path, root)
        .filter(|_| near)
        .unwrap_or(path);
    shown.to_string_lossy().into_owned()
}

/// Resolves `..` without asking the file system, for names only.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || !tidy.pop() {
            tidy.push(part);
        }
    }
    tidy
}

/// Takes the checkout's place out of a flag. The root may be a build folder inside the checkout.
fn portable(flag: &str, root: &Path) -> String {
    let places = root
        .ancestors()
        .zip([".", ".."])
        .filter(|(place, _)| place.parent().is_some());
    places.fold(flag.to_owned(), |flag, (place, short)| {
        flag.replace(&*place.to_string_lossy(), short)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(root: &str, flag: &str, object: &str, folder: &Folder, build: u64) -> (JobId, bool) {
        let job = Job {
            tool: Tool::Clang,
            program: "clang".into(),
            args: Vec::new(),
            cwd: root.into(),
            subject: "../src/x.c".into(),
            flags: vec![flag.into()],
            triggers: vec![object.into()],
            outputs: None,
        };
        folder.create().unwrap();
        job.identify(folder, root.as_ref(), build).unwrap()
    }

    #[test]
    fn an_id_survives_another_checkout_and_a_temporary_output() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::new(dir.path()).unwrap();
        assert_eq!(
            id("/w/one/build", "-I/w/one/include", "x.o.17", &folder, 1),
            id("/w/two/build", "-I/w/two/include", "x.o.18", &folder, 1)
        );
    }

    #[test]
    fn new_flags_are_a_new_job_only_within_one_build() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::new(dir.path()).unwrap();
        let (first, _) = id("/w/b", "-DN=1", "x.o", &folder, 1);
        let (second, _) = id("/w/b", "-DN=2", "x.o", &folder, 1);
        assert_ne!(first, second);
        assert_eq!(id("/w/b", "-DN=1", "x.o", &folder, 2), (first, false));
        assert_eq!(id("/w/b", "-DN=3", "x.o", &folder, 2), (second, true));
    }
}
