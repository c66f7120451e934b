//! Nothing is lost to Ctrl-C or a kill, and the tree always comes back.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::{PLANTED, Project, signal, wait_for};

fn trials(project: &Project) -> Vec<String> {
    project
        .run("shmbisect log")
        .stdout
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn ctrl_c_ends_the_children_restores_the_tree_and_resumes() {
    let project = Project::planted(4, "result");
    project.sh("make");
    let ordinary = project.contents();
    let test = "echo >> ../runs; test $(wc -l < ../runs) = 4 && { sleep 600 & echo $! > ../pid; wait; }; ./app";
    let run = format!("shmbisect run --quick --clean 'make clean' --build make --test '{test}'");
    let mut child = project.spawn(&run);
    wait_for(|| {
        std::fs::read_to_string(project.path("../pid")).is_ok_and(|pid| pid.ends_with('\n'))
    });
    signal(&child, Signal::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(130));

    let sleeper = format!("/proc/{}/cmdline", project.read("../pid").trim());
    wait_for(|| std::fs::read(&sleeper).unwrap_or_default().is_empty());
    assert_eq!(project.contents(), ordinary);
    let finished = trials(&project);
    project
        .sh(&run)
        .says(&format!("Resuming after trial {}", finished.len()));
    assert_eq!(project.culprit(), PLANTED);
    assert!(trials(&project).starts_with(&finished));
}

#[test]
fn kills_at_random_moments_repeat_no_trial() {
    let project = Project::planted(1, "result");
    project.bisect("--quick").exits(0);
    let (ordinary, undisturbed) = (project.contents(), trials(&project).len());
    project.sh("rm -r shmbisect.out");

    let run = "shmbisect run --quick --clean 'make clean' --build 'make -j8' --test ./app";
    let mut random = fastrand::Rng::with_seed(7);
    let mut finished = Vec::new();
    while finished.len() + 3 < undisturbed {
        let mut child = project.spawn(run);
        // Each kill comes some time after a new verdict, so that a slow machine gets on too.
        wait_for(|| trials(&project).len() > finished.len());
        std::thread::sleep(Duration::from_millis(random.u64(0..80)));
        child.kill().unwrap();
        child.wait().unwrap();
        let now = trials(&project);
        assert!(now.starts_with(&finished));
        finished = now;
    }
    project.sh(run);
    assert_eq!(project.culprit(), PLANTED);
    // A kill loses the saved environments, and a trial with no shortcut needs no second proof.
    assert!(trials(&project).starts_with(&finished) && trials(&project).len() <= undisturbed);
    // A clang that is killed may leave the temporary file for its object.
    let mut left = project.contents();
    left.retain(|path, _| !path.to_string_lossy().ends_with(".o.tmp"));
    assert_eq!(left, ordinary);
}

/// Interrupts a search in its seventh test, and gives the command that resumes it.
fn interrupted(project: &Project) -> &'static str {
    let run = "shmbisect run --quick --clean 'make clean' --build make --test 'sh test.sh'";
    let test =
        "echo >> ../runs; test $(wc -l < ../runs) = 7 && { touch ../waiting; sleep 600; }; ./app";
    let mut child = project.write("test.sh", test).spawn(run);
    wait_for(|| project.path("../waiting").exists());
    signal(&child, Signal::SIGTERM);
    child.wait().unwrap();
    run
}

#[test]
fn old_verdicts_are_dropped_when_the_test_script_changes() {
    let mut project = Project::planted(2, "result");
    project.plant(19, "victim,other", "result");
    let main = "int victim(int), other(void);\n\
                int main(int count, char **words) { return count > 1 ? other() : victim(20) != 42; }\n";
    project
        .write("main.c", main)
        .write("other.c", "int other(void) { return 0; }\n");
    let run = interrupted(&project);
    project
        .write("test.sh", "./app other")
        .sh(run)
        .says("Starting again");
    assert_eq!(project.culprit(), ["other.c", "other", "planted"]);
}

#[test]
fn old_verdicts_are_dropped_when_the_makefile_changes() {
    for (flags, outcome) in [
        ("CFLAGS = -O2", "never-fails"),
        ("CFLAGS += -fPIC", "found"),
    ] {
        let project = Project::planted(2, "result");
        let run = interrupted(&project);
        project.write(
            "Makefile",
            &format!("{}{flags}\n", project.read("Makefile")),
        );
        project.run(run).says("Starting again");
        assert_eq!(project.report()["outcome"], outcome);
    }
}

#[test]
fn a_session_of_a_later_format_is_refused() {
    let project = Project::new();
    project.write("shmbisect.out/session/state.json", r#"{"format": 3}"#);
    project
        .run("shmbisect status")
        .exits(2)
        .says("has format 3");
}
