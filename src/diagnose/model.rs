//! What a diagnosis says. It is part of `report.json`, which `docs/reference/reports.md` describes.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{Cause, Location};
use crate::search::Verdict;

/// A generated source can be one very long line.
const LONGEST_LINE: usize = 160;

/// Whose fault one bug is, and what to do about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    /// Which bug, from 1.
    pub bug: u32,
    /// The party at fault.
    pub fault: Fault,
    /// Whether a check fired as the test or the compiler ran. If not, the fault is inferred.
    pub observed: bool,
    /// What goes wrong.
    pub cause: Cause,
    /// The pass, analysis or back-end stage at fault.
    pub component: Option<String>,
    /// The source file that it goes wrong in.
    pub file: Option<String>,
    /// The line of that file.
    pub line: Option<u32>,
    /// The symbol of the function that has that line.
    pub function: Option<String>,
    /// That line, and any others that take part.
    pub source: Vec<SourceLine>,
    /// What shows it: sentences, with code between backticks.
    pub reasons: Vec<String>,
    /// What keeps a fault from being the compiler's: sentences likewise.
    pub doubts: Vec<String>,
    /// The modules whose source was checked.
    pub checked: Vec<String>,
    /// Each check, in order.
    pub checks: Vec<Check>,
    /// Changes to the back end tried on the failing plan, in order. Only the last can have passed.
    pub back_end: Vec<Experiment>,
    /// Stock flags tried on the full build, in order. Only the last can have passed.
    pub workarounds: Vec<Experiment>,
    /// The modules that got those flags.
    pub workaround_for: Vec<String>,
    /// Whether their command is a link.
    pub workaround_is_for_link: bool,
    /// Whether other bugs' actions were skipped meanwhile.
    pub workaround_is_partial: bool,
    /// How the build system is told of the flags that passed.
    pub snippets: Vec<Snippet>,
    /// What other versions of the compiler make of the same file.
    pub versions: Vec<Version>,
}

/// The party at fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// It breaks a rule of its language.
    Program,
    /// Nobody: the compiler may round otherwise, and the program does not allow for that.
    FloatingPoint,
    /// It breaks a valid program.
    Compiler,
    /// The evidence does not say.
    #[default]
    Undetermined,
}

impl Fault {
    /// Whether the compiler was within its rights, so that there is no bug to file.
    pub fn clears_compiler(self) -> bool {
        matches!(self, Self::Program | Self::FloatingPoint)
    }
}

/// A line of source, with its text if the file can be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceLine {
    /// Where it is.
    #[serde(flatten)]
    pub place: Location,
    /// What it says.
    pub text: Option<String>,
}

/// One check, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// What was done, with code between backticks.
    pub name: String,
    /// What came of it, likewise.
    pub result: String,
}

/// One real build and test with a change to the culprit's job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Experiment {
    /// What the change does.
    pub idea: Idea,
    /// The flags, as the user would pass them.
    pub flags: Vec<String>,
    /// How it went.
    pub verdict: Verdict,
}

impl Experiment {
    /// The one that passed, if one did.
    pub fn passed(experiments: &[Self]) -> Option<&Self> {
        experiments.iter().find(|it| it.verdict == Verdict::Good)
    }
}

/// What an experiment does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Idea {
    /// Define what the language leaves open.
    Language,
    /// Turn one pass off.
    Flag,
    /// Give a function an attribute.
    Attribute {
        /// As it is written in the source.
        attribute: String,
        /// The mangled name of the function that gets it.
        function: String,
        /// The line that it went at the start of, in a copy of the file. `None`: flags stood for it.
        #[serde(default)]
        place: Option<Location>,
    },
    /// Lower the optimisation level.
    Level,
    /// Select instructions in another way, from the same IR.
    Selector,
    /// Turn off SelectionDAG's combiner, with the same IR.
    Combiner,
    /// Take target features away.
    Features,
}

/// Text for a file of the build system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snippet {
    /// That file, from the folder that the commands run in. For Meson and Cargo, only its name.
    pub file: String,
    /// Where it goes, with code between backticks.
    pub goes: String,
    /// Its lines.
    pub lines: Vec<String>,
}

/// The full build, with one file compiled by some version of the compiler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// The major version.
    pub major: u32,
    /// How it went.
    pub verdict: Verdict,
}

impl Diagnosis {
    /// Names the party at fault.
    pub(super) fn blame(&mut self, fault: Fault, cause: Cause, observed: bool) {
        (self.fault, self.cause, self.observed) = (fault, cause, observed);
    }

    pub(super) fn note(&mut self, name: &str, result: impl Into<String>) {
        self.checks.push(Check {
            name: name.into(),
            result: result.into(),
        });
    }

    /// Sets the source lines. The first is the one to name.
    pub(super) fn point_to(&mut self, lines: Vec<SourceLine>) {
        self.file = lines.first().map(|line| line.place.file.clone());
        self.line = lines.first().map(|line| line.place.line);
        self.source = lines;
    }
}

impl SourceLine {
    /// Reads a line that a job in `cwd` named. Its file is then named from `root`.
    pub(super) fn read(place: &Location, cwd: &Path, root: &Path) -> Self {
        // A build that maps its paths mostly makes them relative to its root.
        let found = [cwd, root].map(|base| base.join(&place.file).canonicalize());
        let path = found.into_iter().flatten().find(|path| path.is_file());
        let bytes = path.as_ref().and_then(|path| std::fs::read(path).ok());
        let text = bytes.and_then(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            let line = text.lines().nth(place.line.checked_sub(1)? as usize)?;
            Some(console::truncate_str(&line.replace('\t', "  "), LONGEST_LINE, "...").into())
        });
        let file = path.map(|path| path.trim_prefix(root).display().to_string());
        Self {
            place: Location {
                file: file.unwrap_or_else(|| place.file.clone()),
                line: place.line,
            },
            text,
        }
    }
}
