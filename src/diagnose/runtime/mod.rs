//! The small runtimes that go into a checked object, and the log that they write.
//! `log.h` says why they are not libraries.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::subject::Source;
use super::{JobCommand, Lab};
use crate::ir::edit::escape;
use crate::toolchain::{output, unattached};
use crate::{attach, files};

pub const UNDEFINED: &str = include_str!("undefined.c");
pub const MEMORY: &str = include_str!("memory.c");
pub const ALIASING: &str = include_str!("aliasing.c");

const HEADERS: [(&str, &str); 2] = [
    ("log.h", include_str!("log.h")),
    ("shadow.h", include_str!("shadow.h")),
];

/// The file that one trial's runtimes append to.
pub struct RuntimeLog(PathBuf);

/// A line of the log.
pub struct LogEntry {
    pub kind: String,
    pub numbers: [u32; 2],
    pub file: String,
}

impl RuntimeLog {
    /// `trial` tells one from another. A trial that is replayed finds its log as it left it.
    pub fn new(lab: &impl Lab, trial: &impl serde::Serialize) -> Result<Self> {
        let path = lab.findings()?.join(format!("{:016x}", files::hash(trial)));
        fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(&path)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// `None` if no runtime was seen to start.
    pub fn read(&self) -> Result<Option<Vec<LogEntry>>> {
        let text = String::from_utf8_lossy_owned(fs_err::read(&self.0)?);
        let entry = |line: &str| {
            let [kind, first, second, file] = Vec::from_iter(line.splitn(4, ' '))[..] else {
                return None;
            };
            Some(LogEntry {
                kind: kind.into(),
                numbers: [first.parse().ok()?, second.parse().ok()?],
                file: file.into(),
            })
        };
        let entries = text.lines().filter_map(entry);
        let (started, entries): (Vec<_>, _) = entries.partition(|it| it.kind == "loaded");
        Ok((!started.is_empty()).then_some(entries))
    }
}

/// Runs a source's compiler on text of ours, for its target. `None` if it refuses.
pub fn compile(source: &Source, name: &str, text: &str, flags: &[&str]) -> Result<Option<String>> {
    let folder = tempfile::tempdir()?;
    for (name, text) in HEADERS.into_iter().chain([(name, text)]) {
        fs_err::write(folder.path().join(name), text)?;
    }
    let mut command = unattached(&source.job.program);
    let target = source.check_flags().target;
    command
        .args(target.map(|option| format!("{option}{}", source.module.target)))
        .args(machine_flags(&source.job));
    let language = if name.ends_with(".c") { "c" } else { "ir" };
    command
        .args(flags)
        .args(["-w", "-S", "-o", "-", "-x", language, name]);
    Ok(output(command.current_dir(folder.path())).ok())
}

/// The `LD_PRELOAD` that gives a stock runtime to each process that can take it.
pub fn preload(lab: &impl Lab, source: &Source, runtime: &Path) -> Result<String> {
    // The loader splits the list at spaces, which the user's folders may have.
    let (text, compiler) = (include_str!("preload.c"), &source.job.program);
    let own = std::env::var("LD_PRELOAD").unwrap_or_default();
    let name = format!("preload-{:016x}.so", files::hash(&(text, runtime, &own)));
    let library = attach::private_folder()?.join(name);
    let with = runtime.display().to_string();
    let without = ":".repeat(with.len());
    let define = |name, text: &str| format!("-D{name}=\"{}\"", c_string(text.as_bytes()));
    let scratch = lab.scratch()?;
    fs_err::write(scratch.join("preload.c"), text)?;
    output(
        unattached(compiler)
            .args([
                "-O1",
                "-shared",
                "-fPIC",
                "-Wl,-z,initfirst",
                "-xc",
                "preload.c",
            ])
            .args([define("WITH", &with), define("WITHOUT", &without)])
            .current_dir(&scratch),
    )?;
    files::replace(&library, &fs_err::read(scratch.join("a.out"))?, 0o755)?;
    Ok(format!("{with} {} {own}", library.display()))
}

/// The flags that may choose an ABI.
pub fn machine_flags(job: &JobCommand) -> Vec<String> {
    let mut flags = job.code_flags();
    // Any other may have its value in the next word, which is not among these.
    let is_whole = |flag: &str| {
        flag.contains('=') || ["-m32", "-m64", "-mx32", "-mthumb", "-msoft-float"].contains(&flag)
    };
    flags.retain(|flag| flag.starts_with("-m") && !flag.starts_with("-mllvm") && is_whole(flag));
    flags
}

/// A runtime as assembly that can share a file with a source's own.
pub fn assembly(source: &Source, runtime: &str, log: &RuntimeLog) -> Result<Option<String>> {
    let log = format!(
        "-DLOG=\"{}\"",
        c_string(log.0.as_os_str().as_encoded_bytes())
    );
    let flags = [
        &["-O1", "-fPIC", "-fno-stack-protector", &log],
        source.check_flags().runtime,
    ]
    .concat();
    let text = compile(source, "runtime.c", runtime, &flags)?;
    // Only labels are renamed: the log's path is in a string.
    let rename = |line: &str| match line.split_once('"') {
        Some((code, rest)) => format!("{}\"{rest}\n", code.replace(".L", ".Lshmbisect")),
        None => line.replace(".L", ".Lshmbisect") + "\n",
    };
    Ok(text.map(|text| text.lines().map(rename).collect()))
}

/// The flags that put assembly before a source.
pub fn before_source(lab: &impl Lab, assembly: &str) -> Result<[String; 2]> {
    // GCC goes on as if the section had not changed.
    let assembly = format!(".pushsection .text\n{assembly}\n.popsection\n");
    let text = format!("__asm__(\"{}\");\n", c_string(assembly.as_bytes()));
    let path = lab.write_scratch("h", text.as_bytes())?;
    Ok(["-include".into(), path.display().to_string()])
}

/// What adds assembly to a module's IR.
pub fn after_ir(assembly: &str) -> String {
    format!("\nmodule asm \"{}\"\n", escape(assembly.as_bytes()))
}

fn c_string(bytes: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    bytes.iter().map(spell).collect()
}
