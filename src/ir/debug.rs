//! Where instructions and functions come from, by their debug information.

use std::path::Path;

use super::{IrModule, number_after};
use crate::model::{Location, SourceFunction, SourceMap};

impl<'a> IrModule<'a> {
    /// The source lines of each function. Callees are left empty: ask [`Self::reachable_from`].
    pub fn source_map(&self) -> SourceMap {
        let function = |name: &str| {
            let function = SourceFunction {
                definition: self.definition(name),
                places: self
                    .item(name)
                    .lines()
                    .filter_map(|it| self.place(it))
                    .collect(),
                ..SourceFunction::default()
            };
            (name.to_owned(), function)
        };
        SourceMap(self.functions().map(function).collect())
    }

    /// The source line that an instruction was written on, even if it has been inlined since.
    pub fn place(&self, instruction: &str) -> Option<Location> {
        let location = self.node(instruction, "!dbg !")?;
        self.place_of(location, self.node(location, "scope: !")?)
    }

    /// The same, with the symbol of the function that it was written in.
    pub fn origin(&self, instruction: &str) -> Option<(String, Location)> {
        let location = self.node(instruction, "!dbg !");
        let mut scopes = std::iter::successors(location, |node| self.node(node, "scope: !"));
        let function = scopes.find(|node| node.contains("!DISubprogram("))?;
        let name = string(function, "linkageName").or_else(|| string(function, "name"))?;
        Some((name, self.place(instruction)?))
    }

    /// The line that has a function's name.
    pub fn definition(&self, function: &str) -> Option<Location> {
        let head = (self.item(function).lines()).find(|line| line.starts_with("define "))?;
        let subprogram = self.node(head, "!dbg !")?;
        self.place_of(subprogram, subprogram)
    }

    /// The metadata node whose number follows `marker` in `text`.
    pub(super) fn node(&self, text: &str, marker: &str) -> Option<&'a str> {
        self.metadata.get(number_after(text, marker)?).copied()
    }

    fn place_of(&self, with_line: &str, scope: &str) -> Option<Location> {
        let file = self.node(scope, "file: !")?;
        let file = Path::new(&string(file, "directory")?).join(string(file, "filename")?);
        let line = number_after(with_line, "line: ")?.parse().ok()?;
        (line > 0).then(|| Location {
            file: file.display().to_string(),
            line,
        })
    }
}

fn string(node: &str, field: &str) -> Option<String> {
    let (_, rest) = node.split_once(&format!("{field}: \""))?;
    let bytes = super::edit::unescape(rest.split_once('"')?.0);
    Some(String::from_utf8_lossy_owned(bytes))
}
