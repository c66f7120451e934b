//! A name, or a glob over names.

use std::hash::{Hash, Hasher};

use wildmatch::WildMatch;

pub(super) const WILDCARDS: [char; 2] = ['*', '?'];

/// A name, or a glob in which `*` stands for any text (`/` too) and `?` for one character.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    glob: Option<Box<WildMatch>>,
}

impl Pattern {
    /// Matches this name alone, whatever characters it holds.
    pub fn exact(name: &str) -> Self {
        Self {
            text: name.to_owned(),
            glob: None,
        }
    }

    /// Matches by wildcards. Without any, it equals [`Pattern::exact`].
    pub fn glob(glob: &str) -> Self {
        Self {
            text: glob.to_owned(),
            glob: glob
                .contains(WILDCARDS)
                .then(|| Box::new(WildMatch::new(glob))),
        }
    }

    /// Whether `name` matches, as a whole.
    pub fn matches(&self, name: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.matches(name),
            None => self.text == name,
        }
    }

    /// The name or the glob, as given.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether only [`Pattern::text`] matches.
    pub fn is_exact(&self) -> bool {
        self.glob.is_none()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text && self.is_exact() == other.is_exact()
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}
