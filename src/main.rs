//! The `shmbisect` command, which is also the launcher under the names that the hooks give it.

use std::process::ExitCode;

fn main() -> ExitCode {
    shmbisect::keep_if_asked().unwrap_or_else(shmbisect::cli::main)
}
