//! Runs one compile under its plan.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use shmbisect_client::llvm::{env::SAVE_BITCODE, recompile::saved_path};

use super::assembler::Assembler;
use super::cc1::CompilerProper;
use super::driver::GccDriver;
use super::installation::load;
use super::recompile::ReplaySteps;
use crate::cache::{Inputs, ReplayCommand, inputs};
use crate::launch::{Invocation, JobContext, LevelDecision, Variables, is_stream, run_with};
use crate::model::JobChange;
use crate::toolchain::unattached;

/// A compile that is ready to run.
pub struct Compile {
    pub driver: GccDriver,
    /// The compiler proper.
    pub real: PathBuf,
    pub cc1: CompilerProper,
    pub source: String,
    pub assembler: Option<Assembler>,
    pub context: JobContext,
    pub target: String,
    pub plugin: Option<PathBuf>,
    /// See [`Invocation::code_files`].
    pub code_files: Option<Vec<PathBuf>>,
    /// The files that it read, once it has run and listed them.
    pub prerequisites: Option<Vec<String>>,
}

impl Compile {
    /// The compiler's own arguments, with its output sent to `output`.
    fn line(&self, output: &Path) -> Result<Vec<OsString>> {
        let mut line = self.cc1.line.clone();
        line[self.cc1.position("-o").context("GCC names no output")?] = output.into();
        Ok(line)
    }

    /// Makes the assembly. `depfile` is where the headers are listed, if the build asks for no list.
    fn generate(
        &self,
        (assembly, depfile): (&Path, Option<&Path>),
        decision: &LevelDecision,
        variables: &Variables,
        change: &JobChange,
    ) -> Result<ExitStatus> {
        let mut line = self.line(assembly)?;
        if let Some(preprocessed) = &change.ir {
            let source = line.iter_mut().find(|word| **word == *self.source);
            *source.context("GCC does not read this source directly")? = preprocessed.into();
            line.push("-fpreprocessed".into());
        }
        let mut command = Command::new(&self.real);
        command.args(line).args(&change.flags);
        command.args(depfile.into_iter().flat_map(|it| ["-MD".as_ref(), it]));
        command.args(self.plugin.as_deref().map(load));
        let status = run_with(obey(&mut command, decision), variables)?;
        let Some(other) = change.compiler.as_ref().filter(|_| status.success()) else {
            return Ok(status);
        };
        let language = if self.cc1.name == "cc1" {
            "-xc"
        } else {
            "-xc++"
        };
        let mut command = unattached(other);
        command.args(self.driver.args.options(|it| Path::new(it).is_file()));
        command.args(["-w", "-S", language, &self.source, "-o"]);
        Ok(command.arg(assembly).status()?)
    }

    /// Writes the build's depfile as the ordinary compile would. Headers choose others by the
    /// level, and an experiment's files do not last.
    fn list_ordinary_headers(&self) -> Result<ExitStatus> {
        let mut command = Command::new(&self.real);
        command
            .args(self.line("/dev/null".as_ref())?)
            .args(["-E", "-w"]);
        Ok(command.stdout(Stdio::null()).status()?)
    }
}

/// Gives the compiler proper the level that the plan asks for.
pub fn obey<'c>(command: &'c mut Command, decision: &LevelDecision) -> &'c mut Command {
    // `_FORTIFY_SOURCE` warns at -O0, and -Werror would stop there.
    command.args(["-O0", "-w"].iter().filter(|_| !decision.optimises))
}

/// Ends the assembly with the tag, if the object needs one.
pub fn add_tag(assembly: &Path, decision: &LevelDecision) -> io::Result<()> {
    let Some(tag) = decision.tag else {
        return Ok(());
    };
    let directive = format!("\t.ident \"{tag}\"\n");
    match assembly == "-" {
        true => io::stdout().write_all(directive.as_bytes()),
        false => (fs_err::OpenOptions::new().append(true).open(assembly)?)
            .write_all(directive.as_bytes()),
    }
}

impl Invocation for Compile {
    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let scratch = tempfile::tempdir()?;
        let assembly = match &self.assembler {
            Some(assembler) => (assembler.input.clone()).unwrap_or(scratch.path().join("piped.s")),
            None => self.cc1.value("-o").unwrap_or_default().into(),
        };
        let can_list = !self.cc1.touches_unlisted_files() && !is_stream(self.source.as_ref());
        let builds_depfile = self.cc1.depfile().map(Path::new);
        let our_depfile =
            (can_list && builds_depfile.is_none()).then(|| scratch.path().join("headers.d"));

        let has_plugin = self.plugin.is_some();
        let status = self
            .context
            .obey_level(&self.target, has_plugin, |decision| {
                let status = self.generate(
                    (&assembly, our_depfile.as_deref()),
                    decision,
                    variables,
                    change,
                )?;
                if !status.success() {
                    return Ok(status);
                }
                add_tag(&assembly, decision)?;
                let saved = variables.iter().find(|(name, _)| *name == SAVE_BITCODE);
                if let Some((_, Some(path))) = saved {
                    fs_err::write(saved_path(path.as_ref(), decision.module), "")?;
                }
                let is_changed = !decision.optimises || !change.flags.is_empty();
                let can_repeat = !self.cc1.is_fortran() && !is_stream(self.source.as_ref());
                match is_changed && can_repeat && builds_depfile.is_some() {
                    true => self.list_ordinary_headers(),
                    false => Ok(status),
                }
            })?;
        let depfile = builds_depfile
            .or(our_depfile.as_deref())
            .filter(|it| can_list && !is_stream(it));
        let listed = depfile.and_then(|path| std::fs::read_to_string(path).ok());
        self.prerequisites = listed.map(|text| inputs::prerequisites(&text));
        match &self.assembler {
            Some(assembler) if status.success() => assembler.run(&assembly),
            _ => Ok(status),
        }
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        let assembler = self.assembler.as_ref()?;
        let mut compiler = vec![self.real.clone().into()];
        compiler.extend(self.cc1.without_outputs());
        compiler.extend(self.plugin.as_deref().map(|it| load(it).into()));
        let steps = ReplaySteps {
            target: self.target.clone(),
            assembler: assembler.without_files(),
            compiler,
        };
        steps.replay_command(&self.context, &assembler.links)
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let mut paths = self.prerequisites.clone().unwrap_or_default();
        paths.push(self.source.clone());
        let forced = self.driver.args.values("-include").map(String::from);
        let precompiled = paths.iter().cloned().chain(forced).map(|it| it + ".gch");
        // Other plugins, and the like.
        let named = self
            .cc1
            .words
            .iter()
            .filter_map(|it| Some(it.split_once('=')?.1.into()));
        let others = precompiled
            .chain(named)
            .filter(|it| Path::new(it).is_file());
        paths.extend(Vec::from_iter(others));
        let is_complete = self.prerequisites.is_some() && !self.cc1.hides_headers();
        Inputs::read(paths, Vec::new(), started).incomplete_unless(is_complete)
    }

    fn code_files(&self) -> Option<Vec<PathBuf>> {
        self.code_files.clone()
    }
}
