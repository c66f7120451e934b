//! A search that starts from the failing tree, with no `--clean` and no first build.

use serde_json::json;

use crate::support::{Contents, PLANTED, Project, Ran};

const RUN: &str = "shmbisect run --quick --build 'make -j4'";

/// A planted project with two files whose code runs, and three whose code does not.
fn project(damage: &str) -> Project {
    let project = Project::planted(2, damage);
    for n in 0..3 {
        project.write(
            &format!("idle{n}.c"),
            &format!("int idle{n}(int x) {{ return x * 3; }}\n"),
        );
    }
    project
}

/// Puts more rules before those of the project's Makefile.
fn with_rules(project: &Project, rules: &str) {
    let makefile = project.read("Makefile");
    project.write(
        "Makefile",
        &makefile.replacen("app:", &format!("{rules}\nunused:"), 1),
    );
}

/// Builds, searches, and checks that the culprit is right and the tree is as it was.
#[track_caller]
fn finds(project: &Project, test: &str) -> Ran {
    project.sh("make -j4");
    let before = project.contents();
    let ran = project.sh(&format!("{RUN} --test '{test}'"));
    assert_eq!(project.culprit(), PLANTED, "{}", ran.stderr);
    assert_eq!(project.report()["flakiness"], json!(null));
    is_restored(project, &before);
    ran
}

#[track_caller]
fn is_restored(project: &Project, before: &Contents) {
    assert_eq!(&project.contents(), before);
    project.sh("make -q");
}

/// How often the real compiler ran on a source.
fn compiles(project: &Project, source: &str) -> usize {
    let log = project.read("shmbisect.out/logs/debug.log");
    log.matches(&format!(" {source} ran: ")).count()
}

#[test]
fn only_what_the_test_runs_is_compiled_and_only_once() {
    let project = project("result");
    finds(&project, "./app")
        .says("4 files whose code the test ran")
        .says("3 object files");
    assert_eq!(project.report()["unsearched"], json!([]));
    for (source, count) in [("idle0.c", 0), ("main.c", 1), ("filler1.c", 1)] {
        assert_eq!(compiles(&project, source), count, "{source}");
    }
    // The next search finds the tree as the first did.
    finds(&project, "./app").says("4 files whose code the test ran");
}

#[test]
fn a_crash_is_looked_for_on_its_stack_first() {
    let project = project("signal");
    project.fillers(12);
    finds(&project, "./app");
    let report = project.report();
    let trials = report["trials"].as_array().unwrap().iter();
    let of_modules = trials.filter(|trial| trial["phase"] == "Finding the module");
    assert_eq!(of_modules.count(), 2, "{}", report["trials"]);
}

#[test]
fn a_bug_in_data_that_no_function_of_its_file_touches() {
    let project = project("data");
    project
        .write(
            "victim.c",
            "int planted_data = 1;\nint victim(int x) { return x + 1; }\n",
        )
        .write(
            "main.c",
            "extern int planted_data;\nint main(void) { return planted_data != 1; }\n",
        );
    finds(&project, "./app").says("more, which the tested programs also hold");
}

#[test]
fn a_bug_that_crashes_far_from_where_it_was_made() {
    let project = project("result");
    project
        .write(
            "check.c",
            "#include <stdlib.h>\nvoid check(int x) { if (x != 42) abort(); }\n",
        )
        .write(
            "main.c",
            "int victim(int); void check(int);\nint main(void) { check(victim(20)); }\n",
        );
    finds(&project, "./app");
}

#[test]
fn a_bug_in_a_program_that_generates_a_source() {
    let project = project("result");
    project
        .write("gen.c", "#include <stdio.h>\nint victim(int);\nint main(void) { printf(\"int made(void) { return %d; }\\n\", victim(20)); }\n")
        .write("main.c", "int made(void);\nint main(void) { return made() != 42; }\n");
    with_rules(
        &project,
        "app: main.o made.o ; $(CC) $^ -o $@\nmade.c: gen ; ./gen > $@\ngen: gen.o victim.o ; $(CC) $^ -o $@",
    );
    finds(&project, "./app").says("from the rest of the tree");
}

#[test]
fn a_stripped_program() {
    for link in [
        "$(CC) -s $^ -o $@",
        "$(CC) $^ -o full && llvm-strip-19 full -o $@",
    ] {
        let project = project("result");
        with_rules(&project, &format!("app: $(OBJECTS) ; {link}"));
        finds(&project, "./app");
    }
}

#[test]
fn a_test_under_qemu() {
    let mut project = project("result");
    let flag = project.plant(19, "victim", "result");
    let cross = "--target=aarch64-linux-gnu -static -fuse-ld=lld -Wno-unused-command-line-argument";
    project.makefile("clang-19", &format!("-O2 {cross} {flag}"));
    finds(&project, "qemu-aarch64 ./app").says("their functions could not be traced");
}

#[test]
fn a_test_that_never_runs_the_program_where_it_was_built() {
    let project = project("result");
    finds(
        &project,
        "cat app > ../device && chmod +x ../device && ../device; s=$?; rm ../device; exit $s",
    );
}

#[test]
fn libraries_copies_and_missing_dependencies() {
    let project = project("result");
    with_rules(
        &project,
        "bin/app: | app ; mkdir -p bin && cp app $@ && strip $@\n\
         app: main.o libs.so ; $(CC) main.o ./libs.so -o $@\n\
         libs.so: | libv.a ; $(CC) -shared -Wl,--whole-archive libv.a -Wl,--no-whole-archive -o $@\n\
         libv.a: victim.o idle0.o idle1.o ; ar rcsD $@ $^\n\
         CFLAGS += -fPIC",
    );
    finds(&project, "bin/app");
    assert_eq!(compiles(&project, "idle0.c"), 0);
    assert_eq!(project.report()["unsearched"], json!([]));
}

#[test]
fn an_installed_copy_outside_the_tree_through_ninja() {
    let mut project = project("result");
    let flag = project.plant(19, "victim", "result");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n\
         add_library(parts SHARED victim.c idle0.c filler0.c)\nadd_executable(app main.c)\n\
         target_link_libraries(app parts)\ninstall(TARGETS app parts)\n",
    );
    project.sh(&format!(
        "CC=clang-19 CFLAGS='-O2 {flag}' cmake -G Ninja -B build -DCMAKE_INSTALL_PREFIX=../prefix && \
         ninja -C build install && cp -R ../prefix ../before"
    ));
    project.sh("shmbisect run --quick --build 'ninja -C build install' --test 'LD_LIBRARY_PATH=../prefix/lib ../prefix/bin/app'");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(compiles(&project, "idle0.c"), 0);
    project
        .sh("diff -r ../prefix ../before && ninja -C build")
        .says("no work to do");
}

#[test]
#[ignore = "slow"]
fn builds_that_keep_no_objects_or_ignore_times() {
    for rules in [
        "app: victim.c main.c ; $(CC) $(CFLAGS) $^ -o $@",
        "app: main.o libv.a ; $(CC) $^ -o $@\nlibv.a: victim.c ; $(CC) $(CFLAGS) -c $< && ar rcsD $@ victim.o && rm victim.o",
        "app: | main.o victim.o ; $(CC) $| -o $@\nmain.o victim.o: %.o: | %.c ; $(CC) $(CFLAGS) -c $*.c",
        "app: $(OBJECTS) ; $(CC) $(CFLAGS) -fuse-ld=lld $^ -o $@\nCFLAGS += -flto=thin",
    ] {
        let project = project("result");
        with_rules(&project, rules);
        project.sh("make");
        let before = project.contents();
        project.sh(&format!("{RUN} --test ./app"));
        assert_eq!(project.culprit(), PLANTED, "{rules}");
        is_restored(&project, &before);
    }
}

#[test]
fn a_test_or_a_build_that_does_the_rest_itself() {
    for commands in ["--build true --test 'make check'", "--build 'make check'"] {
        let project = project("result");
        project.write(
            "Makefile",
            &(project.read("Makefile") + "check: app ; ./app\n"),
        );
        project.sh("make");
        project.sh(&format!("shmbisect run --quick {commands}"));
        assert_eq!(project.culprit(), PLANTED, "{commands}");
    }
}

#[test]
fn prebuilt_objects_and_the_users_copies_keep_their_bytes_and_times() {
    let project = project("result");
    project.sh("make filler0.o && mv filler0.o vendor.o && rm filler0.c");
    with_rules(&project, "app: $(OBJECTS) vendor.o ; $(CC) $^ -o $@");
    project.sh("make && cp -p app app.saved && cp -al victim.o victim.saved");
    let times = || {
        project
            .sh("stat -c '%n %y' vendor.o app.saved victim.saved idle0.o")
            .stdout
    };
    let before = times();
    finds(&project, "./app").says("Not searched: vendor.o");
    assert_eq!(times(), before);
}

#[test]
fn an_object_that_the_build_would_no_longer_make_is_not_blamed() {
    let mut project = project("result");
    project.sh("make");
    project.set("PLANTED_FUNCTIONS", "");
    let ran = project.run(&format!("{RUN} --test ./app")).exits(1);
    ran.says("was not what your build makes now")
        .says("victim.c");
    assert_eq!(project.report()["outcome"], "never-fails");
    assert_eq!(project.report()["flakiness"], json!(null));
}

#[test]
fn a_build_command_that_lacks_the_trees_compiler_does_not_replace_its_objects() {
    let project = project("result");
    project.sh("make");
    let objects = || project.sh("cksum *.o").stdout;
    let before = objects();
    project
        .run("shmbisect run --build 'make CC=gcc CFLAGS=-O2' --test ./app")
        .exits(2)
        .says("does not use the compiler that made");
    assert_eq!(objects(), before);
    project.sh("make -q && ! ./app");
}

#[test]
fn a_kill_while_objects_look_old_leaves_an_ordinary_tree() {
    let project = project("result");
    project.sh("make");
    let before = project.contents();
    let build = "make victim.o; if test main.o -ot main.c && mkdir ../killed; then kill -9 $(cat ../pid); sleep 60; fi; make";
    project.run(&format!(
        "echo $$ > ../pid; exec shmbisect run --quick --build '{build}' --test ./app"
    ));
    crate::support::wait_for(|| {
        project
            .run("test ! -e victim.o -a ! main.o -ot main.c")
            .code
            == Some(0)
    });
    project.sh("shmbisect reset && make");
    is_restored(&project, &before);
}

#[test]
fn only_limits_the_search_with_or_without_a_clean() {
    for clean in ["", "--clean 'make clean'"] {
        let project = project("result");
        project.sh("make");
        let run = |only: &str| project.run(&format!("{RUN} {clean} --test ./app {only}"));
        run("--only 'vic*.c' --only ./idle0.c").exits(0);
        assert_eq!(project.culprit(), PLANTED);
        assert_eq!(compiles(&project, "main.c"), usize::from(!clean.is_empty()));

        run("--only main.c").exits(1).says("--only leaves it out");
        assert_eq!(project.report()["outcome"], "inconclusive");
        run("--only absent.c")
            .exits(2)
            .says("--only absent.c matches no");
        assert_eq!(project.report()["outcome"], "inconclusive");
    }
}

#[test]
#[ignore = "slow"]
fn a_full_search_finds_a_second_bug_that_the_first_hid() {
    let mut project = project("signal");
    project.set("PLANTED_FUNCTIONS", "victim,idle1").write(
        "main.c",
        "int victim(int), idle1(int);\nint main(void) { victim(20); return idle1(0); }\n",
    );
    project.sh("make && shmbisect run --build 'make -j4' --test ./app");
    let report = project.report();
    let culprits = report["culprits"].as_array().unwrap().iter();
    let mut functions = Vec::from_iter(culprits.map(|it| it["action"]["function"].to_string()));
    functions.sort();
    assert_eq!(functions, ["\"idle1\"", "\"victim\""]);
}

#[test]
fn what_cmake_left_from_configuring_is_no_part_of_the_build() {
    let project = Project::new();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(app main.c)\n";
    project
        .write("CMakeLists.txt", lists)
        .write("main.c", "int main(void) { return 1; }\n")
        .sh("CC=clang-19 cmake -GNinja -B b && ninja -C b");
    // The test runs none of the tree's programs, as when it runs them on a device.
    project
        .run("shmbisect run --quick --build 'ninja -C b' --test false")
        .exits(1);
    assert_eq!(project.report()["unsearched"], serde_json::json!([]));
}

#[test]
fn an_interpreter_that_is_installed_elsewhere_is_not_listed_as_unsearched() {
    let mut project = Project::new();
    let flag = project.plant(19, "victim", "result");
    let host = "#include <dlfcn.h>\nint main(int count, char **words) {\n\
                int (*victim)(int) = dlsym(dlopen(words[1], RTLD_NOW), \"victim\");\n\
                return victim(20) != 42; }\n";
    let makefile = format!(
        "victim.so: victim.o ; clang-19 -shared $< -o $@\n\
         victim.o: victim.c ; clang-19 -O2 {flag} -c $<\n"
    );
    project
        .write("victim.c", "int victim(int x) { return x * 2 + 2; }\n")
        .write("Makefile", &makefile)
        .write("../prefix/bin/host.c", host)
        .sh("make && cd ../prefix/bin && clang-19 host.c -o host");
    project.sh("shmbisect run --quick --build make --test '../prefix/bin/host ./victim.so'");
    assert_eq!(project.report()["unsearched"], serde_json::json!([]));
}

#[test]
fn a_test_that_tracing_slows_down_is_still_watched() {
    let project = Project::planted(0, "result");
    let test = "grep -q 'TracerPid:.0$' /proc/$$/status || sleep 3; ./app";
    project.write("test.sh", test).sh("make");
    project
        .sh("shmbisect run --quick --build make --test 'sh test.sh'")
        .says("2 files whose code the test ran");
}
