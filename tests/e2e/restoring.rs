//! The tree comes back, and no file of the user's is harmed.

use shmbisect_client::region::Place;

use crate::support::{Contents, PLANTED, Project, wait_for};

/// A planted project that is built, and what it then holds.
fn built() -> (Project, Contents) {
    let project = Project::planted(1, "result");
    project.sh("make");
    let ordinary = project.contents();
    (project, ordinary)
}

/// Kills a run while the tree holds planned code, and waits for the watchdog to finish.
fn killed(project: &Project, build: &str, test: &str) {
    let kill = "kill -9 $(cat ../pid); sleep 600";
    let [build, test] = [build, test].map(|line| line.replace("KILL", kill));
    project.run(&format!(
        "echo $$ > ../pid; exec shmbisect run --clean 'make clean' --build '{build}' --test '{test}'"
    ));
    wait_for(|| {
        !project
            .sh("shmbisect status")
            .stdout
            .contains("under a plan")
    });
}

#[test]
fn after_a_kill_the_next_plain_build_is_ordinary() {
    let third = "echo >> ../builds; test $(wc -l < ../builds) = 3 && { KILL; }";
    for (build, test) in [
        ("make", "./app && { KILL; }"),
        (&format!("{third}; make"), "./app"),
        (&format!("make; {third}; true"), "./app"),
    ] {
        let (project, ordinary) = built();
        killed(&project, build, test);
        let out = project.path("shmbisect.out");
        // The jobs' environments are beside the region.
        let place = Place::path_for(out.to_str().unwrap());
        wait_for(|| !place.parent().unwrap().exists());
        project.run("./app").exits(1);
        project.sh("make");
        assert_eq!(project.contents(), ordinary, "{build}");
    }
}

#[test]
fn reset_after_a_kill_builds_only_in_the_runs_environment() {
    for (prefix, builds) in [("", true), ("CC=gcc", false)] {
        let (project, ordinary) = built();
        killed(&project, "make", "./app && { KILL; }");
        project.sh(&format!("{prefix} shmbisect reset"));
        assert_eq!(project.contents() == ordinary, builds);
    }
}

#[test]
fn a_build_that_hangs_in_its_own_test_is_not_run_to_restore_the_tree() {
    let project = Project::planted(0, "hang");
    project
        .sh("shmbisect run --quick --timeout 2 --build 'make && ./app'")
        .says("Your next build makes them again");
    assert_eq!(project.culprit(), PLANTED);
    assert!(!project.path("shmbisect.out/logs/restore.log").exists());
}

#[test]
fn reset_runs_no_command_of_execs_and_lists_what_it_removes() {
    let (project, ordinary) = built();
    project.write(
        "../Deploy",
        "include Makefile\ndeploy: app ; echo >> ../deploys\n",
    );
    project
        .sh("shmbisect exec --clean 'make clean' --skip '*' -- make -f ../Deploy deploy && ./app");
    project
        .sh("shmbisect reset")
        .says("filler0.o, main.o, victim.o")
        .says("tainted: app");
    assert_eq!(project.read("../deploys"), "\n");
    assert_eq!(
        project
            .read("shmbisect.out/logs/removed.txt")
            .lines()
            .count(),
        4
    );
    project.sh("make");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn reset_finds_planned_code_under_any_name() {
    let (project, ordinary) = built();
    project.sh("shmbisect exec --clean 'make clean' --skip '*' -- sh -c \
        'make && mv victim.o renamed && ar rc parts.a main.o && llvm-strip-19 app -o stripped'");
    project.sh("shmbisect reset && make");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn files_that_only_look_like_the_builds_stay() {
    let project = Project::planted(0, "result");
    project
        .write("victim.lo", "low bytes\n")
        .write("a.out", "mine\n");
    let before = project.contents();
    // Another tree's planned object is not this one's to remove, and neither is any other program.
    project.sh("mkdir ../other && cd ../other && shmbisect exec --skip '*' -- clang-19 -O2 -c '../my project/main.c'");
    project.sh("shmbisect exec --skip '*' -- sh -c 'clang-19 -O2 --compile victim.c && cp /bin/true ../other/main.o .'");
    project.sh("shmbisect reset && rm true main.o");
    assert_eq!(project.contents(), before);
}

#[test]
fn a_library_that_the_build_only_adds_to_keeps_its_other_members() {
    let project = Project::planted(1, "result");
    let rules =
        "app: main.o libvendor.a ; $(CC) $^ -o $@\nlibvendor.a: victim.o ; ar rcs $@ $^\nunused:";
    project.write("Makefile", &project.read("Makefile").replace("app:", rules));
    project.sh("echo 'int vendor(void) { return 1; }' | gcc -c -xc - -o v.o && ar rc libvendor.a v.o && rm v.o && make");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.contents(), ordinary);
    project.sh("shmbisect exec --skip '*' -- make && shmbisect reset && make");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn reset_fails_and_names_a_planned_file_that_it_cannot_remove() {
    let (project, _) = built();
    project.sh("shmbisect exec --clean 'make clean' --skip '*' -- make");
    let read_only = "bwrap --dev-bind / / --ro-bind app \"$PWD/app\"";
    project
        .run(&format!("{read_only} shmbisect reset"))
        .exits(2)
        .says("planned code is left")
        .says("my project/app");
    project.sh("shmbisect reset && test ! -e app");
}

#[test]
fn reset_in_a_copy_restores_the_copy_alone() {
    let (project, ordinary) = built();
    project.sh("shmbisect exec --clean 'make clean' --skip '*' -- make && cp -a . ../copy");
    let planned = project.contents();
    project.sh("cd ../copy && shmbisect reset && make && ! ./app");
    assert_eq!(project.contents(), planned);
    project.sh("shmbisect reset && make");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn no_damaged_file_stops_reset() {
    for file in ["state.json", "sources.json", "trials.jsonl", "records/*"] {
        let (project, ordinary) = built();
        project.sh("shmbisect start --clean 'make clean' --build make && shmbisect bad");
        project.sh(&format!(
            "for file in shmbisect.out/session/{file}; do echo '{{' > $file; done"
        ));
        project.sh("shmbisect reset && make");
        assert_eq!(project.contents(), ordinary, "{file}");
    }
}

#[test]
fn planned_objects_of_a_deleted_session_do_not_mislead_the_next() {
    let (project, ordinary) = built();
    project
        .sh("shmbisect exec --clean 'make clean' --skip '*' -- make && rm -r shmbisect.out main.o");
    project.sh("shmbisect run --quick --build make --test ./app");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_build_scripts_c_is_searched_and_restored_in_a_target_folder_elsewhere() {
    let mut project = Project::planted(0, "result");
    let (flag, target) = (
        project.plant(19, "victim", "result"),
        project.path("../target"),
    );
    let script = format!(
        "fn main() {{\n\
         let line = \"clang-19 -O2 -fPIC {flag} -c victim.c -o $OUT_DIR/v.o && ar rc $OUT_DIR/libv.a $OUT_DIR/v.o\";\n\
         assert!(std::process::Command::new(\"sh\").args([\"-c\", line]).status().unwrap().success());\n\
         println!(\"cargo::rerun-if-changed=victim.c\\ncargo::rustc-link-lib=static=v\");\n\
         println!(\"cargo::rustc-link-search={{}}\", std::env::var(\"OUT_DIR\").unwrap());\n}}\n"
    );
    let main = "unsafe extern \"C\" { safe fn victim(x: i32) -> i32; }\nfn main() { std::process::exit(victim(20) - 42) }\n";
    let target = target.to_str().unwrap().replace("/my project/..", "");
    project
        .set("CARGO_TARGET_DIR", &target)
        .write(
            "Cargo.toml",
            "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n",
        )
        .write("build.rs", &script)
        .write("src/main.rs", main);
    project
        .sh("shmbisect run --quick --build 'cargo build --release' --test ../target/release/app");
    assert_eq!(project.culprit(), PLANTED);
    project.sh(
        "shmbisect exec --skip module=victim.c -- cargo build --release && ../target/release/app",
    );
    project.sh("shmbisect reset && test ! -e ../target/release/app && cargo build --release");
    project.run("../target/release/app").exits(1);
}

#[test]
fn commands_that_remove_the_output_folder_lose_nothing() {
    for commands in [
        "--clean 'git clean -xdfq' --build 'test -e stamp || { make && touch stamp; }' --test ./app",
        "--build 'git clean -xdfq; make' --test ./app",
        "--clean 'make clean' --build make --test 'rm -rf shmbisect.out; ./app'",
    ] {
        let project = Project::planted(1, "result");
        project.sh("git init -q && git add .");
        project
            .write("shmbisect.out/.shmbisect-lock", "")
            .write("shmbisect.out/tainted/old", "kept");
        project.sh(&format!("shmbisect run --quick {commands}"));
        assert_eq!(project.culprit(), PLANTED);
        assert_eq!(project.read("shmbisect.out/tainted/old"), "kept");
        let trials = project.report()["trials"].as_array().unwrap().len();
        assert_eq!(project.sh("shmbisect log").stdout.lines().count(), trials);
        project.run("./app").exits(1);
    }
}

#[test]
fn a_run_that_cannot_start_changes_nothing() {
    let (project, ordinary) = built();
    project.run("shmbisect run --build mkae").exits(2);
    assert!(!project.path("shmbisect.out").exists());
    project.bisect("--quick").exits(0);
    let (report, log) = (project.report(), project.sh("shmbisect log").stdout);
    for (line, complaint) in [
        (
            "shmbisect run --clean 'make clean' --build mkae",
            "mkae: not found",
        ),
        (
            "shmbisect run --clean 'make clean' --build make --test 'if'",
            "cannot read --test",
        ),
        (
            "ulimit -v 8000000; shmbisect run --clean 'make clean' --build make",
            "ulimit -v",
        ),
        (
            "shmbisect run --build 'make ap' --test ./app",
            "check --build",
        ),
        ("shmbisect run --build make --test ./ap", "check --test"),
    ] {
        project.run(line).exits(2).says(complaint);
        assert_eq!(project.contents(), ordinary, "{line}");
        assert_eq!(project.report(), report);
        assert_eq!(project.sh("shmbisect log").stdout, log);
    }
    project
        .run("mkdir \"$(printf 'caf\\351')\" && cd caf* && shmbisect run --clean 'touch ran' --build make; ls")
        .says("not UTF-8");
    assert_eq!(project.sh("ls -A caf*").stdout, "");
}

#[test]
fn one_search_at_a_time_in_a_tree() {
    let project = Project::planted(0, "result");
    let test = "touch testing; while test ! -e done; do sleep 0.1; done; exit 127";
    let line = format!("mkdir sub; shmbisect run --build make --test '{test}' 2>/dev/null");
    let mut first = project.command(&line).spawn().unwrap();
    wait_for(|| project.path("testing").exists());
    let second = "shmbisect run --out other --clean 'touch ran' --build true";
    let others = [".", "sub", ".."].map(|folder| {
        let line = format!("cd {folder}; {second} 2>&1 | grep -q 'another run holds' && test ! -e ran -a ! -e other");
        project.command(&line).spawn().unwrap()
    });
    for mut other in others {
        assert!(other.wait().unwrap().success());
    }
    project.write("done", "");
    first.wait().unwrap();

    project.sh("shmbisect start");
    project
        .run(second)
        .exits(2)
        .says("a search by hand is going on");
}
