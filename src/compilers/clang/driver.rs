//! Asks clang's driver what a command does: `-###` prints each step, and runs none.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::args::DriverArgs;
use super::attach::{OVERRIDE, unhook};
use crate::attach::user_value;
use crate::files;
use crate::launch::{Ancestor, lossy, response};
use crate::toolchain::cache;

/// A command that the build gave to a driver.
pub struct Driver {
    /// The executable.
    pub program: PathBuf,
    /// The command line as it was given. The first word sets the language and the target.
    given: Vec<OsString>,
    /// The same with response files expanded.
    pub line: Vec<OsString>,
    /// What can be read from it without asking.
    pub args: DriverArgs,
}

impl Driver {
    pub fn new(program: PathBuf, given: Vec<OsString>) -> Result<Self> {
        let line = response::expand(&given, response::gnu);
        let (_, args) = line.split_first().context("the compiler has no name")?;
        Ok(Self {
            args: DriverArgs::parse(&lossy(args)),
            program,
            given,
            line,
        })
    }

    /// The driver that started this process, if one did.
    pub fn parent() -> Result<Option<Self>> {
        let mut process = Ancestor::parent();
        let is_wrapper = |program: &Path| {
            (program.file_name())
                .is_some_and(|name| name.as_bytes().starts_with(b"clang-linker-wrapper"))
        };
        // With offloading, the driver has this tool run the linker.
        if is_wrapper(&process.program()?) {
            process = process.started_by()?;
        }
        let program = process.program()?;
        match is_driver(&program)? {
            true => Self::new(program, process.line()?).map(Some),
            false => Ok(None),
        }
    }

    /// The name that it was started under.
    pub fn name(&self) -> &OsStr {
        &self.given[0]
    }

    /// A hash of what its answers depend on, apart from the arguments and the folder.
    pub fn identity(&self) -> u64 {
        let variables = ["PATH", "COMPILER_PATH", "LIBRARY_PATH"].map(std::env::var_os);
        let program = (self.program.as_os_str(), files::stamp(&self.program));
        files::hash(&(program, self.name(), user_value(OVERRIDE), variables))
    }

    /// The commands that it would run with no hook, and with `flags` after its own options.
    pub fn steps(&self, flags: &[String]) -> Result<Vec<Vec<OsString>>> {
        let args = &self.given[1..];
        let end = args.iter().position(|arg| arg == "--");
        let (options, inputs) = args.split_at(end.unwrap_or(args.len()));
        let mut command = Command::new(&self.program);
        command.arg0(self.name()).arg("-###");
        command.args(options).args(flags).args(inputs);
        let output = (unhook(&mut command).output())
            .with_context(|| format!("cannot run {}", self.program.display()))?;

        let (mut steps, messages) = parse_steps(&output.stderr);
        // Before version 17, `-###` exits with 0 after an error.
        let errors = Vec::from_iter(messages.lines().filter(|line| line.contains(": error: ")));
        ensure!(errors.is_empty(), "{}", errors.join("\n"));
        ensure!(output.status.success(), "{}", messages.trim_end());
        steps.iter_mut().for_each(|step| remove_dry_run_flag(step));
        Ok(steps)
    }
}

/// Takes `-###` out of the driver's command line, where a step is told to record that.
fn remove_dry_run_flag(step: &mut [OsString]) {
    for index in 1..step.len() {
        let (option, value) = (&step[index - 1], step[index].as_bytes());
        if (option == "-dwarf-debug-flags" || option == "-record-command-line")
            && let Some(at) = memchr::memmem::find(value, b" -###")
        {
            step[index] = OsString::from_vec([&value[..at], &value[at + " -###".len()..]].concat());
        }
    }
}

/// Whether a program reads the variable that attaches clang. Its name does not tell, and running an
/// unknown program to ask is not safe.
fn is_driver(program: &Path) -> Result<bool> {
    if program == std::env::current_exe()? {
        return Ok(false);
    }
    let answer = cache::fact("is-clang", program, || {
        let found = memchr::memmem::find(&fs_err::read(program)?, OVERRIDE.as_bytes());
        // These hold the variable's name only in order to hash its value.
        let is_cache = program.ends_with("sccache") || program.ends_with("ccache");
        Ok((found.is_some() && !is_cache).to_string())
    })?;
    Ok(answer == "true")
}

/// Separates the commands that `-###` printed from its other lines. Each word of a command is in
/// double quotes after a space, and may hold a line break.
pub(super) fn parse_steps(mut text: &[u8]) -> (Vec<Vec<OsString>>, String) {
    let (mut steps, mut messages) = (Vec::new(), String::new());
    while !text.is_empty() {
        let mut step = Vec::new();
        while let Some(quoted) = text.strip_prefix(b" \"") {
            let (mut word, mut bytes) = (Vec::new(), quoted.iter());
            while let Some(&byte) = bytes.next().filter(|&&byte| byte != b'"') {
                word.extend(if byte == b'\\' {
                    bytes.next()
                } else {
                    Some(&byte)
                });
            }
            step.push(OsString::from_vec(word));
            text = bytes.as_slice();
        }
        let end = memchr::memchr(b'\n', text).map_or(text.len(), |at| at + 1);
        match step.is_empty() {
            true => messages += &String::from_utf8_lossy(&text[..end]),
            false => steps.push(step),
        }
        text = &text[end..];
    }
    (steps, messages)
}

/// A word without the random parts of the driver's temporary names, such as `x-1a2b3c.o`.
pub fn without_random(word: &[u8]) -> Vec<u8> {
    let (mut kept, mut rest) = (Vec::new(), word);
    while let Some((&byte, after)) = rest.split_first() {
        kept.push(byte);
        let is_random = byte == b'-'
            && (after.get(..6)).is_some_and(|part| part.iter().all(u8::is_ascii_hexdigit))
            && after.get(6).is_none_or(|next| b"./".contains(next));
        rest = if is_random { &after[6..] } else { after };
    }
    kept
}

/// Gives a step from [`Driver::steps`] the temporary files of the same step as it really ran.
pub fn with_temporaries(mut step: Vec<OsString>, real: &[OsString]) -> Vec<OsString> {
    let mut unused = Vec::from_iter(real.iter().filter(|word| !step.contains(word)));
    for word in step.iter_mut().filter(|word| !real.contains(word)) {
        let pattern = without_random(word.as_bytes());
        let matches = |other: &&OsString| without_random(other.as_bytes()) == pattern;
        if let Some(index) = unused.iter().position(matches) {
            word.clone_from(unused.remove(index));
        }
    }
    step
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_keep_escapes_empty_words_and_line_breaks() {
        let text =
            b"clang version 19\n (in-process)\n \"cc\" \"-DA=\\\"\\$x\n\" \"\"\n \"ld\"\nend";
        let (steps, messages) = parse_steps(text);
        assert_eq!(steps, [vec!["cc", "-DA=\"$x\n", ""], vec!["ld"]]);
        assert_eq!(messages, "clang version 19\n (in-process)\nend");
    }

    #[test]
    fn temporaries_of_one_stem_are_paired_in_order() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        assert_eq!(
            with_temporaries(
                words("-z /t/x-000001.o y-abcdef.o /t/x-000002.o"),
                &words("/t/x-aaaaaa.o y-abcdef.o /t/x-bbbbbb.o")
            ),
            words("-z /t/x-aaaaaa.o y-abcdef.o /t/x-bbbbbb.o")
        );
    }
}
