//! Plumbing for running compilers and caching their plugins, and the `doctor` and `config` commands.

pub mod bundle;
pub mod cache;
mod comment;
mod config;
mod doctor;
mod fallback;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub use comment::with_comment;
pub use config::ConfigOptions;
pub use doctor::{BASICS, DoctorOptions, FeatureCheck, SAMPLE, SampleRunner, SampleSource};
pub use fallback::{abilities, describe_fallback};

/// The tool `name` of the same installation as `compiler`.
pub fn sibling(compiler: &Path, name: &str) -> Option<PathBuf> {
    let tool = resolve(compiler).ok()?.with_file_name(name);
    tool.is_file().then_some(tool)
}

/// Whether a file is called `name`, or `name-N` for one major version.
pub fn is_version_of(name: &str, program: &Path) -> bool {
    let found = program.file_name().unwrap_or_default().to_string_lossy();
    let version = found.strip_prefix(name).and_then(|it| it.strip_prefix('-'));
    found == name || version.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Each `name` and `name-N` on `PATH`, once for each real file. `is_compiler` is asked about that
/// file, which may be ccache.
pub fn on_path(name: &str, is_compiler: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let files = std::env::split_paths(&folders).flat_map(std::fs::read_dir);
    let files = files.flatten().flatten().map(|file| file.path());
    let mut found = Vec::from_iter(files.filter(|path| is_version_of(name, path)));
    found.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    let mut seen = HashSet::new();
    found.retain(|path| resolve(path).is_ok_and(|real| is_compiler(&real) && seen.insert(real)));
    found
}

/// The real file behind a path, or behind a name on `PATH`.
pub fn resolve(tool: &Path) -> Result<PathBuf> {
    let found = which::which(tool).with_context(|| format!("cannot find {}", tool.display()))?;
    Ok(fs_err::canonicalize(found)?)
}

/// A command that stays out of the search, even if a job of the search starts it.
pub fn unattached(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("CCC_OVERRIDE_OPTIONS");
    if std::env::var_os("SHMBISECT_COMPILER_PATH").is_some() {
        crate::attach::restore("COMPILER_PATH", &mut command);
    }
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SHMBISECT_") {
            command.env_remove(name);
        }
    }
    command
}

/// What a command prints. If it fails, its complaint is the error.
pub fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed ({}):\n{}",
        output.status,
        complaint.trim_end()
    );
    Ok(String::from_utf8_lossy_owned(output.stdout))
}
