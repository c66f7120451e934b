//! What must hold after a search. Each check's error says what does not.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde_json::Value;

use super::package::{Answer, Package};
use crate::shell::{output, sh};

/// What most reports say to do with their lines.
const APPEND: &str = r#"printf '\n%s\n' "$LINES" >>"$FILE""#;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or_default(Vec::as_slice)
}

fn joined(value: &Value, separator: &str) -> String {
    Vec::from_iter(list(value).iter().map(text)).join(separator)
}

/// The one diagnosis. One thing was broken, so a report of more bugs is wrong.
fn diagnosis(report: &Value) -> Result<&Value> {
    match list(&report["diagnoses"]) {
        [diagnosis] => Ok(diagnosis),
        all => anyhow::bail!("{} with {} diagnoses", report["outcome"], all.len()),
    }
}

pub fn place(answer: &Answer, report: &Value) -> Result<()> {
    let (diagnosis, action) = (diagnosis(report)?, &report["culprits"][0]["action"]);
    let expect = |wanted: Option<&String>, given: [&Value; 2]| {
        let is_named = |wanted: &String| given.iter().any(|it| text(it).contains(wanted));
        ensure!(
            wanted.is_none_or(is_named),
            "it names {} and {}",
            given[0],
            given[1]
        );
        Ok(())
    };
    let source = &diagnosis["source"];
    expect(Some(&answer.file), [&diagnosis["file"], &action["module"]])?;
    expect(answer.line.as_ref(), [&source[0]["text"], &Value::Null])?;
    expect(
        answer.function.as_ref(),
        [&diagnosis["function"], &action["function"]],
    )?;
    expect(
        answer.pass.as_ref(),
        [&diagnosis["component"], &action["pass"]],
    )
}

pub fn party(answer: &Answer, report: &Value) -> Result<()> {
    let diagnosis = diagnosis(report)?;
    let (fault, cause) = (text(&diagnosis["fault"]), text(&diagnosis["cause"]));
    ensure!(
        fault == answer.fault && cause == answer.cause,
        "it says {fault}, {cause}"
    );
    Ok(())
}

/// Applies the workaround as a reader of the report would, and builds and tests with no shmbisect.
pub fn workaround(package: &Package, report: &Value, tree: &Path) -> Result<()> {
    let diagnosis = diagnosis(report)?;
    let passed = (list(&diagnosis["workarounds"]).last())
        .filter(|tried| tried["verdict"] == "good")
        .context("none passed")?;
    let (attribute, snippets) = (&passed["idea"]["attribute"], list(&diagnosis["snippets"]));
    let mut script = "";
    if attribute.is_object() {
        add_attribute(attribute, tree)?;
    } else if snippets.is_empty() {
        script = (package.workaround.flags.as_deref())
            .context("it gives no lines for the build system")?;
    }
    for snippet in snippets {
        let mut shell = sh(tree, package.workaround.lines.as_deref().unwrap_or(APPEND));
        shell.env("LINES", joined(&snippet["lines"], "\n"));
        output(shell.env("FILE", text(&snippet["file"])))?;
    }
    // Few build tools notice a change of flags.
    for file in package.edited_files() {
        fs::File::open(tree.join(file))?.set_modified(SystemTime::now())?;
    }
    let test = package.test.as_deref().unwrap_or_default();
    let script = [script, &package.workaround.clean, &package.build, test].join("\n");
    let passes = output(sh(tree, &script).env("FLAGS", joined(&passed["flags"], " ")));
    passes.map(drop).context("the project still fails")
}

fn add_attribute(attribute: &Value, tree: &Path) -> Result<()> {
    let place = &attribute["place"];
    let script = format!("{}s/^/{} /", place["line"], text(&attribute["attribute"]));
    let mut sed = sh(tree, r#"sed -i "$0" "$1""#);
    output(sed.args([&script, text(&place["file"])])).map(drop)
}

/// The hash and the time of each file in a tree, less the records that build tools keep.
pub struct Contents(BTreeMap<PathBuf, (u64, SystemTime)>);

impl Contents {
    pub fn of(tree: &Path) -> Result<Self> {
        let is_kept = |entry: &walkdir::DirEntry| {
            const RECORDS: [&str; 9] = [
                "shmbisect.out",
                "Testing",
                "meson-logs",
                ".ninja_log",
                ".ninja_deps",
                "__pycache__",
                ".pytest_cache",
                ".rustc_info.json",
                "run/stdout",
            ];
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
            // Cargo keeps what each compile printed, to print it again.
            let is_messages =
                name.starts_with("output-") && path.with_file_name("").ends_with("fingerprint");
            !(RECORDS.iter().any(|it| path.ends_with(it))
                || name.ends_with(".log")
                || name.ends_with(".trs")
                || is_messages)
        };
        let mut hashes = BTreeMap::new();
        for entry in walkdir::WalkDir::new(tree)
            .into_iter()
            .filter_entry(is_kept)
        {
            let entry = entry?;
            if entry.file_type().is_file() {
                let hash =
                    BuildHasherDefault::<DefaultHasher>::new().hash_one(fs::read(entry.path())?);
                hashes.insert(
                    entry.path().strip_prefix(tree)?.to_owned(),
                    (hash, entry.metadata()?.modified()?),
                );
            }
        }
        Ok(Self(hashes))
    }

    /// The files that are in only one of the two, or that differ.
    pub fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        let hash = |contents: &Self, path| contents.0.get(path).map(|file| file.0);
        let paths = self.0.keys().chain(other.0.keys());
        let differing = paths.filter(|&path| hash(self, path) != hash(other, path));
        differing.cloned().collect()
    }

    /// The files that have been written since `earlier`, even if with the same bytes.
    pub fn written_since(&self, earlier: &Self) -> BTreeSet<PathBuf> {
        let written = self
            .0
            .iter()
            .filter(|&(path, file)| earlier.0.get(path) != Some(file));
        written.map(|(path, _)| path.clone()).collect()
    }
}
