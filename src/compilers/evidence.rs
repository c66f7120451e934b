//! What a report needs to know of a compiler's options.

use std::path::Path;

use crate::model::Cause;

/// Reads and spells one compiler's options. A flag from here is only a guess until a build with it
/// passes, so the answers need not be complete.
pub trait FlagSyntax {
    /// The flags among `args` that steer optimisation and code generation, each as one word.
    fn code_flags(&self, args: &[String]) -> Vec<String>;

    /// The optimisation level that those flags choose: `0` to `3`, `s` or `z`. By default
    /// it is spelt as C compilers spell it.
    fn level(&self, code_flags: &[String]) -> char {
        match last_value(code_flags, &["-O"]) {
            None => '0',
            Some("" | "g") => '1',
            Some(value) => level_named(value),
        }
    }

    /// The flags that choose a level.
    fn at_level(&self, level: char) -> Vec<String> {
        vec![format!("-O{level}")]
    }

    /// The flags that pass one option to the optimiser.
    fn optimiser_option(&self, option: &str) -> Vec<String>;

    /// The compiler's own flag for turning a pass off.
    fn without_pass(&self, _pass: &str) -> Option<&'static str> {
        None
    }

    /// The compiler's own flag for turning off one of a pass's runs, where each has a name.
    fn without_run(&self, _pass: &str) -> Option<String> {
        None
    }

    /// A flag that takes vector instructions away from a target of this architecture.
    fn fewer_features(&self, _architecture: &str, _code_flags: &[String]) -> Option<&'static str> {
        None
    }

    /// Whether a build can give flags to one job, beyond its level.
    fn takes_flags_by_job(&self) -> bool {
        true
    }

    /// The flags that may each stop `cause` from breaking the program, narrowest first.
    fn against(&self, _cause: Cause) -> &'static [&'static str] {
        &[]
    }

    /// How its sources are checked, if they can be.
    fn checks(&self) -> Option<&'static CheckFlags> {
        None
    }

    /// The flags that give a job line tables, unless its `args` do.
    fn line_tables(&self, _args: &[String]) -> &'static [&'static str] {
        &[]
    }

    /// The flags that verify the IR, given the optimiser's major version. To do so `after_each` pass,
    /// and not only after the last, takes minutes on a large module.
    fn verifiers(&self, _major: u32, _after_each: bool) -> Vec<String> {
        self.optimiser_option("-verify-scev")
    }

    /// How an attribute is written in the source.
    fn attribute(&self, _attribute: Attribute) -> Option<&'static str> {
        None
    }

    /// The flags that make it read `copy` in place of `file`. It has them if it has attributes and LLVM IR.
    fn reading(&self, _file: &Path, _copy: &Path) -> Vec<String> {
        Vec::new()
    }

    /// How to look for undefined behaviour in this compiler's language.
    fn sanitizers(&self) -> &'static [Advice] {
        &[]
    }

    /// What else to try when a program fails with every action skipped.
    fn beyond_actions(&self) -> &'static [Advice] {
        &[]
    }
}

/// The flags with which a compiler of C and C++ checks a source. It also takes IR, or preprocessed
/// text, for one.
pub struct CheckFlags {
    /// UndefinedBehaviorSanitizer, calling its handlers and going on.
    pub undefined: &'static [&'static str],
    /// AddressSanitizer, in code that can take its runtime from a preloaded library.
    pub address: &'static [&'static str],
    /// Adds MemorySanitizer's calls to IR, in the form that needs no fixed shadow memory.
    pub memory: &'static [&'static str],
    /// Each warning that points to undefined behaviour.
    pub warnings: &'static [(&'static str, Cause)],
    /// Turns off fast-math and contraction.
    pub strict_floating_point: &'static [&'static str],
    /// Makes machine code, whatever else the command says, and no warning.
    pub native: &'static [&'static str],
    /// Prints plain warnings, and writes no file.
    pub only_warns: &'static [&'static str],
    /// The option that names a target, if the compiler has more than one.
    pub target: Option<&'static str>,
    /// Keeps out of a runtime's assembly what would clash with that of a source.
    pub runtime: &'static [&'static str],
    /// The names that AddressSanitizer's shared runtime may have. `ARCH` is the machine's.
    pub address_runtimes: &'static [&'static str],
    /// The Debian package that has it. `MAJOR` is the compiler's version.
    pub address_package: &'static str,
    /// Keeps a crash from leaving files behind.
    pub no_crash_files: &'static [&'static str],
}

/// An attribute of a function that can work around a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// It is never inlined.
    NoInline,
    /// It is not optimised.
    OptNone,
}

/// One paragraph for the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Advice {
    /// Sentences, with code between backticks.
    Text(&'static str),
    /// A shell command.
    Command(&'static str),
}

/// The words of `args` that start with one of `starts`. An option in `separate` is first joined to
/// its value, with the spelling that is paired with it.
pub(super) fn select(args: &[String], separate: &[(&str, &str)], starts: &[&str]) -> Vec<String> {
    let mut flags = Vec::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let flag = match separate.iter().find(|(name, _)| name == arg) {
            Some((_, joined)) => format!("{joined}{}", args.next().map_or("", String::as_str)),
            None => arg.clone(),
        };
        if starts.iter().any(|start| flag.starts_with(start)) {
            flags.push(flag);
        }
    }
    flags
}

/// What follows one of `prefixes` in the last flag that has one.
pub(super) fn last_value<'a>(flags: &'a [String], prefixes: &[&str]) -> Option<&'a str> {
    let value = |flag: &'a String| prefixes.iter().find_map(|start| flag.strip_prefix(start));
    flags.iter().rev().find_map(value)
}

/// The level that an option's value names. Any that is not listed, such as `fast`, is the highest.
pub(super) fn level_named(value: &str) -> char {
    match value.as_bytes() {
        [level @ (b'0' | b'1' | b'2' | b's' | b'z')] => char::from(*level),
        _ => '3',
    }
}
