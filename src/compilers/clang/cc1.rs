//! Reads a `-cc1` command line. The driver wrote it, so each option has one spelling.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shmbisect_client::llvm::PLUGIN_FILE;

use super::attach::INCLUDES;
use crate::toolchain::bundle;

/// Options, by prefix, that make clang read or write files which it does not list.
#[rustfmt::skip]
const UNLISTED_FILES: &[&str] = &[
    "-coverage-data-file", "-coverage-notes-file", "-dependency-dot", "-diagnostic-log-file",
    "-fcuda-include-gpubinary", "-fembed-offload-object", "-fmodule", "-fopenmp-host-ir-file-path",
    "-fprebuilt-module", "-fprofile-arcs", "-ftest-coverage", "-fthin-link-bitcode", "-fthinlto-index",
    "-ftime-trace", "-header-include-file", "-ivfsoverlay", "-opt-record-file", "-save-temps",
    "-serialize-diagnostic-file", "-split-dwarf-", "-stack-usage-file", "-stats-file", "-working-directory",
];

/// A `-cc1` command line. It ends in `-o OUTPUT -x LANGUAGE SOURCE`.
#[derive(Clone, Copy)]
pub struct Cc1<'a>(&'a [String]);

/// Which command line goes into the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Recorded {
    #[default]
    Neither,
    /// As for `-grecord-gcc-switches` and `-frecord-command-line`.
    Driver,
    /// As for `-fembed-bitcode` and CodeView.
    Cc1,
}

/// What a step does, apart from the names of its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StepProperties {
    /// The target's triple and processor.
    pub target: String,
    pub recorded: Recorded,
    pub defers_to_linker: bool,
    pub touches_unlisted_files: bool,
    /// Whether a later step generates its code, and the driver keeps the hook out of that one.
    pub hides_back_end: bool,
}

impl StepProperties {
    pub fn triple(&self) -> &str {
        self.target.split(' ').next().unwrap_or_default()
    }
}

impl<'a> Cc1<'a> {
    /// `None` for a step that is another program's.
    pub fn new(line: &'a [String]) -> Option<Self> {
        (line.get(1)? == "-cc1").then_some(Self(line))
    }

    pub fn value(self, name: &str) -> Option<&'a str> {
        let pair = self.0.windows(2).rfind(|pair| pair[0] == name)?;
        Some(&pair[1])
    }

    fn has(self, names: &[&str]) -> bool {
        self.0.iter().any(|arg| names.contains(&arg.as_str()))
    }

    fn has_prefix(self, prefixes: &[&str]) -> bool {
        (self.0.iter()).any(|arg| prefixes.iter().any(|prefix| arg.starts_with(prefix)))
    }

    pub fn source(self) -> Option<&'a str> {
        Some(&self.0.windows(3).rfind(|words| words[0] == "-x")?[2])
    }

    /// Whether it runs any pass. The first step of `-save-temps` only turns the source into IR.
    pub fn has_actions(self) -> bool {
        self.writes_machine_code()
            || self.has(&["-emit-llvm", "-emit-llvm-bc"]) && !self.has(&["-disable-llvm-passes"])
    }

    fn writes_machine_code(self) -> bool {
        self.has(&["-emit-obj", "-S"]) && !self.has(&["-emit-llvm", "-emit-llvm-bc"])
    }

    pub fn embeds_bitcode(self) -> bool {
        self.has(&["-fembed-bitcode=all", "-fembed-bitcode=marker"])
    }

    pub fn properties(self) -> StepProperties {
        let records_itself = self.embeds_bitcode()
            || self.has(&["-gcodeview"]) && !self.has(&["-gno-codeview-command-line"]);
        let recorded = if records_itself && self.writes_machine_code() {
            Recorded::Cc1
        } else if self.has(&["-dwarf-debug-flags", "-record-command-line"]) {
            Recorded::Driver
        } else {
            Recorded::Neither
        };
        let target = ["-triple", "-target-cpu"].map(|name| self.value(name).unwrap_or_default());
        StepProperties {
            target: target.join(" "),
            recorded,
            defers_to_linker: self.has_prefix(&["-flto"]),
            touches_unlisted_files: self.has_prefix(UNLISTED_FILES),
            hides_back_end: false,
        }
    }
}

/// A `-cc1` command line, less what the configuration file added. The hook goes by its name, since
/// a build may have changed the variables that locate it.
pub fn without_hook(line: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::<OsString>::with_capacity(line.len());
    for word in line {
        let is_list = word == INCLUDES && kept.last().is_some_and(|it| it == "-dependency-dot");
        if is_list || Path::new(word).ends_with(bundle::HOOK.name) {
            kept.pop();
        } else if word
            .to_str()
            .and_then(|it| it.strip_prefix("-fpass-plugin="))
            != Some(PLUGIN_FILE)
        {
            kept.push(word.clone());
        }
    }
    kept
}
