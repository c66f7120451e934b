//! Finds the values of macros and variables, which a report must not show: it is meant for a public
//! issue, and such a value may be a key or a password.

use std::collections::BTreeSet;
use std::ops::Range;

/// Shorter values turn up by chance in any text, and are too short to be secrets.
const SHORTEST_MACRO: usize = 4;
const SHORTEST_VARIABLE: usize = 6;

/// What stands for a value in a command.
const HIDDEN: &str = "...";

/// Values to look for in text that the compiler made.
#[derive(Default)]
pub(super) struct Secrets(BTreeSet<Vec<u8>>);

impl Secrets {
    /// Those of this process's environment, which the build inherited.
    pub fn of_environment() -> Self {
        let mut secrets = Self::default();
        for (_, value) in std::env::vars_os() {
            let value = value.to_string_lossy();
            secrets.add(&value, SHORTEST_VARIABLE);
            // As in CFLAGS.
            secrets.add_command(&value);
        }
        secrets
    }

    /// Adds what a shell command assigns or defines.
    pub fn add_command(&mut self, line: &str) {
        let split = || line.split_whitespace().map(str::to_owned).collect();
        self.add_arguments(&shlex::split(line).unwrap_or_else(split));
    }

    /// Adds what the words of a command assign or define.
    pub fn add_arguments(&mut self, words: &[String]) {
        for word in words {
            // `-Wp,-DA=1,-DB=2` passes several.
            let parts = match word.strip_prefix("-Wp,") {
                Some(list) => list.split(',').collect(),
                None => vec![word.as_str()],
            };
            for (name, value) in parts.into_iter().filter_map(|part| part.split_once('=')) {
                if name.starts_with("-D") || !name.starts_with('-') {
                    self.add(value, SHORTEST_MACRO);
                }
                // As in `CFLAGS=-DA=1` and `--define-macro=A=1`. Each level is shorter.
                if value.contains('=') {
                    self.add_command(value);
                }
            }
        }
    }

    fn add(&mut self, value: &str, shortest: usize) {
        let unquoted = value.trim_matches(['"', '\'', '\\']);
        if unquoted.len() >= shortest {
            self.0.insert(unquoted.into());
        }
    }

    /// Overwrites each value in `text` with as many `x`, and says whether there was any.
    pub fn mask(&self, text: &mut [u8]) -> bool {
        // All are found first, since one value may overlap another.
        let mut found: Vec<Range<usize>> = Vec::new();
        for value in self.0.iter().filter(|value| value.len() <= text.len()) {
            let starts = memchr::memmem::find_iter(text, value);
            found.extend(starts.map(|start| start..start + value.len()));
        }
        for range in &found {
            text[range.clone()].fill(b'x');
        }
        !found.is_empty()
    }
}

/// A shell command without whatever follows `NAME=` in each word. The rest of the word goes, even
/// if it is a quoted script, since only the shell could tell where the value ends.
pub(super) fn hide_values(command: &str) -> String {
    let mut shown = String::new();
    // The closing character of each open quotation or substitution, and the depth at the `=`.
    let (mut open, mut hiding_from) = (Vec::new(), None);
    let (mut escaped, mut previous) = (false, ' ');
    for c in command.chars() {
        let (depth, innermost) = (open.len(), open.last().copied());
        match c {
            _ if escaped => {}
            _ if innermost == Some(c) => drop(open.pop()),
            _ if innermost == Some('\'') => {}
            '(' if previous == '$' || innermost == Some(')') => open.push(')'),
            '{' if previous == '$' => open.push('}'),
            '"' | '`' => open.push(c),
            '\'' if innermost != Some('"') => open.push(c),
            _ => {}
        }
        let ends_word = depth == 0 && !escaped && (c.is_whitespace() || ";&|()<>".contains(c));
        escaped = !escaped && c == '\\' && innermost != Some('\'');
        match hiding_from {
            Some(_) if ends_word && open.is_empty() => {
                hiding_from = None;
                shown.push(c);
            }
            // The quotes that were open at the `=` are closed again.
            Some(from) if open.len() < from => {
                hiding_from = Some(open.len());
                shown.push(c);
            }
            Some(_) => {}
            None => {
                shown.push(c);
                if c == '=' && !previous.is_whitespace() && !"=!".contains(previous) {
                    hiding_from = Some(open.len());
                    shown += HIDDEN;
                }
            }
        }
        previous = c;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_loses_its_values_however_they_are_quoted() {
        for (typed, shown) in [
            ("make -j8 && ./app", "make -j8 && ./app"),
            (
                "[ $(./app) = 4 ] || [ a != b ]",
                "[ $(./app) = 4 ] || [ a != b ]",
            ),
            ("KEY=abc make CC=cc; ./app", "KEY=... make CC=...; ./app"),
            ("(KEY=a\\ b make)", "(KEY=... make)"),
            ("make CFLAGS='-O2 -DKEY=\"a b\"' all", "make CFLAGS=... all"),
            ("cc '-DKEY=a b'c x.c", "cc '-DKEY=...' x.c"),
            ("cmake -DKEY:STRING=\"it's\" .", "cmake -DKEY:STRING=... ."),
            ("KEY=$(echo (a) b) X=${Y:-a b} make", "KEY=... X=... make"),
            ("sh -c \"KEY=\\\"a b\\\" make\" x", "sh -c \"KEY=...\" x"),
            ("KEY='never closed make", "KEY=..."),
        ] {
            assert_eq!(hide_values(typed), shown);
        }
    }

    #[test]
    fn values_are_found_in_every_spelling_of_a_definition() {
        let mut secrets = Secrets::default();
        secrets.add_command(
            "A=first cc -DB='\"se cond\"' -D C=third -Wp,-DD=fourth,-DE=fifth \
             --define-macro=F=sixth CFLAGS='-O2 -DG=seventh' -march=native -DN=1",
        );
        let mut text = *b"first se cond third fourth fifth sixth seventh native 1";
        assert!(secrets.mask(&mut text));
        assert_eq!(
            &text,
            b"xxxxx xxxxxxx xxxxx xxxxxx xxxxx xxxxx xxxxxxx native 1"
        );
    }
}
