//! Tells dependants where this crate is, so that `shmbisect` can build it into its C libraries.

fn main() -> Result<(), std::env::VarError> {
    let root = std::env::var("CARGO_MANIFEST_DIR")?;
    println!("cargo::metadata=root={root}");
    // The whole path, so that this runs again if the checkout is moved or copied.
    println!("cargo::rerun-if-changed={root}/build.rs");
    Ok(())
}
