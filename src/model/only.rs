//! `--only`: the files that a search is limited to.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use shmbisect_client::plan::Pattern;

/// The patterns. With none, every file is searched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Only(pub Vec<String>);

impl Only {
    /// Modules are named from the `root`, so a full path is taken from there too.
    pub fn new(typed: &[String], root: &Path) -> Self {
        let tidy = |typed: &String| {
            let path = Path::new(typed.trim());
            let path = pathdiff::diff_paths(path, root).unwrap_or(path.to_owned());
            let path = PathBuf::from_iter(path.components().filter(|it| *it != Component::CurDir));
            if path.is_empty() {
                "*".to_owned()
            } else {
                path.display().to_string()
            }
        };
        Self(typed.iter().map(tidy).collect())
    }

    /// Whether the search is not limited.
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// Globs over modules' names. A pattern may name a file, a folder or a crate, and may leave out
    /// the folders above it.
    pub fn globs(&self) -> impl Iterator<Item = Pattern> {
        self.0.iter().flat_map(|path| {
            let name = path.replace('-', "_");
            let units = format!("{name}-cgu.*");
            let paths =
                ["", "*/"].map(|above| ["", "/*"].map(|below| [above, path, below].concat()));
            let globs = paths.into_iter().flatten().chain([units]);
            // A crate's MIR, and all of it where there is no plugin, goes by the crate's name.
            let globs = globs.chain((name != *path).then_some(name));
            globs.map(|glob| Pattern::glob(&glob))
        })
    }

    /// Whether the module or the source of this name is searched.
    pub fn covers(&self, name: &str) -> bool {
        self.is_everything() || self.globs().any(|glob| glob.matches(name))
    }
}

#[test]
fn a_pattern_names_a_file_a_folder_or_a_crate() {
    let covers = |typed: &str, name| Only::new(&[typed.into()], "/w".as_ref()).covers(name);
    for typed in [
        "lex.c",
        "./src/parse/lex.c",
        "parse/",
        " src ",
        "/w/src",
        ".",
        "l*.c",
    ] {
        assert!(covers(typed, "src/parse/lex.c"), "{typed}");
        assert!(covers(typed, "../src/parse/lex.c"), "{typed}");
    }
    assert!(!covers("lex.c", "src/flex.c") && !covers("parse", "src/parser/lex.c"));
    assert!(
        covers("regex-syntax", "regex_syntax-cgu.03") && !covers("regex", "regex_syntax-cgu.03")
    );
}
