//! `shmbisect reduce`.

use crate::diagnosis::diagnose;
use crate::support::Project;

const FOLDER: &str = "shmbisect.out/culprit-1";

#[test]
fn what_is_left_is_right_before_the_faulty_pass_and_wrong_after_it() {
    let project = diagnose("constraint-elim-coefficient-overflow");
    let ordinary = project.contents();
    project
        .sh("shmbisect reduce --max-time 15")
        .says("reduced.ll");
    assert_eq!(project.contents(), ordinary);
    let reduced = project.read(&format!("{FOLDER}/reduced.ll"));
    assert!(
        reduced.lines().count() < 100 && !reduced.contains("@main"),
        "{reduced}"
    );

    let driver = "int stages[2], scaled_exceeds_offset(int);\nint main(void) { return scaled_exceeds_offset(-3000000); }\n";
    project.write("driver.txt", driver).sh(&format!(
        "opt-19 -S -passes=constraint-elimination {FOLDER}/reduced.ll -o after.ll && clang-19 -x c -c driver.txt && \
         clang-19 driver.o {FOLDER}/reduced.ll -o before && clang-19 driver.o after.ll -o after && ./before && ! ./after"
    ));

    // A later run's report does not inherit the reproducer.
    project.bisect("--quick").exits(0);
    assert!(!project.path(FOLDER).join("reproduce.sh").exists());
    assert!(project.path(FOLDER).join("reduced.ll").exists());
    project
        .run("shmbisect reduce")
        .exits(2)
        .says("--quick makes neither");
}

#[test]
fn a_fault_of_the_program_is_refused() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    project.bisect("").exits(0);
    project
        .run("shmbisect reduce")
        .exits(2)
        .says("not a compiler bug");
}
