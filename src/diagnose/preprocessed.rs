//! Edits a source's preprocessed text, for a compiler that takes no edited IR.

use std::ops::Range;
use std::process::Stdio;

use super::JobCommand;
use crate::model::Location;

/// What the preprocessor made of a source, with its line markers.
pub struct Preprocessed(pub String);

impl Preprocessed {
    /// `None` if it cannot be had, or is not UTF-8.
    pub fn of(job: &JobCommand) -> Option<Self> {
        let mut command = job.command()?;
        let output = command.args(["-w", "-E"]).stdin(Stdio::null()).output();
        let output = output.ok().filter(|it| it.status.success())?;
        String::from_utf8(output.stdout).ok().map(Self)
    }

    /// Each line that is not from a system header, with its place.
    fn own_lines(&self) -> impl Iterator<Item = (Range<usize>, Location)> {
        let (mut file, mut next, mut is_own, mut end) = ("", 0, true, 0);
        self.0.split_inclusive('\n').filter_map(move |text| {
            let range = end..end + text.len();
            end = range.end;
            let marker = text.strip_prefix("# ").and_then(|rest| {
                let (line, rest) = rest.split_once(" \"")?;
                Some((line.parse().ok()?, rest.rsplit_once('"')?))
            });
            if let Some((line, (name, flags))) = marker {
                (file, next, is_own) = (name, line, !flags.contains('3'));
                return None;
            }
            let (file, line) = (file.into(), next);
            next += 1;
            is_own.then_some((range, Location { file, line }))
        })
    }

    /// The text with each of the user's lines replaced. `None` if that changes nothing.
    pub fn edited(&self, edit: impl Fn(&str) -> String) -> Option<String> {
        let (mut text, mut end) = (String::new(), 0);
        for (range, _) in self.own_lines() {
            text += &self.0[end..range.start];
            end = range.end;
            text += &edit(&self.0[range]);
        }
        Some(text + &self.0[end..]).filter(|text| *text != self.0)
    }

    fn range_of(&self, place: &Location) -> Option<Range<usize>> {
        let mut lines = self.own_lines();
        Some(lines.find(|(_, it)| it.key() == place.key())?.0)
    }

    fn start_of(&self, place: &Location) -> Option<usize> {
        Some(self.range_of(place)?.start)
    }

    /// A line, with its indentation.
    pub fn line(&self, place: &Location) -> Option<&str> {
        Some(self.0[self.range_of(place)?].trim_end())
    }

    /// The text with `words` at the start of a line.
    pub fn with_prefix(&self, place: &Location, words: &str) -> Option<String> {
        let (before, after) = self.0.split_at(self.start_of(place)?);
        Some(format!("{before}{words} {after}"))
    }

    /// The text with each cast on a line giving a pointer that may alias anything.
    pub fn with_aliasing_casts(&self, place: &Location) -> Option<String> {
        let range = self.range_of(place)?;
        let line = aliasing_casts(&self.0[range.clone()]);
        let mut text = self.0.clone();
        text.replace_range(range, &line);
        Some(text).filter(|text| *text != self.0)
    }

    /// The text with the `asm` at each place volatile, clobbering memory and its outputs early.
    pub fn with_cautious_asm(&self, places: &[&Location]) -> Option<String> {
        let mut starts = Vec::from_iter(places.iter().filter_map(|it| self.start_of(it)));
        starts.sort();
        starts.dedup();
        let mut text = self.0.clone();
        for start in starts.into_iter().rev() {
            if let Some((length, statement)) = cautious(&text[start..]) {
                text.replace_range(start..start + length, &statement);
            }
        }
        Some(text).filter(|text| *text != self.0)
    }
}

/// Rewrites each `(T *)` and `<T *>`. GCC heeds `may_alias` only on a typedef, and a statement
/// expression is the one place inside a cast where both C and C++ allow that.
fn aliasing_casts(line: &str) -> String {
    let rewrite = |piece: &str| {
        let (before, close) = piece.split_at(piece.rfind([')', '>'])?);
        let (head, name) = before.split_at(before.rfind(['(', '<'])? + 1);
        let name = name.trim_end().strip_suffix('*')?;
        Some(format!(
            "{head}__typeof__(({{ typedef {name} __attribute__((__may_alias__)) any_; (any_ *)0; }})){close}"
        ))
    };
    let pieces = line.split_inclusive([')', '>']);
    String::from_iter(pieces.map(|piece| rewrite(piece).unwrap_or_else(|| piece.to_owned())))
}

/// Rewrites `text` up to the end of the `asm` that begins on its first line, and says how much that was.
fn cautious(text: &str) -> Option<(usize, String)> {
    let keyword = text.lines().next()?.find("asm")?;
    let open = keyword + text[keyword..].find('(')?;
    let (mut depth, mut colons, mut is_quoted, mut is_escaped) = (0, Vec::new(), false, false);
    let mut close = None;
    for (at, c) in text[open..].char_indices() {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' => depth += 1,
            ')' if depth == 1 => {
                close = Some(open + at);
                break;
            }
            ')' => depth -= 1,
            ':' if depth == 1 => colons.push(open + at),
            _ => {}
        }
    }
    let close = close?;
    // One with no operand is basic `asm`, and one with labels ends in those.
    let outputs = *colons.first()?..colons.get(1).copied().unwrap_or(close);
    let clobber = match colons[..] {
        [_] => ":: \"memory\"",
        [_, _] => ": \"memory\"",
        [_, _, last] if text[last..close].contains('"') => ", \"memory\"",
        [_, _, _] => "\"memory\"",
        _ => return None,
    };
    let head = &text[..open];
    let volatile = if head[keyword..].contains("volatile") {
        ""
    } else {
        " __volatile__"
    };
    let early = |list: String, sign| {
        (list
            .replace(&format!("\"{sign}"), &format!("\"{sign}&"))
            .replace("&&", "&"))
        .replace("&m", "m")
        .replace("&@", "@")
    };
    let list = ['=', '+']
        .into_iter()
        .fold(text[outputs.clone()].to_owned(), early);
    let (template, inputs) = (&text[open..outputs.start], &text[outputs.end..close]);
    Some((
        close,
        [head, volatile, template, &list, inputs, clobber].concat(),
    ))
}

/// A line of C or C++ without some words.
pub fn without_identifiers(line: &str, words: &[&str]) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    // Every other piece is inside a string.
    let pieces = line.split('"').enumerate().map(|(index, piece)| {
        let tokens = piece.split_inclusive(|c| !is_word(c));
        String::from_iter(tokens.map(|token| {
            let word = token.trim_end_matches(|c| !is_word(c));
            if index % 2 == 0 && words.contains(&word) {
                &token[word.len()..]
            } else {
                token
            }
        }))
    });
    Vec::from_iter(pieces).join("\"")
}

#[test]
fn only_casts_to_pointers_may_alias() {
    let line = aliasing_casts("f(a * b) < 2 ? *(const short *)&x : reinterpret_cast<T*>(p)->y");
    assert_eq!(line.matches("may_alias").count(), 2, "{line}");
    assert!(
        line.starts_with("f(a * b) < 2 ? *(__typeof__(({ typedef const short "),
        "{line}"
    );
    assert!(line.ends_with("(any_ *)0; }))>(p)->y"), "{line}");
}

#[test]
fn only_the_users_own_lines_are_edited() {
    let text = Preprocessed(
        "# 1 \"s.h\" 1 3\nint *restrict p;\n# 7 \"a.c\" 2\nf(\"restrict\", restrict);\n\
         asm(\"x:)\" : \"=r\"(a), \"+m\"(b)\n : \"r\"(c));\n"
            .into(),
    );
    let edited = text.edited(|line| without_identifiers(line, &["restrict"]));
    assert_eq!(edited.unwrap(), text.0.replace(", restrict", ", "));
    let (file, line) = ("a.c".into(), 8);
    let edited = text.with_cautious_asm(&[&Location { file, line }]).unwrap();
    assert!(
        edited.ends_with(
            "asm __volatile__(\"x:)\" : \"=&r\"(a), \"+m\"(b)\n : \"r\"(c): \"memory\");\n"
        ),
        "{edited}"
    );
}
