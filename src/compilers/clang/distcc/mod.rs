//! Jobs that the build gave to distcc.
//!
//! [`attach::distcc`] keeps them on this machine as far as the hook. From there a second distcc
//! carries each to a worker as a [`RemoteJob`], with `shmbisect` for its compiler. The object comes
//! back as any other does, and the record on standard output.

mod remote_job;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::SystemTime;
use std::{env, iter};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use shmbisect_client::llvm::{COMPILE, env::SAVE_BITCODE};
use shmbisect_client::{ModuleInfo, Record, region::Region};

use super::args::DriverArgs;
use crate::attach;
use crate::cache::{Inputs, ReplayCommand};
use crate::files::{self, hash_file};
use crate::launch::{Ancestor, BuildTicket, Invocation, Launch, Variables, lossy, response};
use crate::model::JobChange;
pub use remote_job::serve;
use remote_job::{INCLUDES, RemoteJob, RemoteResult, WORKER, preprocessed_extension};

/// Linux allows one argument 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 120 << 10;

/// Fails if this is the preprocessing of a job that distcc is about to send away unattached.
/// distcc then runs the whole compile on this machine, where the hook sees it.
pub fn refuse_unattached_send() -> Result<()> {
    if attach::distcc::is_caller()
        && attach::distcc::has_own_hosts()
        && BuildTicket::current()?.is_some()
    {
        let line = lossy(&response::expand(
            &Ancestor::parent().line()?,
            response::gnu,
        ));
        ensure!(
            DriverArgs::parse(&line).only_parses(),
            "the build sets DISTCC_HOSTS itself, so distcc must fall back on this machine before \
             the job can be attached; set it in the shell that runs shmbisect instead"
        );
    }
    Ok(())
}

/// Sends one job to the workers.
pub struct Route {
    distcc: PathBuf,
    /// The compiler's command line, as distcc gave it.
    args: Vec<OsString>,
    remote: RemoteJob,
    object: PathBuf,
    region: PathBuf,
    history: PathBuf,
}

/// What earlier compiles of a job have shown.
#[derive(Default, Serialize, Deserialize)]
struct History {
    /// Its module, whose id depends on what the compiler makes of its target.
    module: ModuleInfo,
    /// Such a job stays here, where the coordinator can see how it ends.
    has_failed: bool,
}

impl Route {
    /// `None` unless distcc was given the job, and would have sent it away.
    pub fn find(
        launch: &Launch,
        program: &Path,
        args: &[OsString],
        includes: PathBuf,
    ) -> Result<Option<Self>> {
        if !attach::distcc::is_caller() || attach::distcc::shares_locks()? {
            return Ok(None);
        }
        let distcc = Ancestor::parent().program()?;
        let job = &launch.job;
        let stays = |arg: &String| {
            arg.starts_with("-x") || arg == "-march=native" || arg == "-mtune=native"
        };
        let portable = distcc.ends_with("distcc")
            && preprocessed_extension(&job.subject).is_some()
            && !job.args.iter().any(stays);
        let Some([object, ..]) = job.outputs.as_deref().filter(|_| portable) else {
            return Ok(None);
        };
        let hosts =
            attach::distcc::restore_settings(Command::new(&distcc).arg("--show-hosts")).output()?;
        let is_here = |host: &str| host.split(['/', ',']).next() == Some("localhost");
        if String::from_utf8_lossy(&hosts.stdout).lines().all(is_here) {
            return Ok(None);
        }
        Ok(Some(Self {
            distcc,
            args: args[1..].to_vec(),
            remote: RemoteJob::new(program, &args[0], launch, includes)?,
            object: object.clone(),
            region: launch.ticket.region.clone(),
            history: launch.folder.experience(launch.result.job),
        }))
    }

    /// The records of a compile that obeyed the plan and made the object, if there was one.
    fn compile(&mut self, variables: &Variables, flags: &[String]) -> Result<Option<Vec<Record>>> {
        let mut history: History = files::load(&self.history)?.unwrap_or_default();
        history.module.name = self.remote.module.clone();
        history.module.stage = COMPILE.into();
        let region = Region::open(&self.region)?;
        let plan = region.plan()?;
        // Only one module's part of the plan travels. If that was not the right module, the answer
        // says which is.
        for _ in 0..2 {
            if history.has_failed {
                break;
            }
            self.remote.plan = plan.narrowed(&history.module);
            let answer = match self.send()? {
                Some(answer) => answer,
                None => self.remote.run(&self.args, variables, flags)?,
            };
            let obeyed = match &answer.records[..] {
                [record] if answer.object.is_some() => {
                    history.module = record.module.clone();
                    region.module_plan(&record.module)?.digest() == record.plan_digest
                }
                _ => {
                    history.has_failed = true;
                    false
                }
            };
            files::save(&self.history, &history)?;
            if obeyed {
                let _ = std::io::stderr().write_all(&answer.diagnostics);
                return Ok(Some(answer.records));
            }
        }
        Ok(None)
    }

    /// Has distcc run the job. `None` if it cannot go, or no whole answer comes back.
    fn send(&self) -> Result<Option<RemoteResult>> {
        let argument = self.remote.argument()?;
        if self.remote.is_local_only || argument.len() > MAX_ARGUMENT_BYTES {
            return Ok(None);
        }
        // distcc runs the worker's name here too: to preprocess, and when no host will do.
        let names = tempfile::tempdir()?;
        symlink(env::current_exe()?, names.path().join(WORKER))?;
        let path = env::var_os("PATH").unwrap_or_default();
        let path = iter::once(names.path().to_owned()).chain(env::split_paths(&path));
        let mut distcc = Command::new(&self.distcc);
        distcc
            .args([WORKER, &argument])
            .args(&self.args)
            .envs(self.remote.includes.iter().map(|path| (INCLUDES, path)))
            .env("PATH", env::join_paths(path)?);
        let output = attach::distcc::restore_settings(&mut distcc).output()?;
        let _ = std::io::stderr().write_all(&output.stderr);
        let is_whole = |answer: &RemoteResult| {
            output.status.success()
                && (answer.object.is_none() || answer.object == hash_file(&self.object))
        };
        Ok(postcard::from_bytes(&output.stdout).ok().filter(is_whole))
    }
}

/// A compile that is sent to a worker if it has a route, and otherwise runs here.
pub struct Distributed<C> {
    route: Option<Route>,
    local: C,
    records: Option<Vec<Record>>,
}

impl<C> Distributed<C> {
    pub fn new(route: Option<Route>, local: C) -> Self {
        Self {
            route,
            local,
            records: None,
        }
    }
}

impl<C: Invocation> Invocation for Distributed<C> {
    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        // A worker has no file of this machine's.
        let can_send = change.ir.is_none() && change.compiler.is_none();
        if let Some(route) = self.route.as_mut().filter(|_| can_send) {
            // Workers send no bitcode.
            let mut others = variables.clone();
            others.retain(|(name, _)| *name != SAVE_BITCODE);
            self.records = route.compile(&others, &change.flags)?;
        }
        match self.records {
            Some(_) => Ok(ExitStatus::default()),
            // A worker's failure is never a verdict: it may only have run out of memory.
            None => self.local.compile(variables, change),
        }
    }

    fn replay_command(&self) -> Option<ReplayCommand> {
        self.local.replay_command()
    }

    fn code_files(&self) -> Option<Vec<PathBuf>> {
        self.local.code_files()
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        self.local.inputs(started)
    }

    fn records(&mut self, in_region: Vec<Record>) -> Vec<Record> {
        self.records
            .take()
            .unwrap_or_else(|| self.local.records(in_region))
    }
}
