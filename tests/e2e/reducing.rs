//! `shmbisect reduce`, and the report's script for stock `llvm-reduce`.

use crate::cases::assert_first_bad;
use crate::diagnosis::diagnose;
use crate::support::Project;

const FOLDER: &str = "shmbisect.out/culprit-1";

fn check_script_for_llvm_reduce(project: &Project) {
    project.sh(&format!(
        "{FOLDER}/reduce.sh --delta-passes=module-data --max-pass-iterations=1"
    ));
    let size = |name| project.read(&format!("{FOLDER}/{name}")).len();
    assert!(size("reduced.ll") < size("before.ll"));
    project.sh(&format!(
        "{FOLDER}/reproduce.sh {FOLDER}/reduced.ll && rm {FOLDER}/reduced.ll"
    ));
    // The output already gives the wrong result, so it is not an interesting input.
    project
        .run(&format!("{FOLDER}/reproduce.sh {FOLDER}/after.ll"))
        .exits(1);
}

#[test]
fn what_is_left_is_right_before_the_faulty_pass_and_wrong_after_it() {
    let name = "constraint-elim-coefficient-overflow";
    let project = diagnose(name);
    assert_first_bad(&project, name, "constraint-elimination");
    check_script_for_llvm_reduce(&project);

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
    diagnose("ub-signed-abs-overflow")
        .run("shmbisect reduce")
        .exits(2)
        .says("not a compiler bug");
}
