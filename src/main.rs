//! The `shmbisect` command, which is also the launcher under the names that the hooks give it.

fn main() -> std::process::ExitCode {
    shmbisect::main()
}
