//! A link as a job. The user's own linker does it, and lld also gets the plugin.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::Result;

use super::inputs;
use super::real::RealLink;
use crate::compilers::llvm;
use crate::launch::{BuildTicket, Invocation, Job, Launch, Variables};
use crate::launch::{is_probe, is_stream, lossy, program, replace_with, response, run_with};
use crate::model::{JobChange, Tool};

/// Links in place of the linker that the driver would have run.
pub fn launch(args: &[OsString]) -> Result<ExitStatus> {
    let session = BuildTicket::current()?;
    let RealLink { toolchain, args } = RealLink::find(session.as_ref().map(|it| &it.0), args)?;
    let linker = toolchain.linker;
    let mut command = Command::new(&linker);
    command.args(&args);

    let cwd = std::env::current_dir()?;
    let args = response::expand(&args, response::gnu);
    let words = lossy(&args);
    let output = inputs::output(&words).map(Path::new);
    let output = output.filter(|path| !is_probe(&cwd, path));
    let (Some((folder, ticket)), Some(output)) = (session, output) else {
        return replace_with(&mut command);
    };

    let is_lld = is_elf_lld(&linker, &words);
    // A linker may read files that are not on its command line, so a link is never stored.
    let job = Job {
        tool: if is_lld { Tool::Lld } else { Tool::Ld },
        program: linker.clone(),
        subject: output.to_owned(),
        flags: Vec::new(),
        triggers: Vec::from_iter((!is_stream(output)).then(|| cwd.join(output))),
        outputs: None,
        args: words.clone(),
        cwd,
    };
    let mut launch = Launch::begin(folder, ticket, job, &())?;
    launch.result.link_inputs = Some(inputs::inputs(&args, &toolchain.system_folders));
    // Most links optimise nothing, so one that cannot have the plugin still runs.
    launch.result.unattached = match is_lld.then(|| launch.meanwhile(|| llvm::plugin_for(&linker)))
    {
        None => Some("link with -fuse-ld=lld".into()),
        Some(Err(error)) => Some(format!("{error:#}")),
        Some(Ok(plugin)) => {
            // The ThinLTO cache cannot see plans. The last option wins, and no folder means no cache.
            command
                .args(["--thinlto-cache-dir=", "--load-pass-plugin"])
                .arg(plugin.path);
            // Each partition is compiled in an LLVM context that the plugin never sees.
            is_partitioned(&words).then(|| "link without --lto-partitions".into())
        }
    };
    let folder = launch.folder.clone();
    let status = launch.run(Ok(Link(command)))?;
    program::note_linked(output, &folder)?;
    Ok(status)
}

/// lld's other ports, which its name or the emulation chooses, take other options.
fn is_elf_lld(linker: &Path, args: &[String]) -> bool {
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let (given, real) = (
        name(linker),
        name(&linker.canonicalize().unwrap_or_default()),
    );
    let is_windows =
        |pair: &[String]| pair[0] == "-m" && pair[1].trim_end_matches('p').ends_with("pe");
    (real == "lld" || real.starts_with("ld.lld"))
        && !["ld64", "wasm-ld", "lld-link"]
            .iter()
            .any(|port| given.contains(port))
        && !args.windows(2).any(is_windows)
}

fn is_partitioned(args: &[String]) -> bool {
    let mut counts = args
        .iter()
        .filter_map(|arg| arg.split_once("lto-partitions="));
    counts.next_back().is_some_and(|(_, count)| count != "1")
}

struct Link(Command);

impl Invocation for Link {
    const HAS_MODULES: bool = false;

    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        // The flags are spelt for the driver, which has run already.
        let lists = change.flags.iter().map(|flag| flag.trim_prefix("-Wl,"));
        let flags = lists.flat_map(|list| list.split(','));
        run_with(self.0.args(flags), variables)
    }
}
