//! A link as a job. The user's own linker does it, with the plugin where it optimises.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::real::RealLink;
use super::{gold, inputs};
use crate::compilers::llvm;
use crate::folder::Folder;
use crate::launch::{BuildTicket, Invocation, Job, Launch, Variables};
use crate::launch::{is_probe, lossy, program, replace_with, response, run_with};
use crate::model::{JobChange, Tool};

/// Links in place of the linker that the driver would have run.
pub fn launch(args: &[OsString]) -> Result<ExitStatus> {
    let session = BuildTicket::current()?;
    let RealLink {
        toolchain,
        args: given,
    } = RealLink::find(session.as_ref().map(|it| &it.0), args)?;
    let linker = toolchain.linker;
    let mut command = Command::new(&linker);
    command.args(&given);

    let cwd = std::env::current_dir()?;
    let args = response::expand(&given, response::gnu);
    let words = lossy(&args);
    let output = inputs::output(&words).map(Path::new);
    let output = output.filter(|path| !is_probe(&cwd, path));
    let (Some((folder, ticket)), Some(output)) = (session, output) else {
        return replace_with(&mut command);
    };

    let is_lld =
        is_elf_lld(&linker, &words) || (gold::is_named(&args) && is_lld_by_banner(&linker));
    let tool = if is_lld { Tool::Lld } else { Tool::Ld };
    let job = Job::link(tool, linker.clone(), words.clone(), cwd, output);
    let mut launch = Launch::begin(folder, ticket, job, &())?;
    launch.result.link_inputs = Some(inputs::inputs(&args, &toolchain.system_folders));
    let attached = launch.with_heartbeat(|| match is_lld {
        true => lld_with_plugin(&linker, &given),
        false => gold::with_plugin(&args),
    });
    // Most links optimise nothing, so one that cannot have the plugin still runs.
    let mut response_file = None;
    match attached {
        Ok(attached) => {
            command = Command::new(&linker);
            // What came in a response file may be too long for a command line.
            if !is_lld && given != args {
                let file = response_file.insert(write_response(&attached, &launch.folder)?);
                command.arg([OsStr::new("@"), file.path().as_ref()].join("".as_ref()));
            } else {
                command.args(attached);
            }
            // Each partition is compiled in an LLVM context that the plugin never sees.
            launch.result.unattached =
                is_partitioned(&words).then(|| "link without --lto-partitions".into());
        }
        Err(error) => launch.result.unattached = Some(format!("{error:#}")),
    }
    let folder = launch.folder.clone();
    let status = launch.run(Ok(LinkCommand(command)))?;
    program::note_linked(output, &folder)?;
    Ok(status)
}

fn lld_with_plugin(lld: &Path, args: &[OsString]) -> Result<Vec<OsString>> {
    let plugin = llvm::plugin_for(lld)?.path.into();
    // The ThinLTO cache cannot see plans. The last option wins, and no folder means no cache.
    let added = [
        "--thinlto-cache-dir=".into(),
        "--load-pass-plugin".into(),
        plugin,
    ];
    Ok([args, &added].concat())
}

/// Whether a linker says that it is lld, as a script that stands for it does too.
pub fn is_lld_by_banner(linker: &Path) -> bool {
    llvm::release(linker).is_ok_and(|release| release.contains("LLD "))
}

/// Every linker reads a backslash in a response file as an escape.
fn write_response(args: &[OsString], folder: &Folder) -> Result<NamedTempFile> {
    let mut text = Vec::new();
    for arg in args {
        text.push(b'"');
        for &byte in arg.as_bytes() {
            text.extend(b"\"\\".contains(&byte).then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    let file = NamedTempFile::new_in(folder.work())?;
    fs_err::write(file.path(), text)?;
    Ok(file)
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

struct LinkCommand(Command);

impl Invocation for LinkCommand {
    const HAS_MODULES: bool = false;

    fn compile(&mut self, variables: &Variables, change: &JobChange) -> Result<ExitStatus> {
        // The flags are spelt for the driver, which has run already.
        let lists = change.flags.iter().map(|flag| flag.trim_prefix("-Wl,"));
        let flags = lists.flat_map(|list| list.split(','));
        run_with(self.0.args(flags), variables)
    }
}
