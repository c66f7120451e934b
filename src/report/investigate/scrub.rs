//! Takes out of IR what a report must not hold: recorded command lines, the values of macros and
//! variables, and the tags that mark objects built under a plan.
//!
//! All IR is read through here, before it is compared or given to a stock tool. So a reproducer is
//! tested on just the text that the user sends.

use std::{cell::Cell, collections::HashSet, io, path::Path};

use shmbisect_client::{llvm::snapshots::Snapshot, tag};

use crate::diagnose::JobCommand;
use crate::ir::edit::{escape, unescape};
use crate::report::secrets::Secrets;

/// Optional fields of debug information that hold a command line, a macro, a source or a folder.
const PRIVATE_FIELDS: [(&str, &[&str]); 4] = [
    (
        "!DICompileUnit(",
        &["flags", "splitDebugFilename", "sysroot", "sdk"],
    ),
    ("!DIMacro(", &["value"]),
    ("!DIFile(", &["source"]),
    ("!DIModule(", &["configMacros", "includePath", "apinotes"]),
];

/// Globals that hold a command line, or a whole module as bitcode.
const EMBEDDED: [&str; 2] = ["@llvm.cmdline", "@llvm.embedded."];

const TAG_GLOBAL: &str = "@shmbisect.tag";

pub(super) struct Scrubber {
    secrets: Secrets,
    masked: Cell<bool>,
}

impl Scrubber {
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            masked: Cell::new(false),
        }
    }

    pub fn read(&self, path: &Path) -> io::Result<String> {
        Ok(self.scrub(&String::from_utf8_lossy(&fs_err::read(path)?)))
    }

    /// The IR after a step. `None` if the compiler died in it.
    pub fn read_after(&self, step: &Snapshot) -> io::Result<Option<String>> {
        (step.after.as_deref().map(|path| self.read(path))).transpose()
    }

    /// Overwrites the secrets in the string literals of preprocessed source.
    pub fn scrub_source(&self, source: &mut [u8]) {
        for line in source.split_mut(|&byte| byte == b'\n') {
            let quotes = memchr::memchr(b'"', line).zip(memchr::memrchr(b'"', line));
            if let Some((first, last)) = quotes {
                let found = self.secrets.mask(&mut line[first..last]);
                self.masked.update(|masked| masked || found);
            }
        }
    }

    /// Whether a string constant has been overwritten since the last call.
    pub fn take_masked(&self) -> bool {
        self.masked.take()
    }

    /// A job's flags, less any that hands the compiler a secret as free text. Target and language
    /// options are never taken for that: a variable often names the CPU.
    pub fn public_flags(&self, job: &JobCommand) -> Vec<String> {
        let mut flags = job.code_flags();
        flags.retain(|flag| {
            let value = flag.split_once('=').filter(|_| flag.starts_with("-f"));
            value.is_none_or(|(_, value)| !self.secrets.mask(&mut value.as_bytes().to_vec()))
        });
        flags
    }

    pub fn scrub(&self, ir: &str) -> String {
        let command_lines: HashSet<_> = (ir.lines())
            .filter_map(|line| named_nodes(line, "!llvm.commandline"))
            .flatten()
            .collect();
        let tags: HashSet<_> = (ir.lines().filter_map(|line| line.split_once(" = !{!\"")))
            .filter_map(|(node, text)| text.starts_with(tag::PREFIX).then_some(node))
            .collect();
        let mut scrubbed = String::with_capacity(ir.len());
        for line in ir.lines() {
            let name = line.split_once(" = ").map_or("", |(name, _)| name);
            let new = match name {
                "!llvm.commandline" => continue,
                _ if command_lines.contains(name) || tags.contains(name) => continue,
                _ if name.starts_with(TAG_GLOBAL) => continue,
                "!llvm.ident" => {
                    let mut kept = named_nodes(line, name).unwrap_or_default();
                    kept.retain(|node| !tags.contains(node));
                    format!("{name} = !{{{}}}", kept.join(", "))
                }
                "@llvm.used" if line.contains(TAG_GLOBAL) => match without_tag(line) {
                    Some(line) => line,
                    None => continue,
                },
                _ if EMBEDDED.iter().any(|start| name.starts_with(start)) => zeroed(line),
                _ if name.starts_with('!') => self.scrub_metadata(line),
                _ if name.starts_with('@') => self.mask_strings(line, " c\"", &self.masked),
                "source_filename" => self.mask_strings(line, "= \"", &Cell::default()),
                _ if line.starts_with("; ModuleID") => continue,
                _ => line.to_owned(),
            };
            scrubbed += &new;
            scrubbed.push('\n');
        }
        scrubbed
    }

    fn scrub_metadata(&self, line: &str) -> String {
        let mut line = line.to_owned();
        for (node, fields) in PRIVATE_FIELDS {
            if line.contains(node) {
                for field in fields {
                    line = replace_string(&line, &format!(", {field}: \""), "");
                }
            }
        }
        if !line.contains("!DIFile(") {
            return line;
        }
        let line = replace_string(&line, ", directory: \"", ", directory: \".\"");
        self.mask_strings(&line, "filename: \"", &Cell::default())
    }

    /// Overwrites the secrets in each string that follows `opening`, and keeps its length.
    fn mask_strings(&self, line: &str, opening: &str, masked: &Cell<bool>) -> String {
        let (mut new, mut rest) = (String::new(), line);
        while let Some((before, inside, after)) = split_string(rest, opening) {
            let mut bytes = unescape(inside);
            let found = self.secrets.mask(&mut bytes);
            masked.update(|masked| masked || found);
            new += &format!("{before}{opening}{}\"", escape(&bytes));
            rest = after;
        }
        new + rest
    }
}

/// The nodes of the named metadata `name`, if `line` defines it.
fn named_nodes<'a>(line: &'a str, name: &str) -> Option<Vec<&'a str>> {
    let list = line.strip_prefix(name)?.strip_prefix(" = !{")?;
    Some(list.strip_suffix('}')?.split(", ").collect())
}

/// The text before `opening`, which ends in a quote, inside that string, and after it. The printer
/// writes a quote inside a string as `\22`.
fn split_string<'a>(line: &'a str, opening: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let (before, rest) = line.split_once(opening)?;
    let (inside, after) = rest.split_once('"')?;
    Some((before, inside, after))
}

fn replace_string(line: &str, opening: &str, new: &str) -> String {
    match split_string(line, opening) {
        Some((before, _, after)) => format!("{before}{new}{after}"),
        None => line.to_owned(),
    }
}

fn zeroed(global: &str) -> String {
    replace_string(global, " c\"", " zeroinitializer")
}

/// `@llvm.used` without the tags, unless nothing else is in it.
fn without_tag(line: &str) -> Option<String> {
    let (head, rest) = line.split_once(" [")?;
    let (element, rest) = rest.split_once(" x ")?.1.split_once("] [")?;
    let (list, tail) = rest.rsplit_once(']')?;
    let kept = Vec::from_iter(list.split(", ").filter(|used| !used.contains(TAG_GLOBAL)));
    let (count, list) = (kept.len(), kept.join(", "));
    (count > 0).then(|| format!("{head} [{count} x {element}] [{list}]{tail}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrub(ir: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add_arguments(&["-DKEY=a\"b\\c".into(), "-DHEX=00ab".into()]);
        Scrubber::new(secrets).scrub(ir)
    }

    #[test]
    fn a_masked_string_keeps_its_length_and_its_other_bytes() {
        let strings = |text| format!("@s = constant {{ [7 x i8], [3 x i8] }} {text}\n");
        assert_eq!(
            scrub(&strings(
                r#"{ [7 x i8] c"<a\22b\\c\FF", [3 x i8] c"\00ab" }"#
            )),
            strings(r#"{ [7 x i8] c"<xxxxx\FF", [3 x i8] c"\00ab" }"#)
        );
    }

    #[test]
    fn both_kinds_of_tag_go() {
        let global = "@shmbisect.tag = internal constant [1 x i8] c\"t\"\n";
        let used =
            |list| format!("@llvm.used = appending global {list}, section \"llvm.metadata\"\n");
        let with = |list| scrub(&format!("{global}{}", used(list)));
        assert_eq!(with("[1 x ptr] [ptr @shmbisect.tag]"), "");
        assert_eq!(
            with("[2 x ptr] [ptr @f, ptr @shmbisect.tag]"),
            used("[1 x ptr] [ptr @f]")
        );
        assert_eq!(
            scrub("!llvm.ident = !{!1, !2}\n!1 = !{!\"clang\"}\n!2 = !{!\"shmbisect-plan-0\"}\n"),
            "!llvm.ident = !{!1}\n!1 = !{!\"clang\"}\n"
        );
    }
}
