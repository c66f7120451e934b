//! The report as GitHub's Markdown. For a compiler bug, it is an issue to file.

use super::{
    Report,
    evidence::Change,
    prose::{Block, Fact, Phrase, excerpt},
};

/// With the input's limit, this keeps one culprit within the 65,536 characters of an issue.
const DIFF_BYTES: usize = 30_000;

impl Report {
    /// The text of `report.md`.
    pub fn markdown(&self) -> String {
        let story = self.story_to_send();
        let mut parts = Vec::new();
        for chapter in &story.chapters {
            parts.push(format!("## {}", inline(&chapter.title)));
            parts.extend(chapter.opening.iter().chain(&chapter.facts).map(fact));
            if let Some(input) = chapter.input {
                parts.push(details("The reproducer's input", &fenced("llvm", input)));
            }
            let room = DIFF_BYTES / 2 / story.chapters.len();
            let faulty = Vec::from_iter(chapter.faulty.clone());
            for (summary, steps) in [
                ("What that step changed", &faulty),
                ("What the other steps changed", &chapter.changes),
            ] {
                if !steps.is_empty() {
                    parts.push(details(summary, &changes(steps, room)));
                }
            }
        }
        parts.extend((!story.closing.is_empty()).then(|| "## About this search".to_owned()));
        parts.extend(story.closing.iter().map(fact));
        parts.push(format!(
            "Bisected with shmbisect {}.\n",
            env!("CARGO_PKG_VERSION")
        ));
        parts.join("\n\n")
    }
}

/// The last steps are the nearest to the bug, so they are the last to be left out for lack of `room`.
fn changes(changes: &[(Phrase, &Change)], mut room: usize) -> String {
    let steps = changes.iter().rev().map(|(title, change)| {
        let diff = match change.diff.as_deref() {
            None => "The compiler died here.".to_owned(),
            Some([]) => "It left the IR as it was.".to_owned(),
            Some(lines) => fenced("diff", &lines.join("\n")),
        };
        let fits = room.checked_sub(diff.len()).map(|left| room = left);
        let diff = fits.map_or("The diff is too long for an issue.".to_owned(), |()| diff);
        format!("{}\n\n{diff}", inline(title))
    });
    let mut steps: Vec<_> = steps.collect();
    steps.reverse();
    steps.join("\n\n")
}

fn fact(fact: &Fact) -> String {
    let mut text = format!("**{}.**", fact.label);
    for (position, block) in fact.blocks.iter().enumerate() {
        let runs_on = position == 0 && matches!(block, Block::Text(_));
        text += if runs_on { " " } else { "\n\n" };
        text += &match block {
            Block::Text(line) => inline(line),
            Block::Command(command) => fenced("sh", command),
            Block::Listing(lines) => fenced("", &lines.join("\n")),
            Block::List(items) => {
                let items = excerpt(items)
                    .into_iter()
                    .map(|(number, item)| match number {
                        Some(number) => format!("{number}. {}", inline(&item)),
                        // A paragraph between them makes two lists, each with its own first number.
                        None => format!("\n{}\n", inline(&item)),
                    });
                items.collect::<Vec<_>>().join("\n")
            }
        };
    }
    text
}

fn details(summary: &str, body: &str) -> String {
    format!("<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>")
}

fn inline(line: &Phrase) -> String {
    line.render(escape, |code| {
        let ticks = ticks(code, 1);
        let pad = if code.contains('`') { " " } else { "" };
        format!("{ticks}{pad}{code}{pad}{ticks}")
    })
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            // GitHub links `#2` to an issue and `@x` to a person, even after a backslash.
            '#' | '@' => escaped.extend([c, '\u{2060}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '$' => {
                escaped.extend(['\\', c]);
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

fn fenced(language: &str, text: &str) -> String {
    let fence = ticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

/// A run of backticks that `text` cannot close.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
