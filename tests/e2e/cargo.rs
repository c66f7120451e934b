//! Cargo, on stable rustc.

use crate::support::{Project, planted_plugin};

/// A workspace with a library, a program, a build script and a procedural macro. The planted pass
/// damages the library's `victim`.
fn workspace(profile: &str) -> Project {
    let mut project = Project::new();
    project.plant(22, "_ZN5parts6victim*", "result");
    // Only the planted pass needs an unstable flag. Allowing those changes the default mangling.
    project.set("RUSTC_BOOTSTRAP", "1").set(
        "RUSTFLAGS",
        &format!(
            "-Zunstable-options -Csymbol-mangling-version=legacy -Zllvm-plugins={}",
            planted_plugin(22).display()
        ),
    );
    let package = |name: &str| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n");
    let dependencies = "[dependencies]\nparts.path = \"parts\"\nsame.path = \"same\"\n";
    project
        .write("Cargo.toml", &format!("{}[workspace]\n{dependencies}[profile.release]\n{profile}\n", package("app")))
        .write("build.rs", "fn main() { println!(\"cargo::rustc-env=INPUT=20\\ncargo::rerun-if-changed=build.rs\"); }\n")
        .write(
            "src/main.rs",
            "fn check() { assert_eq!(parts::victim(same::same!(env!(\"INPUT\")).parse().unwrap()), 42); }\n\
             fn main() { check() }\n#[test]\nfn works() { check() }\n",
        )
        .write("parts/Cargo.toml", &package("parts"))
        .write("parts/src/lib.rs", "#[inline(never)]\npub fn victim(x: u32) -> u32 { (x + 1) * 2 }\n")
        .write("same/Cargo.toml", &format!("{}[lib]\nproc-macro = true\n", package("same")))
        .write("same/src/lib.rs", "use proc_macro::TokenStream as T;\n#[proc_macro]\npub fn same(input: T) -> T { input }\n");
    project
}

#[track_caller]
fn assert_found(project: &Project) {
    let [_, function, pass] = project.culprit();
    assert!(function.starts_with("_ZN5parts6victim"), "{function}");
    assert_eq!(pass, "planted");
}

fn finds_the_bug_and_restores_the_program(profile: &str) {
    let project = workspace(profile);
    project.sh("cargo build --release && cp target/release/app ordinary");
    let run = "shmbisect run --quick --clean 'cargo clean' --build 'cargo build --release' --test target/release/app";
    project.sh(run).says("parts::victim");
    assert_found(&project);
    let rebuilt = project.sh("cmp ordinary target/release/app && cargo build --release");
    assert!(!rebuilt.stderr.contains("Compiling"), "{}", rebuilt.stderr);
}

#[test]
fn parallel_codegen_units() {
    finds_the_bug_and_restores_the_program("");
}

#[test]
fn thin_lto() {
    finds_the_bug_and_restores_the_program("lto = \"thin\"");
}

#[test]
fn fat_lto() {
    finds_the_bug_and_restores_the_program("lto = \"fat\"");
}

#[test]
fn cargo_test_as_the_test_with_an_incremental_cache_and_the_users_wrapper() {
    let project = workspace("incremental = true");
    project
        .write("wrapper", "#!/bin/sh\necho >> \"$0.log\"\nexec \"$@\"\n")
        .sh("chmod +x wrapper");
    project.write(
        ".cargo/config.toml",
        "build.rustc-wrapper = \"./wrapper\"\n",
    );
    project.sh("shmbisect run --quick --build 'cargo build --release -p parts' --test 'cargo test --release'");
    assert_found(&project);
    assert!(project.read("wrapper.log").lines().count() > 10);
    project
        .run("cargo test --release")
        .exits(101)
        .says("left: 43");
}
