//! What a report may say about a job's command.

use std::process::Command;

use crate::compilers::{self, FlagSyntax};
use crate::report::JobCommand;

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
        Some(compilers::of(self.tool).plugin(&self.program).ok()?.major)
    }

    /// How its compiler's options are read and spelt.
    pub(super) fn flags(&self) -> &'static dyn FlagSyntax {
        compilers::of(self.tool).flags()
    }

    /// The flags that an LLVM developer needs. Macros and paths, which can hold anything from the
    /// environment, are left out.
    pub(super) fn code_flags(&self) -> Vec<String> {
        let mut flags = self.flags().code_flags(&crate::launch::lossy(&self.args));
        flags.retain(|flag| !is_private(flag));
        flags
    }

    /// The optimisation level, as `opt` names it: `0` to `3`, `s` or `z`.
    pub(super) fn level(&self) -> char {
        self.flags().level(&self.code_flags())
    }

    /// How this tool is given options for its LLVM.
    pub(super) fn llvm_options(&self, options: &[&str]) -> Vec<String> {
        let spell = |option: &&str| self.flags().optimiser_option(option);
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
    use crate::model::Tool;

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
