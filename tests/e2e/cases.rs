//! Real miscompiles: a quick search finds the action that stock `-opt-bisect-limit` does.

use crate::support::{Case, Project};

/// Asserts that the last search blamed `pass` on the case's first bad unit. The tests that diagnose
/// the other cases call this too.
#[track_caller]
pub fn assert_first_bad(project: &Project, name: &str, pass: &str) {
    let case = Case::load(name);
    let action = &project.report()["culprits"][0]["action"];
    assert_eq!(
        [&action["module"], &action["unit"], &action["pass"]],
        ["case.c", &case.first_bad_unit, pass]
    );
    // Older compilers print the class, where the report has the pipeline's name.
    project
        .sh(&format!(
            "shmbisect list --by pass --module case.c --pass {}",
            case.first_bad_pass
        ))
        .says(pass);
}

#[test]
fn a_miscompile_is_found_among_twenty_healthy_files() {
    let name = "instcombine-stale-rotate-range";
    let project = Project::with_case(name, 20);
    project.sh("make -j8");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0).says("instcombine");
    assert_eq!(project.contents(), ordinary);
    assert_first_bad(&project, name, "instcombine");
}

#[test]
#[ignore = "slow"]
fn the_demo_finds_a_real_bug() {
    let mut project = Project::new();
    let temporary = project.path("");
    project.set("TMPDIR", temporary.to_str().unwrap());
    project
        .sh("shmbisect demo --cc clang-19 --out shmbisect.out")
        .says("a real bug");
    assert_eq!(
        project.culprit(),
        [
            "sample.c",
            "scaled_exceeds_offset",
            "constraint-elimination"
        ]
    );
}
