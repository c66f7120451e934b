//! A plan as text. `docs/reference/plans.md` describes the format.

use std::{
    fmt,
    fs::{self, File},
    io::Read,
    ops::RangeInclusive,
    path::Path,
    str::FromStr,
};

use super::{
    Bound, Decision, Plan, PlanError, Rule, Side,
    error::malformed,
    words::{Token, split},
};
use crate::Kind;
use crate::inlining::{RemarkError, Replay};

/// The largest plan file that [`Plan::load`] reads.
pub const MAX_PLAN_BYTES: u64 = 64 << 20;

const HEADER: &str = "shmbisect plan 1";
const FIELDS: &str = "module, id, stage, kind, function, unit, pass, instance or transformation";

impl Plan {
    /// Reads a plan file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PlanError> {
        in_file(path.as_ref(), |path| {
            let mut bytes = Vec::new();
            let mut file = File::open(path)?.take(MAX_PLAN_BYTES + 1);
            if file.read_to_end(&mut bytes)? as u64 > MAX_PLAN_BYTES {
                return Err(PlanError::TooLarge);
            }
            match str::from_utf8(&bytes) {
                Ok(text) => text.parse(),
                Err(error) => Err(PlanError::Line {
                    line: bytes[..error.valid_up_to()].split(|&b| b == b'\n').count(),
                    message: "not UTF-8 text; save the file as UTF-8".into(),
                }),
            }
        })
    }

    /// Writes a plan file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), PlanError> {
        in_file(path.as_ref(), |path| Ok(fs::write(path, self.to_string())?))
    }

    /// Adds what one line says, other than the default, which may be given once.
    fn read_line(
        &mut self,
        words: &[Token],
        default: &mut Option<Decision>,
    ) -> Result<(), PlanError> {
        let (first, rest) = (&words[0], &words[1..]);
        if let Some(key) = &first.key {
            malformed!("expected `run` or `skip` before `{key}=`");
        }
        let keyword = first.value.to_ascii_lowercase();
        let (start, stop) = (&mut self.window.start, &mut self.window.stop);
        match keyword.as_str() {
            "default" => match rest {
                [word] if let Some(decision) = decision(word) => {
                    once(default, "the default", decision)
                }
                _ => malformed!("expected `default run` or `default skip`"),
            },
            "start-before" => once(start, "the start", (Side::Before, bound(rest)?)),
            "start-after" => once(start, "the start", (Side::After, bound(rest)?)),
            "stop-before" => once(stop, "the stop", (Side::Before, bound(rest)?)),
            "stop-after" => once(stop, "the stop", (Side::After, bound(rest)?)),
            _ if let Some(decision) = decision(first) => {
                self.rules.push(rule(decision, rest)?);
                Ok(())
            }
            _ => malformed!(
                "expected run, skip, default, start-before, start-after, stop-before, \
                 stop-after or inlining, not {:.40?}",
                first.value
            ),
        }
    }
}

fn in_file<T>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T, PlanError>,
) -> Result<T, PlanError> {
    work(path).map_err(|cause| PlanError::File {
        path: path.to_owned(),
        cause: Box::new(cause),
    })
}

impl FromStr for Plan {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        let (mut plan, mut default, mut begun) = (Plan::default(), None, false);
        // The replay's own text, with a blank for every other line so that its numbers are right.
        let mut replay = String::new();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let remark = inlining(text).filter(|_| begun);
            replay.extend([remark.unwrap_or_default(), "\n"]);
            if remark.is_some() {
                continue;
            }
            let read = split(text).and_then(|words| match (words.is_empty(), begun) {
                (true, _) => Ok(()),
                (false, true) => plan.read_line(&words, &mut default),
                (false, false) => header(&words).map(|()| begun = true),
            });
            read.map_err(|error| PlanError::Line {
                line,
                message: error.to_string(),
            })?;
        }
        if !begun {
            malformed!("empty; a plan begins with `{HEADER}`");
        }
        plan.default = default.unwrap_or_default();
        if !replay.trim().is_empty() {
            let located = |RemarkError { line, problem }| PlanError::Line {
                line,
                message: problem,
            };
            plan.inlining = Some(replay.parse().map_err(located)?);
        }
        Ok(plan)
    }
}

impl Rule {
    /// Reads a rule's fields, as in `pass=gvn function=parse instance=2`.
    pub fn parse(decision: Decision, fields: &str) -> Result<Self, PlanError> {
        rule(decision, &split(fields)?)
    }
}

/// What follows the keyword on an `inlining` line. It is in LLVM's syntax, not in words.
fn inlining(line: &str) -> Option<&str> {
    let (keyword, rest) = line.trim_start().split_once(char::is_whitespace)?;
    keyword.eq_ignore_ascii_case("inlining").then_some(rest)
}

fn header(words: &[Token]) -> Result<(), PlanError> {
    let words: Vec<_> = words.iter().map(|w| w.value.to_ascii_lowercase()).collect();
    match &words[..] {
        _ if words.join(" ") == HEADER => Ok(()),
        [name, plan, version] if name == "shmbisect" && plan == "plan" => {
            malformed!("this shmbisect reads `{HEADER}`, not version {version:?}")
        }
        _ => malformed!("a plan begins with `{HEADER}`"),
    }
}

fn decision(word: &Token) -> Option<Decision> {
    match word.value.to_ascii_lowercase().as_str() {
        "run" | "keep" => Some(Decision::Run),
        "skip" => Some(Decision::Skip),
        _ => None,
    }
}

fn once<T>(slot: &mut Option<T>, what: &str, value: T) -> Result<(), PlanError> {
    match slot.replace(value) {
        Some(_) => malformed!("{what} is given twice"),
        None => Ok(()),
    }
}

fn bound(words: &[Token]) -> Result<Bound, PlanError> {
    match words {
        _ if words.iter().any(|word| word.key.is_some()) => malformed!("expected PASS or PASS,N"),
        [pass] => Bound::new(pass.pattern()?, None),
        [pass, instance] => Bound::new(pass.pattern()?, Some(&instance.value)),
        _ => malformed!("expected PASS or PASS,N, with quotes around a name that has spaces"),
    }
}

fn rule(decision: Decision, words: &[Token]) -> Result<Rule, PlanError> {
    let mut rule = Rule::all(decision);
    for word in words {
        let value = word.value.as_str();
        let Some(key) = word.key.as_deref() else {
            malformed!(
                "expected FIELD=VALUE, such as pass=gvn, not {value:?}; \
                 put quotes around a name that has spaces or commas"
            );
        };
        match key {
            "module" => once(&mut rule.module, key, word.pattern()?),
            "stage" => once(&mut rule.stage, key, word.pattern()?),
            "function" => once(&mut rule.function, key, word.pattern()?),
            "unit" => once(&mut rule.unit, key, word.pattern()?),
            "pass" => once(&mut rule.pass, key, word.pattern()?),
            "instance" => once(&mut rule.instances, key, range(value)?),
            "transformation" => match range(value)? {
                range if *range.start() == 0 => malformed!("transformations count from 1"),
                range => once(&mut rule.transformations, key, range),
            },
            "id" => match value.parse() {
                Ok(id) if value.len() == 16 => once(&mut rule.module_id, key, id),
                _ => malformed!("a module's id is 16 hexadecimal digits, not {value:?}"),
            },
            "kind" => match Kind::ALL
                .into_iter()
                .find(|kind| kind.word().eq_ignore_ascii_case(value))
            {
                Some(kind) => once(&mut rule.kind, key, kind),
                None => malformed!("expected ir, codegen, inline, gisel or custom, not {value:?}"),
            },
            _ => malformed!("unknown field `{key}`; expected {FIELDS}"),
        }?;
    }
    Ok(rule)
}

fn range(text: &str) -> Result<RangeInclusive<u32>, PlanError> {
    let (start, end) = text.split_once('-').unwrap_or((text, text));
    let end = if end.is_empty() {
        Ok(u32::MAX)
    } else {
        end.parse()
    };
    match (start.parse(), end) {
        (Ok(start), Ok(end)) if start <= end => Ok(start..=end),
        _ => malformed!("expected a number or a range, such as 2, 1-3 or 4-, not {text:?}"),
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}\ndefault {}", self.default)?;
        for (end, edge) in [("start", &self.window.start), ("stop", &self.window.stop)] {
            match edge {
                Some((Side::Before, bound)) => writeln!(f, "{end}-before {bound}")?,
                Some((Side::After, bound)) => writeln!(f, "{end}-after {bound}")?,
                None => {}
            }
        }
        for rule in &self.rules {
            // A rule with an empty range matches nothing, and has no spelling.
            let ranges = [&rule.instances, &rule.transformations];
            if !ranges.into_iter().flatten().any(RangeInclusive::is_empty) {
                writeln!(f, "{rule}")?;
            }
        }
        let replay = self.inlining.as_ref().map_or_default(Replay::to_string);
        replay
            .lines()
            .try_for_each(|line| writeln!(f, "inlining {line}"))
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Run => "run",
            Self::Skip => "skip",
        })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.pass, self.instance)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn field(
            f: &mut fmt::Formatter,
            key: &str,
            value: Option<impl fmt::Display>,
        ) -> fmt::Result {
            value.map_or(Ok(()), |value| write!(f, " {key}={value}"))
        }
        let range = |range: &RangeInclusive<u32>| match range.clone().into_inner() {
            (start, end) if start == end => start.to_string(),
            (start, u32::MAX) => format!("{start}-"),
            (start, end) => format!("{start}-{end}"),
        };
        write!(f, "{}", self.decision)?;
        field(f, "module", self.module.as_ref())?;
        field(f, "id", self.module_id)?;
        field(f, "stage", self.stage.as_ref())?;
        field(f, "kind", self.kind.map(|kind| kind.word()))?;
        field(f, "function", self.function.as_ref())?;
        field(f, "unit", self.unit.as_ref())?;
        field(f, "pass", self.pass.as_ref())?;
        field(f, "instance", self.instances.as_ref().map(range))?;
        field(
            f,
            "transformation",
            self.transformations.as_ref().map(range),
        )
    }
}

impl TryFrom<String> for Plan {
    type Error = PlanError;

    fn try_from(text: String) -> Result<Self, PlanError> {
        text.parse()
    }
}

impl From<Plan> for String {
    fn from(plan: Plan) -> String {
        plan.to_string()
    }
}
