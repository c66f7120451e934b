//! The `shmbisect` command.

fn main() {}
