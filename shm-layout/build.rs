//! Tells dependants where this crate is, so that `shmbisect` can build it into its C libraries.

fn main() -> Result<(), std::env::VarError> {
    let root = std::env::var("CARGO_MANIFEST_DIR")?;
    println!("cargo::metadata=root={root}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
