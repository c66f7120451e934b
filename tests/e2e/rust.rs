//! rustc's MIR passes, and the diagnosis of Rust.

use crate::support::Project;

const RUN: &str = "shmbisect run --build 'cargo build --release' --test target/release/app";

/// A workspace whose program only calls `main` of a case, which is in a library.
fn case_in_library(case: &str) -> Project {
    let project = Project::with_case(case, 0);
    let package = |name: &str| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n");
    let source = project.read("case.rs");
    project
        .write(
            "Cargo.toml",
            &(package("app") + "[workspace]\n[dependencies]\nmy-parts.path = \"parts\"\n"),
        )
        .write("src/main.rs", "fn main() { my_parts::main() }\n")
        .write("parts/Cargo.toml", &package("my-parts"))
        .write(
            "parts/src/lib.rs",
            &source.replace("fn main", "pub fn main"),
        );
    project
}

/// The hashes of the program, the library and its metadata.
fn built(project: &Project) -> String {
    let files = "target/release/app $(find target -name '*.rlib' -o -name '*.rmeta' | sort)";
    project.sh(&format!("sha256sum {files}")).stdout
}

/// Has `cargo miri` run a shell script. Miri itself comes only with nightly Rust.
fn with_miri(project: &Project, script: &str) -> String {
    let cargo = project.sh("command -v cargo").stdout;
    let text = format!(
        "#!/bin/sh\ncase \" $* \" in *' miri '*) {script};; esac\nexec {} \"$@\"\n",
        cargo.trim_end()
    );
    project.write("bin/cargo", &text).sh("chmod +x bin/cargo");
    format!("PATH=\"$PWD/bin:$PATH\" {RUN}")
}

/// A report in Miri's form, for the write on line 13.
fn miri_finds(frames: [&str; 2]) -> String {
    let [inner, outer] = frames;
    format!(
        "[ $2 = --version ] && exit; printf '%s\\n' \
         'error: Undefined Behavior: attempting a write access, but that tag only grants SharedReadOnly permission' \
         ' --> parts/src/lib.rs:13:18' ' = note: stack backtrace:' \
         ' 0: {inner}' ' at parts/src/lib.rs:13:18: 13:35' ' 1: {outer}' ' at parts/src/lib.rs:19:5: 19:19'; exit 1"
    )
}

#[test]
fn a_mir_pass_in_a_dependency_is_found_and_not_blamed_for_undefined_behaviour() {
    let project = case_in_library("rust-ub-homemade-cell");
    project.sh("cargo build --release");
    let ordinary = built(&project);
    project
        .sh(&with_miri(&project, "exit 1"))
        .says("cargo +nightly miri run --release --bin app");
    assert_eq!(project.culprit(), ["my_parts", "my_parts::main", "GVN"]);
    assert_eq!(project.report()["culprits"][0]["action"]["stage"], "mir");
    assert_eq!(project.diagnosis()["fault"], "undetermined");
    let [before, after] = ["before", "after"]
        .map(|side| project.read(&format!("shmbisect.out/culprit-1/{side}.txt")));
    assert!(
        before.starts_with("fn main()") && before != after,
        "{before}"
    );

    assert_eq!(built(&project), ordinary);
    let rebuilt = project.sh("cargo build --release");
    assert!(!rebuilt.stderr.contains("Compiling"), "{}", rebuilt.stderr);
}

#[test]
#[ignore = "slow"]
fn miri_decides_the_fault_only_where_it_bears_on_the_step() {
    for (script, fault) in [
        (miri_finds(["Counter::bump", "my_parts::main"]), "program"),
        (miri_finds(["other", "another"]), "undetermined"),
        ("[ $2 = --version ]; exit".into(), "undetermined"),
        // This one misses it.
        ("exit 0".into(), "compiler"),
    ] {
        let project = case_in_library("rust-ub-homemade-cell");
        project.sh(&with_miri(&project, &script));
        let diagnosis = project.diagnosis();
        assert_eq!(diagnosis["fault"], fault, "{script}");
        if fault == "program" {
            assert_eq!(diagnosis["cause"], "borrow-violation");
            assert_eq!(diagnosis["file"], "parts/src/lib.rs");
            assert_eq!(diagnosis["line"], 13);
        }
    }
}

#[test]
fn planned_mir_is_taken_out_of_the_crates_that_it_was_compiled_into() {
    let project = case_in_library("rust-ub-homemade-cell");
    // The library has no code of its own.
    project.write(
        "parts/src/lib.rs",
        "#[inline]\npub fn main() { println!(\"{}\", 1 + 1) }\n",
    );
    project.sh("cargo build --release");
    let ordinary = built(&project);
    let exec = |rule: &str| {
        project.run(&format!(
            "cargo clean; shmbisect exec --skip '{rule}' -- cargo build --release"
        ))
    };
    exec("stage=mir module=my_parts pass=GVN").exits(0);
    assert_ne!(built(&project), ordinary);
    project.sh("shmbisect reset && ! test -e target/release/app && cargo build --release");
    assert_eq!(built(&project), ordinary);

    exec("stage=mir pass=GVN function=my_parts::main")
        .exits(2)
        .says("rustc can skip a MIR pass in a whole crate");
    exec("stage=mir pass=GNV").exits(2).says("no MIR pass GNV");
}

/// The real bug is mended in the Rust that this project requires.
mod downloaded {
    use super::*;

    fn with_rust_1_95(mut project: Project) -> Project {
        let prefix =
            std::env::var("SHMBISECT_TEST_RUST_1_95").expect("`./dev downloaded` sets this");
        project.set("RUSTC", &format!("{prefix}/bin/rustc"));
        project
    }

    #[test]
    #[ignore = "needs ./dev downloaded"]
    fn a_real_bug_in_a_mir_pass_of_a_dependency() {
        for no_plugin in ["", "1"] {
            let mut project = with_rust_1_95(case_in_library("rust-mir-compare-reused"));
            project.set("SHMBISECT_NO_PLUGIN", no_plugin);
            project.sh("cargo build --release");
            let ordinary = built(&project);
            project.sh(RUN);
            let expected = ["my_parts", "my_parts::score", "SimplifyComparisonIntegral"];
            assert_eq!(project.culprit(), expected);
            assert_eq!(project.diagnosis()["fault"], "compiler");
            assert_eq!(built(&project), ordinary);
        }
    }

    #[test]
    #[ignore = "needs ./dev downloaded"]
    fn the_report_has_what_rusts_tracker_asks_for() {
        let project = with_rust_1_95(Project::with_case("rust-mir-compare-reused", 0));
        project.sh("shmbisect run --test ./case --build 'shmbisect launch \"$RUSTC\" -O case.rs'");
        let issue = project.read("shmbisect.out/report.md");
        for part in [
            "fn count_if_empty",
            "rustc -O case.rs",
            "commit-hash: ",
            "+        nop;",
            "`-Zmir-enable-passes=-SimplifyComparisonIntegral` for `case`: the failure goes",
        ] {
            assert!(issue.contains(part), "no {part:?} in {issue}");
        }
    }
}
