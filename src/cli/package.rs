//! `shmbisect package`: lays out an installation, for `./dev dist` and for distributions.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::{Generator, Shell};
use fs_err as fs;

use crate::compilers::{self, llvm};
use crate::toolchain::bundle;

/// The options of `shmbisect package`.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct PackageOptions {
    /// The folder that is to hold bin/, include/, lib/ and share/
    prefix: PathBuf,
    /// A clang or rustc for each major version of LLVM that is to have a prebuilt plugin
    #[arg(value_name = "COMPILER")]
    compilers: Vec<PathBuf>,
}

impl PackageOptions {
    /// Writes this executable and all that goes with it. `command` is the whole command line's.
    pub fn write(&self, mut command: Command) -> Result<()> {
        let name = command.get_name().to_owned();
        fs::copy(std::env::current_exe()?, self.folder("bin")?.join(&name))?;
        for (folder, file) in [
            ("include", &bundle::HEADER),
            ("lib", &bundle::SHARED_LIBRARY),
            ("lib", &bundle::STATIC_LIBRARY),
        ] {
            fs::write(self.folder(folder)?.join(file.name), file.bytes)?;
        }
        for compiler in &self.compilers {
            let plugin = compilers::named(compiler).plugin(compiler)?;
            let path = llvm::prebuilt_plugin(&self.prefix, plugin.major);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::copy(plugin.path, path)?;
        }

        clap_mangen::generate_to(command.clone(), self.folder("share/man/man1")?)?;
        for (shell, folder) in [
            (Shell::Bash, "share/bash-completion/completions"),
            (Shell::Fish, "share/fish/vendor_completions.d"),
            (Shell::Zsh, "share/zsh/site-functions"),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, &name, &mut script);
            fs::write(self.folder(folder)?.join(shell.file_name(&name)), script)?;
        }
        Ok(())
    }

    fn folder(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let folder = self.prefix.join(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }
}
