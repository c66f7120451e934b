//! Where a bug is, and whether an answer names it.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};

use super::measurement::Answer;

/// The pass of GCC's that the planted damage hides in.
pub const GCC_PASS: &str = "tree-fre1";

/// One function of one source file or crate. A static function of the same name elsewhere, or
/// another file's copy of an inline one, stays healthy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bug {
    /// As `PLANTED_MODULES` takes it: a path as the compiler got it, or `CRATE.*`.
    pub modules: String,
    pub function: String,
}

/// What the planted pass does to its function. `tests/planted/planted.cpp` has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Damage {
    /// The function crashes.
    Signal,
    /// It gives a wrong result, and the test exits with an error.
    Result,
    /// It only notes that it ran.
    Mark,
}

impl Damage {
    /// One seed in three gives a crash.
    pub fn of(seed: u64) -> Self {
        if seed.is_multiple_of(3) {
            Self::Signal
        } else {
            Self::Result
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Signal => "signal",
            Self::Result => "result",
            Self::Mark => "mark",
        }
    }
}

impl Bug {
    /// Reads a line of a marked program's output, if it tells of a function that ran. It also says
    /// whether that returns an integer.
    pub fn marked(line: &str) -> Option<(Self, bool)> {
        let (returns, place) = line.strip_prefix("planted+ ")?.split_once(' ')?;
        let (module, function) = place.rsplit_once(' ')?;
        // The object swap has to merge a crate's codegen units, and the bug must survive that.
        let modules = match module.split_once('.') {
            Some((name, rest)) if rest.contains("-cgu.") => format!("{name}.*"),
            _ => module.to_owned(),
        };
        let function = function.to_owned();
        Some((Self { modules, function }, returns == "int"))
    }

    /// Whether shmbisect's name for a module, which is relative to the tree, is one of the bug's.
    pub fn is_in(&self, module: &str) -> bool {
        match self.modules.strip_suffix(".*") {
            // With no plugin, a crate is one module.
            Some(name) => module == name || module.starts_with(&format!("{name}-cgu.")),
            None => {
                let (given, named) = (Path::new(&self.modules), Path::new(module));
                given.ends_with(named) || named.ends_with(given)
            }
        }
    }

    pub fn judge(&self, pass: &str, function: &str, module: &str) -> Answer {
        // Before LLVM 22, `-opt-bisect-limit` prints the names of classes.
        let planted = matches!(pass, "planted" | "PlantedPass" | GCC_PASS);
        match planted && function == self.function && self.is_in(module) {
            true => Answer::Right,
            false => Answer::Wrong(format!("{pass} on {function} in {module}")),
        }
    }
}

impl fmt::Display for Bug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.function, self.modules)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_needs_the_right_pass_function_and_file() {
        let (bug, _) = Bug::marked("planted+ int /a tree/src/hash.c mix").unwrap();
        assert_eq!(bug.judge("planted", "mix", "src/hash.c"), Answer::Right);
        assert_ne!(bug.judge("inline", "mix", "src/hash.c"), Answer::Right);
        assert_ne!(bug.judge("planted", "mix2", "src/hash.c"), Answer::Right);
        assert_ne!(bug.judge("planted", "mix", "tests/hash.c"), Answer::Right);
        assert_eq!(Bug::marked("planted- int hash.c mix"), None);
    }

    #[test]
    fn a_bug_is_in_every_codegen_unit_of_one_crate() {
        let (bug, _) = Bug::marked("planted+ int regex.9c1e0a6f-cgu.03 _ZN1f").unwrap();
        assert!(bug.is_in("regex-cgu.0"));
        assert!(!bug.is_in("regex_syntax-cgu.03"));
    }
}
