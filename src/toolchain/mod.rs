//! Finds out which LLVM a tool uses, and provides what that tool must load.

pub mod bundle;
pub mod cache;
mod config;
mod doctor;
mod llvm;
mod plugin;
mod rustc;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub use config::ConfigOptions;
pub use doctor::DoctorOptions;
pub use llvm::release;
pub use plugin::{Plugin, plugin_for, prebuilt_plugin};
pub use rustc::{Rustc, rustc};

/// The library that hands a clang job to the launcher.
pub fn hook() -> Result<PathBuf> {
    bundle::HOOK.unpack()
}

/// The LLVM tool `name` of the same installation as `compiler`.
pub fn sibling(compiler: &Path, name: &str) -> Option<PathBuf> {
    let tool = resolve(compiler).ok()?.with_file_name(name);
    tool.is_file().then_some(tool)
}

/// The real file behind a path, or behind a name on `PATH`.
fn resolve(tool: &Path) -> Result<PathBuf> {
    let found = which::which(tool).with_context(|| format!("cannot find {}", tool.display()))?;
    Ok(fs_err::canonicalize(found)?)
}

/// A command that stays out of the search, even if a job of the search starts it.
fn unattached(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("CCC_OVERRIDE_OPTIONS");
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SHMBISECT_") {
            command.env_remove(name);
        }
    }
    command
}

/// What a command prints. If it fails, its complaint is the error.
fn output(command: &mut Command) -> Result<String> {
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
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
