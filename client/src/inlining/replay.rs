//! Decisions to hold steady, and what to do at the sites that they leave out.

use std::collections::{HashMap, HashSet};
use std::{fmt, str::FromStr};

use super::{CallSite, Format, Remark, RemarkError, remark::numbered_lines, setting};
use crate::symbol::stable_symbol;

setting! {
    /// The callers that a replay governs. LLVM decides in the others, whatever the fallback.
    Scope {
        /// Those that the remarks name.
        #[default]
        Function,
        /// All.
        Module,
    }
}

setting! {
    /// What becomes of a site that is in scope and has no remark.
    Fallback {
        /// LLVM decides.
        #[default]
        Original,
        /// It is inlined.
        AlwaysInline,
        /// It is not.
        NeverInline,
    }
}

/// The part of a plan that replaces the inliner's judgement.
///
/// As text, it is the line `SCOPE FALLBACK FORMAT` and then the remarks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Replay {
    /// The callers that it governs.
    pub scope: Scope,
    /// What becomes of their other sites.
    pub fallback: Fallback,
    /// How sites are compared.
    pub format: Format,
    /// The decisions. The last one for a callee and site wins.
    pub remarks: Vec<Remark>,
}

impl Replay {
    pub(super) fn key(&self, callee: &str, site: &str) -> (String, String) {
        (stable_symbol(callee).to_owned(), self.format.shorten(site))
    }
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {} {}", self.scope, self.fallback, self.format)?;
        self.remarks
            .iter()
            .try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl FromStr for Replay {
    type Err = RemarkError;

    fn from_str(text: &str) -> Result<Self, RemarkError> {
        let mut lines = numbered_lines(text);
        let (line, settings) = lines.next().unwrap_or((1, ""));
        let error = |problem| RemarkError { line, problem };
        let [scope, fallback, format] = settings.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(error("expected a scope, a fallback and a format".into()));
        };
        Ok(Self {
            scope: scope.parse().map_err(error)?,
            fallback: fallback.parse().map_err(error)?,
            format: format.parse().map_err(error)?,
            remarks: Remark::parse_lines(lines)?,
        })
    }
}

/// A replay, ready for quick decisions.
#[derive(Debug)]
pub struct Replayer {
    /// Holds no remarks.
    settings: Replay,
    callers: HashSet<String>,
    decisions: HashMap<(String, String), bool>,
}

impl Replayer {
    /// Indexes `replay`.
    pub fn new(replay: &Replay) -> Self {
        let lines = || replay.remarks.iter();
        Self {
            settings: Replay {
                remarks: Vec::new(),
                ..*replay
            },
            callers: lines()
                .map(|line| stable_symbol(&line.caller).to_owned())
                .collect(),
            decisions: lines()
                .map(|line| (replay.key(&line.callee, &line.site), line.inlined))
                .collect(),
        }
    }

    /// Whether to inline `call`, or `None` if that is for LLVM to decide.
    pub fn decide(&self, call: &CallSite<'_>) -> Option<bool> {
        if self.settings.scope == Scope::Function && !self.callers.contains(call.caller) {
            return None;
        }
        let key = self.settings.key(call.callee, call.site);
        let fallback = match self.settings.fallback {
            Fallback::Original => None,
            Fallback::AlwaysInline => Some(true),
            Fallback::NeverInline => Some(false),
        };
        self.decisions.get(&key).copied().or(fallback)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\
Function NeverInline Line
remark: 'g' will not be inlined into 'f' at callsite f:2:3;
remark: 'g.llvm.77' inlined into 'f' at callsite f:2:9;
";

    #[test]
    fn text_round_trips_and_settings_take_any_spelling() {
        let replay: Replay = TEXT.parse().unwrap();
        assert_eq!(replay.to_string(), TEXT);
        assert_eq!(
            TEXT.replace("NeverInline", "never-inline").parse(),
            Ok(replay)
        );
        let error = TEXT
            .replace("Line\n", "Row\n")
            .parse::<Replay>()
            .unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("line 1: `Row` is not one of [Line, ")
        );
    }

    #[test]
    fn the_last_line_wins_and_the_fallback_keeps_to_the_scope() {
        let replayer = Replayer::new(&TEXT.parse().unwrap());
        let decide = |caller, site| {
            let callee = "g";
            replayer.decide(&CallSite {
                caller,
                callee,
                site,
            })
        };
        assert_eq!(decide("f", "f:2:3"), Some(true));
        assert_eq!(decide("f", "f:3:3"), Some(false));
        assert_eq!(decide("main", "main:1:1"), None);
    }
}
