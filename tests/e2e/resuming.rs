//! Nothing is lost to Ctrl-C or a kill, and the tree always comes back.

use std::process::{Child, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Project, wait_for};

const PLANTED: [&str; 3] = ["victim.c", "victim", "planted"];

fn spawn(project: &Project, line: &str) -> Child {
    project
        .command(&format!("exec {line}"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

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
    let mut child = spawn(&project, &run);
    wait_for(|| {
        std::fs::read_to_string(project.path("../pid")).is_ok_and(|pid| pid.ends_with('\n'))
    });
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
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
    let project = Project::planted(4, "result");
    project.bisect("--quick").exits(0);
    let (ordinary, undisturbed) = (project.contents(), trials(&project).len());
    project.sh("rm -r shmbisect.out");

    let run = "shmbisect run --quick --clean 'make clean' --build 'make -j8' --test ./app";
    let mut random = fastrand::Rng::with_seed(7);
    let mut finished = Vec::new();
    while finished.len() + 3 < undisturbed {
        let mut child = spawn(&project, run);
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
    assert_eq!(trials(&project).len(), undisturbed);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn reset_restores_the_tree_after_a_kill_in_a_build() {
    let project = Project::planted(2, "result");
    project.write("notes.txt", "mine").sh("make");
    let ordinary = project.contents();
    // The third build has outputs aside.
    let build = "echo >> ../builds; test $(wc -l < ../builds) = 3 && { kill -9 $COORDINATOR; sleep 600; }; make";
    project.run(&format!(
        "COORDINATOR=$$ exec shmbisect run --clean 'make clean' --build '{build}' --test ./app"
    ));
    assert_ne!(project.contents(), ordinary);
    // Its children go by themselves.
    wait_for(|| {
        project
            .sh("shmbisect status")
            .stdout
            .contains("stopped after")
    });
    project.sh("shmbisect reset");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn reset_undoes_exec() {
    let project = Project::planted(1, "result");
    project.sh("make");
    let ordinary = project.contents();
    project
        .sh("shmbisect exec --clean 'make clean' --skip pass=planted -- make")
        .says("shmbisect reset");
    project.sh("./app && shmbisect reset");
    assert_eq!(project.contents(), ordinary);

    // A command that is no build tool is not run again, so what it made is taken out instead.
    project.sh("rm -r shmbisect.out && make clean").says("rm");
    project.write("build.sh", "make\n");
    let sources = project.contents();
    project.sh("shmbisect exec --skip pass=planted -- sh build.sh && shmbisect reset");
    assert_eq!(project.contents(), sources);
}

#[test]
fn a_session_of_a_later_format_is_refused() {
    let project = Project::new();
    project.write("shmbisect.out/session/state.json", r#"{"format": 2}"#);
    project
        .run("shmbisect status")
        .exits(2)
        .says("has format 2");
}
