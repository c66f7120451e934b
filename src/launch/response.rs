//! Response files: `@FILE` stands for the arguments in the file.

/// Deeper than any real build, and stops a file that names itself.
const MAX_DEPTH: u32 = 8;

/// Expands the response files in `args`. One that cannot be read stays, as it does in LLVM.
pub fn expand(args: Vec<String>, split: fn(&str) -> Vec<String>) -> Vec<String> {
    (0..MAX_DEPTH).fold(args, |args, _| {
        let read = |arg: &str| std::fs::read(arg.strip_prefix('@')?).ok();
        let words = |arg: String| {
            read(&arg).map_or_else(
                || vec![arg],
                |bytes| split(&String::from_utf8_lossy(&bytes)),
            )
        };
        args.into_iter().flat_map(words).collect()
    })
}

/// Splits as LLVM's tools do. Unlike in a shell, a backslash escapes inside any quotes, and `#`
/// starts no comment.
pub fn gnu(text: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quote = None;
    let mut chars = text.trim_start_matches('\u{feff}').chars();
    while let Some(next) = chars.next() {
        let word = words.last_mut().expect("the list starts with one word");
        match next {
            '\\' => word.extend(chars.next()),
            '"' | '\'' if quote.is_none() => quote = Some(next),
            _ if quote == Some(next) => quote = None,
            _ if quote.is_none() && next.is_ascii_whitespace() => words.push(String::new()),
            _ => word.push(next),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Splits as rustc does.
pub fn lines(text: &str) -> Vec<String> {
    text.lines().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_escapes_and_line_ends() {
        let words = super::gnu("\u{feff}-o \"a b.o\"\r\n\r\n -DX=#'y\\'z' c\\ d.c");
        assert_eq!(words, ["-o", "a b.o", "-DX=#y'z", "c d.c"]);
    }
}
