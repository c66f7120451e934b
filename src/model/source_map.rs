//! The functions of one source file, as a diagnosis needs to know them.

use std::collections::{BTreeMap, BTreeSet};

use shmbisect_client::stable_symbol;

use super::Location;

/// Each function that a source defines, by its symbol.
#[derive(Clone, Debug, Default)]
pub struct SourceMap(pub BTreeMap<String, SourceFunction>);

/// One function, before it is optimised.
#[derive(Clone, Debug, Default)]
pub struct SourceFunction {
    /// The line that has its name.
    pub definition: Option<Location>,
    /// The lines that have its code.
    pub places: BTreeSet<Location>,
    /// The functions that it names, whether or not the source defines them.
    pub callees: BTreeSet<String>,
    /// Its `asm` statements, unless they are read from LLVM's IR.
    pub assembly: Vec<Assembly>,
}

/// An `asm` statement, spelt as LLVM's IR would have it.
#[derive(Clone, Debug, PartialEq)]
pub struct Assembly {
    /// Where it begins.
    pub place: Location,
    /// Its instructions, with `$N` for an operand.
    pub template: String,
    /// Those of its outputs, its inputs and its clobbers.
    pub constraints: Vec<String>,
}

impl SourceMap {
    /// `roots` and all that they lead to, nearest first. Other files may define some.
    pub fn reachable_from(&self, roots: &[impl AsRef<str>]) -> Vec<String> {
        let mut reached =
            Vec::from_iter(roots.iter().map(|it| stable_symbol(it.as_ref()).to_owned()));
        let (mut seen, mut next) = (BTreeSet::from_iter(reached.clone()), 0);
        while let Some(name) = reached.get(next) {
            let callees = self.0.get(name).into_iter().flat_map(|it| &it.callees);
            reached.extend(callees.filter(|it| seen.insert((*it).clone())).cloned());
            next += 1;
        }
        reached
    }

    /// Each line that has code or begins a function, with that function.
    pub fn lines(&self) -> impl Iterator<Item = (&str, &Location)> {
        self.0.iter().flat_map(|(name, function)| {
            (function.places.iter().chain(&function.definition)).map(|it| (name.as_str(), it))
        })
    }

    /// The line that has a function's name.
    pub fn definition(&self, function: &str) -> Option<&Location> {
        let mut all = self.0.iter();
        all.find(|(name, _)| stable_symbol(name) == stable_symbol(function))?
            .1
            .definition
            .as_ref()
    }
}
