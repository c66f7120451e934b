//! Which files of code a rustc command writes. Their names depend on the target and on attributes
//! in the source, so rustc is asked.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::args::RustcArgs;
use crate::launch::{Answer, is_stream};
use crate::toolchain::{output, unattached};
use crate::{files, folder::Folder};

/// The kinds of `--emit` that come after LLVM, apart from `link`, with their extensions.
const CODE: [(&str, &str); 4] = [
    ("obj", "o"),
    ("asm", "s"),
    ("llvm-ir", "ll"),
    ("llvm-bc", "bc"),
];

/// Whether the command runs LLVM.
pub fn generates_code(args: &RustcArgs) -> bool {
    let is_code = |kind: &str| kind == "link" || CODE.iter().any(|(code, _)| *code == kind);
    args.values("--print")
        .all(|what| ["native-static-libs", "link-args"].contains(&what))
        && args.emits().iter().any(|(kind, _)| is_code(kind))
}

/// The files of code, from the command's folder. `given` is its command line.
pub fn code_files(
    folder: &Folder,
    rustc: &Path,
    given: &[OsString],
    args: &RustcArgs,
) -> Result<Vec<PathBuf>> {
    let (stem, linked) = names(folder, rustc, given, args)?;
    let (emits, named) = (args.emits(), args.values("-o").next().map(Path::new));
    let out_dir = Path::new(args.values("--out-dir").next().unwrap_or_default());
    let out_dir = named.and_then(Path::parent).unwrap_or(out_dir);
    // `-o` is the whole name only if there is one output to name.
    let unnamed = emits.iter().filter(|(_, path)| path.is_none()).count();
    let mut paths = Vec::new();
    for (kind, path) in emits {
        let defaults = match CODE.iter().find(|(code, _)| *code == kind) {
            Some((_, extension)) => vec![format!("{stem}.{extension}")],
            None if kind == "link" => linked.clone(),
            None => continue,
        };
        match path.map(Path::new).or(named.filter(|_| unnamed == 1)) {
            Some(path) => paths.push(path.to_owned()),
            None => paths.extend(defaults.iter().map(|name| out_dir.join(name))),
        }
    }
    paths.retain(|path| !is_stream(path));
    Ok(paths)
}

/// The stem of the crate's files, and the names of those that are linked.
fn names(
    folder: &Folder,
    rustc: &Path,
    given: &[OsString],
    args: &RustcArgs,
) -> Result<(String, Vec<String>)> {
    let extra = args.codegen("extra-filename").unwrap_or_default();
    let (types, is_test) = (args.lists("--crate-type"), args.has("--test"));
    // Cargo gives the name and the type, and then one answer serves all crates of that type.
    let known = (args.values("--crate-name").next())
        .filter(|_| (is_test || !types.is_empty()) && args.values("-o").next().is_none())
        .filter(|_| args.emits().iter().all(|(_, path)| path.is_none()));
    let targets = Vec::from_iter(args.values("--target"));
    let question = (
        "file-names",
        rustc.as_os_str(),
        files::stamp(rustc),
        types,
        is_test,
        targets,
    );
    let answer = Answer::to(folder, &question);
    if let Some((name, patterns)) = known.zip(answer.get::<Vec<(String, String)>>()) {
        let fill = |(prefix, suffix): &(String, String)| format!("{prefix}{name}{extra}{suffix}");
        return Ok((
            format!("{name}{extra}"),
            patterns.iter().map(fill).collect(),
        ));
    }

    let printed = output(
        unattached(rustc)
            .args(given)
            .args(["--print=crate-name", "--print=file-names"]),
    )?;
    let mut lines = printed.lines();
    let name = lines.next().context("rustc printed no crate name")?;
    let named = args
        .values("-o")
        .next()
        .and_then(|path| Path::new(path).file_stem()?.to_str());
    let stem = format!("{}{extra}", named.unwrap_or(name));
    let linked = Vec::from_iter(lines.map(String::from));
    let pattern = |file: &String| {
        let split = |prefix| Some((prefix, file.strip_prefix(prefix)?.strip_prefix(&stem)?));
        ["lib", ""]
            .into_iter()
            .find_map(split)
            .map(|(prefix, suffix)| (prefix, suffix.to_owned()))
    };
    if let Some(patterns) = known.and(linked.iter().map(pattern).collect::<Option<Vec<_>>>()) {
        answer.set(&patterns)?;
    }
    Ok((stem, linked))
}
