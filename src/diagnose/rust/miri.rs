//! Runs the user's test under Miri, and reads what that reports.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::diagnose::Lab;
use crate::model::{Cause, Location};

/// Miri is thousands of times slower than native code, so a long test is given up.
const PATIENCE: Duration = Duration::from_mins(10);

/// Where Miri may be: the project's own toolchain, and then rustup's nightly.
const CARGOS: [&str; 2] = ["cargo", "cargo +nightly"];

/// Words of Miri's messages, and the rule that each is about. The first that matches counts.
const CAUSES: [(&str, Cause); 7] = [
    ("borrow stack", Cause::BorrowViolation),
    ("tag only grants", Cause::BorrowViolation),
    ("is forbidden", Cause::BorrowViolation),
    ("protected", Cause::BorrowViolation),
    ("uninitialized", Cause::UninitialisedRead),
    ("has been freed", Cause::UseAfterLifetime),
    ("end of the allocation", Cause::OutOfBounds),
];

/// The arguments of `cargo miri` that do what the user's test does.
#[derive(Debug, PartialEq)]
pub struct Miri(String);

/// How a run under Miri went.
pub enum MiriRun {
    /// It is not installed.
    Missing,
    /// The test passed.
    Clean,
    /// It did not pass, for another reason than undefined behaviour.
    Stopped,
    Undefined(MiriError),
}

/// The first undefined behaviour in a run.
#[derive(Debug, PartialEq)]
pub struct MiriError {
    pub message: String,
    /// The innermost line outside the standard library.
    pub place: Location,
    /// The functions on the stack, from that one outwards.
    pub frames: Vec<String>,
}

impl Miri {
    /// `None` unless the test is one command: Cargo's, or a program that one of Cargo's builds.
    pub fn for_test((build, test): (Option<String>, Option<String>)) -> Option<Self> {
        let test = words(&test?)?;
        let args = match after_cargo(&test) {
            Some(args @ [first, ..]) if ["test", "run", "nextest"].contains(&&**first) => {
                args.to_vec()
            }
            Some(_) => return None,
            None => {
                let build = words(&build?)?;
                let (verb, options) = after_cargo(&build)?.split_first()?;
                let program = Path::new(test.first()?);
                let folder = program.parent()?;
                // The script that runs a program is not the program.
                if verb != "build" || !folder.iter().any(|it| it == "target") {
                    return None;
                }
                let kind = match folder.ends_with("examples") {
                    true => "--example",
                    false => "--bin",
                };
                let chooses_many = [
                    "--workspace",
                    "--all",
                    "--all-targets",
                    "--bins",
                    "--examples",
                ];
                let options = options.iter().filter(|it| !chooses_many.contains(&&***it));
                let mut args =
                    Vec::from_iter(["run".to_owned()].into_iter().chain(options.cloned()));
                if !args.iter().any(|arg| arg.starts_with(kind)) {
                    args.extend([kind, program.file_name()?.to_str()?].map(String::from));
                }
                args.extend((test.len() > 1).then(|| "--".to_owned()));
                [&args, &test[1..]].concat()
            }
        };
        shlex::try_join(args.iter().map(String::as_str))
            .ok()
            .map(Self)
    }

    /// The command for the user to run.
    pub fn shown(&self) -> String {
        format!("cargo +nightly miri {}", self.0)
    }

    /// Runs it, with a target folder of its own. Nothing is installed.
    pub fn run(&self, lab: &mut impl Lab) -> Result<MiriRun> {
        let target = lab.scratch()?.join("miri");
        let target = shlex::try_quote(&target.to_string_lossy())?.into_owned();
        // Miri fetches the standard library's sources unless it may ask, and is told no. The test
        // may read files and the clock, and a leak is no undefined behaviour.
        let settings = format!(
            "unset CI TF_BUILD; export RUSTUP_AUTO_INSTALL=0 CARGO_TERM_COLOR=never CARGO_TARGET_DIR={target} \
             MIRIFLAGS=\"${{MIRIFLAGS--Zmiri-disable-isolation -Zmiri-ignore-leaks}}\""
        );
        for cargo in CARGOS {
            let mut run = |line: String| {
                lab.run_unattached(
                    "Checking with Miri",
                    &format!("{settings}; {line}"),
                    ("miri.log", PATIENCE),
                )
            };
            if !run(format!("{cargo} miri --version"))?.0 {
                continue;
            }
            let (passed, output) = run(format!("echo n | {cargo} miri {}", self.0))?;
            return Ok(match MiriError::read(&output) {
                Some(finding) => MiriRun::Undefined(finding),
                None if passed && ran_all(&output) => MiriRun::Clean,
                None => MiriRun::Stopped,
            });
        }
        Ok(MiriRun::Missing)
    }
}

/// The words of a line in which the shell does nothing but split.
fn words(line: &str) -> Option<Vec<String>> {
    shlex::split(line).filter(|_| !line.contains(|char| "\n;&|<>$`*?(~".contains(char)))
}

fn after_cargo(words: &[String]) -> Option<&[String]> {
    let (program, args) = words.split_first()?;
    let has_toolchain = args.first()?.starts_with('+');
    Path::new(program)
        .ends_with("cargo")
        .then(|| &args[usize::from(has_toolchain)..])
}

/// Projects mark the tests that Miri cannot run as ignored, and the failing one may be among them.
fn ran_all(output: &str) -> bool {
    let results = Vec::from_iter(
        output
            .lines()
            .filter(|line| line.starts_with("test result: ")),
    );
    results.iter().all(|line| line.contains("; 0 ignored;"))
        && (results.is_empty() || results.iter().any(|line| !line.contains(" 0 passed;")))
}

impl MiriError {
    fn read(output: &str) -> Option<Self> {
        let (_, report) = output.split_once("error: Undefined Behavior: ")?;
        let lines = Vec::from_iter(report.lines().map(str::trim));
        let first = lines
            .iter()
            .find_map(|line| place(line.strip_prefix("--> ")?))?;
        // Each frame is `1: main`, and then `at src/main.rs:15:27: 15:43`.
        let frames = lines.array_windows().filter_map(|[name, at]| {
            let (number, name) = name.split_once(": ")?;
            number.parse::<u32>().ok()?;
            Some((name.to_owned(), place(at.strip_prefix("at ")?)?))
        });
        let own = frames.filter(|(_, place)| !place.file.contains("/rustlib/src/"));
        let (frames, places): (_, Vec<_>) = own.unzip();
        Some(Self {
            message: lines[0].into(),
            place: places.into_iter().next().unwrap_or(first),
            frames,
        })
    }

    /// Whether it happens in `function`, or in one that this calls. Miri, MIR and symbols each spell
    /// a path in their own way, so the last names are compared.
    pub fn is_near(&self, function: &str) -> bool {
        let mut innermost = self.frames.iter().take(2);
        innermost.any(|frame| last_name(frame) == last_name(function))
    }

    pub fn cause(&self) -> Cause {
        let found = CAUSES
            .iter()
            .find(|(words, _)| self.message.contains(words));
        found.map_or(Cause::OtherUndefined, |&(_, cause)| cause)
    }
}

/// Reads `src/main.rs:15:27`, which the end of a span may follow.
fn place(text: &str) -> Option<Location> {
    let (file, rest) = text.split_once(".rs:")?;
    Some(Location {
        file: format!("{file}.rs"),
        line: rest.split(':').next()?.parse().ok()?,
    })
}

/// `pop` of `a::Stack::<i32>::pop::<u8>::{closure#0}`.
fn last_name(path: &str) -> String {
    let mut depth = 0;
    let outside = path.replace("->", "");
    let outside = outside.chars().filter(|&char| {
        depth += i32::from("<{".contains(char));
        let is_outside = depth == 0;
        depth -= i32::from(">}".contains(char));
        is_outside
    });
    let outside = String::from_iter(outside);
    outside
        .rsplit("::")
        .find(|it| !it.is_empty())
        .unwrap_or(path)
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_test_becomes_miris_command() {
        let build = "cargo build --release --workspace --features fast";
        for (test, expected) in [
            (
                "cargo +1.95 test --release 'a b'",
                Some("test --release 'a b'"),
            ),
            (
                "target/release/app",
                Some("run --release --features fast --bin app"),
            ),
            (
                "./target/release/examples/e -x",
                Some("run --release --features fast --example e -- -x"),
            ),
            ("target/release/app | diff - expected", None),
            ("./test.sh", None),
            ("cargo xtask check", None),
        ] {
            let miri = Miri::for_test((Some(build.into()), Some(test.into())));
            assert_eq!(miri.as_ref().map(|it| &*it.0), expected, "{test}");
        }
    }

    #[test]
    fn a_finding_is_placed_in_the_users_code() {
        let output = "test pops ... error: Undefined Behavior: memory access failed: alloc7 has been freed\n\
            --> /r/lib/rustlib/src/rust/library/core/src/ptr/mod.rs:9:5\n\
            = note: stack backtrace:\n\
            0: std::ptr::read::<i32>\n at /r/lib/rustlib/src/rust/library/core/src/ptr/mod.rs:9:5: 9:8\n\
            1: Stack::<i32>::pop\n at src/lib.rs:53:9: 53:20\n\
            2: drain::{closure#0}\n at src/lib.rs:60:1: 60:4\n\
            3: main\n at src/main.rs:2:1: 2:4\n";
        let finding = MiriError::read(output).unwrap();
        assert_eq!(finding.place.to_string(), "src/lib.rs:53");
        assert_eq!(finding.cause(), Cause::UseAfterLifetime);
        assert!(finding.is_near("a::{impl#0}::pop") && finding.is_near("a::drain::<fn() -> u8>"));
        assert!(!finding.is_near("a::main"));
    }

    #[test]
    fn a_run_that_skips_tests_clears_nothing() {
        let result = |passed, ignored| {
            format!("test result: ok. {passed} passed; 0 failed; {ignored} ignored; 0 measured\n")
        };
        assert!(ran_all("") && ran_all(&(result(0, 0) + &result(10, 0))));
        assert!(!ran_all(&result(0, 0)) && !ran_all(&result(3, 10)));
    }
}
