//! What a diagnosis, and the report after it, ask of the session.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::Result;
use shmbisect_client::{JobId, ModuleInfo, plan::Plan};

use crate::model::{Tool, Tweak};
use crate::search::Verdict;

/// Runs experiments on the user's build. Each one is a real build, so they are few.
pub trait Lab {
    /// A job's command, if a launcher saw it.
    fn job(&self, job: JobId) -> Option<JobCommand>;

    /// The words of the user's own commands, and the arguments of every job. The values that they
    /// define are kept out of the IR, which at link time comes from many jobs.
    fn all_commands(&self) -> Vec<Vec<String>>;

    /// The user's build command, and their test command.
    fn commands(&self) -> (Option<String>, Option<String>);

    /// Runs a shell line outside the search, with a log of this name and a time limit. Says whether it
    /// succeeded, and what it printed.
    fn run_unattached(
        &mut self,
        purpose: &str,
        line: &str,
        log_and_limit: (&str, Duration),
    ) -> Result<(bool, String)>;

    /// The modules that are searched.
    fn modules(&self) -> Vec<ModuleInfo>;

    /// The functions that one of those has before it is optimised.
    fn functions(&self, module: &ModuleInfo) -> Result<Vec<String>>;

    /// Every file that a compiler read, unless some of the program's code came from elsewhere.
    fn sources(&self) -> Option<Vec<PathBuf>>;

    /// Builds and tests. A flaky test is repeated until a pass can be trusted.
    fn trial(&mut self, purpose: &str, plan: &Plan, tweak: &Tweak) -> Result<Verdict>;

    /// What the commands of that trial printed. It may hold secrets.
    fn output(&self) -> String;

    /// Runs the tweak's jobs for their snapshots. A compiler may crash or hang in that.
    fn compile(&mut self, plan: &Plan, tweak: &Tweak) -> Result<()>;

    /// Fails if the user has interrupted, or the time is up.
    fn check_interrupt(&self) -> Result<()>;

    /// The folder that the user's commands run in.
    fn root(&self) -> PathBuf;

    /// A folder that lasts until the tree is restored.
    fn scratch(&self) -> Result<PathBuf>;

    /// Writes a file there. It is named for its content, so that a resumed search finds the verdict
    /// of a trial with it in the log.
    fn write_scratch(&self, extension: &str, content: &[u8]) -> Result<PathBuf> {
        let name = format!("{:016x}.{extension}", crate::files::hash(&content));
        let path = self.scratch()?.join(name);
        fs_err::write(&path, content)?;
        Ok(path)
    }

    /// A folder that lasts as long as the verdicts, for what a trial finds out besides.
    fn findings(&self) -> Result<PathBuf>;
}

/// One run of a compiler or linker, as the user's build gives it.
#[derive(Clone, Debug)]
pub struct JobCommand {
    /// Which tool it is.
    pub tool: Tool,
    /// The executable.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// The folder it runs in.
    pub cwd: PathBuf,
    /// The file that it makes, if that is known.
    pub output: Option<PathBuf>,
    /// Whether the build runs it in a sandbox. Then its command must not be run outside one.
    pub is_sandboxed: bool,
}
