//! Runs one of clang's compiles under a plan with stock flags, where it has no plugin.

use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, ensure};
use shmbisect_client::{Descriptor, Record, llvm::COMPILE, plan::Plan, tag::Tag};

use super::Clang;
use super::cc1::StepProperties;
use super::step::StepFiles;
use crate::compilers::FlagSyntax;
use crate::compilers::llvm::opt_bisect::{self, FirstAction, OptBisect, log};
use crate::files;
use crate::launch::{JobContext, Launch};
use crate::model::{CannotObey, Control, JobChange};
use crate::toolchain::SampleSource;

/// What the stock flags of a clang can do, given its bare `command`. It is an error if they do nothing.
pub fn control(command: impl Fn() -> Command) -> Result<Control> {
    let sample = SampleSource::new()?;
    let obeys = |option: &str, first_two: [bool; 2]| {
        let mut command = command();
        keep_out_of_caches(&mut command, sample.folder.path());
        command.args(["-O2", "-mllvm", option, "-c"]).args([
            &sample.source,
            Path::new("-o"),
            &sample.object,
        ]);
        command.output().is_ok_and(|output| {
            let lines = log::parse(&String::from_utf8_lossy(&output.stderr));
            output.status.success() && lines.iter().map(|line| line.ran).take(2).eq(first_two)
        })
    };
    if obeys("-opt-bisect=2", [false, true]) {
        return Ok(Control::Ranges);
    }
    ensure!(
        obeys("-opt-bisect-limit=1", [true, false]),
        "it does not obey `-mllvm -opt-bisect-limit`"
    );
    Ok(Control::Limit)
}

/// `zig cc` prints no log when it has the object in its cache, and would keep every planned one.
pub fn keep_out_of_caches(command: &mut Command, scratch: &Path) {
    command.env("ZIG_LOCAL_CACHE_DIR", scratch);
}

/// Why stock flags cannot steer a compile with these `args`, as a clause that says what to do.
pub fn obstacle(args: &[String], files: &StepFiles) -> Option<&'static str> {
    let is_ir = |path: &str| {
        Path::new(path)
            .extension()
            .is_some_and(|it| it == "ll" || it == "bc")
    };
    if args.iter().any(|arg| opt_bisect::conflicts_with(arg)) {
        Some(opt_bisect::CONFLICT)
    } else if files.uses_stream() {
        Some(
            "its compiler has no plugin, and it uses a stream, so it cannot be run twice: compile from a file to a file",
        )
    } else if is_ir(&files.source) || args.windows(2).any(|pair| pair == ["-x", "ir"]) {
        Some("its compiler has no plugin, which a source of IR needs: see `shmbisect doctor`")
    } else {
        None
    }
}

/// What one run of the compiler adds to the user's command.
pub struct Additions<'a> {
    /// Options for `-cc1`.
    pub options: Vec<String>,
    /// A file of IR to read in place of the source.
    pub ir: Option<&'a Path>,
}

impl Additions<'_> {
    /// The options, as the driver takes them.
    pub fn for_driver(&self) -> impl Iterator<Item = &str> {
        self.options.iter().flat_map(|option| ["-Xclang", option])
    }
}

/// One job's one module.
pub struct StockCompile {
    context: JobContext,
    triple: String,
    control: Control,
    args: Vec<String>,
    defers_to_linker: bool,

    /// What the last compile did.
    pub record: Option<Record>,
    /// Whether that made a planned object, and not the ordinary one.
    pub has_tagged: bool,
}

impl StockCompile {
    pub fn new(launch: &Launch, properties: &StepProperties, control: Control) -> Self {
        Self {
            context: JobContext::of(launch),
            triple: properties.triple().into(),
            control,
            args: launch.job.args.clone(),
            defers_to_linker: properties.defers_to_linker,

            record: None,
            has_tagged: false,
        }
    }

    /// Makes `output`. `command` gives the user's command, with the flags of `change` and additions.
    pub fn compile(
        &mut self,
        change: &JobChange,
        output: &Path,
        command: impl Fn(&Additions) -> Result<Command>,
    ) -> Result<ExitStatus> {
        let discard = || match files::is_regular(output) {
            true => fs_err::remove_file(output),
            false => Ok(()),
        };
        // An earlier attempt's object has this plan's tag, and other code.
        let status = self.attempt(change, output, |additions| {
            discard()?;
            command(additions)
        });
        if status.is_err() {
            discard()?;
        }
        status
    }

    fn attempt(
        &mut self,
        change: &JobChange,
        output: &Path,
        command: impl Fn(&Additions) -> Result<Command>,
    ) -> Result<ExitStatus> {
        let level = Clang.level(&Clang.code_flags(&[&self.args[..], &change.flags].concat()));
        let module = Descriptor {
            name: &self.context.name,
            stage: COMPILE,
            target: &self.triple,
            identity: &[],
        };

        // `-O0` marks each function `optnone`, which would reach into the link's modules.
        let first = (level != '0' && !self.defers_to_linker).then_some(FirstAction::Level);
        let bisect = OptBisect::new(&self.context, module, self.control, first)?;
        let tag = self
            .context
            .tag(module.id(self.context.job), bisect.digest());
        let ir = change
            .ir
            .as_deref()
            .zip(tag)
            .map(|(ir, tag)| tagged_ir(ir, tag))
            .transpose()?;
        let command = |llvm: &[String]| {
            let mut options =
                Vec::from_iter(llvm.iter().flat_map(|it| ["-mllvm".into(), it.clone()]));
            options.extend(
                unoptimised(level)
                    .filter(|_| !bisect.runs_level())
                    .map(String::from),
            );
            // Unlike a forced include, this leaves the source and its dependency file alone.
            options.extend(
                tag.iter()
                    .flat_map(|tag| ["-record-command-line".into(), tag.to_string()]),
            );
            let ir = ir.as_ref().map(|file| file.path());
            command(&Additions { options, ir })
        };

        let (status, record) = if change
            .flags
            .iter()
            .any(|flag| opt_bisect::conflicts_with(flag))
        {
            // A workaround must pass as it is printed, and LLVM 22 ignores this one beside our options.
            let is_whole = bisect.digest() == Plan::default().digest();
            ensure!(
                is_whole,
                CannotObey("-opt-disable cannot be added to a plan".into())
            );
            (
                command(&[])?.stdin(Stdio::null()).status()?,
                bisect.unlogged(),
            )
        } else {
            let obeyed = bisect.obey_with_snapshots(change.snapshots.as_ref(), command)?;
            // A wrapper may have served the object from a cache, or have hidden the log.
            ensure!(
                level == '0'
                    || !bisect.runs_level()
                    || !obeyed.status.success()
                    || !obeyed.record.entries.is_empty()
                    || self.args.iter().any(|it| it.contains("-disable-llvm-")),
                "the compiler of {} printed no log for -opt-bisect-limit, so it cannot be shown to obey a plan",
                self.context.name
            );
            (obeyed.status, obeyed.record)
        };
        if let Some(tag) = tag.filter(|_| status.success()) {
            ensure!(
                memchr::memmem::find(&fs_err::read(output)?, tag.to_string().as_bytes()).is_some(),
                "with no plugin, clang cannot tag an object for {}, so no trial could be proven. \
                 `shmbisect doctor` says how to get the plugin",
                self.triple
            );
        }
        (self.record, self.has_tagged) = (Some(record), tag.is_some());
        Ok(status)
    }
}

/// The `-cc1` options that lower `level` to `-O0`. The source is preprocessed as before, and the
/// driver's other choices stay, so that only optimisation differs.
fn unoptimised(level: char) -> impl Iterator<Item = &'static str> {
    let size = ['s', 'z'].contains(&level).then_some("-D__OPTIMIZE_SIZE__");
    [
        "-O0",
        "-D__OPTIMIZE__",
        "-U__NO_INLINE__",
        "-fno-validate-pch",
    ]
    .into_iter()
    .chain(size)
}

/// A copy of printed IR with a tag. No option adds one, since the front end does not run.
fn tagged_ir(ir: &Path, tag: Tag) -> Result<tempfile::NamedTempFile> {
    // No module has this many nodes. A second `llvm.ident` adds to the first.
    const NODE: u32 = 2_000_000_000;
    let copy = tempfile::Builder::new().suffix(".ll").tempfile()?;
    let mut text = fs_err::read(ir)?;
    text.extend(format!("\n!llvm.ident = !{{!{NODE}}}\n!{NODE} = !{{!\"{tag}\"}}\n").bytes());
    fs_err::write(&copy, text)?;
    Ok(copy)
}
