//! Quotes a failure, so that the user can see that it is the one that they are after.

use crate::names;

const LINES: usize = 8;
const COLUMNS: usize = 160;

/// Prefixes of the words that report a failure, in lower case.
const FAILURE_WORDS: [&str; 13] = [
    "fail",
    "error",
    "fatal",
    "assert",
    "panicked",
    "abort",
    "segmentation",
    "segfault",
    "sigsegv",
    "illegal",
    "exception",
    "timeout",
    "mismatch",
];

/// One line of a command's output, which cannot steer the terminal.
pub fn quoted(line: &str) -> String {
    let line = names::printable(&console::strip_ansi_codes(line).replace('\t', "  "));
    let line = console::truncate_str(line.trim_end(), COLUMNS, "...");
    format!("  | {line}")
}

/// The lines of `output` that report a failure, or else its last ones.
pub fn excerpt(output: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(output.lines().filter(|it| !it.trim().is_empty()));
    if lines.len() > LINES && lines.iter().any(|line| reports_failure(line)) {
        lines.retain(|line| reports_failure(line));
        lines.dedup();
        // The first are nearest to the cause. The last only repeat it, for each tool in turn.
        lines.truncate(LINES);
    }
    let last = &lines[lines.len().saturating_sub(LINES)..];
    last.iter().map(|line| quoted(line)).collect()
}

/// False for "0 failed", for a passing test with such a word in its name, and for a flag or a path.
fn reports_failure(line: &str) -> bool {
    let line = line.to_lowercase().replace("::", "_");
    let words = line.split(|c: char| !c.is_alphanumeric() && !"_-=./".contains(c));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let has_passed = |word: &&str| ["ok", "pass", "passed", "start", "run"].contains(word);
    let is_failure = |word: &str| {
        FAILURE_WORDS.iter().any(|prefix| word.starts_with(prefix))
            && word.trim_end_matches('.').chars().all(char::is_alphabetic)
    };
    let is_zero = |at: Option<usize>| at.and_then(|at| words.get(at)) == Some(&"0");
    let has_count = words
        .windows(2)
        .any(|pair| pair[0].parse::<u32>().is_ok_and(|count| count > 0) && pair[1] == "failed");
    has_count
        || !words.iter().any(has_passed)
            && (0..words.len()).any(|at| {
                is_failure(words[at]) && !is_zero(at.checked_sub(1)) && !is_zero(Some(at + 1))
            })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_output_is_cut_down_to_its_failures() {
        let passes = "PASS: error\n# ERROR: 0\ncc -Werror -c error.c\ntest errors ... ok\n0 failed\n4 | std::Error\n";
        let output = format!(
            "{passes}FAIL: sums\n  2 - loops (SEGFAULT)\n{passes}1 failed, 9 passed\n{passes}"
        );
        assert_eq!(
            excerpt(&output),
            [
                "  | FAIL: sums",
                "  |   2 - loops (SEGFAULT)",
                "  | 1 failed, 9 passed"
            ]
        );
    }

    #[test]
    fn otherwise_it_is_the_last_lines() {
        let output = String::from_iter((0..20).map(|n| format!("got {n}\x07\n")));
        let lines = excerpt(&output);
        assert_eq!((lines.len(), &lines[7][..]), (8, r"  | got 19\u{7}"));
    }
}
