//! A Make or Ninja build as a list of commands, so that they can run without the build tool.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Build, Unit, search_limit};
use crate::search::{measurement::Work, planted::Planted, quote};

pub struct Clang<'a> {
    planted: &'a Planted,
    pub units: Vec<Unit>,
    link: String,
}

impl<'a> Clang<'a> {
    /// The tree must be clean.
    pub fn new(planted: &'a Planted) -> Result<Self> {
        let build = planted.workload.build();
        let mut words: Vec<_> = build.split(' ').collect();
        let folder = after(&words, "-C").unwrap_or(".");
        let list = match words[0] {
            "ninja" => "-t commands",
            _ => "--dry-run",
        };
        for word in words.iter_mut().filter(|word| word.starts_with("-j")) {
            *word = list;
        }

        let (mut units, mut link) = (Vec::new(), format!("cd {}", quote(folder)?));
        for command in planted.run(&words.join(" "))?.replace("\\\n", " ").lines() {
            let words = shlex::split(command).unwrap_or_default();
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            let has = |endings: [&str; 2]| {
                let ends = |word: &&&str| endings.iter().any(|ending| word.ends_with(ending));
                words.iter().find(ends)
            };
            let output = after(&words, "-o").map(Path::new);
            if words.contains(&"-c") {
                let source =
                    has([".c", ".cc"]).with_context(|| format!("no source in {command}"))?;
                let object =
                    output.map_or_else(|| Path::new(source).with_extension("o"), Into::into);
                units.push(Unit {
                    module: (*source).to_owned(),
                    command: format!("cd {} && {command}", quote(folder)?),
                    outputs: vec![planted.tree.join(folder).join(object)],
                });
            } else if has([".o", ".a"]).is_some() && output.is_none_or(|o| is_tested(planted, o)) {
                link += &format!("\n{command}");
            }
        }
        Ok(Self {
            planted,
            units,
            link,
        })
    }

    /// The command that compiles a unit up to a limit. With no limit it prints the log.
    pub fn limited(unit: &Unit, limit: Option<usize>) -> String {
        let command = &unit.command;
        match limit {
            Some(limit) => format!("{command} -mllvm -opt-bisect-limit={limit} 2>/dev/null"),
            None => format!("{command} -mllvm -opt-bisect-limit=-1 2>&1"),
        }
    }
}

impl Build for Clang<'_> {
    fn good(&mut self) -> Result<Vec<Unit>> {
        let build = self.planted.workload.build();
        (self.planted).run(&format!("CCC_OVERRIDE_OPTIONS='# O0' {build}"))?;
        Ok(std::mem::take(&mut self.units))
    }

    fn link(&self) -> Result<()> {
        self.planted.run(&self.link).map(drop)
    }

    fn search_unit(&self, unit: &Unit) -> Result<Work> {
        search_limit(self.planted, unit, |limit| {
            let log = self.planted.run(&Self::limited(unit, limit))?;
            self.link()?;
            Ok(log)
        })
    }
}

fn after<'a>(words: &[&'a str], option: &str) -> Option<&'a str> {
    let pair = words.windows(2).find(|pair| pair[0] == option)?;
    Some(pair[1])
}

/// Programs that the test does not run need no relinking.
fn is_tested(planted: &Planted, program: &Path) -> bool {
    let mut words = planted.workload.test.split(' ');
    words.any(|word| Path::new(word).file_name() == program.file_name())
}
