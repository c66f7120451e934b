//! Makes one job of a compile and the run of the assembler that follows it.
//!
//! Only a job that ends in an object can be stored, or replaced behind the build's back. So the
//! launcher does no work as `cc1`: it writes its arguments in place of assembly. As `as`, it reads
//! them back, and does both steps.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};

use super::attach::ASSEMBLER;
use super::cc1::CompilerProper;
use super::driver::GccDriver;
use super::job;
use crate::launch::{is_probe, is_stream, lossy, replace_with, response};

/// Comes before the arguments. A real assembler would stop at it, and so could not write an empty object.
const MARK: &[u8] = b".error \"shmbisect's assembler was not run\"\n";

/// The run of the assembler that the driver asked for.
pub struct Assembler {
    program: PathBuf,
    args: Vec<OsString>,
    /// The folder of links in which the driver found the launcher.
    pub links: PathBuf,
    /// The object that it writes.
    pub output: String,
    /// The file that it reads, unless the driver has `-pipe`.
    pub input: Option<PathBuf>,
}

/// Leaves a compile for the launcher that runs as the assembler.
pub fn defer(cc1: &CompilerProper, output: &str) -> Result<()> {
    let words = [cc1.name.as_ref()]
        .into_iter()
        .chain(cc1.line.iter().map(|it| &**it));
    let words = Vec::from_iter(words.map(OsStr::as_bytes));
    let text = [MARK, &words.join(&0)].concat();
    match output {
        "-" => Ok(io::stdout()
            .write_all(&text)
            .and_then(|()| io::stdout().flush())?),
        path => Ok(fs_err::write(path, text)?),
    }
}

/// Takes the place of the assembler. `name` is the link that the driver ran.
pub fn launch(name: &Path, args: &[OsString]) -> Result<ExitStatus> {
    let driver = GccDriver::running()?;
    let program = driver.real(ASSEMBLER)?;
    let line = response::expand(args, response::gnu);
    let after_options = line.iter().rposition(|word| word == "-o");
    let operands = after_options.map_or_default(|index| lossy(&line[index + 1..]));
    let ([output] | [output, _]) = &operands[..] else {
        return replace_with(Command::new(program).args(args));
    };
    let assembler = Assembler {
        program,
        args: args.to_vec(),
        links: name.with_file_name(""),
        output: output.clone(),
        input: line.last().filter(|_| operands.len() == 2).map(Into::into),
    };
    // Only the compiler proper writes to the assembler through a pipe or a regular file.
    let mut reader: Box<dyn BufRead> = match &assembler.input {
        None if driver.args.has(&["-pipe", "--pipe"]) => Box::new(io::stdin().lock()),
        Some(path) if path.is_file() => Box::new(BufReader::new(fs_err::File::open(path)?)),
        _ => return replace_with(&mut assembler.command()),
    };
    let mut start = Vec::new();
    (&mut reader)
        .take(MARK.len() as u64)
        .read_to_end(&mut start)?;
    if start == MARK {
        let words = reader
            .split(0)
            .map(|word| Ok(OsStr::from_bytes(&word?).to_owned()));
        let words = words.collect::<Result<Vec<_>>>()?;
        let (name, args) = words.split_first().context("the compile was cut short")?;
        return job::run(
            driver,
            CompilerProper::new(&name.to_string_lossy(), args),
            Some(assembler),
        );
    }
    if has_bypassed_launcher(&driver, output)? {
        io::copy(&mut reader, &mut io::sink())?;
        return replace_with(&mut driver.command_with_links(&assembler.links));
    }
    if assembler.input.is_some() {
        return replace_with(&mut assembler.command());
    }
    let mut child = assembler.command().stdin(Stdio::piped()).spawn()?;
    let mut pipe = child.stdin.take().context("the assembler has no input")?;
    // If the assembler stops reading, its status says why.
    let _ = io::copy(&mut start.chain(reader), &mut pipe);
    drop(pipe);
    Ok(child.wait()?)
}

/// Whether the driver has compiled one file with a `cc1` that it found before the launcher. The
/// compile is then done again, attached.
fn has_bypassed_launcher(driver: &GccDriver, output: &str) -> Result<bool> {
    let [(source, _)] = &driver.args.inputs[..] else {
        return Ok(false);
    };
    let (source, cwd) = (Path::new(source), std::env::current_dir()?);
    let is_assembly = (source.extension()).is_some_and(|it| it.eq_ignore_ascii_case("s"));
    Ok(!is_assembly
        && !is_stream(source)
        && !is_probe(&cwd, source)
        && driver.line.iter().any(|word| word == "-c")
        && !is_stream(output.as_ref())
        && driver.only_assembles()
        && driver.session().is_some()
        && !driver.is_hooked("cc1")?)
}

impl Assembler {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    /// Its program and its options. The driver puts the two files last.
    pub fn without_files(&self) -> Vec<OsString> {
        let line = response::expand(&self.args, response::gnu);
        let options = line.into_iter().take_while(|word| word != "-o");
        [self.program.clone().into()]
            .into_iter()
            .chain(options)
            .collect()
    }

    /// Assembles `path`, which is its input if it has one.
    pub fn run(&self, path: &Path) -> Result<ExitStatus> {
        let mut command = self.command();
        if self.input.is_none() {
            command.stdin(fs_err::File::open(path)?.into_file());
        }
        (command.status()).with_context(|| format!("cannot run {}", self.program.display()))
    }
}
