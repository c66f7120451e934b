//! Gives each job an id that it keeps from trial to trial and from checkout to checkout.
//!
//! The id is a hash of the job's folder, subject and flags. Outputs are left out, since scripts write
//! to temporary names. The jobs of earlier builds are consulted where one job's hash changes between
//! builds, or several jobs have the same hash.

use std::io::{Read, Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shmbisect_client::JobId;

use super::Job;
use crate::{files, folder::Folder};

/// What a job is known by.
#[derive(Debug, PartialEq)]
pub struct JobIdentity {
    pub id: JobId,
    /// The subject, as seen from the root.
    pub name: String,
    /// Whether it had other flags in an earlier build.
    pub flags_changed: bool,
}

/// One of the jobs that have the same hash.
#[derive(Serialize, Deserialize)]
struct KnownJob {
    id: JobId,
    program: PathBuf,
    triggers: Vec<PathBuf>,
    /// Stands for the last build that ran it.
    build: u64,
}

impl JobIdentity {
    /// Identifies a job of the build numbered `build`, which `began` then. Saves its command if it is new.
    pub fn of(
        job: &Job,
        folder: &Folder,
        root: &Path,
        build: u64,
        began: Option<SystemTime>,
    ) -> Result<Self> {
        let flags = Vec::from_iter(job.flags.iter().map(|flag| portable(flag, root)));
        let name = relative(&job.cwd.join(&job.subject), root);
        let mut this = Self {
            id: JobId(files::hash(&(relative(&job.cwd, root), &name, flags))),
            name,
            flags_changed: false,
        };
        let hash = this.id;
        let place = folder.place(files::hash(&(&this.name, &job.triggers)));
        if !folder.command(hash).exists() && !members_file(folder, hash).exists() {
            if let Some(began) = began {
                this.follow_new_folders(job, folder, root, build, began)?;
            }
            // A flag can hold the time. If the subject and the outputs match, reuse the earlier id.
            if let Some((earlier, seen)) = files::load::<(JobId, u64)>(&place)?
                && this.id == hash
                && seen < build
                && !job.triggers.is_empty()
            {
                (this.id, this.flags_changed) = (earlier, true);
                return Ok(this);
            }
        }
        // Each search numbers its builds anew.
        let this_build = files::hash(&(build, began));
        let is_changed;
        (this.id, is_changed) = claim(this.id, job, this.id != hash, folder, root, this_build)?;
        if is_changed || !folder.command(this.id).exists() {
            files::save(&place, &(this.id, build))?;
            files::save(&folder.command(this.id), job)?;
        }
        Ok(this)
    }

    /// A build may work in a new temporary folder each time. If a job of an earlier build differs
    /// only in the names of such folders, its id and name are reused.
    fn follow_new_folders(
        &mut self,
        job: &Job,
        folder: &Folder,
        root: &Path,
        build: u64,
        began: SystemTime,
    ) -> Result<()> {
        let subject = job.cwd.join(&job.subject);
        let is_new =
            |path: &&Path| !root.starts_with(path) && created(path).is_some_and(|it| it >= began);
        let new = [&job.cwd, &subject].map(|path| path.ancestors().filter(is_new).last());
        let names = Vec::from_iter(
            new.iter()
                .flatten()
                .filter_map(|path| path.file_name()?.to_str()),
        );
        // Without outputs, one generated source could not be told from another.
        if names.is_empty() || job.triggers.is_empty() {
            return Ok(());
        }
        let paths = [&job.cwd, &subject].into_iter().chain(&job.triggers);
        let words = paths
            .filter_map(|path| path.to_str())
            .chain(job.flags.iter().map(String::as_str));
        let parts = words.flat_map(|word| word.split(['/', '=']));
        let masked =
            Vec::from_iter(parts.map(|part| Some(part).filter(|part| !names.contains(part))));

        let place = folder.place(files::hash(&("new folder", &job.program, masked)));
        match files::load::<(JobId, String, u64)>(&place)? {
            Some((id, name, seen)) if seen < build => (self.id, self.name) = (id, name),
            Some(_) => {}
            None => files::save(&place, &(self.id, &self.name, build))?,
        }
        Ok(())
    }
}

/// Tells apart the jobs with one `hash`, as when a source is built to two outputs or by two
/// compilers. The first keeps the hash for its id. Also says whether the job is new or has changed.
fn claim(
    hash: JobId,
    job: &Job,
    has_moved: bool,
    folder: &Folder,
    root: &Path,
    build: u64,
) -> Result<(JobId, bool)> {
    let path = members_file(folder, hash);
    fs_err::create_dir_all(path.with_file_name(""))?;
    let mut file = (fs_err::File::options().read(true).write(true).create(true)).open(path)?;
    file.file().lock()?;
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    let mut lists = serde_json::Deserializer::from_str(&text).into_iter::<Vec<KnownJob>>();
    let mut members = lists.next().and_then(Result::ok).unwrap_or_default();

    let is_same = |it: &KnownJob| it.program == job.program && it.triggers == job.triggers;
    // The user has changed the compiler, or the output or the folder had a temporary name.
    let is_earlier = |it: &KnownJob| {
        let is_renamed = it.program == job.program && !it.triggers.iter().any(|path| path.exists());
        it.build != build && (it.triggers == job.triggers || is_renamed || has_moved)
    };
    let same = members.iter().position(is_same);
    let earlier = same.or_else(|| members.iter().position(is_earlier));
    let id = match earlier {
        Some(index) => members.remove(index).id,
        None if members.is_empty() => hash,
        None => {
            let outputs = Vec::from_iter(job.triggers.iter().map(|path| relative(path, root)));
            JobId(files::hash(&(hash, outputs, relative(&job.program, root))))
        }
    };
    members.push(KnownJob {
        id,
        program: job.program.clone(),
        triggers: job.triggers.clone(),
        build,
    });
    // One write with no truncation, so that a kill leaves a whole list. What follows it is ignored.
    file.rewind()?;
    file.write_all(&serde_json::to_vec(&members)?)?;
    Ok((id, same.is_none()))
}

/// It outlasts a search, so that the search's plans mean the same jobs when `exec` is given one.
fn members_file(folder: &Folder, hash: JobId) -> PathBuf {
    folder.members().join(format!("{hash}.json"))
}

fn created(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.created().ok()
}

fn relative(path: &Path, root: &Path) -> String {
    let path = normalise(path);
    // A path with nothing in common with the root reads better as it is.
    let near = path.components().nth(1) == root.components().nth(1);
    let shown = pathdiff::diff_paths(&path, root)
        .filter(|_| near)
        .unwrap_or(path);
    shown.to_string_lossy().into_owned()
}

/// Resolves `..` without asking the file system, for names only.
fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || !normal.pop() {
            normal.push(part);
        }
    }
    normal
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
    use crate::model::Tool;

    fn job(root: &str, flag: &str, object: &str) -> Job {
        Job {
            tool: Tool::Clang,
            program: "clang".into(),
            args: Vec::new(),
            cwd: root.into(),
            subject: "../src/x.c".into(),
            flags: vec![flag.into()],
            triggers: vec![object.into()],
            outputs: None,
        }
    }

    /// Identifies jobs in one new output folder, given the number of their build.
    fn search() -> impl Fn(Job, u64) -> (JobId, bool) {
        let dir = tempfile::tempdir().unwrap();
        move |job, build| {
            let folder = Folder::new(dir.path()).unwrap();
            folder.create().unwrap();
            let found = JobIdentity::of(&job, &folder, &job.cwd, build, None).unwrap();
            (found.id, found.flags_changed)
        }
    }

    #[test]
    fn an_id_is_a_hash_of_the_folder_the_subject_and_the_flags() {
        let (id, _) = search()(job("/w/one/build", "-I/w/one/include", "x.o"), 1);
        assert_eq!(id.0, files::hash(&("", "../src/x.c", vec!["-I../include"])));
    }

    #[test]
    fn an_id_survives_another_checkout_and_a_temporary_output() {
        let id = search();
        assert_eq!(
            id(job("/w/one/build", "-I/w/one/include", "x.o.17"), 1),
            id(job("/w/two/build", "-I/w/two/include", "x.o.18"), 2)
        );
    }

    #[test]
    fn new_flags_are_a_new_job_only_within_one_build() {
        let id = search();
        let (first, _) = id(job("/w/b", "-DN=1", "x.o"), 1);
        let (second, _) = id(job("/w/b", "-DN=2", "x.o"), 1);
        assert_ne!(first, second);
        assert_eq!(id(job("/w/b", "-DN=1", "x.o"), 2), (first, false));
        assert_eq!(id(job("/w/b", "-DN=3", "x.o"), 2), (second, true));
    }

    #[test]
    fn another_output_or_compiler_is_another_job_in_whatever_order_they_run_again() {
        let jobs =
            [("cc", "a.o"), ("cc", "b.o"), ("other-cc", "b.o")].map(|(program, object)| Job {
                program: program.into(),
                ..job("/w/b", "-O2", object)
            });
        let id = search();
        let first = jobs.clone().map(|job| id(job, 1).0);
        assert_eq!(std::collections::HashSet::from(first).len(), 3);
        for (job, first) in jobs.into_iter().zip(first).rev() {
            assert_eq!(id(job, 2).0, first);
        }
    }
}
