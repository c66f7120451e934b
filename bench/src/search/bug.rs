//! Where a bug is, and whether an answer names it.

use std::{fmt, path::Path};

use serde::{Deserialize, Serialize};

use super::measurement::Answer;

/// One function of one source file or crate. A static function of the same name elsewhere, or
/// another file's copy of an inline one, stays healthy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bug {
    /// As `PLANTED_MODULES` takes it: a path as the compiler got it, or `CRATE.*`.
    pub modules: String,
    pub function: String,
}

impl Bug {
    /// Reads a line of a marked program's output, if it tells of a function that ran.
    pub fn marked(line: &str) -> Option<Self> {
        let (module, function) = line.strip_prefix("planted+ ")?.rsplit_once(' ')?;
        // The object swap has to merge a crate's codegen units, and the bug must survive that.
        let modules = match module.split_once('.') {
            Some((name, rest)) if rest.contains("-cgu.") => format!("{name}.*"),
            _ => module.to_owned(),
        };
        Some(Self {
            modules,
            function: function.to_owned(),
        })
    }

    /// Whether shmbisect's name for a module, which is relative to the tree, is one of the bug's.
    pub fn is_in(&self, module: &str) -> bool {
        match self.modules.strip_suffix(".*") {
            Some(name) => module.starts_with(&format!("{name}-cgu.")),
            None => {
                let (given, named) = (Path::new(&self.modules), Path::new(module));
                given.ends_with(named) || named.ends_with(given)
            }
        }
    }

    pub fn judge(&self, pass: &str, function: &str, module: &str) -> Answer {
        // Before LLVM 22, `-opt-bisect-limit` prints the names of classes.
        let planted = matches!(pass, "planted" | "PlantedPass");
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
        let bug = Bug::marked("planted+ /a tree/src/hash.c mix").unwrap();
        assert_eq!(bug.judge("planted", "mix", "src/hash.c"), Answer::Right);
        assert_ne!(bug.judge("inline", "mix", "src/hash.c"), Answer::Right);
        assert_ne!(bug.judge("planted", "mix2", "src/hash.c"), Answer::Right);
        assert_ne!(bug.judge("planted", "mix", "tests/hash.c"), Answer::Right);
        assert_eq!(Bug::marked("planted- hash.c mix"), None);
    }

    #[test]
    fn a_bug_is_in_every_codegen_unit_of_one_crate() {
        let bug = Bug::marked("planted+ regex.9c1e0a6f-cgu.03 _ZN1f").unwrap();
        assert!(bug.is_in("regex-cgu.0"));
        assert!(!bug.is_in("regex_syntax-cgu.03"));
    }
}
