//! Compilers that Debian does not have. `./dev downloaded` fetches them, and runs these.

use serde_json::json;

use crate::support::{Case, Project};

/// Searches a case that another compiler has too, with no headers to be found.
#[track_caller]
fn searches(compiler: &str, name: &str) -> Project {
    let mut project = Project::with_case(name, 4);
    project.set("SHMBISECT_LLVM_PREFIX", "");
    project
        .makefile(compiler, &Case::load(name).flags.join(" "))
        .sh("make -j8");
    let ordinary = project.contents();
    project
        .sh("shmbisect run --build 'make -j8' --test ./app")
        .says("was searched with stock flags")
        .says("The full build passes with");
    assert_eq!(project.report()["compilers"][0]["control"], "ranges");
    assert_eq!(project.contents(), ordinary);
    project
}

#[track_caller]
fn blames_the_program(compiler: &str) {
    let diagnosis = searches(compiler, "ub-signed-abs-overflow").diagnosis();
    assert_eq!(
        [&diagnosis["cause"], &diagnosis["line"]],
        [&json!("signed-overflow"), &json!(6)]
    );
}

const ZIG: &str = "shmbisect launch python-zig cc";

#[test]
#[ignore = "needs ./dev downloaded"]
fn zig_has_a_miscompile() {
    let project = searches(ZIG, "loop-vectorize-wrapping-index");
    assert_eq!(
        project.culprit(),
        ["case.c", "add_pattern", "loop-vectorize"]
    );
    assert_eq!(project.diagnosis()["fault"], "compiler");
}

#[test]
#[ignore = "needs ./dev downloaded"]
fn zig_is_cleared_of_a_programs_fault() {
    blames_the_program(ZIG);
}

#[test]
#[ignore = "needs ./dev downloaded"]
fn clang_23_is_cleared_of_a_programs_fault() {
    blames_the_program("clang-23");
}

#[test]
#[ignore = "needs ./dev downloaded"]
fn clang_23_has_a_miscompile() {
    let project = searches("clang-23", "x86-multiply-high-shift");
    assert_eq!(project.culprit(), ["case.c", "apply_gain", "sroa"]);
    assert_eq!(project.diagnosis()["fault"], "compiler");
}
