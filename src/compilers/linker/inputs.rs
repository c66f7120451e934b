//! Reads from a linker's command line what it links, and into what.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::launch::lossy;

/// Options whose value may be a file of code that is not linked in.
#[rustfmt::skip]
const NOT_INPUTS: &[&str] = &[
    "o", "output", "dynamic-linker", "plugin", "load-pass-plugin", "lto_library", "object_path_lto",
    "soname", "h", "install_name", "just-symbols", "R", "out-implib", "filter", "F", "auxiliary", "f",
];

/// How objects, archives, shared libraries and bitcode begin.
const MAGIC: [&[u8]; 9] = [
    b"\x7fELF",
    b"!<arch>\n",
    b"!<thin>\n",
    b"BC\xc0\xde",
    b"\xde\xc0\x17\x0b",
    b"\0asm",
    b"\xcf\xfa\xed\xfe",
    b"\x64\x86",
    b"\x64\xaa",
];

/// Larger than any linker script that stands in for a library.
const MOST_SCRIPT_BYTES: u64 = 64 << 10;

/// The values of an option with a short and a long name, in order.
fn values<'a>(args: &'a [String], short: &str, long: &str) -> Vec<&'a str> {
    let value = |(index, arg): (usize, &'a String)| match arg == short || arg == long {
        true => args.get(index + 1).map(String::as_str),
        false => (arg
            .strip_prefix(long)
            .and_then(|rest| rest.strip_prefix('=')))
        .or_else(|| arg.strip_prefix(short)),
    };
    args.iter().enumerate().filter_map(value).collect()
}

/// The folders that `-l` searches.
pub fn library_folders(args: &[String]) -> Vec<PathBuf> {
    let folders = values(args, "-L", "--library-path").into_iter();
    folders.map(PathBuf::from).collect()
}

/// The file that the link writes. `None` if it only prints something.
pub fn output(args: &[String]) -> Option<&str> {
    if args.iter().any(|arg| arg == "--version" || arg == "--help") {
        return None;
    }
    let pair = args
        .windows(2)
        .rfind(|pair| pair[0] == "-o" || pair[0] == "--output");
    let joined = args
        .iter()
        .rev()
        .find_map(|arg| arg.strip_prefix("--output="));
    joined.or(pair.map(|pair| pair[1].as_str()))
}

/// The absolute paths of the objects and libraries that a link reads, less the system's.
pub fn inputs(args: &[OsString], system_folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut reader = Reader {
        folders: library_folders(&lossy(args)),
        system_folders,
        is_static: false,
        seen: HashSet::new(),
        found: Vec::new(),
    };
    let mut saved_states = Vec::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        let Some(option) = text.strip_prefix("--").or(text.strip_prefix('-')) else {
            reader.file(arg.as_ref());
            continue;
        };
        match option {
            "Bstatic" | "static" | "dn" | "non_shared" => reader.is_static = true,
            "Bdynamic" | "dy" | "call_shared" => reader.is_static = false,
            "push-state" => saved_states.push(reader.is_static),
            "pop-state" => reader.is_static = saved_states.pop().unwrap_or(reader.is_static),
            "l" | "library" => {
                reader.library(&args.next().cloned().unwrap_or_default().to_string_lossy())
            }
            _ if NOT_INPUTS.contains(&option) => drop(args.next()),
            _ => {
                if let Some(name) = text.strip_prefix("--library=").or(text.strip_prefix("-l")) {
                    reader.library(name);
                }
            }
        }
    }
    reader.found
}

struct Reader<'a> {
    folders: Vec<PathBuf>,
    system_folders: &'a [PathBuf],
    is_static: bool,
    seen: HashSet<PathBuf>,
    found: Vec<PathBuf>,
}

impl Reader<'_> {
    /// A library that is in none of the folders is in one of the linker's own, and so the system's.
    fn library(&mut self, name: &str) {
        let names = match name.strip_prefix(':') {
            Some(file) => vec![file.to_owned()],
            None if self.is_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        if let Some(path) = self.search(&names) {
            self.file(&path);
        }
    }

    fn search(&self, names: &[String]) -> Option<PathBuf> {
        let candidates = |folder| names.iter().map(move |name| Path::join(folder, name));
        (self
            .folders
            .iter()
            .map(PathBuf::as_path)
            .flat_map(candidates))
        .find(|path| path.is_file())
    }

    fn file(&mut self, path: &Path) {
        let Some(path) = with_real_folder(path).filter(|path| path.is_file()) else {
            return;
        };
        if self.is_system(&path) || !self.seen.insert(path.clone()) {
            return;
        }
        let Ok(mut file) = std::fs::File::open(&path) else {
            return;
        };
        let mut bytes = Vec::new();
        let _ = (&mut file).take(8).read_to_end(&mut bytes);
        if MAGIC.iter().any(|magic| bytes.starts_with(magic)) {
            // A job's result is JSON, which holds only UTF-8.
            self.found.push(path.to_string_lossy().into_owned().into());
        } else if file.take(MOST_SCRIPT_BYTES).read_to_end(&mut bytes).is_ok() {
            self.script(&String::from_utf8_lossy(&bytes), &path);
        }
    }

    /// Follows the `INPUT` and `GROUP` commands of a linker script.
    fn script(&mut self, text: &str, path: &Path) {
        let Some(start) = ["INPUT", "GROUP"]
            .iter()
            .filter_map(|it| text.find(it))
            .min()
        else {
            return;
        };
        let is_separator = |char: char| char.is_whitespace() || "(),\"".contains(char);
        for word in text[start..]
            .split(is_separator)
            .filter(|word| !word.is_empty())
        {
            if let Some(name) = word.strip_prefix("-l") {
                self.library(name);
                continue;
            }
            let near = [path.with_file_name(word), word.into()];
            let found = near.into_iter().find(|path| path.is_file());
            if let Some(path) = found.or_else(|| self.search(&[word.to_owned()])) {
                self.file(&path);
            }
        }
    }

    fn is_system(&self, path: &Path) -> bool {
        let folder = path.parent().unwrap_or(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.system_folders.iter().any(|system| system == folder)
            || name.trim_start_matches("lib").starts_with("clang_rt.")
    }
}

/// An absolute path with no `..` and no link in its folder. A library keeps its own name.
fn with_real_folder(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_found_as_a_linker_finds_them() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("system")).unwrap();
        for name in [
            "a.o",
            "old",
            "libx.so",
            "libx.a",
            "liby.a",
            "z.o",
            "system/libc.so",
        ] {
            std::fs::write(root.join(name), b"\x7fELF").unwrap();
        }
        std::fs::write(root.join("libs.so"), "GROUP ( z.o AS_NEEDED ( -lc ) )").unwrap();
        std::fs::write(root.join("exports"), "{ global: *; };").unwrap();
        let line = "-o @/old @/system/../a.o -lx --push-state -Bstatic -l x --pop-state -l:liby.a -ls \
                    --version-script @/exports -lc -lmissing -L@ -L @/system";
        let word = |word: &str| word.replace('@', root.to_str().unwrap()).into();
        let args: Vec<OsString> = line.split_whitespace().map(word).collect();
        assert_eq!(
            inputs(&args, &[root.join("system")]),
            ["a.o", "libx.so", "libx.a", "liby.a", "z.o"].map(|name| root.join(name))
        );
    }
}
