//! Cargo, on stable rustc.

use serde_json::Value;

use crate::support::{Project, planted_plugin};

/// The major version of the LLVM in the Rust release that Cargo.toml requires.
const RUSTC_LLVM: u32 = 23;

/// A workspace with a library, a program, a build script and a procedural macro. The planted pass
/// damages the library's `victim`.
fn workspace(profile: &str) -> Project {
    let mut project = Project::new();
    project.plant(RUSTC_LLVM, "_ZN5parts6victim*", "result");
    // Only the planted pass needs an unstable flag. Allowing those changes the default mangling.
    project.set("RUSTC_BOOTSTRAP", "1").set(
        "RUSTFLAGS",
        &format!(
            "-Zunstable-options -Csymbol-mangling-version=legacy -Zllvm-plugins={}",
            planted_plugin(RUSTC_LLVM).display()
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
    assert_eq!(project.report()["unsearched"], serde_json::json!([]));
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
fn a_built_workspace_needs_no_clean() {
    for commands in [
        "--build 'cargo build --release' --test target/release/app",
        "--build true --test 'cargo test --release'",
    ] {
        let project = workspace("");
        project.sh("cargo build --release && cargo test --release --no-run && cp target/release/app ordinary");
        project.sh(&format!("shmbisect run --quick {commands}"));
        assert_found(&project);
        let log = project.read("shmbisect.out/logs/debug.log");
        assert!(
            log.contains("parts/src/lib.rs has the tree's own object"),
            "{log}"
        );
        project.sh("cargo build --release && cmp ordinary target/release/app");
    }
}

#[test]
fn parallel_codegen_units() {
    finds_the_bug_and_restores_the_program("");
}

/// The library's front end warns, and it has several codegen units that call each other.
fn resumes_from_bitcode(profile: &str, options: &str, same_bytes: bool) {
    let project = workspace(profile);
    let module = |n| {
        format!(
            "pub mod m{n} {{ #[inline(never)] pub fn f(x: u32) -> u32 {{ format!(\"{{x}}{n}\").len() as u32 }} }}\n"
        )
    };
    let victim = "fn parsed() {}\n#[inline(never)]\n\
            pub fn victim(x: u32) -> u32 { (0..x).map(|i| i % 2).sum::<u32>() + x + m0::f(x) + m1::f(x) + m2::f(x) + m3::f(x) }\n";
    project.write(
        "parts/src/lib.rs",
        &(String::from_iter((0..4).map(module)) + victim),
    );
    project.sh(&format!(
        "shmbisect run --quick --build 'cargo build --release' --test target/release/app {options}"
    ));
    assert_found(&project);

    let log = project.read("shmbisect.out/session/trials.jsonl");
    let trials = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let (confirming, others): (Vec<_>, _) = trials.partition(|trial| trial["task"] == "confirm");
    let debug = project.read("shmbisect.out/logs/debug.log");
    let parses = debug.matches("parts/src/lib.rs ran: ").count();
    assert!(
        parses <= 5 && others.len() > 6,
        "{profile}: {parses} parses"
    );
    let outputs = |trials: &[Value]| {
        Vec::from_iter(
            trials
                .iter()
                .filter_map(|trial| trial["fingerprint"].as_u64()),
        )
    };
    let (real, resumed) = (outputs(&confirming), outputs(&others));
    assert!(
        !same_bytes || real.iter().any(|real| resumed.contains(real)),
        "{profile}"
    );
}

#[test]
fn a_library_resumes_from_bitcode() {
    // With debug information in the program too, rustc's own output varies from run to run.
    let profile = "codegen-units = 4\n[profile.release.package.parts]\ndebug = true";
    resumes_from_bitcode(profile, "--skip stage=compile", true);
}

#[test]
#[ignore = "slow"]
fn a_library_resumes_from_bitcode_in_other_profiles() {
    // Resumed at their first stage, units go through ThinLTO alone.
    resumes_from_bitcode("debug = true\ncodegen-units = 4", "", false);
    resumes_from_bitcode("codegen-units = 1", "", true);
    resumes_from_bitcode("lto = \"off\"\ncodegen-units = 4", "", true);
}

#[test]
#[ignore = "slow"]
fn thin_lto() {
    finds_the_bug_and_restores_the_program("lto = \"thin\"");
}

#[test]
#[ignore = "slow"]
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

#[test]
fn stock_flags_find_the_pass_where_there_is_no_plugin() {
    let mut project = workspace("codegen-units = 4");
    project.set("SHMBISECT_NO_PLUGIN", "1");
    let modules = "pub mod a { #[inline(never)] pub fn f(x: u32) -> u32 { x + 1 } }\n\
        pub mod b { #[inline(never)] pub fn f(x: u32) -> u32 { x * 2 } }\n\
        #[inline(never)]\npub fn victim(x: u32) -> u32 { b::f(a::f(x)) }\n";
    project.write("parts/src/lib.rs", modules);
    project.sh("cargo build --release");
    let built = "sha256sum target/release/app $(find target -name 'libparts*.r*' | sort)";
    let ordinary = project.sh(built).stdout;
    project
        .sh("shmbisect run --quick --build 'cargo build --release' --test target/release/app")
        .says("was searched with stock flags");
    assert_found(&project);
    assert_eq!(project.sh(built).stdout, ordinary);
}
