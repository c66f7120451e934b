//! Splits a line of a plan into words, and quotes names so that any of them survives.

use std::{
    fmt::{self, Write},
    str::Chars,
};

use super::{Pattern, PlanError, error::malformed, pattern::WILDCARDS};

/// `key=value`, or a bare value.
#[derive(Default)]
pub(super) struct Token {
    /// In lower case.
    pub key: Option<String>,
    /// Without its quotes and escapes.
    pub value: String,
    wildcard: bool,
    escaped_wildcard: bool,
}

impl Token {
    pub(super) fn pattern(&self) -> Result<Pattern, PlanError> {
        match (self.wildcard, self.escaped_wildcard) {
            (true, true) => malformed!("{:?} mixes wildcards with \\* or \\?", self.value),
            (true, false) => Ok(Pattern::glob(&self.value)),
            (false, _) => Ok(Pattern::exact(&self.value)),
        }
    }
}

fn separates(c: char) -> bool {
    c.is_whitespace() || c == ','
}

/// The words of a line, up to any `#` that begins a word.
pub(super) fn split(line: &str) -> Result<Vec<Token>, PlanError> {
    let mut words = Vec::new();
    let mut rest = line.trim_start_matches(separates);
    while !rest.is_empty() && !rest.starts_with('#') {
        let mut word = Token::default();
        if let Some((key, value)) = assignment(rest) {
            rest = value.trim_start();
            let runs_on = rest.len() < value.len() && assignment(rest).is_some();
            if runs_on || rest.is_empty() || rest.starts_with([',', '#']) {
                malformed!("{key} has no value; write \"\" for an empty name");
            }
            word.key = Some(key.to_ascii_lowercase());
        }
        let mut chars = rest.chars();
        read_value(&mut chars, &mut word)?;
        words.push(word);
        rest = chars.as_str().trim_start_matches(separates);
    }
    Ok(words)
}

/// Splits `key=rest`.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let after_key = text.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '-');
    let key = &text[..text.len() - after_key.len()];
    Some((key, after_key.trim_start().strip_prefix('=')?))
}

fn read_value(chars: &mut Chars, word: &mut Token) -> Result<(), PlanError> {
    let mut quote = None;
    while let Some(c) = chars.next() {
        match c {
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ if quote.is_none() && separates(c) => break,
            '\\' => {
                let escaped = read_escape(chars)?;
                word.escaped_wildcard |= WILDCARDS.contains(&escaped);
                word.value.push(escaped);
            }
            _ => {
                word.wildcard |= WILDCARDS.contains(&c);
                word.value.push(c);
            }
        }
    }
    match quote {
        Some(quote) => malformed!("a closing {quote} is missing"),
        None => Ok(()),
    }
}

fn read_escape(chars: &mut Chars) -> Result<char, PlanError> {
    match chars.next() {
        Some(c) if c == ' ' || c.is_ascii_punctuation() => Ok(c),
        Some('u') => {
            let braced = chars.as_str().strip_prefix('{');
            let code = braced
                .and_then(|text| text.split_once('}'))
                .and_then(|(hex, rest)| {
                    *chars = rest.chars();
                    char::from_u32(u32::from_str_radix(hex, 16).ok()?)
                });
            match code {
                Some(c) => Ok(c),
                None => malformed!("expected a character's code, as in \\u{{1b}}"),
            }
        }
        _ => malformed!("a backslash comes before punctuation or u{{HEX}}; write \\\\ for one"),
    }
}

/// The pattern as one word of a plan.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let special = |c| separates(c) || "\"'#=".contains(c);
        let quote = match self.text().is_empty() || self.text().contains(special) {
            true => "\"",
            false => "",
        };
        f.write_str(quote)?;
        for c in self.text().chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                _ if self.is_exact() && WILDCARDS.contains(&c) => write!(f, "\\{c}")?,
                _ if c.is_control() => write!(f, "{}", c.escape_unicode())?,
                _ => f.write_char(c)?,
            }
        }
        f.write_str(quote)
    }
}
