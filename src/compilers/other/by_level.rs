//! Compiles a file as the build says, or at `-O0`.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitStatus;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::command::CompilerCommand;
use super::comment::with_comment;
use crate::cache::{Inputs, inputs};
use crate::compilers::clang::Files;
use crate::launch::{Invocation, Level, Variables, run_with};
use crate::model::{CannotObey, JobChange};
use crate::toolchain::output;

pub struct ByLevel<'a> {
    pub level: Level,
    pub command: &'a CompilerCommand,
    pub files: Files,
}

impl Invocation for ByLevel<'_> {
    fn compile(&mut self, _: &Variables, change: &JobChange) -> Result<ExitStatus> {
        let takes_only_flags = (&change.ir, &change.compiler) == (&None, &None);
        ensure!(
            takes_only_flags,
            CannotObey("this compiler can only be given flags".into())
        );
        let path = Path::new(&self.files.output);
        self.level.obey(|decision| {
            let mut command = self.command.compiler.command();
            let last = if decision.optimises { &change.flags[..] } else { &[&change.flags[..], &["-O0".into()]].concat() };
            // Not every compiler lets a later level overrule an earlier one.
            match last.iter().rposition(|flag| is_level(flag)) {
                Some(kept) => {
                    let flags = last.iter().enumerate().filter(|&(place, flag)| place == kept || !is_level(flag));
                    command.args(self.command.line.iter().filter(|word| !is_level(&word.to_string_lossy())));
                    command.args(flags.map(|(_, flag)| flag))
                }
                None => command.args(&self.command.given).args(last),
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

/// `-O`, `-O2`, `-Os`, `-Ofast` and the like.
fn is_level(word: &str) -> bool {
    word.strip_prefix("-O").is_some_and(|level| {
        ["", "s", "z", "g", "fast"].contains(&level) || level.parse::<u8>().is_ok()
    })
}
