//! Tells `shmbisect`'s build script where the sources of its C libraries are.

use std::env;

fn main() -> Result<(), env::VarError> {
    let root = env::var("CARGO_MANIFEST_DIR")?;
    println!("cargo::metadata=root={root}");
    let layout = env::var("DEP_SHMBISECT_LAYOUT_ROOT")?;
    println!("cargo::metadata=layout={layout}");
    // The whole path, so that this runs again if the checkout is moved or copied.
    println!("cargo::rerun-if-changed={root}/build.rs");
    Ok(())
}
