//! GCC. Its driver finds the launcher in place of `cc1`, `as` and `collect2`.

mod assembler;
mod attach;
mod cc1;
mod compile;
mod doctor;
mod driver;
mod evidence;
mod installation;
mod job;
mod link;
mod recompile;
mod source_map;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, anyhow};
use shmbisect_client::{ModuleInfo, Record};

use super::{Compiler, FlagSyntax, Input, Plugin, Recompile};
use crate::attach::{Environment, Hooks};
use crate::model::{SourceMap, Tracker};
use crate::toolchain::{FeatureCheck, SampleRunner, on_path, resolve, unattached};
use driver::GccDriver;
use installation::GccInstallation;

/// The kinds of job that GCC's driver runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Gcc {
    /// A compile of C or C++.
    C,
    Fortran,
    Link,
}

/// Whether a file is called `gcc`, `g++` or `gfortran`, perhaps between a target and a version.
fn is_driver_name(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let mut parts = name.rsplit('-');
    let last = parts.find(|part| !part.starts_with(|c: char| c.is_ascii_digit()));
    last.is_some_and(|it| ["gcc", "g++", "gfortran", "xgcc", "xg++"].contains(&it))
}

impl Compiler for Gcc {
    fn recognises(&self, program: &Path) -> bool {
        is_driver_name(program) || resolve(program).is_ok_and(|real| is_driver_name(&real))
    }

    fn installed(&self) -> Vec<PathBuf> {
        on_path("gcc", is_driver_name)
    }

    fn attach(&self, hooks: &Hooks, environment: &mut Environment) -> Result<()> {
        attach::attach(hooks, environment)
    }

    fn command(&self, hooks: &Hooks, program: &OsStr) -> Command {
        let mut command = Command::new(program);
        command.arg(attach::option(&hooks.path().join(attach::FOLDER)));
        command
    }

    fn launch(&self, name: &Path, args: &[OsString]) -> Option<Result<ExitStatus>> {
        let program = name.file_name()?.to_str()?;
        let is_ours = Hooks::holds(name) && name.parent()?.ends_with(attach::FOLDER);
        is_ours.then(|| match program {
            attach::ASSEMBLER => assembler::launch(name, args),
            attach::LINKER => link::launch(args),
            recompile::NAME => recompile::launch(args),
            _ => job::launch(program, args),
        })
    }

    fn plugin(&self, program: &Path) -> Result<Plugin> {
        let GccInstallation { major, plugin, .. } =
            GccInstallation::of(&GccDriver::named(program)?)?;
        let path = plugin.map_err(|reason| anyhow!(reason))?;
        Ok(Plugin { path, major })
    }

    fn major(&self, program: &Path) -> Result<u32> {
        GccDriver::named(program)?.major()
    }

    fn examine(&self, program: &Path, runner: &SampleRunner) -> Result<Vec<FeatureCheck>> {
        doctor::examine(program, runner)
    }

    fn recompile(&self) -> Option<&dyn Recompile> {
        Some(self)
    }

    fn input(&self) -> Input {
        match self {
            Self::C => Input::C,
            Self::Fortran => Input::Fortran,
            Self::Link => Input::Objects,
        }
    }

    fn flags(&self) -> &dyn FlagSyntax {
        self
    }

    /// A job has one module, of which the launcher and each of GCC's processes record a part. Their
    /// order must not depend on which ran first.
    fn join_parts(&self, mut parts: Vec<Record>) -> Vec<Record> {
        parts.sort_by_cached_key(|part| {
            let is_gccs = !part.passes.iter().any(|pass| pass.is_level());
            let is_partition = part.passes.iter().any(|it| !it.name.starts_with("ipa-"));
            // The search takes the last action of an open record for the one that crashed.
            (is_gccs, !part.closed, is_partition, part.units.clone())
        });
        let join = |mut whole: Record, part| {
            whole.append(part);
            whole
        };
        Vec::from_iter(parts.into_iter().reduce(join))
    }

    fn has_llvm_ir(&self, _: &ModuleInfo) -> bool {
        false
    }

    fn map_source(&self, command: Command) -> Option<SourceMap> {
        source_map::read(command).ok()
    }

    fn tracker(&self, program: &Path) -> Option<Tracker> {
        let printed = unattached(program).arg("-v").output().ok()?.stderr;
        let printed = String::from_utf8_lossy(&printed);
        // These two only say where this machine keeps the compiler.
        let lines = printed.lines().filter(|it| !it.starts_with("COLLECT_"));
        Some(Tracker {
            address: "https://gcc.gnu.org/bugzilla/".into(),
            command: format!("{} -v", program.file_name()?.display()),
            output: lines.map(Into::into).collect(),
        })
    }

    fn writes_objects(&self) -> bool {
        *self != Self::Link
    }
}

#[test]
fn a_driver_is_known_with_any_target_and_version() {
    for name in ["gcc", "/opt/g++-12", "arm-none-eabi-gcc-13.2.1", "gfortran"] {
        assert!(is_driver_name(name.as_ref()), "{name}");
    }
    for name in ["gcc-ar-12", "clang++", "x86_64-linux-gnu-gcc-nm"] {
        assert!(!is_driver_name(name.as_ref()), "{name}");
    }
}
