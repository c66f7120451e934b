//! The short report for a terminal. `console` leaves out colour where stdout is not one.

use std::path::Path;

use console::{measure_text_width, style};

use super::{
    HTML, JSON, MARKDOWN, Report,
    model::ReportedCulprit,
    prose::{Block, Fact, Phrase, Span, code, excerpt, facts, say},
    story,
};
use crate::{diagnose::Diagnosis, search};

const LABEL_WIDTH: usize = 14;
const TEXT_WIDTH: usize = 100 - LABEL_WIDTH;

/// One line for a culprit that has just been confirmed.
pub fn announce(culprit: &search::Culprit) -> String {
    story::progress_line(&ReportedCulprit::new(0, culprit, None)).plain()
}

/// The lines for a workaround that has just passed.
pub fn announce_workaround(diagnosis: &Diagnosis) -> String {
    table(&facts([("Workaround", story::workaround(diagnosis))]))
}

impl Report {
    /// The report for a terminal, with paths into `out`, the folder that holds its files.
    pub fn terminal(&self, out: &Path) -> String {
        let mut story = self.story(out);
        let page = code(out.join(HTML).to_string_lossy());
        let files = say![
            page,
            ", with ",
            code(MARKDOWN),
            " and ",
            code(JSON),
            " beside it"
        ];
        story.closing.extend(facts([("Reports", vec![files])]));

        let mut text = String::new();
        for chapter in &story.chapters {
            text += &format!("{}\n\n", style(chapter.title.plain()).bold());
            text += &table(&chapter.opening);
            text += &table(&chapter.facts);
            text += "\n";
        }
        text + &table(&story.closing)
    }
}

fn table(facts: &[Fact]) -> String {
    let mut text = String::new();
    for fact in facts {
        let labels = [fact.label].into_iter().chain(std::iter::repeat(""));
        for (label, row) in labels.zip(fact.blocks.iter().flat_map(rows)) {
            let label = format!("{:LABEL_WIDTH$}", format!("  {label}"));
            text += &format!("{}{row}\n", style(label).dim());
        }
    }
    text
}

fn rows(block: &Block) -> Vec<String> {
    match block {
        Block::Text(line) => wrap(line),
        Block::List(items) => (excerpt(items).iter())
            .map(|(number, item)| {
                let number = number.map_or_default(|number| format!("{number}."));
                format!("{number:>3} {}", item.render(str::to_owned, highlight))
            })
            .collect(),
        Block::Command(command) => vec![format!("  {}", highlight(command))],
        Block::Listing(lines) => lines
            .iter()
            .map(|line| format!("  {}", highlight(line)))
            .collect(),
    }
}

fn highlight(code: &str) -> String {
    style(code).cyan().to_string()
}

/// Breaks at spaces, but never inside code, so that names and flags can be copied.
fn wrap(line: &Phrase) -> Vec<String> {
    let mut words = vec![String::new()];
    for span in &line.0 {
        let pieces = match span {
            Span::Text(text) => text.split(' ').map(str::to_owned).collect(),
            Span::Code(code) => vec![highlight(code)],
        };
        let mut pieces = pieces.into_iter();
        words.last_mut().expect("never empty").extend(pieces.next());
        words.extend(pieces);
    }
    let mut rows = Vec::<String>::new();
    for word in words {
        match rows.last_mut() {
            Some(row) if measure_text_width(row) + measure_text_width(&word) < TEXT_WIDTH => {
                *row += &format!(" {word}");
            }
            _ => rows.push(word),
        }
    }
    rows
}
