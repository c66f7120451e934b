//! The shortcuts that make a search quick change neither its answer nor the tree.

use crate::support::{PLANTED, Project};

/// Enough that a search switches some files off, on and off again.
const FILLERS: usize = 6;

/// Searches a project, and gives the log of the build that restored it.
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
    let project = Project::planted(FILLERS, "result");
    // The other objects are as the build made them again, times and all.
    let restoring = search(&project, "make -j8");
    assert!(restoring.contains("victim.c") && !restoring.contains("filler0.c"));
    assert_eq!(trials_with(&project, "filler0.c"), 1);
    project.sh("make").says("up to date");
}

/// How many trials' logs hold `text`.
fn trials_with(project: &Project, text: &str) -> usize {
    let found = project.run(&format!(
        "grep -lF -- '{text}' shmbisect.out/logs/trial-*.log"
    ));
    found.stdout.lines().count()
}

/// A Ninja project in which `parts` holds all objects but `main.o`, and is made by `rule`.
fn ninja_project(rule: &str, parts: &str, more: &str) -> Project {
    let mut project = Project::planted(FILLERS, "result");
    let flag = project.plant(19, "victim", "result");
    let names: Vec<_> = (0..FILLERS)
        .map(|n| format!("filler{n}"))
        .chain(["victim".into()])
        .collect();
    let compiles: String = names
        .iter()
        .map(|name| format!("build {name}.o: cc {name}.c\n"))
        .collect();
    let ninja = format!(
        "rule cc\n command = clang-19 -O2 {flag} -MD -MF $out.d -c $in -o $out\n depfile = $out.d\n deps = gcc\n\
         rule ar\n command = ar rcs $out $in\nrule ld\n command = ld -r $in -o $out\n\
         rule size\n command = size $in > $out\nrule copy\n command = cp $in $out\nrule link\n command = clang-19 $in -o $out\n{compiles}\
         build main.o: cc main.c\nbuild {parts}: {rule} {}.o\nbuild app: link main.o {parts}\n{more}",
        names.join(".o ")
    );
    project.write("build.ninja", &ninja);
    project
}

#[test]
fn objects_are_swapped_behind_ninjas_back_and_inside_its_libraries() {
    let project = ninja_project("ar", "parts.a", "");
    assert!(search(&project, "ninja -v").contains("ar rcs"));
    assert_eq!(trials_with(&project, "filler0.c"), 1);
    // The first build, and the two sides of the culprit: alone, and in the whole build.
    assert_eq!(trials_with(&project, "ar rcs"), 5);
    project.sh("ninja").says("no work to do");
}

#[test]
fn a_program_is_linked_again_when_its_link_is_a_job() {
    let project = ninja_project("ar", "parts.a", "");
    let ninja = project
        .read("build.ninja")
        .replace("main.o parts.a", "main.o victim.o parts.a");
    let ninja = ninja
        .replace("clang-19 $in", "clang-19 -fuse-ld=lld $in")
        .replace(".o victim.o\n", ".o\n");
    project.write("build.ninja", &ninja);
    search(&project, "ninja -v");
    assert_eq!(trials_with(&project, "filler0.c"), 1);
}

#[test]
#[ignore = "slow"]
fn ninja_says_which_late_files_depend_on_objects() {
    for (rule, parts, more, swapped) in [
        ("ar", "parts.a", "build late.h: copy main.c || app\n", true),
        ("ld", "parts.o", "", true),
        ("ar", "parts.a", "build size.txt: size filler0.o\n", false),
        (
            "ar",
            "parts.a",
            "build all: phony filler0.o\nbuild late.h: copy main.c | all || app\n",
            false,
        ),
    ] {
        let project = ninja_project(rule, parts, more);
        search(&project, "ninja -v");
        assert_eq!(
            trials_with(&project, "filler0.c") == 1,
            swapped,
            "{rule} {more}"
        );
    }
}

#[test]
fn a_library_of_altered_objects_is_left_to_the_build() {
    let project = ninja_project("ar", "parts.a", "");
    let stripping = "ar rcs $out $in && strip -D --strip-unneeded $out";
    let ninja = project.read("build.ninja");
    project.write("build.ninja", &ninja.replace("ar rcs $out $in", stripping));
    search(&project, "ninja -v");
    assert!(trials_with(&project, "ar rcs") > 10);
}

#[test]
fn a_test_that_compiles_and_links_has_nothing_swapped_and_gets_its_files_back() {
    let project = Project::planted(FILLERS, "result");
    let checker = "check/all.a: check/more.o\n\tar rcs $@ $^\n\
                   checker: $(OBJECTS) check/all.a\n\t$(CC) $^ -u more -o $@\n";
    project
        .write("Makefile", &(project.read("Makefile") + checker))
        .write("check/more.c", "volatile int more;\n__attribute__((constructor)) static void start(void) { more++; }\n")
        .sh("make app checker");
    let ordinary = project.contents();
    project.sh("shmbisect run --quick --build 'make -j8' --test 'make checker && ./checker'");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn an_object_that_another_job_compiles_is_not_swapped() {
    let project = Project::planted(FILLERS, "result");
    let two_steps = "victim.bc: victim.c\n\t$(CC) $(CFLAGS) -emit-llvm -c $< -o $@\n\
                     victim.o: victim.bc\n\t$(CC) -c $< -o $@\n";
    project.write("Makefile", &(project.read("Makefile") + two_steps));
    project.sh("shmbisect run --quick --build 'make -j8' --test ./app");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn objects_that_something_else_depends_on_are_not_swapped() {
    let project = Project::planted(FILLERS, "result");
    let packed = "app: all.tar\n\tmkdir -p in && tar -C in -xf all.tar && cd in && $(CC) $(OBJECTS) -o ../$@ && rm *.o\n\
                  all.tar: $(OBJECTS)\n\ttar --mtime=@0 -cf $@ $(OBJECTS)\nunused:";
    project.write(
        "Makefile",
        &project.read("Makefile").replace("app:", packed),
    );
    search(&project, "make -j8");
    assert!(
        !project
            .read("shmbisect.out/logs/debug.log")
            .contains("is replaced in place")
    );
}

#[test]
fn the_build_itself_restores_an_object_from_which_a_late_file_was_made() {
    let project = Project::planted(4, "result");
    // Only once victim.o has been compiled again does the build make a file from the other objects.
    let rules = "all: app sums\nsums: victim.o\n\t@test -e ../first && cksum filler*.o > $@; touch ../first\napp:";
    project.write("Makefile", &project.read("Makefile").replace("app:", rules));
    project.sh("shmbisect run --quick --build make --test ./app");
    assert_eq!(project.culprit(), PLANTED);
    let log = project.read("shmbisect.out/logs/debug.log");
    assert!(log.contains("filler0.c is replaced in place"));
    assert!(log.contains("filler0.c was served from the store"));
}

#[test]
#[ignore = "slow"]
fn a_slow_front_end_runs_only_for_the_first_build_and_to_confirm() {
    for llvm in [16, 19, 22] {
        let mut project = Project::new();
        let flag = project.plant(llvm, "main", "result");
        project.write("main.cpp", "#include <regex>\n#warning parsed\nint main() { int sum = 0; for (int i = 0; i < 9; i++) sum += i; return sum - 36; }\n");
        project.makefile(&format!("clang++-{llvm}"), &format!("-O2 -g -MD {flag}"));
        project.bisect("--quick").exits(0);
        assert_eq!(project.culprit(), ["main.cpp", "main", "planted"]);
        let parses = trials_with(&project, "parsed");
        assert!(
            parses <= 3 && project.report()["cost"]["compiles"].as_u64() > Some(4),
            "LLVM {llvm}: {parses} parses"
        );
    }
}

#[test]
#[ignore = "slow"]
fn many_files_are_switched_off_with_no_front_end() {
    for (llvm, flags) in [(16, "-g"), (19, "-flto=thin -fuse-ld=lld"), (22, "-fPIC")] {
        let mut project = Project::planted(FILLERS, "result");
        let flag = project.plant(llvm, "victim", "result");
        project.sh("for file in filler*.c; do echo '#warning parsed' >> $file; done");
        project.makefile(&format!("clang-{llvm}"), &format!("-O2 {flags} {flag}"));
        project.bisect("--quick").exits(0);
        assert_eq!(project.culprit(), PLANTED);
        assert_eq!(trials_with(&project, "parsed"), 1, "LLVM {llvm}");
    }
}

#[test]
fn a_job_that_cannot_be_resumed_is_compiled_by_the_build() {
    let project = Project::planted(2, "result");
    project.write(
        "victim.c",
        &(project.read("victim.c") + "#warning parsed\n"),
    );
    let test = "for file in shmbisect.out/work/store/*/*.bc; do echo >> $file; done; ./app";
    project.sh(&format!(
        "shmbisect run --quick --build make --test '{test}'"
    ));
    assert_eq!(project.culprit(), PLANTED);
    assert!(trials_with(&project, "parsed") > 3);
    assert!(
        project
            .read("shmbisect.out/logs/debug.log")
            .contains("lost or damaged")
    );
}

#[test]
fn a_resumed_job_has_the_builds_environment_and_leaves_none_of_it_behind() {
    let mut project = Project::planted(2, "result");
    project.set("PLANTED_FUNCTIONS", "nothing");
    project
        .write(
            "../secrets",
            "export PLANTED_FUNCTIONS=victim TOKEN=hunter2\n",
        )
        .write(
            "victim.c",
            &(project.read("victim.c") + "#warning parsed\n"),
        );
    project.sh(
        "shmbisect run --quick --build '. ../secrets; make' --test 'grep -rl \"hunter[2]\" . >> ../leaks; ./app'",
    );
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(trials_with(&project, "parsed"), 3);
    assert_eq!(project.read("../leaks"), "");
}
