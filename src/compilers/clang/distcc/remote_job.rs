//! What is sent to a worker with a job, and what `shmbisect` does as distcc's compiler.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use shmbisect_client::{JobId, Record, env, plan::Plan, region::Region};

use crate::compilers::clang::{args::DriverArgs, attach};
use crate::compilers::llvm;
use crate::launch::{Launch, Variables, lossy, replace_with, response, with_variables};
use crate::{attach::private_folder, files::hash_file, toolchain::cache};

/// The compiler that distcc is asked to run.
pub const WORKER: &str = "shmbisect";

/// Carries [`RemoteJob::includes`] through distcc, to the preprocessor on this machine.
pub const INCLUDES: &str = "SHMBISECT_INCLUDES";

/// The first argument starts so. Releases may name actions differently, so they do not mix.
const OPTION: &str = concat!("--remote-job-", env!("CARGO_PKG_VERSION"), "=");

/// All that a machine needs to compile one job as the coordinator's would.
#[derive(Serialize, Deserialize)]
pub struct RemoteJob {
    /// The compiler's real path.
    program: PathBuf,
    /// The name that it was started under, which sets its language and target.
    name: String,
    /// The first line of its `--version`.
    release: String,
    job: JobId,
    /// The value of [`env::TAG`].
    tag: String,
    pub module: String,
    /// The module's part of the plan.
    pub plan: Plan,
    /// A tweak's flags and snapshots are for this machine alone.
    #[serde(skip)]
    pub is_local_only: bool,
    /// Where the preprocessor lists the included files. A worker has no such place.
    #[serde(skip)]
    pub includes: Option<PathBuf>,
}

/// What comes back, beside the object.
#[derive(Default, Serialize, Deserialize)]
pub struct RemoteResult {
    /// The object's hash, if the compiler succeeded.
    pub object: Option<u64>,
    pub records: Vec<Record>,
    pub diagnostics: Vec<u8>,
}

/// Acts as distcc's compiler. Whoever can reach a distccd chooses these arguments, so under distcc
/// this is all that `shmbisect` does, and it starts nothing but clang.
pub fn serve(args: &[OsString]) -> Result<ExitStatus> {
    let text = args
        .first()
        .and_then(|arg| arg.to_str()?.strip_prefix(OPTION));
    let mut job: RemoteJob = serde_json::from_str(text.context(concat!(
        "under distcc, this takes only jobs from shmbisect ",
        env!("CARGO_PKG_VERSION")
    ))?)?;
    job.includes = std::env::var_os(INCLUDES).map(Into::into);
    let args = &args[1..];
    // distccd's account often has no home.
    if cache::dir().is_err() {
        cache::choose(private_folder()?.join("cache"), None);
    }
    if parse(args).only_parses() {
        return replace_with(&mut job.preprocessor(args)?);
    }
    let answer = job.run(args, &Variables::new(), &[])?;
    std::io::stdout().write_all(&postcard::to_vec(&answer)?)?;
    std::io::stdout().flush()?;
    Ok(ExitStatus::default())
}

impl RemoteJob {
    pub fn new(program: &Path, name: &OsStr, launch: &Launch, includes: PathBuf) -> Result<Self> {
        Ok(Self {
            program: program.to_owned(),
            name: name.to_string_lossy().into_owned(),
            release: llvm::release(program)?,
            job: launch.result.job,
            tag: launch.tag_request(),
            module: launch.result.name.clone(),
            plan: Plan::default(),
            includes: Some(includes),
            is_local_only: launch.result.tweak.is_some(),
        })
    }

    /// Its last character is a brace, so distcc never takes it for a source file.
    pub fn argument(&self) -> Result<String> {
        Ok(format!("{OPTION}{}", serde_json::to_string(self)?))
    }

    /// Compiles on this machine, with a region of its own.
    pub fn run(
        &self,
        args: &[OsString],
        variables: &Variables,
        flags: &[String],
    ) -> Result<RemoteResult> {
        let driver = parse(args);
        let source = Path::new(driver.source().context("distcc passed no source file")?);
        let object = driver.output(source);
        let scratch = tempfile::tempdir()?;

        // Columns in preprocessed source differ, and call sites are named by them. So a job that
        // might have gone to a worker is preprocessed first, wherever it runs.
        let mut input = source.to_owned();
        let mut answer = RemoteResult::default();
        if let Some(extension) = preprocessed_extension(source) {
            // Written over the object, so that a dependency file is named after that.
            let output = self.preprocessor(args)?.output()?;
            if !output.status.success() || !object.exists() {
                return Ok(answer);
            }
            answer.diagnostics = output.stderr;
            input = scratch.path().join("input").with_extension(extension);
            fs_err::copy(&object, &input)?;
        }

        let path = scratch.path().join("region");
        let region = Region::create(&path, 0, &self.plan)?;
        let mut plugin = OsString::from("-fpass-plugin=");
        plugin.push(llvm::plugin_for(&self.compiler()?)?.path);
        let args = args.iter().map(|arg| {
            if arg == source {
                input.as_os_str()
            } else {
                arg
            }
        });
        let output = with_variables(&mut self.command()?, variables)
            .args(args)
            .args(flags)
            .args([&plugin, OsStr::new("-fno-crash-diagnostics")])
            .env(env::REGION, path)
            .env(env::JOB, self.job.to_string())
            .env(env::TAG, &self.tag)
            .env(env::MODULE, &self.module)
            .output()?;
        answer.object = hash_file(&object).filter(|_| output.status.success());
        answer.records = region.records_of(self.job)?;
        answer.diagnostics.extend(output.stderr);
        Ok(answer)
    }

    /// This machine's copy of the compiler: at the same path, or under the same name.
    fn compiler(&self) -> Result<PathBuf> {
        let name = Path::new(&self.name).file_name().unwrap_or_default();
        let namesakes = which::which_all(name).into_iter().flatten();
        let is_clang = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"clang"))
        };
        let found = std::iter::once(self.program.clone())
            .chain(namesakes)
            .filter_map(|path| path.canonicalize().ok())
            .filter(is_clang)
            .find(|path| llvm::release(path).is_ok_and(|release| release == self.release));
        found.with_context(|| format!("this machine has no {}", self.release))
    }

    fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.compiler()?);
        attach::unhook(&mut command)
            .arg0(&self.name)
            .arg("-Qunused-arguments");
        Ok(command)
    }

    /// Preprocessing runs below the launcher, which reads its list of included files.
    fn preprocessor(&self, args: &[OsString]) -> Result<Command> {
        let includes =
            (self.includes.as_ref()).context("a worker takes only preprocessed source")?;
        let mut command = self.command()?;
        command
            .args(args)
            .arg("-E")
            .args(attach::LIST_INCLUDES)
            .arg(includes);
        Ok(command)
    }
}

fn parse(args: &[OsString]) -> DriverArgs {
    DriverArgs::parse(&lossy(&response::expand(args, response::gnu)))
}

/// What distcc calls a source file once it is preprocessed. `None` for one that it leaves as it is.
pub fn preprocessed_extension(source: &Path) -> Option<&'static str> {
    match source.extension()?.to_str()? {
        "c" => Some("i"),
        "C" | "c++" | "cc" | "cp" | "cpp" | "cxx" => Some("ii"),
        "m" => Some("mi"),
        "M" | "mm" => Some("mii"),
        _ => None,
    }
}
