//! Just enough reading of LLVM's printed IR to compare two modules, and to edit one. It relies on
//! the printer's layout, one thing to a line, and is never given IR that a person typed.

mod debug;
pub mod diff;
pub mod dump;
pub mod edit;
mod tbaa;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use shmbisect_client::stable_symbol;

/// What a module may call and still be run by us: nothing here touches a file or a process.
const HARMLESS: [&str; 22] = [
    "abort",
    "exit",
    "__assert_fail",
    "printf",
    "puts",
    "putchar",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "memcpy",
    "memmove",
    "memset",
    "memcmp",
    "bcmp",
    "memchr",
    "strlen",
    "strcmp",
    "strncmp",
    "strcpy",
    "strchr",
    "snprintf",
];

/// The IR without the directives that pin the order of uses. Few bugs need them.
pub fn without_use_lists(ir: &str) -> String {
    let kept = ir.split_inclusive('\n').filter(|line| !is_use_list(line));
    kept.collect::<String>().replace("\n\n}", "\n}")
}

fn is_use_list(line: &str) -> bool {
    line.trim_start_matches([' ', ';'])
        .starts_with("uselistorder")
}

/// Whether `value` is one of the stack variables of the function whose text is `body`.
pub fn is_stack_variable(body: &str, value: &str) -> bool {
    body.contains(&format!("  {value} = alloca "))
}

pub struct IrModule<'a> {
    /// The text of each function and global, by name.
    items: BTreeMap<&'a str, &'a str>,
    attributes: HashMap<&'a str, &'a str>,
    metadata: HashMap<&'a str, &'a str>,
    text: &'a str,
}

impl<'a> IrModule<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut module = Self {
            items: BTreeMap::new(),
            attributes: HashMap::new(),
            metadata: HashMap::new(),
            text,
        };
        let (mut start, mut end, mut open) = (0, 0, None);
        for line in text.split_inclusive('\n') {
            end += line.len();
            if line.starts_with("define ") {
                open = global_name(line);
            } else if line.starts_with('}') {
                module
                    .items
                    .extend(open.take().map(|name| (name, &text[start..end])));
            } else if line.starts_with("declare ") || line.starts_with('@') {
                module
                    .items
                    .extend(global_name(line).map(|name| (name, &text[start..end])));
            } else if let Some(group) = line.strip_prefix("attributes #") {
                module.attributes.extend(group.split_once(" = "));
            } else if let Some(node) = line.strip_prefix('!') {
                module.metadata.extend(node.split_once(" = "));
            }
            if open.is_none() && !line.starts_with("; Function Attrs") {
                start = end;
            }
        }
        module
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    /// The text of a function or global. Empty if there is none of that name.
    pub fn item(&self, name: &str) -> &'a str {
        self.items.get(name).copied().unwrap_or_default()
    }

    /// The other functions with a body here that a function names.
    pub fn functions_used_by(&self, function: &str) -> BTreeSet<&'a str> {
        let names = self
            .item(function)
            .split('@')
            .skip(1)
            .map(|rest| name_at(rest).trim_matches('"'));
        names
            .filter(|name| *name != function && self.defines(name))
            .collect()
    }

    /// The functions that have a body here.
    pub fn functions(&self) -> impl Iterator<Item = &'a str> {
        self.items.keys().copied().filter(|name| self.defines(name))
    }

    /// Those of `roots` that have a body here, and then all that they lead to, nearest first.
    pub fn reachable_from(&self, roots: &[impl AsRef<str>]) -> Vec<&'a str> {
        let roots = BTreeSet::from_iter(roots.iter().map(AsRef::as_ref));
        let is_root = |name: &&str| roots.contains(stable_symbol(name));
        let mut found = Vec::from_iter(self.functions().filter(is_root));
        let (mut seen, mut next) = (BTreeSet::from_iter(found.clone()), 0);
        while let Some(&function) = found.get(next) {
            let used = self.functions_used_by(function).into_iter();
            found.extend(used.filter(|name| seen.insert(name)));
            next += 1;
        }
        found
    }

    /// The attributes of the function that a line declares, defines or calls.
    pub fn attributes_of(&self, line: &str) -> &'a str {
        let group = line.rsplit_once(" #").map(|(_, rest)| name_at(rest));
        group
            .and_then(|group| self.attributes.get(group).copied())
            .unwrap_or_default()
    }

    fn defines(&self, function: &str) -> bool {
        self.item(function).ends_with("}\n") && !self.item(function).starts_with('@')
    }

    /// The functions and globals that differ in `other`, or are in only one of the two.
    pub fn changes_to(&self, other: &Self) -> Vec<&'a str> {
        let added = other
            .items
            .keys()
            .filter(|name| !self.items.contains_key(*name));
        let names = self.items.keys().chain(added).copied();
        let same_groups = self.attributes == other.attributes;
        names
            .filter(|name| !(same_groups && self.item(name) == other.item(name)))
            .filter(|name| !self.agrees_on(name, other))
            .collect()
    }

    /// Whether an item is the same in both, apart from the names and numbers that printing chose.
    pub fn agrees_on(&self, name: &str, other: &Self) -> bool {
        self.canonical(name) == other.canonical(name)
    }

    fn canonical(&self, name: &str) -> Vec<String> {
        let mut locals = HashMap::new();
        let lines = significant(self.item(name)).filter(|line| !line.starts_with(';'));
        let canonical = lines.map(|line| {
            rewrite(&tidy(line), |sigil, name| match sigil {
                '#' => self
                    .attributes
                    .get(name)
                    .copied()
                    .unwrap_or_default()
                    .to_owned(),
                '!' => "!".to_owned(),
                _ => {
                    let next = locals.len();
                    format!("%{}", locals.entry(name.to_owned()).or_insert(next))
                }
            })
        });
        canonical.collect()
    }

    /// The line of an instruction's own function that it comes from, given debug information.
    pub fn source_line(&self, instruction: &str) -> Option<u32> {
        let first = self.node(instruction, "!dbg !");
        let outer = |node: &&str| self.node(node, "inlinedAt: !");
        let outermost = std::iter::successors(first, outer).last()?;
        number_after(outermost, "DILocation(line: ")?
            .parse()
            .ok()
            .filter(|&line| line > 0)
    }

    /// Whether this is a whole program for this machine that can do nothing but compute and print.
    pub fn is_safe_to_run(&self) -> bool {
        let harmless = |name: &str| name.starts_with("llvm.") || HARMLESS.contains(&name);
        let external = |text: &str| text.lines().any(|line| line.starts_with("declare "));
        self.defines("main")
            && self
                .text
                .contains(&format!("target triple = \"{}-", std::env::consts::ARCH))
            && !self.text.contains(" asm ")
            && self
                .items
                .iter()
                .all(|(name, text)| !external(text) || harmless(name))
    }
}

/// The lines that say what the code does: no blanks, use-list orders or debug records.
pub fn significant(item: &str) -> impl Iterator<Item = &str> {
    item.lines().filter(|line| {
        let code = line.trim_start();
        !(code.is_empty()
            || is_use_list(code)
            || code.starts_with("#dbg_")
            || code.contains("@llvm.dbg."))
    })
}

/// A line without its debug location or a label's list of predecessors.
pub fn tidy(line: &str) -> String {
    let line = line
        .split_once("; preds = ")
        .map_or(line, |(label, _)| label)
        .trim_end();
    match number_after(line, " !dbg !") {
        Some(node) => (line.replacen(&format!(", !dbg !{node}"), "", 1)).replacen(
            &format!(" !dbg !{node}"),
            "",
            1,
        ),
        None => line.to_owned(),
    }
}

/// Replaces each `%local`, label, `!7` and `#7` by what `new` makes of its sigil and name.
pub fn rewrite(line: &str, mut new: impl FnMut(char, &str) -> String) -> String {
    if let Some(label) = line
        .strip_suffix(':')
        .filter(|label| name_at(label) == *label)
    {
        return new('%', label) + ":";
    }
    let (mut rewritten, mut rest) = (String::new(), line);
    while let Some(at) = rest.find(['%', '!', '#', '"']) {
        rewritten += &rest[..at];
        let sigil = char::from(rest.as_bytes()[at]);
        let name = name_at(&rest[at + usize::from(sigil != '"')..]);
        let token = &rest[at..at + usize::from(sigil != '"') + name.len()];
        match sigil == '%' || (sigil != '"' && is_number(name)) {
            true => rewritten += &new(sigil, name),
            false => rewritten += token,
        }
        rest = &rest[at + token.len()..];
    }
    rewritten + rest
}

pub fn is_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

/// The name or the quoted string that `text` begins with.
pub fn name_at(text: &str) -> &str {
    let end = match text.strip_prefix('"') {
        Some(inside) => inside.find('"').map(|close| close + 2),
        None => text.find(|c: char| !c.is_ascii_alphanumeric() && !"-$._".contains(c)),
    };
    &text[..end.unwrap_or(text.len())]
}

fn global_name(line: &str) -> Option<&str> {
    Some(name_at(line.split_once('@')?.1).trim_matches('"'))
}

fn number_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    Some(name_at(text.split_once(marker)?.1)).filter(|name| is_number(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_do_not_count_as_changes() {
        let module = |body: &str, group: &str| {
            format!(
                "@s = constant [2 x i8] c\"%1\"\ndefine i8 @f(i8 %0) #3 {{\n{body}\n}}\nattributes #3 = {group}\n"
            )
        };
        let base = module(
            "  br label %2\n2:  ; preds = %1\n  %3 = add i8 %0, 1, !dbg !7\n  ret i8 %3",
            "{ cold }",
        );
        let named = "  br label %\"a b\"\n\"a b\":\n  %sum = add i8 %0, 1\n  ret i8 %sum";
        let changes = |other: String| {
            IrModule::new(&base)
                .changes_to(&IrModule::new(&other))
                .join(" ")
        };
        assert_eq!(changes(module(named, "{ cold }")), "");
        assert_eq!(changes(module(named, "{ hot }")), "f");
        assert_eq!(
            changes(module(
                &named.replace("ret i8 %sum", "ret i8 %0"),
                "{ cold }"
            )),
            "f"
        );
        assert_eq!(changes(base.replace("c\"%1\"", "c\"%2\"")), "s");
    }

    #[test]
    fn only_a_harmless_program_is_run() {
        let safe = |rest: &str| {
            let triple = format!("target triple = \"{}-linux\"", std::env::consts::ARCH);
            IrModule::new(&format!("{triple}\ndefine i32 @main() {{\n}}\n{rest}\n"))
                .is_safe_to_run()
        };
        assert!(safe("declare i32 @puts(ptr)\ndeclare void @llvm.trap()"));
        assert!(!safe(
            "; Function Attrs: nounwind\ndeclare i32 @unlink(ptr)"
        ));
        assert!(!safe("module asm \"syscall\""));
    }
}
