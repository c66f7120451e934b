//! `shmbisect list`: shows what was recorded, holding one module's record at a time.

mod actions;
mod filter;
mod groups;

use std::{
    io::{self, BufWriter, ErrorKind, Write},
    sync::Arc,
};

use anyhow::Result;
use clap::{Args, ValueEnum};
use shmbisect_client::{Record, plan::Pattern};

use filter::{Filter, Matches};

/// What to list, and how.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct ListOptions {
    /// Only modules with this name, file name or id; * and ? are wildcards here and below
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    module: Option<Pattern>,

    /// Only functions with this symbol or source name
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    function: Option<Pattern>,

    /// Only passes with this name or class name
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    pass: Option<Pattern>,

    /// Only actions that changed something, or did not say
    #[arg(long)]
    changed: bool,

    /// Count by these, separated by commas
    #[arg(
        long,
        value_name = "FIELDS",
        value_delimiter = ',',
        ignore_case = true,
        default_value = "module"
    )]
    by: Vec<GroupBy>,

    /// Print each action in the order it ran, instead of counts
    #[arg(long, conflicts_with = "by")]
    actions: bool,

    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum GroupBy {
    Module,
    Function,
    Pass,
}

fn glob(text: &str) -> Result<Pattern, !> {
    Ok(Pattern::glob(text))
}

/// Prints to stdout. A reader that has seen enough and closes the pipe is no error.
pub fn print(
    options: &ListOptions,
    records: impl IntoIterator<Item = Result<Arc<Record>>>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let closed = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match write(options, records, &mut out) {
        Err(error) if error.downcast_ref().is_some_and(closed) => Ok(()),
        result => result,
    }
}

/// A way to present the selected actions.
trait View {
    fn add(&mut self, matches: &Matches, out: &mut dyn Write) -> io::Result<()>;
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

fn write(
    options: &ListOptions,
    records: impl IntoIterator<Item = Result<Arc<Record>>>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut view: Box<dyn View> = match options.actions {
        true => Box::new(actions::Actions::new(options.json)),
        false => Box::new(groups::Groups::new(&options.by, options.json)),
    };
    let mut filter = Filter::new(options);
    for record in records {
        let record = record?;
        if let Some(matches) = filter.select(&record) {
            view.add(&matches, out)?;
        }
    }
    filter.check()?;
    view.finish(out)?;
    Ok(out.flush()?)
}

/// Writes `{"format": 1, "NAME": [...]}` an item at a time, each on its own line.
struct JsonList {
    name: &'static str,
    begun: bool,
}

impl JsonList {
    fn new(name: &'static str) -> Self {
        Self { name, begun: false }
    }

    fn begin(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, r#"{{"format":1,"{}":["#, self.name)
    }

    /// Call before writing each item.
    fn next(&mut self, out: &mut dyn Write) -> io::Result<()> {
        match std::mem::replace(&mut self.begun, true) {
            true => out.write_all(b",\n"),
            false => self.begin(out),
        }
    }

    fn end(&self, out: &mut dyn Write) -> io::Result<()> {
        match self.begun {
            true => writeln!(out)?,
            false => self.begin(out)?,
        }
        writeln!(out, "]}}")
    }
}

#[cfg(test)]
pub(crate) mod tests;
