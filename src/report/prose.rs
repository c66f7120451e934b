//! Text with its structure, before any format's escaping.
//!
//! Every name goes into a [`Span::Code`], so each format has one place where names are made safe.

use crate::names;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Span {
    Text(String),
    Code(String),
}

/// A sentence or a few. It holds no control characters.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Phrase(pub Vec<Span>);

/// Joins text, [`code`] and other phrases into a [`Phrase`].
macro_rules! words {
    ($($part:expr),* $(,)?) => {
        $crate::report::prose::Phrase([$($crate::report::prose::Phrase::from($part).0),*].concat())
    };
}
pub(super) use words;

/// A name, a flag or a path.
pub(super) fn code(text: impl AsRef<str>) -> Phrase {
    Phrase(vec![Span::Code(names::printable(text.as_ref()))])
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Self {
        Self(vec![Span::Text(names::printable(text))])
    }
}

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Phrase {
    /// The phrases as one, with `separator` between them.
    pub(super) fn join(phrases: impl IntoIterator<Item = Phrase>, separator: &str) -> Self {
        let joined = phrases
            .into_iter()
            .reduce(|all, next| words![all, separator, next]);
        joined.unwrap_or_default()
    }

    /// The phrase with nothing to mark its code.
    pub(super) fn plain(&self) -> String {
        self.render(str::to_owned, str::to_owned)
    }

    /// The phrase in some format, given how that writes text and code.
    pub(super) fn render(&self, text: fn(&str) -> String, code: fn(&str) -> String) -> String {
        let render = |span: &Span| match span {
            Span::Text(words) => text(words),
            Span::Code(name) => code(name),
        };
        self.0.iter().map(render).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Block {
    Text(Phrase),
    /// Numbered items.
    List(Vec<Phrase>),
    /// A shell command, which is never wrapped.
    Command(String),
    /// Lines of a file, which are never wrapped either.
    Listing(Vec<String>),
}

/// The most items of a list that are shown. `report.json` has them all.
const MOST_ITEMS: usize = 12;

/// Sentences that have code between backticks.
pub(super) fn marked(text: &str) -> Phrase {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => Phrase::from(part).0,
        _ => code(part).0,
    };
    Phrase(text.split('`').enumerate().flat_map(part).collect())
}

impl Block {
    pub(super) fn listing(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::Listing(
            lines
                .into_iter()
                .map(|line| names::printable(line.as_ref()))
                .collect(),
        )
    }

    pub(super) fn command(text: impl AsRef<str>) -> Self {
        Self::Command(names::printable(text.as_ref()))
    }
}

/// Numbers a few items from both ends of a list, around an unnumbered count of the rest.
/// A chain ends in its culprit, so the end matters as much as the start.
pub(super) fn excerpt(items: &[Phrase]) -> Vec<(Option<usize>, Phrase)> {
    let mut numbered: Vec<_> = (1..).map(Some).zip(items.iter().cloned()).collect();
    if items.len() > MOST_ITEMS {
        let rest = words![format!("({} more)", items.len() - MOST_ITEMS)];
        numbered.splice(MOST_ITEMS / 2..items.len() - MOST_ITEMS / 2, [(None, rest)]);
    }
    numbered
}

/// Joins its arguments into a [`Block::Text`].
macro_rules! say {
    ($($part:expr),* $(,)?) => {
        $crate::report::prose::Block::Text($crate::report::prose::words![$($part),*])
    };
}
pub(super) use say;

/// What is known under one short label.
#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub label: &'static str,
    pub blocks: Vec<Block>,
}

/// The labelled facts that have anything to say.
pub(super) fn facts<const N: usize>(all: [(&'static str, Vec<Block>); N]) -> Vec<Fact> {
    let all = all.into_iter().filter(|(_, blocks)| !blocks.is_empty());
    all.map(|(label, blocks)| Fact { label, blocks }).collect()
}

/// Words as one command line for `sh`.
pub(super) fn shell<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let word = word.as_ref();
        // shlex would also quote these, which are common in flags and harmless after a command.
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+:,./@".contains(c);
        match !word.is_empty() && word.chars().all(plain) {
            true => word.to_owned(),
            false => shlex::Quoter::new()
                .allow_nul(true)
                .quote(word)
                .expect("NUL is allowed")
                .into(),
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
