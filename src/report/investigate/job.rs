//! What a report may say about a job's command.

use std::{borrow::Cow, process::Command};

use crate::model::Tool;
use crate::{report::JobCommand, toolchain};

/// The flags that steer optimisation and code generation begin so.
const CODE_FLAGS: [&str; 12] = [
    "-O",
    "-f",
    "-m",
    "-std=",
    "--target=",
    "--lto-O",
    "-plugin-opt=O",
    "-Copt-level=",
    "-Clto",
    "-Ccodegen-units=",
    "-Ctarget-",
    "-Cllvm-args=",
];

impl JobCommand {
    /// The first line of `--version`.
    pub(super) fn version(&self) -> Option<String> {
        let output = Command::new(&self.program).arg("--version").output().ok()?;
        let first = String::from_utf8_lossy(&output.stdout)
            .lines()
            .next()?
            .to_owned();
        output.status.success().then_some(first)
    }

    /// The major version of the tool's LLVM.
    pub(super) fn llvm(&self) -> Option<u32> {
        let plugin = match self.tool {
            Tool::Rustc => toolchain::rustc(&self.program).map(|rustc| rustc.plugin),
            Tool::Clang | Tool::Lld => toolchain::plugin_for(&self.program),
        };
        Some(plugin.ok()?.llvm)
    }

    /// The flags that an LLVM developer needs. Macros and paths, which can hold anything from the
    /// environment, are left out.
    pub(super) fn code_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        let mut args = self.args.iter().map(|arg| arg.to_string_lossy());
        while let Some(arg) = args.next() {
            let mut joined = |start: &str| format!("{start}{}", args.next().unwrap_or_default());
            let flag = match &*arg {
                "-C" if self.tool == Tool::Rustc => joined("-C"),
                "--target" | "-target" => joined("--target="),
                "-mllvm" => joined("-mllvm="),
                // lld's -m names an emulation.
                "-m" => continue,
                _ => Cow::into_owned(arg),
            };
            if CODE_FLAGS.iter().any(|start| flag.starts_with(start)) && !is_private(&flag) {
                flags.push(flag);
            }
        }
        flags
    }

    /// The optimisation level, as `opt` names it: `0` to `3`, `s` or `z`.
    pub(super) fn level(&self) -> char {
        let given = self.code_flags().into_iter().rev().find_map(|flag| {
            let prefixes: &[&str] = match self.tool {
                Tool::Clang => &["-O"],
                Tool::Lld => &["--lto-O", "-plugin-opt=O"],
                Tool::Rustc => &["-Copt-level=", "-O"],
            };
            let level = prefixes
                .iter()
                .find_map(|prefix| flag.strip_prefix(prefix))?;
            Some(match (level, self.tool) {
                ("0" | "1" | "2" | "s" | "z", _) => level.chars().next()?,
                ("" | "g", Tool::Clang) => '1',
                _ => '3',
            })
        });
        given.unwrap_or(if self.tool == Tool::Lld { '2' } else { '0' })
    }

    /// How this tool is given options for its LLVM.
    pub(super) fn llvm_options(&self, options: &[&str]) -> Vec<String> {
        let spell = |option: &&str| match self.tool {
            Tool::Clang | Tool::Lld => vec!["-mllvm".to_owned(), (*option).to_owned()],
            Tool::Rustc => vec![format!("-Cllvm-args={option}")],
        };
        options.iter().flat_map(spell).collect()
    }
}

/// Whether a flag's value is a path or free text.
fn is_private(flag: &str) -> bool {
    flag.contains('/')
        || ["-map=", "-seed=", "-dir=", "-path="]
            .iter()
            .any(|end| flag.contains(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(tool: Tool, args: &str) -> JobCommand {
        JobCommand {
            tool,
            program: "cc".into(),
            args: args.split(' ').map(Into::into).collect(),
            cwd: ".".into(),
        }
    }

    #[test]
    fn only_flags_that_shape_code_are_shown() {
        let args =
            "-DKEY=hunter2 -O3 -I/home/me -ffile-prefix-map=me=. -mavx2 -target arm -Os -c a.c";
        let clang = job(Tool::Clang, args);
        assert_eq!(clang.code_flags(), ["-O3", "-mavx2", "--target=arm", "-Os"]);
        assert_eq!(clang.level(), 's');

        let rustc = job(
            Tool::Rustc,
            "--cfg a -C opt-level=3 -C metadata=12 -C lto=fat",
        );
        assert_eq!(rustc.code_flags(), ["-Copt-level=3", "-Clto=fat"]);
        assert_eq!(rustc.level(), '3');
        assert_eq!(job(Tool::Lld, "-m elf_x86_64 -O1 a.o").level(), '2');
    }
}
