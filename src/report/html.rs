//! The report as one page that loads nothing and runs no script. Askama escapes every value.

use std::path::Path;

use askama::Template;

use super::{
    Report, Run,
    picture::Picture,
    prose::{Block, Phrase, Span, excerpt},
    story::Story,
};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: String,
    story: Story<'a>,
    run: &'a Run,
    picture: Picture<'a>,
}

impl Page<'_> {
    fn excerpt(&self, items: &[Phrase]) -> Vec<(Option<usize>, Phrase)> {
        excerpt(items)
    }

    /// The CSS class of a line of a diff.
    fn class(&self, line: &str) -> &'static str {
        match line.chars().next() {
            Some('+') => "added",
            Some('-') => "removed",
            Some('@') => "hunk",
            _ => "same",
        }
    }
}

impl Report {
    /// The text of `report.html`.
    pub fn html(&self) -> String {
        let story = self.story(Path::new(""));
        let title = story.chapters.first().map(|chapter| &chapter.title);
        let page = Page {
            title: title.map_or_default(Phrase::plain),
            story,
            run: &self.run,
            picture: Picture::new(&self.run.trials),
        };
        page.render().expect("writing to a string")
    }
}
