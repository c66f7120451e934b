//! Turns a conclusion into something that can be trusted and filed.
//!
//! [`investigate`] gathers [`Evidence`] with a few more builds and runs of stock tools. A
//! [`Report`] is the data of `report.json`. `story` says once, in words, what that data means,
//! and the terminal, Markdown and HTML forms only lay those words out.

mod evidence;
mod html;
mod investigate;
mod markdown;
mod model;
mod picture;
mod prose;
mod secrets;
mod story;
mod terminal;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde::Deserialize;

use crate::files;
pub use evidence::Evidence;
pub use investigate::{Reduction, investigate};
pub use model::{Report, Run, SteeredCompiler, TrialLine};
pub use terminal::{announce, announce_workaround};

const FORMAT: u32 = 1;
const JSON: &str = "report.json";
const MARKDOWN: &str = "report.md";
const HTML: &str = "report.html";

/// The user's commands as typed, if the reports hide values in them. They are not for sending.
const BUILD_COMMAND: &str = "build-command";
const TEST_COMMAND: &str = "test-command";

const TOP_FILES: [&str; 5] = [JSON, MARKDOWN, HTML, BUILD_COMMAND, TEST_COMMAND];

/// The names of the files in a culprit's folder.
mod file {
    pub const GOOD: &str = "good.plan";
    pub const BAD: &str = "bad.plan";
    pub const CHAIN: &str = "chain.plan";
    pub const WORKAROUND: &str = "workaround.plan";
    pub const BEFORE: &str = "before.ll";
    pub const AFTER: &str = "after.ll";
    /// The same two, where the compiler's IR is not LLVM's.
    pub const DUMPS: [&str; 2] = ["before.txt", "after.txt"];
    pub const REPRODUCE: &str = "reproduce.sh";
    pub const REDUCE: &str = "reduce.sh";

    pub const C_SOURCE: &str = "preprocessed.i";
    pub const CXX_SOURCE: &str = "preprocessed.ii";
    pub const RUST_SOURCE: &str = "case.rs";
    /// The user asks for this one, so it outlives the report.
    pub const REDUCED: &str = "reduced.ll";
    /// The same, for a source in C or C++.
    pub const REDUCED_SOURCES: [&str; 2] = ["reduced.i", "reduced.ii"];

    pub const ALL: [&str; 13] = [
        GOOD,
        BAD,
        CHAIN,
        WORKAROUND,
        BEFORE,
        AFTER,
        REPRODUCE,
        REDUCE,
        C_SOURCE,
        CXX_SOURCE,
        DUMPS[0],
        DUMPS[1],
        RUST_SOURCE,
    ];

    /// The folder of the culprit at `index`, inside the output folder.
    pub fn folder(index: usize) -> String {
        format!("culprit-{}", index + 1)
    }
}

impl Report {
    /// Writes the reports and each culprit's plans into `out`, in place of an earlier run's.
    pub fn write(&self, out: &Path) -> Result<()> {
        fs::create_dir_all(out)?;
        let files = self
            .culprits
            .iter()
            .flat_map(|it| it.files.iter().map(|name| format!("{}/{name}", it.folder)));
        let sources = self.preprocessed.iter().map(|it| it.file.clone());
        remove_stale_files(out, &Vec::from_iter(files.chain(sources)))?;
        for culprit in &self.culprits {
            let folder = out.join(&culprit.folder);
            fs::create_dir_all(&folder)?;
            for (name, text) in &culprit.plans {
                fs::write(folder.join(name), text)?;
            }
        }
        for name in [BUILD_COMMAND, TEST_COMMAND] {
            files::if_present(fs::remove_file(out.join(name)))?;
        }
        for (name, command) in &self.typed_commands {
            files::replace(&out.join(name), command.as_bytes(), 0o600)?;
        }
        // A kill must not cut short the report that an earlier stage left.
        for (name, text) in [
            (MARKDOWN, self.markdown()),
            (HTML, self.html()),
            (JSON, self.json()),
        ] {
            files::replace(&out.join(name), text.as_bytes(), 0o666)?;
        }
        Ok(())
    }

    /// Reads the report that [`Report::write`] left in `out`.
    pub fn load(out: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let path = out.join(JSON);
        let text = fs::read_to_string(&path)
            .context("no report to show; `shmbisect run` writes one, and --out names its folder")?;
        let damaged = || format!("{} is not a shmbisect report", path.display());
        let Header { format } = serde_json::from_str(&text).with_context(damaged)?;
        ensure!(
            format == FORMAT,
            "{} has format {format}, and this shmbisect reads format {FORMAT}",
            path.display()
        );
        serde_json::from_str(&text).with_context(damaged)
    }

    /// The text of `report.json`.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only string keys") + "\n"
    }
}

/// The files and folders of the report in `out`.
pub fn paths(out: &Path) -> Vec<PathBuf> {
    let names = TOP_FILES.map(String::from).into_iter();
    (names.chain(culprit_folders(out)).map(|name| out.join(name))).collect()
}

/// Removes the report in `out`, if there is one.
pub fn remove(out: &Path) -> Result<()> {
    for name in TOP_FILES {
        files::if_present(fs::remove_file(out.join(name)))?;
    }
    remove_stale_files(out, &[])
}

fn culprit_folders(out: &Path) -> impl Iterator<Item = String> {
    ((0..).map(file::folder)).take_while(|name| out.join(name).is_dir())
}

/// An earlier run's plan or reproducer could be mistaken for this one's. The user's own files stay.
fn remove_stale_files(out: &Path, current: &[String]) -> Result<()> {
    for folder in culprit_folders(out) {
        for path in file::ALL.map(|name| format!("{folder}/{name}")) {
            if !current.contains(&path) {
                files::if_present(fs::remove_file(out.join(path)))?;
            }
        }
        if files::list(&out.join(&folder))?.is_empty() {
            fs::remove_dir(out.join(folder))?;
        }
    }
    Ok(())
}
