//! What a job's command says, and what a report may say about it.

use std::process::Command;

use super::JobCommand;
use crate::compilers::{self, FlagSyntax};
use crate::toolchain::unattached;

impl JobCommand {
    /// The program whose optimiser it runs.
    pub fn optimiser(&self) -> std::path::PathBuf {
        compilers::of(self.tool).optimiser(&self.program, &self.args)
    }

    /// The first line of that program's `--version`.
    pub fn version(&self) -> Option<String> {
        let output = Command::new(self.optimiser())
            .arg("--version")
            .output()
            .ok()?;
        let first = String::from_utf8_lossy(&output.stdout)
            .lines()
            .next()?
            .to_owned();
        output.status.success().then_some(first)
    }

    /// The job's own command with warnings neither off nor fatal, for more options that keep it from writing its output. `None` if it
    /// must not be run here.
    pub fn command(&self) -> Option<Command> {
        let mut command = unattached(&self.program);
        let args = self
            .args
            .iter()
            .filter(|arg| !sets_warnings(&arg.to_string_lossy()));
        command.args(args).current_dir(&self.cwd);
        (!self.is_sandboxed).then_some(command)
    }

    /// The flags that give it line tables, unless it has them.
    pub fn line_tables(&self) -> &'static [&'static str] {
        self.flags().line_tables(&crate::launch::lossy(&self.args))
    }

    /// The major version of the tool's LLVM.
    pub fn llvm(&self) -> Option<u32> {
        let (compiler, program) = (compilers::of(self.tool), self.optimiser());
        let by_plugin = || Some(compiler.plugin(&program).ok()?.major);
        compiler.major(&program).ok().or_else(by_plugin)
    }

    /// The major version of its compiler.
    pub fn major(&self) -> Option<u32> {
        compilers::of(self.tool).major(&self.program).ok()
    }

    /// Whether the snapshots of one of its modules are LLVM's IR, and not dumps.
    pub fn has_llvm_ir(&self, module: &shmbisect_client::ModuleInfo) -> bool {
        compilers::of(self.tool).has_llvm_ir(module)
    }

    /// What it reads.
    pub fn input(&self) -> compilers::Input {
        compilers::of(self.tool).input()
    }

    /// How its compiler's options are read and spelt.
    pub fn flags(&self) -> &'static dyn FlagSyntax {
        compilers::of(self.tool).flags()
    }

    /// The flags that an LLVM developer needs. Macros and paths, which can hold anything from the
    /// environment, are left out.
    pub fn code_flags(&self) -> Vec<String> {
        let mut flags = self.flags().code_flags(&crate::launch::lossy(&self.args));
        flags.retain(|flag| !is_private(flag) && !flag.starts_with("-fdiagnostics-"));
        flags
    }

    /// The optimisation level, as `opt` names it: `0` to `3`, `s` or `z`.
    pub fn level(&self) -> char {
        self.flags().level(&self.code_flags())
    }

    /// How this tool is given options for its LLVM.
    pub fn llvm_options(&self, options: &[&str]) -> Vec<String> {
        let spell = |option: &&str| self.flags().optimiser_option(option);
        options.iter().flat_map(spell).collect()
    }
}

/// `-Wno-error` does not undo `-Werror=NAME`, and nothing undoes `-w`.
fn sets_warnings(flag: &str) -> bool {
    ["-w", "-pedantic-errors"].contains(&flag) || flag.starts_with("-Werror")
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
            output: None,
            is_sandboxed: false,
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
