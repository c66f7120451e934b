//! What users stored with an earlier release still opens.

use std::path::Path;

use serde_json::Value;

use crate::support::{Contents, Project};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const CULPRIT: [&str; 3] = ["pattern.c", "add_pattern", "loop-vectorize"];

/// The fixtures' project, with the output folder of this name.
fn with_folder(name: &str) -> Project {
    let project = Project::new();
    let root = project.path("x");
    let root = root.parent().unwrap().to_str().unwrap();
    project.write("test.sh", "./app\n").sh(&format!(
        "cp '{FIXTURES}'/project/* . && cp -R '{FIXTURES}/{name}' shmbisect.out && touch shmbisect.out/.shmbisect-lock"
    ));
    for entry in walkdir::WalkDir::new(project.path("shmbisect.out")) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|it| it == "json") {
            let text = std::fs::read_to_string(&path).unwrap();
            std::fs::write(&path, text.replace("/tmp/project", root)).unwrap();
        }
    }
    forget_compiler_times(&project.path("shmbisect.out/session"));
    project
}

/// A session knows its compilers by their times, which differ between machines.
fn forget_compiler_times(session: &Path) {
    let path = session.join("sources.json");
    if let Ok(text) = std::fs::read_to_string(&path) {
        let mut sources: Value = serde_json::from_str(&text).unwrap();
        sources["compilers"] = serde_json::json!({});
        std::fs::write(path, sources.to_string()).unwrap();
    }
}

#[test]
fn a_report_and_its_plans() {
    let project = with_folder("report");
    for format in ["text", "markdown", "html", "json"] {
        project
            .sh(&format!("shmbisect report --format {format}"))
            .says("add_pattern");
    }
    for (plan, status) in [("good", 0), ("bad", 1), ("chain", 1), ("workaround", 0)] {
        project.sh(&format!(
            "shmbisect exec --plan shmbisect.out/culprit-1/{plan}.plan -- make"
        ));
        project.run("./app").exits(status);
    }
}

/// The tree as the killed run left it: unoptimised, with no tags. Gives the ordinary contents too.
fn after_the_kill() -> (Project, Contents) {
    let project = with_folder("killed-run");
    project.sh("make");
    let ordinary = project.contents();
    project.sh("rm pattern.o && make CFLAGS=-O0 && ./app");
    (project, ordinary)
}

#[test]
fn a_killed_run_is_resumed() {
    let (project, ordinary) = after_the_kill();
    project
        .sh("shmbisect status")
        .says("stopped after 3 trials");
    project.sh("shmbisect list").says("pattern.c");
    let trials = project.sh("shmbisect log").stdout;
    project
        .sh("shmbisect run --quick --clean 'make clean' --build make --test 'sh test.sh'")
        .says("Resuming after trial 3");
    assert_eq!(project.culprit(), CULPRIT);
    assert!(project.sh("shmbisect log").stdout.starts_with(&trials));
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_killed_run_is_reset() {
    let (project, ordinary) = after_the_kill();
    project.sh("shmbisect reset");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_search_by_hand_goes_on() {
    let project = with_folder("by-hand");
    project.sh("make && shmbisect status").says("Trial 3");
    // The waiting trial was built with no tags, so it is built again before it takes a verdict.
    project.sh("shmbisect skip").says("Trial 3");
    while !project.path("shmbisect.out/report.json").exists() {
        project.sh("if ./app; then shmbisect good; else shmbisect bad; fi");
    }
    assert_eq!(project.culprit(), CULPRIT);
}
