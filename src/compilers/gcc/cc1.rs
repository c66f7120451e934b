//! Reads the command line that the driver gives to `cc1`, `cc1plus` or `f951`.

use std::ffi::OsString;
use std::path::Path;

use super::attach::FORTRAN;
use super::driver::GccDriver;
use crate::launch::{lossy, response};

/// Options with which a compile reads or writes more than its source, headers, object and depfile.
#[rustfmt::skip]
const UNLISTED_FILES: [&str; 14] = [
    "-aux-info", "-fauto-profile", "-fbranch-probabilities", "-fcallgraph-info", "-fdeps-",
    "-fdiagnostics-format=", "-fdump-", "-fmodule", "-fopt-info", "-fprofile-use",
    "-fsave-optimization-record", "-fstack-usage", "-ftest-coverage", "-imacros",
];

/// One run of a compiler proper.
pub struct CompilerProper {
    /// Which of them it is.
    pub name: String,
    pub line: Vec<OsString>,
    /// The same as text.
    pub words: Vec<String>,
}

impl CompilerProper {
    pub fn new(name: &str, args: &[OsString]) -> Self {
        let line = response::expand(args, response::gnu);
        Self {
            name: name.into(),
            words: lossy(&line),
            line,
        }
    }

    pub fn is_fortran(&self) -> bool {
        self.name == FORTRAN
    }

    pub fn has(&self, option: &str) -> bool {
        self.words.iter().any(|word| word == option)
    }

    fn has_any(&self, starts: &[&str]) -> bool {
        (self.words.iter()).any(|word| starts.iter().any(|it| word.starts_with(it)))
    }

    /// The place of an option's last value.
    pub fn position(&self, option: &str) -> Option<usize> {
        let index = self.words.iter().rposition(|word| word == option)? + 1;
        (index < self.words.len()).then_some(index)
    }

    pub fn value(&self, option: &str) -> Option<&str> {
        Some(&self.words[self.position(option)?])
    }

    pub fn depfile(&self) -> Option<&str> {
        let named = self.value("-MD").or(self.value("-MMD"))?;
        Some(self.value("-MF").unwrap_or(named))
    }

    /// Its arguments, less those about its assembly and its depfile.
    pub fn without_outputs(&self) -> Vec<OsString> {
        let (mut kept, mut line) = (Vec::new(), self.line.iter());
        while let Some(word) = line.next() {
            match word.to_str() {
                Some("-o" | "-MD" | "-MMD" | "-MF" | "-MQ" | "-MT") => drop(line.next()),
                Some(word) if word.starts_with("-M") => {}
                _ => kept.push(word.clone()),
            }
        }
        kept
    }

    /// The driver's input that it compiles. `None` if it makes no code.
    pub fn source<'d>(&self, driver: &'d GccDriver) -> Option<&'d str> {
        if self.has("-E") || self.has_any(&["-fsyntax-only", "--output-pch"]) {
            return None;
        }
        let inputs = driver.args.inputs.iter().map(|(path, _)| path.as_str());
        let inputs = Vec::from_iter(inputs.filter(|path| *path == "-" || Path::new(path).exists()));
        // With -save-temps, it reads what an earlier step made of that input. That is named after
        // the output if there is one input, and otherwise after the input.
        let is_named = |path: &str| {
            let name = Path::new(path).file_name().unwrap_or_default();
            let base = self.value("-dumpbase");
            base.is_some_and(|base| inputs.len() == 1 || base.ends_with(&*name.to_string_lossy()))
        };
        let given = inputs.iter().find(|path| self.has(path));
        given
            .or_else(|| inputs.iter().find(|it| is_named(it)))
            .copied()
    }

    pub fn touches_unlisted_files(&self) -> bool {
        let lists_by_variable = ["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
        // Fortran's modules are files of their own.
        self.is_fortran() || lists_by_variable || self.has_any(&UNLISTED_FILES)
    }

    /// Whether its depfile may leave out a header that the build itself writes.
    pub fn hides_headers(&self) -> bool {
        let own_folders = self
            .words
            .iter()
            .filter(|it| *it == "-isystem" || *it == "-idirafter");
        self.has("-MMD") && own_folders.count() > 0
    }

    pub fn defers_to_linker(&self) -> bool {
        let is_choice = |word: &&String| {
            ["-flto", "-fno-lto"].contains(&word.as_str()) || word.starts_with("-flto=")
        };
        (self.words.iter().rfind(is_choice)).is_some_and(|word| word != "-fno-lto")
    }
}
