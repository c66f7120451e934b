//! The shortcuts that make a search quick change neither its answer nor the tree.

use crate::support::Project;

const PLANTED: [&str; 3] = ["victim.c", "victim", "planted"];

/// Searches a project with enough files to swap, and gives the log of the build that restored it.
fn search(project: &Project, build: &str) -> String {
    project.sh(build);
    let ordinary = project.contents();
    project.sh(&format!(
        "shmbisect run --quick --clean 'rm -f *.o' --build '{build}' --test ./app"
    ));
    assert_eq!(project.culprit(), PLANTED);
    let mut restored = project.contents();
    restored.extend(
        ordinary
            .clone()
            .into_iter()
            .filter(|(path, _)| path.to_string_lossy().starts_with(".ninja")),
    );
    assert_eq!(restored, ordinary);
    project.read("shmbisect.out/logs/restore.log")
}

#[test]
fn objects_are_swapped_behind_makes_back() {
    let project = Project::planted(18, "result");
    assert!(!search(&project, "make -j8").contains("filler0.c"));
    project.sh("make").says("up to date");
}

#[test]
fn objects_are_swapped_behind_ninjas_back() {
    let mut project = Project::planted(18, "result");
    let flag = project.plant(19, "victim", "result");
    let names: Vec<_> = (0..18)
        .map(|n| format!("filler{n}"))
        .chain(["victim".into()])
        .collect();
    let compiles: String = names
        .iter()
        .map(|name| format!("build {name}.o: cc {name}.c\n"))
        .collect();
    let ninja = format!(
        "rule cc\n command = clang-19 -O2 {flag} -MD -MF $out.d -c $in -o $out\n depfile = $out.d\n deps = gcc\n\
         rule ar\n command = ar rcs $out $in\nrule link\n command = clang-19 $in -o $out\n{compiles}\
         build main.o: cc main.c\nbuild parts.a: ar {}.o\nbuild app: link main.o parts.a\n",
        names.join(".o ")
    );
    project.write("build.ninja", &ninja);
    assert!(!search(&project, "ninja -v").contains("filler0.c"));
    project.sh("ninja").says("no work to do");
}

#[test]
fn objects_that_something_else_depends_on_are_not_swapped() {
    let project = Project::planted(18, "result");
    let partial_link =
        "app: all.o\n\t$(CC) all.o -o $@\nall.o: $(OBJECTS)\n\tld -r $(OBJECTS) -o $@\nunused:";
    project.write(
        "Makefile",
        &project.read("Makefile").replace("app:", partial_link),
    );
    assert!(search(&project, "make -j8").contains("filler0.c"));
}

#[test]
fn a_slow_front_end_runs_only_for_the_first_build_and_to_confirm() {
    for llvm in [16, 19, 22] {
        let mut project = Project::new();
        let flag = project.plant(llvm, "main", "result");
        project.write("main.cpp", "#include <regex>\n#warning parsed\nint main() { int sum = 0; for (int i = 0; i < 9; i++) sum += i; return sum - 36; }\n");
        project.makefile(&format!("clang++-{llvm}"), &format!("-O2 -g -MD {flag}"));
        project.bisect("--quick").exits(0);
        assert_eq!(project.culprit(), ["main.cpp", "main", "planted"]);
        let parses = project
            .sh("grep -l parsed shmbisect.out/logs/trial-*.log")
            .stdout
            .lines()
            .count();
        assert!(
            parses <= 3 && project.report()["cost"]["compiles"].as_u64() > Some(4),
            "LLVM {llvm}: {parses} parses"
        );
    }
}
