//! The file operations behind the tree's model, and those that keep the output folder safe.

pub mod aside;
pub mod backup;
pub mod content;
pub mod lock;
pub mod markers;
pub mod packages;
pub mod roots;
pub mod scan;
pub mod symbols;
pub mod walk;

/// Whether the file's extension is one of these.
pub fn has_extension(path: &std::path::Path, extensions: &[&str]) -> bool {
    (path.extension()).is_some_and(|extension| extensions.iter().any(|it| extension == *it))
}
