//! All that differs from one compiler to another, behind [`Compiler`].
//!
//! To support another compiler, add a folder, a [`Tool`], and a line in each of [`ALL`] and [`of`].

mod clang;
mod evidence;
mod gcc;
mod linker;
pub mod llvm;
mod other;
mod recompile;
mod rustc;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use shmbisect_client::{ModuleInfo, Record};

pub use evidence::{Advice, Attribute, CheckFlags, FlagSyntax};
pub use other::launch_unhooked;
pub use recompile::Recompile;

use crate::attach::{Environment, Hooks};
use crate::model::{SourceMap, Tool, Tracker};
use crate::toolchain::{FeatureCheck, SampleRunner};

/// A compiler or linker whose jobs can be searched.
pub trait Compiler: Sync {
    /// Whether a program that the user named is this compiler. It goes by the name alone.
    fn recognises(&self, program: &Path) -> bool;

    /// The copies on `PATH` that `doctor` should try.
    fn installed(&self) -> Vec<PathBuf>;

    /// Makes the changes that send this compiler's jobs to the launcher.
    fn attach(&self, hooks: &Hooks, environment: &mut Environment) -> Result<()>;

    /// The command that `shmbisect launch` runs for `program`, in the attached environment.
    fn command(&self, _hooks: &Hooks, program: &OsStr) -> Command {
        Command::new(program)
    }

    /// Parses a job and runs it through [`Launch`](crate::launch::Launch). `None` unless one of this
    /// compiler's hooks started the process, as `name`.
    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>>;

    /// The plugin for one copy of the compiler, built if need be.
    fn plugin(&self, program: &Path) -> Result<Plugin>;

    /// The program whose optimiser a job runs, if that is not the job's own `program`.
    fn optimiser(&self, program: &Path, _args: &[OsString]) -> PathBuf {
        program.to_owned()
    }

    /// The major version of one of the [`installed`](Self::installed) copies.
    fn major(&self, program: &Path) -> Result<u32> {
        llvm::version(&crate::toolchain::resolve(program)?)
    }

    /// Tries each feature on a sample, for `doctor`. An error means that nothing can be searched.
    fn examine(&self, program: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>>;

    /// How saved bitcode is compiled, if this compiler can do that.
    fn recompile(&self) -> Option<&dyn Recompile> {
        None
    }

    /// What its jobs read.
    fn input(&self) -> Input {
        Input::C
    }

    /// How a report reads and spells this compiler's options.
    fn flags(&self) -> &dyn FlagSyntax;

    /// Joins the records that several processes of one job made of parts of one module.
    fn join_parts(&self, records: Vec<Record>) -> Vec<Record> {
        records
    }

    /// Whether a module's snapshots are LLVM's IR. If not, they are [dumps](shmbisect_client::dumps).
    fn has_llvm_ir(&self, _module: &ModuleInfo) -> bool {
        true
    }

    /// Reads the functions of a source that has no LLVM IR, given its job's `command`.
    fn map_source(&self, _command: Command) -> Option<SourceMap> {
        None
    }

    /// Where a bug of this copy of the compiler is filed, unless that is with LLVM.
    fn tracker(&self, _program: &Path) -> Option<Tracker> {
        None
    }

    /// Whether a job's output is a plain object, which can be replaced without the build tool.
    fn writes_objects(&self) -> bool {
        false
    }
}

/// What a job reads, which decides how a build system gives it flags and how it can be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A source in C or C++.
    C,
    /// One in Fortran.
    Fortran,
    /// A crate.
    Rust,
    /// The objects of a link.
    Objects,
}

/// The library that asks the region about each action of a compiler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    /// The shared library.
    pub path: PathBuf,
    /// The major version of the optimiser that it was built for.
    pub major: u32,
}

/// Every supported compiler.
pub const ALL: [&dyn Compiler; 4] = [&clang::Clang, &linker::Linker, &rustc::Rustc, &gcc::Gcc::C];

/// The compiler that ran a job.
pub fn of(tool: Tool) -> &'static dyn Compiler {
    match tool {
        Tool::Clang => &clang::Clang,
        Tool::Lld | Tool::Ld => &linker::Linker,
        Tool::Rustc => &rustc::Rustc,
        Tool::Gcc => &gcc::Gcc::C,
        Tool::Gfortran => &gcc::Gcc::Fortran,
        Tool::Collect2 => &gcc::Gcc::Link,
        Tool::Other => &other::Other,
    }
}

/// clang goes by many names, such as `cc`, and its plugin serves `opt` and `llc` too.
pub const DEFAULT: &dyn Compiler = &clang::Clang;

/// The compiler that the user means by `program`.
pub fn named(program: &Path) -> &'static dyn Compiler {
    let found = ALL.into_iter().find(|it| it.recognises(program));
    found.unwrap_or(DEFAULT)
}
