//! What an expert does inside a file that GCC compiles: a search over passes with `-fdisable-…`, and
//! then one over the functions that the bad pass runs on.

use anyhow::{Context, Result};
use shmbisect_client::gcc::passes;

use super::{Build, Unit, clang::Clang};
use crate::search::{measurement::Work, planted::Planted, stock::first_bad};

/// `-fdisable` takes these whole, and a build cannot do without a part of each.
const NEEDED: [&str; 2] = ["tree-einline", "tree-vect"];

pub struct Gcc<'a> {
    planted: &'a Planted,
    /// The build's commands, which are read alike for any compiler.
    commands: Clang<'a>,
}

impl<'a> Gcc<'a> {
    /// The tree must be clean.
    pub fn new(planted: &'a Planted) -> Result<Self> {
        let commands = Clang::new(planted)?;
        Ok(Self { planted, commands })
    }

    /// The optional passes that are on, in order. The expert knows as well as shmbisect which those are.
    fn passes(&self, unit: &Unit) -> Result<Vec<String>> {
        let listed = (self.planted).run(&format!("{} -fdump-passes 2>&1", unit.command))?;
        let on = listed.lines().filter_map(|line| line.strip_suffix(":  ON"));
        let is_optional = |name: &&str| passes::find(name).is_some() && !NEEDED.contains(name);
        Ok(on
            .map(str::trim)
            .filter(is_optional)
            .map(Into::into)
            .collect())
    }
}

impl Build for Gcc<'_> {
    fn good(&mut self) -> Result<Vec<Unit>> {
        let build = self.planted.workload.build();
        (self.planted).run(&format!(r#"GCC_FLAGS="$GCC_FLAGS -O0" {build}"#))?;
        Ok(std::mem::take(&mut self.commands.units))
    }

    fn link(&self) -> Result<()> {
        self.commands.link()
    }

    fn search_unit(&self, unit: &Unit) -> Result<Work> {
        let passes = self.passes(unit)?;
        let mut compiles = 2;
        let command = |length: usize, more: &str| {
            let off = passes[length..].iter().map(|it| format!(" -fdisable-{it}"));
            format!(
                "{}{} {more} 2>/dev/null",
                unit.command,
                String::from_iter(off)
            )
        };
        let mut fails = |command: String| {
            compiles += 1;
            self.planted.run(&command)?;
            self.link()?;
            self.planted.fails()
        };
        let length = first_bad(passes.len(), |length| fails(command(length, "")))?;
        let pass = &passes[length - 1];

        // The later passes stay off, which makes each compile quicker.
        let dump = self
            .planted
            .run(&command(length, &format!("-fdump-{pass}=stdout")))?;
        let function = |line: &'_ str| {
            let (title, numbers) = line.split_once(", funcdef_no=")?;
            let number = numbers.split_once("cgraph_uid=")?.1.split(',').next()?;
            let symbol = title.rsplit_once(" (")?.1.to_owned();
            Some((number.parse::<u32>().ok()?, symbol))
        };
        let mut functions = Vec::from_iter(dump.lines().filter_map(function));
        functions.sort();
        // A list of names would be too long for a command, so they go by a range of numbers.
        let count = first_bad(functions.len(), |count| {
            let (first, last) = (functions[count].0, functions[functions.len() - 1].0);
            fails(command(length, &format!("-fdisable-{pass}={first}:{last}")))
        })?;
        let (_, function) = functions
            .get(count.wrapping_sub(1))
            .context("the pass ran on no function")?;
        Ok(Work::new(
            compiles,
            self.planted.bug.judge(pass, function, &unit.module),
        ))
    }
}
