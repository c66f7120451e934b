//! `shmbisect demo`: a small project for `run` to search, like any other.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::compilers::llvm;
use crate::session::{Mode, Setup};

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("project/", $name)))),*] };
}

const PROJECT: &[(&str, &str)] = files![
    "Makefile",
    "main.c",
    "base64.c",
    "calendar.c",
    "crc32.c",
    "matrix.c",
    "primes.c",
    "sort.c"
];

/// Candidates for the project's last file. The first that the compiler gets wrong is used.
const BUGS: &[(&str, &str)] = &[
    (
        "a real bug",
        include_str!("../../../tests/cases/loop-vectorize-wrapping-index/case.c"),
    ),
    (
        "a real bug",
        include_str!("../../../tests/cases/constraint-elim-coefficient-overflow/case.c"),
    ),
    (
        "a real bug",
        include_str!("../../../tests/cases/dse-store-feeding-assume/case.c"),
    ),
    (
        "a real bug",
        include_str!("../../../tests/cases/ipsccp-recursive-argument/case.c"),
    ),
    (
        "a planted bug, since it has none of the real ones",
        include_str!("planted.c"),
    ),
];

/// Options of `shmbisect demo`.
#[derive(clap::Args)]
pub struct DemoOptions {
    /// The clang to use [default: the newest one on PATH that can be attached]
    #[arg(long, value_name = "CLANG")]
    cc: Option<PathBuf>,
}

/// Writes the project into a new temporary folder, which is kept for its report.
pub fn prepare(options: &DemoOptions) -> Result<Setup> {
    which::which("make")
        .context("the demo needs make; on Debian or Ubuntu: sudo apt-get install make")?;
    let cc = compiler(options)?;
    let root = tempfile::Builder::new()
        .prefix("shmbisect-demo-")
        .tempdir()?
        .keep()
        .canonicalize()?;
    for (name, text) in PROJECT {
        fs_err::write(root.join(name), text)?;
    }
    let build = format!("make -j8 CC={}", shlex::try_quote(&cc.to_string_lossy())?);
    for (bug, source) in BUGS {
        fs_err::write(
            root.join("sample.c"),
            source.replace("int main(", "int check_sample("),
        )?;
        let made = crate::process::shell(&build).current_dir(&root).output()?;
        ensure!(
            made.status.success(),
            "{} cannot build the demo:\n{}",
            cc.display(),
            String::from_utf8_lossy(&made.stderr)
        );
        if !Command::new(root.join("app")).output()?.status.success() {
            eprintln!(
                "{} holds a small C project that {} miscompiles, through {bug}.",
                root.display(),
                cc.display()
            );
            break;
        }
    }
    let (clean, test) = ("make clean", "./app");
    eprintln!(
        "\n$ shmbisect run --clean '{clean}' --build {} --test {test}\n",
        shlex::try_quote(&build)?
    );
    Ok(Setup {
        mode: Mode::Run,
        root,
        build: Some(build),
        test: Some(test.into()),
        clean: Some(clean.into()),
        ..Setup::default()
    })
}

fn compiler(options: &DemoOptions) -> Result<PathBuf> {
    let on_path = (14..=30)
        .rev()
        .map(|version| format!("clang-{version}").into())
        .chain(["clang".into()]);
    let names: Vec<PathBuf> = options
        .cc
        .clone()
        .map_or_else(|| on_path.collect(), |cc| vec![cc]);
    let found = Vec::from_iter(
        names
            .into_iter()
            .filter_map(|name| Some((which::which(&name).ok()?, name))),
    );
    // One with the plugin shows more, but stock flags will do.
    let best = found
        .iter()
        .find(|(path, _)| llvm::plugin_for(path).is_ok());
    let (path, name) = best.or(found.first()).context(
        "no clang was found; on Debian or Ubuntu: sudo apt-get install clang-19 llvm-19-dev",
    )?;
    Ok(match name.parent() == Some(Path::new("")) {
        true => name.clone(),
        false => std::path::absolute(path)?,
    })
}
