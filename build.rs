//! Builds what compilers load, for `src/toolchain/bundle.rs` to carry inside the executable.
//!
//! Cargo cannot hand one package's C libraries to another, so a second Cargo builds them from the
//! client's sources, wherever the first one found those.

use std::env;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use xxhash_rust::xxh3::xxh3_64;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let client = PathBuf::from(env::var("DEP_SHMBISECT_CLIENT_ROOT")?);
    let layout = PathBuf::from(env::var("DEP_SHMBISECT_CLIENT_LAYOUT")?);
    let target = env::var("TARGET")?;
    let release = env::var("PROFILE")? == "release";
    for folder in [&client, &layout] {
        println!("cargo::rerun-if-changed={}", folder.display());
    }

    let libraries = build_libraries(&out.join("libraries"), &client, &layout, &target, release)?;
    let hook = |source: &str, name: &str| {
        build_hook(&client.join(source), out.join(name), &target, release)
    };

    let mut table = String::new();
    for (name, path) in [
        ("STATIC_LIBRARY", libraries.join("libshmbisect.a")),
        ("SHARED_LIBRARY", libraries.join("libshmbisect.so")),
        ("HEADER", client.join("include/shmbisect.h")),
        ("HOOK", hook("hook/hook.rs", "libshmbisect-hook.so")?),
        (
            "RUSTC_HOOK",
            hook("hook/rustc.rs", "libshmbisect-rustc.so")?,
        ),
    ] {
        writeln!(table, "pub static {name}: Bundled = {};", embed(&path)?)?;
    }
    for (name, folder) in [("PLUGIN", "llvm"), ("GCC_PLUGIN", "gcc")] {
        let mut sources = fs::read_dir(client.join(folder))?
            .map(|entry| embed(&entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        sources.sort();
        let sources = sources.join(",");
        writeln!(table, "pub static {name}: &[Bundled] = &[{sources}];")?;
    }
    Ok(fs::write(out.join("bundle.rs"), table)?)
}

/// The digest is taken here so that finding a file in the cache need not read its bytes.
fn embed(path: &Path) -> Result<String> {
    let name = path.file_name().context("a bundled file has no name")?;
    let digest = xxh3_64(&fs::read(path)?);
    Ok(format!(
        "Bundled {{ name: {name:?}, digest: {digest}, bytes: include_bytes!({path:?}) }}"
    ))
}

fn build_libraries(
    package: &Path,
    client: &Path,
    layout: &Path,
    target: &str,
    release: bool,
) -> Result<PathBuf> {
    let manifest = format!(
        r#"
        [workspace]

        [package]
        name = "shmbisect-libraries"
        edition = "2024"

        [lib]
        name = "shmbisect"
        path = "lib.rs"
        crate-type = ["staticlib", "cdylib"]

        [dependencies]
        shmbisect-client = {{ path = {client:?} }}

        [patch.crates-io]
        shmbisect-layout = {{ path = {layout:?} }}

        [profile.dev]
        debug = false
        strip = "debuginfo"

        [profile.release]
        codegen-units = 1
        lto = true
        strip = "debuginfo"
        "#
    );
    fs::create_dir_all(package)?;
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::write(package.join("lib.rs"), "extern crate shmbisect_client;")?;
    // Written, not copied: an unpacked crate's files may be read-only.
    fs::write(package.join("Cargo.lock"), fs::read("Cargo.lock")?)?;

    run(Command::new(env::var("CARGO")?)
        .args(["rustc", "--lib", "--target", target])
        .args(release.then_some("--release"))
        .arg("--manifest-path")
        .arg(package.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(package)
        .args(["--", "-Clink-arg=-Wl,-soname,libshmbisect.so"])
        // The outer Cargo holds the lock on any shared build folder.
        .env("CARGO_BUILD_BUILD_DIR", package)
        // Under `cargo clippy`, this is clippy.
        .env_remove("RUSTC_WORKSPACE_WRAPPER"))?;
    let profile = if release { "release" } else { "debug" };
    Ok(package.join(target).join(profile))
}

fn build_hook(source: &Path, hook: PathBuf, target: &str, release: bool) -> Result<PathBuf> {
    run(Command::new(env::var("RUSTC")?)
        .args(["--edition=2024", "--crate-type=cdylib", "--target", target])
        .args(["-Cpanic=abort", "-Cstrip=symbols"])
        .args(release.then_some(["-O", "-Clto"]).into_iter().flatten())
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg(source)
        .arg("-o")
        .arg(&hook))?;
    Ok(hook)
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("{command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
