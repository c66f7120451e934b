//! The lines that `-Rpass=inline` prints and `-cgscc-inline-replay` reads.

use std::{fmt, str::FromStr};

const INLINED: &str = "' inlined into '";
const NOT_INLINED: &str = "' will not be inlined into '";
const AT: &str = " at callsite ";

/// One decision.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Remark {
    /// The mangled name of the function that holds the call.
    pub caller: String,
    /// The mangled name of the function called.
    pub callee: String,
    /// See [`CallSite::site`](super::CallSite::site).
    pub site: String,
    /// Whether the call is inlined.
    pub inlined: bool,
}

/// A line that is not a remark.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct RemarkError {
    /// Its number, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub problem: String,
}

impl Remark {
    /// Reads a file of remarks. Blank lines, `#` comments, and the lines with which clang says how a
    /// header was included are passed over.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, RemarkError> {
        let lines = numbered_lines(text);
        Self::parse_lines(lines.filter(|(_, line)| !line.starts_with("In file included from ")))
    }

    pub(super) fn parse_lines<'a>(
        lines: impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<Vec<Self>, RemarkError> {
        lines
            .map(|(line, text)| {
                text.parse()
                    .map_err(|problem| RemarkError { line, problem })
            })
            .collect()
    }
}

pub(super) fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    (1..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

impl FromStr for Remark {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let (head, tail) = line.split_once(AT).unwrap_or((line, ""));
        let inlined = !head.contains(NOT_INLINED);
        let (callee, caller) = head
            .split_once(if inlined { INLINED } else { NOT_INLINED })
            .and_then(|(left, right)| Some((left.rsplit_once('\'')?.1, right.split_once('\'')?.0)))
            .filter(|(callee, caller)| !callee.is_empty() && !caller.is_empty())
            .ok_or("expected `'CALLEE' inlined into 'CALLER'` or `'CALLEE' will not be inlined into 'CALLER'`")?;
        let site = tail.split(';').next().unwrap_or_default().trim();
        if site.is_empty() {
            return Err(
                "no `at callsite SITE;`: was the build made with line tables (-g1)?".into(),
            );
        }
        Ok(Self {
            caller: caller.to_owned(),
            callee: callee.to_owned(),
            site: site.to_owned(),
            inlined,
        })
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.inlined { INLINED } else { NOT_INLINED };
        // LLVM finds the callee by the `: '` before it.
        write!(f, "remark: '{}{verb}{}'", self.callee, self.caller)?;
        write!(f, "{AT}{};", self.site)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [&str; 2] = [
        "it's.c:9:3: remark: 'g' inlined into 'f' with (cost=-5, threshold=337) at callsite f:2:3; [-Rpass=inline]",
        "remark: 'h' will not be inlined into 'f' at callsite g:1:9.2 @ f:2:3;",
    ];

    #[test]
    fn files_read_the_same_however_they_were_saved() {
        let plain = Remark::parse_all(&LINES.join("\n")).unwrap();
        assert_eq!(
            plain[0].to_string(),
            "remark: 'g' inlined into 'f' at callsite f:2:3;"
        );
        assert_eq!(plain[1].to_string(), LINES[1]);
        let [first, second] = LINES;
        for text in [
            format!("{first}\r\n{second}\r\n"),
            format!("\u{feff}\n  {first}\t\n\n# why\n{second}  \n\n"),
        ] {
            assert_eq!(Remark::parse_all(&text).unwrap(), plain);
        }
    }

    #[test]
    fn a_malformed_line_is_named_by_its_number() {
        for (bad, problem) in [
            ("    9 |   g();", "expected"),
            ("remark: '' inlined into 'f' at callsite f:1;", "expected"),
            ("remark: 'g' inlined into 'f' with (cost=0)", "line tables"),
        ] {
            let error = Remark::parse_all(&format!("{}\r\n\r\n{bad}", LINES[0])).unwrap_err();
            assert_eq!(error.line, 3);
            assert!(error.problem.contains(problem), "{error}");
        }
    }
}
