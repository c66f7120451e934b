//! Says which of the names that a user typed match nothing in the build's records.

mod near;
mod replay;
mod rules;

pub use near::no_match;
pub use replay::{NO_LINE_TABLES, describe_replay, lacks_line_tables};
pub use rules::check;
