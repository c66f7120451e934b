//! Turns a finding into something that can be trusted and filed.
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

use std::{io::ErrorKind, path::Path};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde::Deserialize;

pub use evidence::Evidence;
pub use investigate::{Reduction, investigate};
pub use model::{Report, Run, SteeredCompiler, TrialLine};
pub use terminal::announce;

const FORMAT: u32 = 1;
const JSON: &str = "report.json";
const MARKDOWN: &str = "report.md";
const HTML: &str = "report.html";

/// The user's commands as typed, if the reports hide values in them. They are not for sending.
const BUILD_COMMAND: &str = "build-command";
const TEST_COMMAND: &str = "test-command";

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
            unless(ErrorKind::NotFound, fs::remove_file(out.join(name)))?;
        }
        for (name, command) in &self.typed_commands {
            crate::files::replace(&out.join(name), command.as_bytes(), 0o600)?;
        }
        // A kill must not cut short the report that an earlier stage left.
        for (name, text) in [
            (MARKDOWN, self.markdown()),
            (HTML, self.html()),
            (JSON, self.json()),
        ] {
            crate::files::replace(&out.join(name), text.as_bytes(), 0o666)?;
        }
        Ok(())
    }

    /// Reads the report that [`Report::write`] left in `out`.
    pub fn load(out: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let path = out.join(JSON);
        let text = fs::read_to_string(&path)
            .context("no report to show; `shmbisect run` writes one, and --out names its folder")?;
        let damaged = || format!("{} is not a shmbisect report", path.display());
        let Version { format } = serde_json::from_str(&text).with_context(damaged)?;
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

/// What a report takes up in `out`.
pub fn paths(out: &Path) -> Vec<std::path::PathBuf> {
    let files = [JSON, MARKDOWN, HTML, BUILD_COMMAND, TEST_COMMAND].map(|name| out.join(name));
    let folders = (0..).map(|index| out.join(file::folder(index)));
    Vec::from_iter(
        files
            .into_iter()
            .chain(folders.take_while(|it| it.exists())),
    )
}

/// Removes the report in `out`, if there is one.
pub fn remove(out: &Path) -> Result<()> {
    for name in [JSON, MARKDOWN, HTML, BUILD_COMMAND, TEST_COMMAND] {
        unless(ErrorKind::NotFound, fs::remove_file(out.join(name)))?;
    }
    remove_stale_files(out, &[])
}

/// An earlier run's plan or reproducer would pass for this one's. The user's own files stay.
fn remove_stale_files(out: &Path, current: &[String]) -> Result<()> {
    let folders = (0..).map(|index| out.join(file::folder(index)));
    for (index, folder) in folders.take_while(|folder| folder.is_dir()).enumerate() {
        for name in file::ALL {
            if !current.contains(&format!("{}/{name}", file::folder(index))) {
                unless(ErrorKind::NotFound, fs::remove_file(folder.join(name)))?;
            }
        }
        unless(ErrorKind::DirectoryNotEmpty, fs::remove_dir(folder))?;
    }
    Ok(())
}

fn unless(harmless: ErrorKind, result: std::io::Result<()>) -> std::io::Result<()> {
    result.or_else(|error| {
        if error.kind() == harmless {
            Ok(())
        } else {
            Err(error)
        }
    })
}
