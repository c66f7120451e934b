//! Response files: `@FILE` stands for the arguments in the file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Deeper than any real build, and stops a file that names itself.
const MAX_DEPTH: u32 = 8;

/// Splits a response file into arguments.
type Split = fn(&[u8]) -> Vec<OsString>;

/// Expands the response files in `args`. One that cannot be read stays, as it does in LLVM.
pub fn expand(args: &[OsString], split: Split) -> Vec<OsString> {
    let mut expanded = Vec::with_capacity(args.len());
    expand_into(&mut expanded, args, split, MAX_DEPTH);
    expanded
}

fn expand_into(expanded: &mut Vec<OsString>, args: &[OsString], split: Split, depth: u32) {
    for arg in args {
        let path = arg.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes);
        // Reading a pipe would take its contents from the compiler, or wait for ever.
        let path = path.filter(|path| depth > 0 && Path::new(path).is_file());
        match path.and_then(|path| std::fs::read(path).ok()) {
            Some(bytes) => expand_into(expanded, &split(&bytes), split, depth - 1),
            None => expanded.push(arg.clone()),
        }
    }
}

/// Splits as LLVM's tools do. Unlike in a shell, a backslash escapes inside any quotes, and `#`
/// starts no comment.
pub fn gnu(text: &[u8]) -> Vec<OsString> {
    let mut words = vec![Vec::new()];
    let mut quote = None;
    let text = text.trim_prefix("\u{feff}".as_bytes());
    let mut bytes = text.iter().copied();
    while let Some(next) = bytes.next() {
        let word = words.last_mut().expect("the list starts with one word");
        match next {
            b'\\' => word.extend(bytes.next()),
            b'"' | b'\'' if quote.is_none() => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            _ if quote.is_none() && next.is_ascii_whitespace() => words.push(Vec::new()),
            _ => word.push(next),
        }
    }
    words.retain(|word| !word.is_empty());
    words.into_iter().map(OsString::from_vec).collect()
}

/// Splits as rustc does, which takes only UTF-8.
pub fn lines(text: &[u8]) -> Vec<OsString> {
    let text = String::from_utf8_lossy(text);
    text.lines().map(OsString::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_escapes_and_line_ends() {
        let text = "\u{feff}-o \"a b.o\"\r\n\r\n -DX=#'y\\'z' c\\ d.c";
        assert_eq!(
            super::gnu(text.as_bytes()),
            ["-o", "a b.o", "-DX=#y'z", "c d.c"]
        );
    }
}
