//! Reads a test runner's output, and says how to run only the first test that failed.

use std::path::Path;

/// One test of a suite.
#[derive(Debug, PartialEq)]
pub struct SingleTest {
    pub name: String,
    /// A command to give as `--test`.
    pub command: String,
}

/// A run of the user's test.
struct Suite<'a> {
    command: &'a str,
    output: &'a str,
    /// The folder that it ran in.
    root: &'a Path,
}

impl SingleTest {
    /// `None` if the runner is not recognised, or `command` names the test already.
    pub fn of(command: &str, output: &str, root: &Path) -> Option<Self> {
        let suite = Suite {
            command: command.trim(),
            output: &console::strip_ansi_codes(output),
            root,
        };
        // The first three may show the output of the others.
        let runners = [
            Suite::ctest,
            Suite::meson,
            Suite::automake,
            Suite::cargo,
            Suite::pytest,
            Suite::googletest,
        ];
        let (name, narrowed) = runners.iter().find_map(|runner| runner(&suite))?;
        let is_new = !names_test(command, name) && !narrowed.contains(char::is_control);
        is_new.then(|| Self {
            name: name.to_owned(),
            command: narrowed,
        })
    }
}

/// Whether `name` is a whole word of `command`, perhaps escaped for a regular expression.
fn names_test(command: &str, name: &str) -> bool {
    let [command, name] = [command, name].map(|text| text.replace('\\', ""));
    let is_in_word = |c: char| c.is_alphanumeric() || "-_./".contains(c);
    command.match_indices(&name).any(|(at, _)| {
        !command[..at].ends_with(is_in_word) && !command[at + name.len()..].starts_with(is_in_word)
    })
}

fn quote(word: &str) -> Option<String> {
    match word.contains('\'')
        || word
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./:".contains(c))
    {
        true => shlex::try_quote(word).ok().map(Into::into),
        // `shlex` would split a pattern such as `^name$` into several quoted pieces.
        false => Some(format!("'{word}'")),
    }
}

/// Each gives the name of the test, and the command.
impl<'a> Suite<'a> {
    fn ctest(&self) -> Option<(&'a str, String)> {
        let (_, failed) = self.output.split_once("The following tests FAILED:\n")?;
        let (_, entry) = failed.lines().next()?.split_once(" - ")?;
        let (name, _) = entry.rsplit_once(" (")?;
        let escaped = String::from_iter(name.chars().flat_map(|c| {
            let escape = r"\^$.|?*+()[]".contains(c).then_some('\\');
            escape.into_iter().chain([c])
        }));
        let command = match self.ends_with("ctest") {
            true => self.command.to_owned(),
            false => format!(
                "ctest --test-dir {}",
                self.folder(self.after("Test project ")?)?
            ),
        };
        Some((
            name,
            format!("{command} -R {}", quote(&format!("^{escaped}$"))?),
        ))
    }

    fn meson(&self) -> Option<(&'a str, String)> {
        let log = self.after("Full log written to ")?;
        let title = self.output.lines().find_map(|line| {
            let (count, rest) = line.trim_start().split_once(' ')?;
            count.split_once('/')?.0.parse::<u32>().ok()?;
            let (title, _) = [" FAIL ", " TIMEOUT "]
                .iter()
                .find_map(|result| rest.split_once(result))?;
            Some(title.trim()).filter(|title| !title.ends_with(" EXPECTED"))
        })?;
        // The project and the suites come first.
        let name = title.split_once(" / ").map_or(title, |(_, name)| name);
        let command = match self.ends_with("meson") {
            true => self.command.to_owned(),
            false => format!(
                "meson test -C {}",
                self.folder(log.rsplit_once("/meson-logs/")?.0)?
            ),
        };
        Some((name, format!("{command} {}", quote(name)?)))
    }

    fn automake(&self) -> Option<(&'a str, String)> {
        let name = self.after("FAIL: ")?.split_whitespace().next()?;
        let (before, after) = self.output.split_once("test-suite.log")?;
        let mut lines = after.lines();
        let folder = lines
            .find_map(|line| line.split_once("Leaving directory '")?.1.strip_suffix('\''))
            .or_else(|| Some(before.rsplit_once("See ")?.1.trim_end_matches('/')))?;
        // The tests of the folders below have other names.
        let command = format!(
            "make -C {} check SUBDIRS= TESTS={}",
            self.folder(folder)?,
            quote(name)?
        );
        Some((name, command))
    }

    fn cargo(&self) -> Option<(&'a str, String)> {
        let mut lines = self.output.lines();
        let name = lines.find_map(|it| it.strip_prefix("test ")?.strip_suffix(" ... FAILED"))?;
        // No package is selected, since that would change the features and so the build.
        let filter = match self.command.contains(" -- ") {
            true => "--exact",
            false => "-- --exact",
        };
        // A doctest's name has spaces, at which rustdoc splits a filter.
        (self.ends_with("cargo") && !name.contains(' '))
            .then(|| Some((name, format!("{} {filter} {}", self.command, quote(name)?))))?
    }

    fn pytest(&self) -> Option<(&'a str, String)> {
        let entry = self.after("FAILED ")?;
        let name = entry.split_once(" - ").map_or(entry, |(name, _)| name);
        let (file, _) = name.split_once("::")?;
        if !self.ends_with("pytest") {
            return None;
        }
        // A folder or a file that is named beside the test would be run whole.
        let (runner, arguments) = self.command.rsplit_once("pytest")?;
        let others = arguments.split(' ');
        let others = others.filter(|it| it.is_empty() || !Path::new(file).starts_with(it));
        let others = Vec::from_iter(others).join(" ");
        Some((name, format!("{runner}pytest{others} {}", quote(name)?)))
    }

    fn googletest(&self) -> Option<(&'a str, String)> {
        let name = self.after("[  FAILED  ] ")?.split([' ', ',']).next()?;
        // The variable reaches the program through any script.
        let command = format!("export GTEST_FILTER={}; {}", quote(name)?, self.command);
        name.contains('.').then_some((name, command))
    }

    /// The rest of the first line that begins with `prefix`.
    fn after(&self, prefix: &str) -> Option<&'a str> {
        (self.output.lines()).find_map(|line| line.strip_prefix(prefix))
    }

    /// Whether arguments at the end of the command would go to `program`.
    fn ends_with(&self, program: &str) -> bool {
        let last = self.command.rsplit([';', '&', '|', ')', '\n']).next();
        let mut words = last.and_then(shlex::split).into_iter().flatten();
        words.any(|word| Path::new(&word).ends_with(program))
    }

    /// A folder as a word of a command.
    fn folder(&self, path: &str) -> Option<String> {
        match Path::new(path).trim_prefix(self.root).to_str()? {
            "" => Some(".".to_owned()),
            path => quote(path),
        }
    }
}

#[cfg(test)]
mod tests;
