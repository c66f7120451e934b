//! A job, as `session/commands` stores it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Tool;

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
    /// The job that links `output`. A linker may read files that are not on its command line, so it
    /// is never stored.
    pub fn link(
        tool: Tool,
        program: PathBuf,
        args: Vec<String>,
        cwd: PathBuf,
        output: &Path,
    ) -> Self {
        Self {
            tool,
            program,
            args,
            subject: output.to_owned(),
            flags: Vec::new(),
            triggers: Vec::from_iter(file_in(&cwd, output)),
            outputs: None,
            cwd,
        }
    }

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

/// The file that a command in `cwd` means by `path`. `None` for a stream.
pub fn file_in(cwd: &Path, path: impl AsRef<Path>) -> Option<PathBuf> {
    (!is_stream(path.as_ref())).then(|| cwd.join(path))
}

pub(super) fn utf8(path: &Path) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}
