//! A real project, how it is broken, and what should be said of it: one file of `bench/packages`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use serde::Deserialize;

use crate::shell::{folder, output, sh};
use crate::workloads::{cargo_package, download_debian_source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    #[serde(skip)]
    pub name: String,
    /// Its build system and compiler, for the table.
    pub about: String,
    source: Source,
    /// Configures the broken source.
    #[serde(default)]
    pub set_up: String,
    /// What its maintainer would give to `shmbisect run`.
    pub build: String,
    pub test: Option<String>,
    /// The files and folders that the test writes only once it passes.
    #[serde(default)]
    pub test_writes: BTreeSet<PathBuf>,
    edits: Vec<Edit>,
    pub answer: Answer,
    #[serde(default)]
    pub workaround: Workaround,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    /// A source package, with its packaging.
    Debian(String),
    /// A requirement, whose source archive is taken.
    Pypi(String),
    /// A crate and its version. The crates that it depends on are in `vendor`.
    Crate(String, String),
}

/// Replaces the first `find` in a file.
#[derive(Deserialize)]
struct Edit {
    file: PathBuf,
    find: String,
    #[serde(flatten)]
    with: Replacement,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Replacement {
    Replace(String),
    /// Puts a file of `tests/cases` before it. `case_status()` then gives what that program would
    /// exit with, for another edit to make the project's results depend on.
    Case(PathBuf),
}

/// What the report must say.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    pub fault: String,
    pub cause: String,
    pub file: String,
    /// For the program or floating point: a part of the line to name.
    pub line: Option<String>,
    /// The function that is wrong, or that the compiler gets wrong, and the pass.
    pub function: Option<String>,
    pub pass: Option<String>,
}

/// Scripts that do by hand what a report says.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workaround {
    /// Puts `$LINES`, which the report gives for the build system, where they belong in `$FILE`,
    /// if that is not at its end.
    pub lines: Option<String>,
    /// Passes `$FLAGS` to the compiler, where the report gives no lines.
    pub flags: Option<String>,
    /// Makes the build compile the edited files again, where it does not depend on them.
    #[serde(default)]
    pub clean: String,
}

const CASE_STATUS: &str = "
static int case_status(void) {
  static int status = -1;
  return status < 0 ? status = case_main() : status;
}
";

fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

impl Package {
    /// All of them, by name.
    pub fn all() -> Result<Vec<Self>> {
        let mut packages = Vec::new();
        for entry in fs::read_dir(checkout().join("bench/packages"))? {
            let path = entry?.path();
            let mut package: Self = toml::from_str(&fs::read_to_string(&path)?)
                .with_context(|| format!("cannot read {}", path.display()))?;
            package.name = path.file_stem().unwrap_or_default().display().to_string();
            packages.push(package);
        }
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(packages)
    }

    /// A new copy of the source, broken. It is alone in its folder, since a build may write there.
    pub fn broken_tree(&self) -> Result<PathBuf> {
        let (source, around) = (self.source()?, folder().join("packages").join(&self.name));
        if around.exists() {
            fs::remove_dir_all(&around)?;
        }
        fs::create_dir_all(&around)?;
        output(sh(&around, r#"cp -a "$0" tree"#).arg(source))?;
        let tree = around.join("tree");
        for edit in &self.edits {
            edit.apply(&tree)?;
        }
        Ok(tree)
    }

    /// What follows `shmbisect run`.
    pub fn options(&self) -> Vec<&str> {
        let test = self.test.iter().flat_map(|test| ["--test", test]);
        ["--build", &self.build].into_iter().chain(test).collect()
    }

    pub fn edited_files(&self) -> impl Iterator<Item = &Path> {
        self.edits.iter().map(|edit| edit.file.as_path())
    }

    /// The source as it is published, fetched on first use.
    fn source(&self) -> Result<PathBuf> {
        let sources = folder().join("sources");
        let kept = sources.join(&self.name);
        if !kept.exists() {
            eprintln!("fetching {} into {}", self.name, kept.display());
            fs::create_dir_all(&sources)?;
            let scratch = tempfile::tempdir_in(&sources)?;
            self.source.fetch(scratch.path())?;
            fs::rename(scratch.path().join("tree"), &kept)?;
        }
        Ok(kept)
    }
}

impl Source {
    /// Unpacks it as `tree` in an empty folder.
    fn fetch(&self, scratch: &Path) -> Result<()> {
        let (script, name) = match self {
            Self::Debian(package) => (
                r#"dpkg-source --no-copy -x "$0"_*.dsc tree"#,
                download_debian_source(package)?.join(package),
            ),
            Self::Pypi(requirement) => (
                r#"python3 -m pip download --no-deps --no-binary "${0%==*}" "$0"
                   mkdir tree; tar -xf *.tar.gz --strip-components=1 --no-same-owner -C tree"#,
                requirement.into(),
            ),
            Self::Crate(name, version) => {
                cargo_package(scratch, &format!("{name} = '={version}'"), "")?;
                let script =
                    r#"cargo vendor --respect-source-config; mv "vendor/$0" tree; mv vendor tree"#;
                (script, name.into())
            }
        };
        output(sh(scratch, script).arg(name)).map(drop)
    }
}

impl Edit {
    fn apply(&self, tree: &Path) -> Result<()> {
        let (path, find) = (tree.join(&self.file), &self.find);
        let text = fs::read_to_string(&path)?;
        ensure!(text.contains(find), "{} has no {find:?}", path.display());
        let replacement = match &self.with {
            Replacement::Replace(text) => text.clone(),
            Replacement::Case(name) => {
                let case = fs::read_to_string(checkout().join("tests/cases").join(name))?;
                let status = if case.contains("int main(") {
                    CASE_STATUS
                } else {
                    ""
                };
                let case = case.replace("int main(", "__attribute__((noinline)) int case_main(");
                format!("{case}{status}\n{find}")
            }
        };
        Ok(fs::write(path, text.replacen(find, &replacement, 1))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_package_has_a_place_to_check_and_its_cases_exist() {
        let packages = Package::all().unwrap();
        assert!(!packages.is_empty());
        for Package {
            name,
            edits,
            answer,
            ..
        } in packages
        {
            let places = [answer.line, answer.function, answer.pass];
            assert!(places.iter().any(Option::is_some), "{name}");
            for edit in edits {
                if let Replacement::Case(case) = edit.with {
                    assert!(
                        checkout().join("tests/cases").join(case).is_file(),
                        "{name}"
                    );
                }
            }
        }
    }

    #[test]
    fn each_recipe_in_the_manual_is_some_packages_command() {
        let page = include_str!("../../../docs/recipes.md");
        let recipes = Vec::from_iter(
            page.lines()
                .filter_map(|it| it.strip_prefix("shmbisect run ")),
        );
        let packages = Package::all().unwrap();
        assert!(!recipes.is_empty());
        for recipe in recipes {
            let words = shlex::split(recipe).unwrap();
            let is_it = |package: &Package| words == package.options();
            assert!(packages.iter().any(is_it), "{recipe}");
        }
    }
}
