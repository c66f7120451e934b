//! When things are wrong, the message says so plainly, with the next step.

use crate::support::{PLANTED, Project, wait_for};

#[test]
fn a_test_that_passes_is_repeated_before_it_is_believed() {
    let project = Project::planted(0, "result");
    project
        .run("shmbisect run --build make --test 'echo >> runs'")
        .exits(1);
    assert_eq!(project.report()["outcome"], "never-fails");
    assert!(project.read("runs").lines().count() >= 10);
}

#[test]
fn a_test_that_fails_with_everything_off() {
    let project = Project::planted(1, "result");
    project
        .run("shmbisect run --build make --test false")
        .exits(1);
    assert_eq!(project.report()["outcome"], "fails-unoptimised");
}

#[test]
fn nothing_attaches_to_a_build_that_trusts_a_stamp_or_drops_a_variable() {
    let project = Project::planted(0, "result");
    project.sh("make && touch stamp");
    let before = project.contents();
    project
        .run("shmbisect run --build 'test -e stamp || make' --test ./app")
        .exits(2)
        .says("no compiler attached")
        .says("--clean");
    assert_eq!(project.contents(), before);
    project.sh("make -q");
    project
        .makefile("env -u COMPILER_PATH gcc", "-O2")
        .bisect("")
        .exits(2)
        .says("no compiler attached")
        .says("shmbisect launch");
}

#[test]
fn commands_that_do_not_work_are_set_up_errors() {
    let project = Project::planted(0, "result");
    project
        .run("shmbisect run --build maek --test ./app")
        .exits(2)
        .says("maek: not found");
    project
        .run("shmbisect run --build make --test ./ap")
        .exits(2)
        .says("test command was not found");
    project
        .run("shmbisect run --clean 'make claen' --build make")
        .exits(2)
        .says("clean command");
    project
        .write("main.c", "int main(void) { return }\n")
        .bisect("")
        .exits(2)
        .says("expected expression");
    project.bisect("--timeout nan").exits(2).says("--timeout");
}

#[test]
fn a_mishap_in_the_first_build_is_not_the_symptom() {
    let project = Project::planted(2, "result");
    let build = "make main.o && { test -e ../once || { touch ../once; false; }; } && make";
    project.sh(&format!(
        "shmbisect run --quick --build '{build}' --test ./app"
    ));
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn a_folder_that_holds_the_users_files_is_left_alone() {
    let project = Project::planted(0, "result");
    project
        .write("logs/mine.txt", "precious")
        .bisect("--out .")
        .exits(2)
        .says("choose another --out");
    assert_eq!(project.read("logs/mine.txt"), "precious");
}

#[test]
fn a_second_run_is_refused() {
    let project = Project::planted(0, "result");
    let test = "touch testing; while test ! -e done; do sleep 0.1; done; exit 127";
    let mut first = project
        .command(&format!(
            "shmbisect run --build make --test '{test}' 2>/dev/null"
        ))
        .spawn()
        .unwrap();
    wait_for(|| project.path("testing").exists());
    project.bisect("").exits(2).says("another run holds");
    project.sh("shmbisect status").says("going on");
    project.write("done", "");
    first.wait().unwrap();
}

#[test]
#[ignore = "slow"]
fn a_hanging_test_needs_no_timeout_option() {
    let project = Project::planted(0, "hang");
    project
        .bisect("--quick")
        .exits(0)
        .says("to tell slow from hung");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
#[ignore = "slow"]
fn a_hanging_compiler_is_timed_out() {
    let mut project = Project::planted(0, "stall");
    // The first use of a compiler builds its plugin, which is no hang.
    let cache = project.path("../cache");
    project.set("XDG_CACHE_HOME", cache.to_str().unwrap());
    project.sh("shmbisect run --quick --build make --timeout 3");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn a_source_that_changes_is_noticed() {
    let project = Project::planted(2, "result");
    let test = "echo >> runs; test $(wc -l < runs) = 2 && echo \"int late;\" >> filler1.c; ./app";
    project
        .run(&format!("shmbisect run --build make --test '{test}'"))
        .exits(2)
        .says("filler1.c changed during the search");
    project.run("./app").exits(1);
}

#[test]
fn a_compiler_that_changes_is_noticed() {
    let project = Project::with_case("constraint-elim-coefficient-overflow", 2);
    project
        .makefile("./cc", "-O2")
        .sh("ln -s /usr/bin/clang-19 cc");
    let run = "shmbisect run --build make --test 'ln -sf /usr/bin/clang-22 cc; ./app'";
    project
        .run(run)
        .exits(2)
        .says("the compiler of")
        .says("changed during the search");
}

#[test]
fn modules_that_differ_from_one_compile_to_the_next_are_noticed() {
    let project = Project::planted(1, "result");
    project.write(
        "Makefile",
        &format!(
            "{}CFLAGS += -DBUILT=$(shell date +%N)\n",
            project.read("Makefile")
        ),
    );
    project
        .bisect("--quick")
        .exits(0)
        .says("differ from one compile to the next");
    assert_eq!(project.culprit(), PLANTED);
}
