//! The search by hand, in one shell or many.

use crate::support::{PLANTED, Project};

const ATTACH: &str = r#"eval "$(shmbisect env)""#;

/// Marks each trial truly, until there is a report.
fn finish(project: &Project, build: &str) {
    for _ in 0..40 {
        if project.path("shmbisect.out/report.json").exists() {
            return;
        }
        project.sh(&format!(
            "{build} && if ./app; then shmbisect good; else shmbisect bad; fi"
        ));
    }
    panic!(
        "the search does not end:\n{}",
        project.sh("shmbisect log").stdout
    );
}

#[test]
fn a_search_with_a_forgotten_build_and_a_wrong_mark() {
    let project = Project::planted(3, "result");
    project.sh("make");
    let ordinary = project.contents();
    project.sh("shmbisect start --quick").says("shmbisect env");
    project
        .run("shmbisect bad")
        .exits(2)
        .says("no compiler attached");
    project
        .sh(&format!(
            "{ATTACH} && make clean && make -j8 && shmbisect list"
        ))
        .says("victim.c");
    project.sh("shmbisect bad").says("Trial 2");

    project.run("shmbisect good").exits(2).says("was not taken");
    project
        .bisect("")
        .exits(2)
        .says("a search by hand is going on");
    project
        .sh(&format!(
            "{ATTACH} && make && if ./app; then shmbisect bad; else shmbisect good; fi"
        ))
        .says("Trial 3");
    project.sh("shmbisect undo").says("Trial 2");
    project
        .sh("shmbisect status")
        .says("Trial 2")
        .says("shmbisect reset");
    assert_eq!(project.sh("shmbisect log").stdout.lines().count(), 1);

    // As after a reboot.
    project.sh(&format!("{ATTACH} && rm \"$SHMBISECT_REGION\""));
    finish(&project, &format!("{ATTACH} && make -j8"));
    assert_eq!(project.culprit(), PLANTED);

    // The shell is still attached after the reset, and builds as usual.
    project.sh(&format!(
        "cp app app.mine && {ATTACH} && shmbisect reset && test ! -e app && test -e shmbisect.out/tainted/app.mine && make"
    ));
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn with_a_build_command_only_the_test_is_by_hand() {
    let project = Project::planted(3, "result");
    project.sh("make");
    let ordinary = project.contents();
    project
        .sh("shmbisect start --clean 'make clean' --build 'make -j8'")
        .says("It is built");
    project.sh("shmbisect bad && shmbisect skip");
    finish(&project, "true");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(
        project.report()["culprits"][0]["workaround"][0]["pass"],
        "planted"
    );
    project.sh("shmbisect reset");
    assert_eq!(project.contents(), ordinary);
}
