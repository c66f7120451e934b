//! Reads an `asm` statement in IR, for what its text does that its constraints do not say.

use crate::ir::edit::unescape;
use crate::model::Assembly;

/// A call of inline assembly.
pub struct InlineAsm<'a> {
    /// Up to the quote that opens the constraints.
    head: &'a str,
    instructions: Vec<String>,
    constraints: Vec<&'a str>,
    /// From the quote that closes them.
    tail: &'a str,
}

/// Something that the constraints may lack.
pub struct Suspicion {
    /// A clause with code between backticks.
    pub what: String,
    /// The call with that mended.
    pub mended: String,
}

impl<'a> InlineAsm<'a> {
    /// `None` for any other line, and for a statement with no instruction.
    pub fn of(line: &'a str) -> Option<Self> {
        let (_, rest) = line.split_once(" asm ")?;
        let (template, rest) = rest.split_once('"')?.1.split_once("\", \"")?;
        let end = rest.find('"')?;
        let template = String::from_utf8_lossy_owned(unescape(template));
        let constraints = rest[..end].split(',').filter(|it| !it.is_empty());
        Some(Self {
            head: &line[..line.len() - rest.len()],
            tail: &rest[end..],
            ..Self::from_parts(&template, constraints.collect())?
        })
    }

    /// A statement that is in no IR, and so can be suspected but not mended here.
    pub fn new(assembly: &'a Assembly) -> Option<Self> {
        let constraints = assembly.constraints.iter().map(String::as_str);
        Self::from_parts(&assembly.template, constraints.collect())
    }

    fn from_parts(template: &str, constraints: Vec<&'a str>) -> Option<Self> {
        let instructions = template.split(['\n', ';']).map(str::trim);
        let instructions =
            Vec::from_iter(instructions.filter(|it| !it.is_empty()).map(str::to_owned));
        (!instructions.is_empty()).then_some(Self {
            head: "",
            instructions,
            constraints,
            tail: "",
        })
    }

    /// The likeliest first.
    pub fn suspicions(&self) -> Vec<Suspicion> {
        let all = [
            self.early_output(),
            self.unlisted_register(),
            self.unlisted_memory(),
        ];
        all.into_iter().flatten().collect()
    }

    /// The call, promising as little as any can.
    pub fn cautious(&self) -> String {
        let call = self.with(|_, constraint| early_clobber(constraint), Some("~{memory}"));
        call.replacen(" asm \"", " asm sideeffect \"", 1)
    }

    /// An output that is named before the last instruction that names an input in another operand.
    fn early_output(&self) -> Option<Suspicion> {
        let is_input = |constraint: &str| {
            !constraint.starts_with(['=', '~']) && !constraint.starts_with(char::is_numeric)
        };
        let operands = || self.constraints.iter().copied().enumerate();
        let last_read = (self.instructions.iter()).rposition(|it| {
            operands().any(|(number, constraint)| is_input(constraint) && names(it, number))
        })?;
        let is_early = |number| {
            self.instructions[..last_read]
                .iter()
                .any(|it| names(it, number))
        };
        let mend = |number, constraint: &str| match is_early(number) {
            true => early_clobber(constraint),
            false => constraint.to_owned(),
        };
        let (number, _) =
            operands().find(|&(number, constraint)| mend(number, constraint) != constraint)?;
        Some(Suspicion {
            what: format!(
                "output {number} of the `asm` is used before its last input is, and has no `&`"
            ),
            mended: self.with(mend, None),
        })
    }

    /// A register that is named in AT&T syntax, and is neither an operand nor a clobber.
    fn unlisted_register(&self) -> Option<Suspicion> {
        let listed = self
            .constraints
            .iter()
            .filter_map(|it| it.split(['{', '}']).nth(1));
        let listed = Vec::from_iter(listed.map(family));
        let named = self
            .instructions
            .iter()
            .flat_map(|it| it.split('%').skip(1));
        let mut named =
            named.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric()).next());
        let register = named.find(|name| {
            !["", "sp", "ip", "fs", "gs"].contains(&&*family(name))
                && !listed.contains(&family(name))
        })?;
        Some(Suspicion {
            what: format!("the `asm` uses `%{register}`, and does not list it"),
            mended: self.with(|_, it| it.to_owned(), Some(&format!("~{{{register}}}"))),
        })
    }

    /// An address in a register, with no word of the memory behind it.
    fn unlisted_memory(&self) -> Option<Suspicion> {
        let reaches =
            |it: &String| !it.starts_with("lea") && (it.contains("($") || it.contains("[$"));
        let is_listed = self
            .constraints
            .iter()
            .any(|it| *it == "~{memory}" || it.contains('*'));
        (self.instructions.iter().any(reaches) && !is_listed).then(|| Suspicion {
            what: "the `asm` reaches memory through a register, and has no `\"memory\"` clobber"
                .into(),
            mended: self.cautious(),
        })
    }

    fn with(&self, change: impl Fn(usize, &str) -> String, clobber: Option<&str>) -> String {
        let changed = self
            .constraints
            .iter()
            .enumerate()
            .map(|(number, it)| change(number, it));
        let constraints = Vec::from_iter(changed.chain(clobber.map(Into::into))).join(",");
        // The call's attributes would still say that it touches no memory.
        let tail = match self
            .tail
            .rsplit_once(") #")
            .filter(|_| clobber == Some("~{memory}"))
        {
            Some((call, rest)) => format!("{call}){}", rest.trim_start_matches(char::is_numeric)),
            None => self.tail.to_owned(),
        };
        [self.head, &constraints, &tail].concat()
    }
}

fn early_clobber(constraint: &str) -> String {
    match constraint
        .strip_prefix('=')
        .filter(|rest| !rest.starts_with(['&', '*']) && !rest.contains('@'))
    {
        Some(rest) => format!("=&{rest}"),
        None => constraint.to_owned(),
    }
}

/// Whether an instruction has `$N` or `${N:modifier}`. A literal dollar is doubled.
fn names(instruction: &str, operand: usize) -> bool {
    instruction
        .replace("$$", "")
        .split('$')
        .skip(1)
        .any(|rest| {
            let digits = rest
                .trim_prefix('{')
                .split(|c: char| !c.is_ascii_digit())
                .next();
            digits.and_then(|digits| digits.parse().ok()) == Some(operand)
        })
}

/// The same for each name of one x86 register, whatever its width.
fn family(register: &str) -> String {
    let number = register.trim_matches(char::is_alphabetic);
    match register.trim_start_matches(['r', 'e']).as_bytes() {
        _ if register.contains("mm") => format!("mm{number}"),
        _ if !number.is_empty() => number.to_owned(),
        [letter @ b'a'..=b'd', b'x' | b'l' | b'h'] => char::from(*letter).to_string(),
        other => String::from_utf8_lossy(&other[..other.len().min(2)]).into(),
    }
}

#[test]
fn only_what_the_constraints_leave_out_is_suspect() {
    let suspect = |template: &str, constraints: &str| {
        let line =
            format!("  %1 = call i32 asm \"{template}\", \"{constraints}\"(i32 %0) #5, !srcloc !9");
        let suspicions = InlineAsm::of(&line).unwrap().suspicions();
        Vec::from_iter(
            suspicions
                .iter()
                .map(|it| it.mended.split('"').nth(3).unwrap().to_owned()),
        )
    };
    assert_eq!(suspect("mov $$1, $0\\0Aadd $1, $0", "=r,r"), ["=&r,r"]);
    assert_eq!(suspect("mov $$1, $0\\0Aadd $1, $0", "=&r,r"), [""; 0]);
    assert_eq!(suspect("mov $1, $0; neg $0", "=r,r"), [""; 0]);
    assert_eq!(suspect("shl %cl, $0", "=r,0,{cx}"), [""; 0]);
    assert_eq!(suspect("mov $1, %r8d", "=r,r"), ["=r,r,~{r8d}"]);
    assert_eq!(suspect("incl ($0)", "r"), ["r,~{memory}"]);
}
