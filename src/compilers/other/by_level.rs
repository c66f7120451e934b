//! Compiles a file as the build says, or at `-O0`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitStatus;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::command::CompilerCommand;
use crate::cache::{Inputs, inputs};
use crate::compilers::clang::StepFiles;
use crate::launch::{Invocation, JobContext, Variables, run_with};
use crate::model::{CannotObey, JobChange};
use crate::toolchain::{output, with_comment};

pub struct ByLevel<'a> {
    pub context: JobContext,
    pub command: &'a CompilerCommand,
    pub files: StepFiles,
}

impl Invocation for ByLevel<'_> {
    fn compile(&mut self, _: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let takes_only_flags = (&change.ir, &change.compiler) == (&None, &None);
        ensure!(
            takes_only_flags,
            CannotObey("this compiler can only be given flags".into())
        );
        let path = Path::new(&self.files.output);
        self.context.obey_level("", false, |decision| {
            let mut command = self.command.compiler.command();
            let mut added = change.flags.clone();
            added.extend((!decision.optimises).then(|| "-O0".into()));
            match added.iter().rfind(|flag| is_level(flag)) {
                // Not every compiler lets a later level overrule an earlier one.
                Some(level) => {
                    command.args(without_levels(&self.command.line));
                    command.args(added.iter().filter(|flag| !is_level(flag))).arg(level)
                }
                None => command.args(&self.command.given).args(&added),
            };
            let status = run_with(&mut command, &Variables::new())?;
            if let Some(tag) = decision.tag.filter(|_| status.success()) {
                let object = fs_err::read(path)?;
                // It must not stay without its tag. It may also be a hard link into a wrapper's cache.
                fs_err::remove_file(path)?;
                let tagged = with_comment(object, &tag.to_string()).with_context(|| {
                    format!("{} is not an ELF object, so it cannot be tagged, and no trial could be proven", path.display())
                })?;
                fs_err::write(path, tagged)?;
            }
            Ok(status)
        })
    }

    fn inputs(&self, started: SystemTime) -> Inputs {
        let listed = self
            .files
            .depfile
            .as_ref()
            .and_then(|path| std::fs::read_to_string(path).ok());
        let listed = listed
            .map(|text| inputs::prerequisites(&text))
            .or_else(|| self.included());
        let is_complete = listed.is_some();
        let paths = listed
            .into_iter()
            .flatten()
            .chain([self.files.source.clone()]);
        Inputs::read(paths, Vec::new(), started).incomplete_unless(is_complete)
    }
}

impl ByLevel<'_> {
    /// The files that the preprocessor's line markers name, such as `# 1 "a.h"`.
    fn included(&self) -> Option<Vec<String>> {
        let (args, source) = (&self.command.args, &self.files.source);
        let mut command = self.command.compiler.command();
        let text = output(
            command
                .args(args.options(|it| it == source))
                .args(["-E", source]),
        )
        .ok()?;
        let named = text.lines().filter_map(|line| {
            let (number, rest) = line
                .strip_prefix('#')?
                .trim_prefix("line")
                .split_once('"')?;
            number.trim().parse::<u32>().ok()?;
            Some(rest.rsplit_once('"')?.0)
        });
        // With `-g`, some name the folder too.
        let files = BTreeSet::from_iter(
            named.filter(|name| !name.starts_with('<') && !name.ends_with('/')),
        );
        (!files.is_empty()).then(|| files.into_iter().map(Into::into).collect())
    }
}

/// A level after `-Xassembler` or its like is for another tool, and stays.
fn without_levels(line: &[OsString]) -> impl Iterator<Item = &OsString> {
    let is_passed_on =
        |place: usize| place > 0 && line[place - 1].as_encoded_bytes().starts_with(b"-X");
    let words = line.iter().enumerate();
    words
        .filter(move |&(place, word)| is_passed_on(place) || !is_level(&word.to_string_lossy()))
        .map(|(_, word)| word)
}

/// `-O`, `-O2`, `-Os`, `-Ofast` and the like.
fn is_level(word: &str) -> bool {
    word.strip_prefix("-O").is_some_and(|level| {
        ["", "s", "z", "g", "fast"].contains(&level) || level.parse::<u8>().is_ok()
    })
}
