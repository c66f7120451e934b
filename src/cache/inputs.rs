//! What a job read. A stored variant is valid only while all of it is the same.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::files::FileVersion;

/// One file, as a job saw it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputFile {
    /// Its absolute path.
    pub path: PathBuf,
    /// When it was last written.
    pub modified: SystemTime,
    stamp: FileVersion,
    /// Of its contents.
    pub hash: u64,
}

impl InputFile {
    /// Leaves the file's contents in `bytes`.
    fn read(path: PathBuf, bytes: &mut Vec<u8>) -> Option<Self> {
        bytes.clear();
        let file = std::fs::File::open(path.to_str()?).ok()?;
        // `take` spares the two system calls with which a `File` would size the buffer.
        (&file).take(u64::MAX).read_to_end(bytes).ok()?;
        let found = file.metadata().ok()?;
        Some(Self {
            modified: found.modified().ok()?,
            stamp: FileVersion::of(&found),
            hash: xxh3_64(bytes),
            path,
        })
    }

    /// Whether the file still holds what the job saw.
    pub fn is_current(&self) -> bool {
        self.path
            .metadata()
            .is_ok_and(|found| FileVersion::of(&found) == self.stamp)
            || std::fs::read(&self.path).is_ok_and(|bytes| xxh3_64(&bytes) == self.hash)
    }
}

/// The files that have just been found current. Jobs share most of their headers.
#[derive(Default)]
pub struct Checked(HashSet<(FileVersion, u64)>);

impl Checked {
    fn is_current(&mut self, input: &InputFile) -> bool {
        let path = input.path.as_os_str().as_encoded_bytes();
        let key = (input.stamp, xxh3_64_with_seed(path, input.hash));
        self.0.contains(&key) || (input.is_current() && self.0.insert(key))
    }
}

/// All that a job read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// The files.
    pub files: Vec<InputFile>,
    /// Environment variables that went into the outputs, with a hash of each value.
    variables: Vec<(String, u64)>,
    /// Whether nothing is missing from the lists.
    complete: bool,
}

impl Inputs {
    /// Notes the files and variables of a job that began at `started`.
    pub fn read(
        paths: impl IntoIterator<Item = String>,
        variables: Vec<String>,
        started: SystemTime,
    ) -> Self {
        let paths: BTreeSet<_> = paths
            .into_iter()
            .filter_map(|path| std::path::absolute(path).ok())
            .collect();
        let mut complete = true;
        let (mut files, mut bytes) = (Vec::new(), Vec::with_capacity(1 << 16));
        for path in paths {
            let input = InputFile::read(path, &mut bytes);
            complete &= input
                .as_ref()
                .is_some_and(|input| input.modified <= started);
            // A file that the assembler includes is in no dependency list.
            complete &= memchr::memmem::find(&bytes, b".incbin").is_none();
            files.extend(input);
        }
        let variables = variables
            .into_iter()
            .map(|name| (name.clone(), value_hash(&name)))
            .collect();
        Self {
            files,
            variables,
            complete,
        }
    }

    /// The same, for a job that may have read more.
    pub fn incomplete_unless(self, complete: bool) -> Self {
        Self {
            complete: self.complete && complete,
            ..self
        }
    }

    /// Whether running the job now would read just the same.
    pub fn are_current(&self, checked: &mut Checked) -> bool {
        self.complete
            && self.files.iter().all(|input| checked.is_current(input))
            && self
                .variables
                .iter()
                .all(|(name, hash)| value_hash(name) == *hash)
    }
}

fn value_hash(name: &str) -> u64 {
    crate::files::hash(&std::env::var_os(name))
}

/// The prerequisites in a dependency file, as clang and rustc write them.
pub fn prerequisites(depfile: &str) -> Vec<String> {
    let text = depfile.replace("\\\n", " ").replace("\\ ", "\0");
    let rules = text.lines().filter(|line| !line.starts_with('#'));
    let words = rules
        .filter_map(|rule| rule.split_once(": "))
        .flat_map(|(_, list)| list.split_whitespace());
    words
        .map(|word| {
            word.replace('\0', " ")
                .replace("\\#", "#")
                .replace("$$", "$")
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_depfile_keeps_spaces_and_drops_phony_rules() {
        let inputs = prerequisites("a b.o: a\\ b.c \\\n  c$$.h\n\nc$$.h:\n# env-dep:A=b: c\n");
        assert_eq!(inputs, ["a b.c", "c$.h"]);
    }

    #[test]
    fn only_a_change_of_contents_outdates_inputs() {
        let dir = tempfile::tempdir().unwrap();
        let header = dir.path().join("x.h");
        std::fs::write(&header, "one").unwrap();
        let inputs = Inputs::read(
            [header.display().to_string()],
            Vec::new(),
            SystemTime::now(),
        );
        for (text, current) in [("one", true), ("two", false)] {
            crate::files::replace(&header, text.as_bytes(), 0o666).unwrap();
            assert_eq!(inputs.are_current(&mut Checked::default()), current);
        }
    }
}
