//! Tells `shmbisect`'s build script where the sources of its C libraries are.

use std::env;

fn main() -> Result<(), env::VarError> {
    println!("cargo::metadata=root={}", env::var("CARGO_MANIFEST_DIR")?);
    let layout = env::var("DEP_SHMBISECT_LAYOUT_ROOT")?;
    println!("cargo::metadata=layout={layout}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
