//! A C compiler's command as `shmbisect launch` is given it, where no hook will describe the job.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::attach::user_value;
use crate::compilers::clang::{DriverArgs, OVERRIDE, StepFiles};
use crate::launch::{Job, file_in, lossy, response};
use crate::model::Tool;
use crate::toolchain::unattached;

const SOURCES: [&str; 11] = [
    "c", "C", "cc", "cp", "cpp", "cxx", "c++", "i", "ii", "m", "mm",
];
const OTHER_INPUTS: [&str; 5] = ["o", "a", "obj", "s", "S"];

fn is_file_of(extensions: &[&str], word: &str) -> bool {
    let path = Path::new(word);
    path.extension()
        .is_some_and(|it| extensions.iter().any(|known| it == *known))
        && path.is_file()
}

/// The words that start a compiler, such as `tcc`, `zig cc` or `python -m ziglang cc`.
#[derive(Clone)]
pub struct CompilerWords(Vec<OsString>);

impl CompilerWords {
    /// Those at the start of a command.
    pub fn of(words: &[OsString]) -> Self {
        let text = lossy(words);
        let is_argument = |word: &String| {
            word.starts_with(['-', '@']) && word != "-m"
                || is_file_of(&SOURCES, word)
                || is_file_of(&OTHER_INPUTS, word)
        };
        let count = text
            .iter()
            .skip(1)
            .take_while(|word| !is_argument(word))
            .count();
        Self(words[..=count].to_vec())
    }

    /// Those that the user typed as one argument. A path with a space in it stays whole.
    pub fn named(name: &Path) -> Result<Self> {
        let words = name
            .to_str()
            .filter(|_| which::which(name).is_err())
            .and_then(shlex::split);
        let words = words.map_or_else(
            || vec![name.into()],
            |it| it.into_iter().map(Into::into).collect(),
        );
        ensure!(!words.is_empty(), "a compiler's name is empty");
        Ok(Self(words))
    }

    pub fn words(&self) -> &[OsString] {
        &self.0
    }

    /// The first word's file.
    pub fn program(&self) -> Result<PathBuf> {
        which::which(&self.0[0]).with_context(|| format!("cannot find {}", self.0[0].display()))
    }

    /// What people call it.
    pub fn name(&self) -> String {
        let last_part = |word| {
            Path::new(word)
                .file_name()
                .unwrap_or(word)
                .to_string_lossy()
        };
        Vec::from_iter(self.0.iter().map(|word| last_part(word))).join(" ")
    }

    /// Starts it with no hook, and with no cache in its way.
    pub fn command(&self) -> Command {
        let mut command = unattached(self.0[0].as_ref());
        command.args(&self.0[1..]).env("CCACHE_DISABLE", "1");
        command.envs(user_value(OVERRIDE).map(|edits| (OVERRIDE, edits)));
        command
    }
}

/// A whole command.
pub struct CompilerCommand {
    pub compiler: CompilerWords,
    /// The other words, as they were given.
    pub given: Vec<OsString>,
    /// The same with response files expanded.
    pub line: Vec<OsString>,
    pub args: DriverArgs,
}

impl CompilerCommand {
    /// `None` unless it looks like a compile or a link of C. No other program is run to ask what it is.
    pub fn parse(words: &[OsString]) -> Option<Self> {
        let compiler = CompilerWords::of(words);
        let given = words[compiler.0.len()..].to_vec();
        let line = response::expand(&given, response::gnu);
        let args = DriverArgs::parse(&lossy(&line));
        let mut inputs = args.inputs.iter();
        let is_for_c = inputs.any(|(word, language)| {
            language.is_some()
                || is_file_of(&SOURCES, word)
                || args.names_output() && is_file_of(&OTHER_INPUTS, word)
        });
        is_for_c.then_some(Self {
            compiler,
            given,
            line,
            args,
        })
    }

    /// The command, just as the build gave it.
    pub fn ordinary(&self) -> Command {
        let mut command = self.compiler.command();
        command.args(&self.given);
        command
    }

    fn sources(&self) -> impl Iterator<Item = &String> {
        let is_source = |(word, language): &&(String, Option<String>)| match language {
            Some(language) => !language.starts_with("assembler") && !language.ends_with("header"),
            None => is_file_of(&SOURCES, word),
        };
        self.args
            .inputs
            .iter()
            .filter(is_source)
            .map(|(word, _)| word)
    }

    /// The files of its first source. `None` if it optimises nothing, or is a configure step's test.
    pub fn files(&self, cwd: &Path) -> Option<StepFiles> {
        let source = self.sources().next().filter(|_| !self.args.only_parses())?;
        Some(StepFiles::named_by(&self.args, source)).filter(|files| !files.is_probe(cwd))
    }

    /// Why no plan can reach it, as a clause that says what to do.
    pub fn obstacle(&self, files: &StepFiles) -> Option<&'static str> {
        if !self.args.stops_at_object() || self.sources().count() > 1 {
            return Some(
                "its compiler takes no hook, and so must make one object at a time: compile each source with -c",
            );
        }
        files.uses_stream().then_some(
            "its compiler takes no hook, and it uses a stream: compile from a file to a file",
        )
    }

    /// The job of its first source. `program` stands for the compiler's words.
    pub fn job(&self, tool: Tool, program: PathBuf, files: &StepFiles, cwd: &Path) -> Job {
        let mut args = self.args.options(|operand| operand == files.source);
        args.extend(self.args.compiling(&files.source));
        let outputs = [&files.output].into_iter().chain(&files.depfile);
        Job {
            tool,
            program,
            args,
            cwd: cwd.to_owned(),
            subject: files.source.clone().into(),
            flags: self.args.flags.clone(),
            triggers: Vec::from_iter(file_in(cwd, &files.output)),
            outputs: self
                .obstacle(files)
                .is_none()
                .then(|| outputs.map(|path| cwd.join(path)).collect()),
        }
    }
}

#[test]
fn a_compiler_may_take_several_words() {
    for (line, name) in [
        ("/opt/zig cc -O2 -c a.c", "zig cc"),
        ("python3 -m ziglang cc -m32", "python3 -m ziglang cc"),
        ("tcc @flags", "tcc"),
    ] {
        let words = Vec::from_iter(line.split(' ').map(OsString::from));
        assert_eq!(CompilerWords::of(&words).name(), name);
    }
}
