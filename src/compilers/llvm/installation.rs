//! A tool's LLVM: its version and its headers.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};

use crate::files;
use crate::toolchain::{cache, output, unattached};

/// The oldest LLVM whose interfaces the plugin is written for. Any newer one is tried.
const OLDEST: u32 = 16;

/// The command that gets a compiler with every feature.
pub const INSTALL_LINE: &str = "sudo apt install clang-22 lld-22 llvm-22-dev";

/// The major version of a clang, lld, opt or llc, given its real path.
pub fn version(tool: &Path) -> Result<u32> {
    let found = major(&banner(tool)?).or_else(|| major_by_macro(tool));
    found.with_context(|| format!("{} is not an LLVM tool", tool.display()))
}

/// A vendor's banner may give only the version of its product.
fn major_by_macro(tool: &Path) -> Option<u32> {
    let ask = || output(unattached(tool).args(["-E", "-dM", "-x", "c", "/dev/null"]));
    let macros = cache::fact("macros", tool, ask).ok()?;
    let mut lines = macros.lines();
    lines.find_map(|line| line.strip_prefix("#define __clang_major__ ")?.parse().ok())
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

/// The headers of one LLVM.
#[derive(Hash)]
pub(super) struct Headers {
    /// One `include` folder, or in a build tree that of the sources and then the generated one.
    pub folders: Vec<PathBuf>,
    /// `llvm-config.h`, which changes with the release and with how it was built.
    config: String,
    /// Between releases the other headers change while that one does not, so the tool stands for them.
    revision: Option<u64>,
}

impl Headers {
    /// Looks beside `tool`, and then where distributions put LLVM `major`.
    pub fn find(tool: &Path, major: u32) -> Result<Self> {
        ensure!(
            major >= OLDEST,
            "{} uses LLVM {major}, but the plugin needs LLVM {OLDEST} or later. To get one: {INSTALL_LINE}",
            tool.display()
        );
        let under = |prefix: PathBuf| Self::within(vec![prefix.join("include")], tool, major);
        let usual = [
            format!("/usr/lib/llvm-{major}"),
            format!("/usr/lib64/llvm{major}"),
            "/usr".into(),
        ];
        let found = (std::env::var_os("SHMBISECT_LLVM_PREFIX")
            .filter(|it| !it.is_empty())
            .and_then(|it| under(it.into())))
        .or_else(|| under(tool.ancestors().nth(2)?.into()))
        .or_else(|| Self::within(configured_folders(tool)?, tool, major))
        .or_else(|| usual.into_iter().find_map(|prefix| under(prefix.into())));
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

    /// `None` unless the folders hold both the written and the generated headers of LLVM `major`.
    fn within(folders: Vec<PathBuf>, tool: &Path, major: u32) -> Option<Self> {
        let find = |name| {
            folders
                .iter()
                .map(|it| it.join(name))
                .find(|it| it.is_file())
        };
        find("llvm/Passes/PassBuilder.h")?;
        let config = std::fs::read_to_string(find("llvm/Config/llvm-config.h")?).ok()?;
        let is_unreleased = folders.len() > 1 || config.contains("git\"\n");
        config
            .contains(&format!("#define LLVM_VERSION_MAJOR {major}\n"))
            .then(|| Self {
                revision: is_unreleased.then(|| files::hash(&files::stamp(tool))),
                folders,
                config,
            })
    }

    /// Runs a C++ compiler: the one that came with them, or else the system's. An old clang may
    /// not understand the standard library that it finds, as with conda-forge's 17 and 18.
    pub fn compile(&self, add_arguments: impl Fn(&mut Command) -> &mut Command) -> Result<()> {
        let own = self
            .folders
            .iter()
            .map(|it| it.with_file_name("bin").join("clang++"));
        let mut names = Vec::from_iter(own.chain(["c++".into()]));
        // A compiler that is being worked on may be slow, or have the very bug.
        if self.revision.is_some() {
            names.reverse();
        }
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

/// Where the `llvm-config` beside a tool says that its headers are. In a build tree nothing else knows.
fn configured_folders(tool: &Path) -> Option<Vec<PathBuf>> {
    let program = tool.with_file_name("llvm-config");
    let ask = || output(unattached(&program).args(["--includedir", "--obj-root"]));
    let answer = cache::fact("folders", &program, ask).ok()?;
    let (sources, root) = answer.trim_end().split_once('\n')?;
    let mut folders = vec![sources.into(), Path::new(root).join("include")];
    folders.dedup();
    Some(folders)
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
