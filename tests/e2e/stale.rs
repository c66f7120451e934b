//! A test runs only this trial's code, whatever the build tool makes of file times.

use crate::support::{PLANTED, Project};

/// A planted project whose Makefile has these rules first. `$(PARTS)` is every object but `main.o`.
fn with_rules(rules: &str) -> Project {
    let project = Project::planted(2, "result");
    let makefile = project.read("Makefile");
    let (variables, _) = makefile.split_once("app:").unwrap();
    let parts = "PARTS = victim.o filler0.o filler1.o";
    project.write("Makefile", &format!("{variables}{parts}\n{rules}\n"));
    project
}

/// Asserts that the search is right and steady, and leaves `program` as an ordinary build does.
#[track_caller]
fn finds_the_bug(project: &Project, options: &str, program: &str) {
    let ordinary = project
        .sh(&format!("make -s >/dev/null && cksum < {program}"))
        .stdout;
    project.sh(&format!("rm -rf *.o *.a app stamp {program}"));
    project.sh(&format!(
        "shmbisect run --quick --build 'make -j2' {options}"
    ));
    assert_eq!(project.culprit(), PLANTED);
    let report = project.report();
    assert!(report["flakiness"].is_null());
    assert_eq!(report["unsearched"], serde_json::json!([]));
    assert_eq!(project.sh(&format!("cksum < {program}")).stdout, ordinary);
}

#[test]
fn an_archiver_that_compares_whole_seconds() {
    let project = with_rules(
        "app: main.o parts.a ; $(CC) $^ -o $@\nparts.a: $(PARTS) ; ar rcuU $@ $^ && ranlib -U $@",
    );
    finds_the_bug(&project, "--test ./app", "app");
}

#[test]
fn a_copy_outside_the_tree_that_is_never_refreshed() {
    for install in ["cp app", "strip app -o", "llvm-strip-19 app -o"] {
        let project = with_rules(&format!(
            "../prefix/app: | app ; mkdir -p ../prefix && {install} $@\napp: main.o $(PARTS) ; $(CC) $^ -o $@"
        ));
        finds_the_bug(&project, "--test ../prefix/app", "../prefix/app");
    }
}

#[test]
fn a_stripped_program_that_gcc_links_elsewhere() {
    let project = with_rules(
        "../bin/app: | main.o $(PARTS) ; mkdir -p ../bin && gcc $| -o $@ && strip -R .comment $@",
    );
    finds_the_bug(&project, "--test ../bin/app", "../bin/app");
}

#[test]
fn a_shared_library_that_another_program_loads_from_a_prefix() {
    let project = with_rules(
        "CFLAGS += -fPIC\nall: ../lib/libparts.so\n../lib/libparts.so: | libparts.so ; mkdir -p ../lib && cp $| $@\n\
         libparts.so: $(PARTS) ; $(CC) -shared $^ -o $@",
    );
    project.write(
        "check.py",
        "import ctypes, sys\nsys.exit(ctypes.CDLL('../lib/libparts.so').victim(20) != 42)\n",
    );
    finds_the_bug(
        &project,
        "--test '/usr/bin/python3 check.py'",
        "../lib/libparts.so",
    );
}

#[test]
fn a_second_program_that_the_test_reaches_only_when_the_first_passes() {
    let project = with_rules(
        "../prefix/app: | app ; mkdir -p ../prefix && cp app $@\napp: main.o $(PARTS) ; $(CC) $^ -o $@",
    );
    finds_the_bug(&project, "--test './app && ../prefix/app'", "../prefix/app");
}

#[test]
fn a_test_that_cannot_be_watched() {
    let project = with_rules("app: | main.o $(PARTS) ; $(CC) $| -o $@");
    // As a device would, it runs a copy that is gone afterwards, and it refuses a tracer.
    project.write(
        "test.sh",
        "grep -q 'TracerPid:.0$' /proc/$$/status || exit 3\ncp app copy; ./copy; status=$?; rm copy; exit $status\n",
    );
    finds_the_bug(&project, "--test 'sh test.sh'", "app");
}

#[test]
fn objects_that_are_renamed_rewritten_or_partly_linked() {
    for compile in [
        "-o $@.tmp && mv $@.tmp $@",
        "-o $@ && objcopy --add-section .extra=Makefile $@",
        "-o $@ && objcopy -R .comment $@",
    ] {
        let project = with_rules(&format!(
            "app: | main.o all.o ; $(CC) $| -o $@\nall.o: | $(PARTS) ; ld -r $| -o $@\n\
             %.o: %.c ; $(CC) $(CFLAGS) -c $< {compile}"
        ));
        finds_the_bug(&project, "--test ./app", "app");
    }
}

#[test]
fn cmake_installs_within_the_same_second() {
    let mut project = Project::planted(2, "result");
    let flag = project.plant(19, "victim", "result");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_library(parts SHARED victim.c)\n\
         add_library(spare STATIC filler0.c)\nadd_executable(app main.c)\ntarget_link_libraries(app parts)\n\
         install(TARGETS app parts spare)\n",
    );
    project
        .set("CC", "clang-19")
        .set("CFLAGS", &format!("-O2 {flag}"));
    project.sh("cmake -G Ninja -B build -DCMAKE_INSTALL_PREFIX=\"$PWD/../prefix\"");
    project.sh("shmbisect run --quick --build 'ninja -C build install' --test 'LD_LIBRARY_PATH=../prefix/lib ../prefix/bin/app'");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(
        project
            .run("grep -rl shmbisect-plan- ../prefix build")
            .stdout,
        ""
    );
    project.sh("cmp build/libspare.a ../prefix/lib/libspare.a");
}

#[test]
fn cmakes_external_project_needs_no_clean() {
    let mut project = Project::planted(1, "result");
    let flag = project.plant(19, "victim", "result");
    project
        .set("CC", "clang-19")
        .set("CFLAGS", &format!("-O2 {flag}"));
    let start = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n";
    project.write(
        "dep/CMakeLists.txt",
        &format!("{start}add_library(dep STATIC ../victim.c)\n"),
    );
    project.write(
        "CMakeLists.txt",
        &format!(
            "{start}include(ExternalProject)\n\
             ExternalProject_Add(dep SOURCE_DIR ${{CMAKE_SOURCE_DIR}}/dep BINARY_DIR dep INSTALL_COMMAND \"\")\n\
             add_executable(app main.c)\nadd_dependencies(app dep)\n\
             target_link_libraries(app ${{CMAKE_BINARY_DIR}}/dep/libdep.a)\n"
        ),
    );
    project.sh("cmake -B build && shmbisect run --quick --build 'make -C build' --test build/app");
    assert_eq!(project.culprit(), PLANTED);
    project.sh("shmbisect exec --skip '*' -- make -C build && build/app && shmbisect reset && make -C build");
    project.run("build/app").exits(1);
}

#[test]
fn a_copy_behind_a_stamp_takes_a_clean_or_stops_the_search() {
    let rules = "stamp: | app ; cp app copy && touch $@\napp: main.o $(PARTS) ; $(CC) $^ -o $@";
    finds_the_bug(
        &with_rules(rules),
        "--test ./copy --clean 'rm -f stamp'",
        "copy",
    );

    let project = with_rules(rules);
    project
        .run("shmbisect run --build make --test ./copy")
        .exits(2)
        .says("does not bring this trial's code into copy");
    project.sh("cmp app copy");
}

#[test]
fn a_program_unpacked_from_a_stale_package_is_seen_through() {
    let project = with_rules(
        "bin/app: | app.tar ; mkdir -p bin && tar -C bin -xmf app.tar\napp.tar: | app ; tar -cf $@ app\n\
         app: main.o $(PARTS) ; $(CC) $^ -o $@",
    );
    project
        .run("shmbisect run --build make --test bin/app")
        .exits(2)
        .says("bin/app");
}

#[test]
fn a_prebuilt_library_behind_a_stamp_is_left_alone() {
    let project = with_rules(
        "app: main.o $(PARTS) stamp ; $(CC) main.o $(PARTS) libvendor.a -o $@\n\
         stamp: ; tar -xmf vendor.tar && touch $@",
    );
    project.sh("echo 'int vendor(void) { return 1; }' | gcc -c -xc - -o v.o && ar rc libvendor.a v.o && tar -cf vendor.tar libvendor.a");
    finds_the_bug(&project, "--test ./app", "app");
}

#[test]
fn a_compile_error_that_the_build_ignores_is_no_verdict() {
    let project = with_rules("app: main.o needy.o $(PARTS) ; $(CC) $^ -o $@");
    project.write(
        "needy.c",
        "static inline void emit(int n) { __asm__ volatile(\"\" : : \"i\"(n)); }\nvoid needy(void) { emit(7); }\n",
    );
    project.sh("shmbisect run --quick --build 'make 2>&1 | cat' --test './app || exit 1'");
    assert_eq!(project.culprit(), PLANTED);
    project.run("./app").exits(1);
}

#[test]
fn a_crash_search_does_not_count_a_job_that_was_not_reached() {
    let project = Project::planted(0, "crash");
    // Unoptimised, this fails before the build gets to the crash.
    project.write(
        "a.c",
        "static inline void emit(int n) { __asm__ volatile(\"\" : : \"i\"(n)); }\nvoid needy(void) { emit(7); }\n",
    );
    project.sh("shmbisect run --quick --build make");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn webassembly_and_windows_libraries_are_relinked() {
    for (target, link) in [
        ("wasm32", "wasm-ld-19 --no-entry --export=victim $| -o $@"),
        (
            "x86_64-windows-msvc",
            "lld-link-19 /dll /noentry /export:victim $| /out:$@",
        ),
    ] {
        let project = with_rules(&format!(
            "CFLAGS += --target={target}\napp: | victim.o ; {link}"
        ));
        project.sh("shmbisect exec -- make && shmbisect exec --skip '*' -- make && grep -q shmbisect-plan- app");
        project.sh("shmbisect reset && test ! -e app");
    }
}

#[test]
fn a_program_that_shows_nothing_must_be_seen_to_be_relinked() {
    let project = with_rules(
        "CFLAGS += --target=x86_64-windows-msvc\napp: | victim.o ; lld-link-19 /subsystem:console /entry:victim $| /out:$@",
    );
    let run = "shmbisect run --quick --build make --test 'llvm-objdump-19 -d app | grep -q push'";
    project.run(run).exits(2).says("this trial's code into app");
    project.sh(&format!("{run} --clean 'rm -f app victim.o'"));
    assert_eq!(project.culprit()[0], "victim.c");
}

#[test]
fn no_shortcuts_compiles_every_job_from_its_source() {
    let project = Project::planted(2, "result");
    project.bisect("--quick --no-shortcuts").exits(0);
    assert_eq!(project.culprit(), PLANTED);
    let log = project.read("shmbisect.out/logs/debug.log");
    assert!(log.contains("victim.c is stale: its part of the plan changed"));
    assert!(!log.contains("from the store") && log.contains("victim.c ran: --no-shortcuts"));

    project.bisect("--quick").exits(0);
    let log = project.read("shmbisect.out/logs/debug.log");
    assert!(log.contains("victim.c was served from the store") && log.contains("app is stale"));
}
