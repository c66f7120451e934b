//! Reads a rustc command line.

use std::path::{Path, PathBuf};

/// Whether the next word is this one's value. All of rustc's options take one, but for these few.
fn takes_value(arg: &str) -> bool {
    const SWITCHES: [&str; 9] = [
        "-O",
        "-g",
        "-v",
        "-V",
        "-h",
        "--test",
        "--verbose",
        "--version",
        "--help",
    ];
    let is_bare = match arg.strip_prefix("--") {
        Some(name) => !name.contains('='),
        None => arg.starts_with('-') && arg.len() == 2,
    };
    is_bare && !SWITCHES.contains(&arg)
}

/// The arguments, with response files expanded.
pub struct RustcArgs(pub Vec<String>);

impl RustcArgs {
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .enumerate()
            .filter_map(move |(index, arg)| match arg.strip_prefix(name)? {
                "" => self.0.get(index + 1).map(String::as_str),
                joined if name.len() == 2 => Some(joined),
                joined => joined.strip_prefix('='),
            })
    }

    pub fn codegen(&self, name: &str) -> Option<&str> {
        self.values("-C")
            .filter_map(|option| option.strip_prefix(name)?.strip_prefix('='))
            .last()
    }

    /// The one word that is neither an option nor its value. `None` for standard input.
    pub fn source(&self) -> Option<&str> {
        let mut is_value = false;
        let mut operands = self.0.iter().map(String::as_str).filter(|arg| {
            let is_operand = !is_value && !arg.starts_with('-');
            is_value = !is_value && takes_value(arg);
            is_operand
        });
        operands.find(|arg| Path::new(arg).is_file())
    }

    /// All but the source, where its outputs go, and the cap on its lints.
    pub fn for_another_source(&self) -> impl Iterator<Item = &String> {
        let is_dropped = |name: &str| ["--out-dir", "--cap-lints"].contains(&name);
        let (source, mut is_value) = (self.source(), false);
        self.0.iter().filter(move |arg| {
            !(std::mem::replace(&mut is_value, is_dropped(arg))
                || arg.split('=').next().is_some_and(is_dropped)
                || Some(arg.as_str()) == source)
        })
    }

    pub fn lists(&self, name: &'static str) -> Vec<&str> {
        self.values(name).flat_map(|list| list.split(',')).collect()
    }

    /// The crate's name, unless an attribute in its source gives another.
    pub fn crate_name(&self) -> String {
        let stem = || Path::new(self.source()?).file_stem()?.to_str();
        let name = self.values("--crate-name").next().or_else(stem);
        name.unwrap_or_default().replace('-', "_")
    }

    /// The files of the crates that it names.
    pub fn externs(&self) -> impl Iterator<Item = &str> {
        let specs = self.values("--extern");
        specs.filter_map(|spec| Some(spec.split_once('=')?.1))
    }

    /// One of the crate's files in the output folder, as Cargo has them named.
    pub fn output(&self, prefix: &str, suffix: &str) -> PathBuf {
        let name = self.crate_name();
        let extra = self.codegen("extra-filename").unwrap_or_default();
        Path::new(self.values("--out-dir").next().unwrap_or_default())
            .join(format!("{prefix}{name}{extra}{suffix}"))
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|arg| arg == flag)
    }

    /// Each kind of output, with its path if one is given.
    pub fn emits(&self) -> Vec<(&str, Option<&str>)> {
        let mut kinds = self.lists("--emit");
        kinds.extend(kinds.is_empty().then_some("link"));
        let split = kinds.into_iter().map(|kind| {
            kind.split_once('=')
                .map_or((kind, None), |(kind, path)| (kind, Some(path)))
        });
        split.collect()
    }
}
