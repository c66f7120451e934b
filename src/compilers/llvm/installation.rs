//! A tool's LLVM: its version and its headers.

use std::ops::RangeInclusive;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};

use crate::toolchain::{cache, output, unattached};

/// The major versions that the plugin compiles against.
pub(super) const SUPPORTED: RangeInclusive<u32> = 16..=23;

/// The command that gets a compiler with every feature.
pub const INSTALL_LINE: &str = "sudo apt install clang-22 lld-22 llvm-22-dev";

/// The major version of a clang, lld, opt or llc, given its real path.
pub fn version(tool: &Path) -> Result<u32> {
    major(&banner(tool)?).with_context(|| format!("{} is not an LLVM tool", tool.display()))
}

/// The line that tells one build of such a tool from another.
pub fn release(tool: &Path) -> Result<String> {
    Ok(banner(tool)?.lines().take(1).collect())
}

fn banner(tool: &Path) -> Result<String> {
    cache::fact("version", tool, || {
        let mut command = unattached(tool);
        // lld chooses between ELF, Mach-O and the rest by the name that it is run under.
        if tool.ends_with("lld") {
            command.arg0("ld.lld");
        }
        output(command.arg("--version"))
    })
}

/// Finds the major version in what a tool prints of itself.
pub fn major(banner: &str) -> Option<u32> {
    let leads = ["clang version ", "LLVM version ", "LLVM version: ", "LLD "];
    let (_, rest) = leads.iter().find_map(|lead| banner.split_once(lead))?;
    rest.split('.').next()?.parse().ok()
}

/// The `include` folder of one installation of LLVM.
#[derive(Hash)]
pub(super) struct Headers {
    pub folder: PathBuf,
    /// `llvm-config.h`, which changes with the release and with how it was built.
    config: String,
}

impl Headers {
    /// Looks beside `tool`, and then where distributions put LLVM `major`.
    pub fn find(tool: &Path, major: u32) -> Result<Self> {
        let (oldest, newest) = SUPPORTED.into_inner();
        ensure!(
            SUPPORTED.contains(&major),
            "{} uses LLVM {major}, but shmbisect works with LLVM {oldest} to {newest}. \
             To get one: {INSTALL_LINE}",
            tool.display()
        );
        let prefixes = [
            std::env::var_os("SHMBISECT_LLVM_PREFIX").map(PathBuf::from),
            tool.ancestors().nth(2).map(Path::to_owned),
            Some(format!("/usr/lib/llvm-{major}").into()),
            Some(format!("/usr/lib64/llvm{major}").into()),
            Some("/usr".into()),
        ];
        let wanted = format!("#define LLVM_VERSION_MAJOR {major}\n");
        let found = prefixes.into_iter().flatten().find_map(|prefix| {
            let folder = prefix.join("include");
            let config = std::fs::read_to_string(folder.join("llvm/Config/llvm-config.h")).ok()?;
            config.contains(&wanted).then_some(Self { folder, config })
        });
        found.with_context(|| {
            format!(
                "{} uses LLVM {major}, whose headers are needed to build the plugin. \
                 To get them: sudo apt install llvm-{major}-dev \
                 (Fedora: llvm{major}-devel; conda: llvmdev={major}). \
                 If they are in DIR/include already, set SHMBISECT_LLVM_PREFIX=DIR",
                tool.display()
            )
        })
    }

    /// Runs a C++ compiler: the one that came with them, or else the system's. An old clang may
    /// not understand the standard library that it finds, as with conda-forge's 17 and 18.
    pub fn compile(&self, add_arguments: impl Fn(&mut Command) -> &mut Command) -> Result<()> {
        let names = [
            self.folder.with_file_name("bin").join("clang++"),
            "c++".into(),
        ];
        let mut result = Err(anyhow!(
            "a C++ compiler is needed to build the plugin: sudo apt install g++"
        ));
        for compiler in names.iter().filter_map(|name| which::which(name).ok()) {
            result =
                result.or_else(|_| output(add_arguments(&mut unattached(&compiler))).map(drop));
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn banners_give_their_major_version() {
        for (banner, expected) in [
            ("Debian clang version 19.1.7 (3~deb12u1)\n", Some(19)),
            ("Debian LLD 22.1.8 (compatible with GNU linkers)", Some(22)),
            ("LLVM (http://llvm.org/):\n  LLVM version 16.0.6", Some(16)),
            ("release: 1.100.1\nLLVM version: 23.1.5\n", Some(23)),
            ("gcc (Debian 12.2.0-14) 12.2.0", None),
        ] {
            assert_eq!(major(banner), expected, "{banner}");
        }
    }

    #[test]
    fn an_unsupported_version_comes_with_an_install_line() {
        let error = Headers::find(Path::new("/usr/bin/clang"), 14)
            .err()
            .unwrap();
        let error = error.to_string();
        assert!(error.contains("LLVM 14") && error.contains("apt install"));
    }
}
