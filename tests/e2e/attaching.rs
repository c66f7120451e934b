//! Builds of many shapes are attached with no edit, and left as they were.

use crate::support::{PLANTED, Project};

/// A planted project with no Makefile, and a compiler with its flags in `$COMPILE`.
fn sources() -> Project {
    let mut project = Project::planted(1, "result");
    let flag = project.plant(19, "victim", "result");
    project
        .set("COMPILE", &format!("/usr/bin/clang-19 -O2 -Werror {flag}"))
        .sh("rm Makefile");
    project
}

#[test]
fn objects_are_identical_with_everything_allowed() {
    for llvm in [16, 19, 22] {
        let project = Project::with_case("loop-vectorize-wrapping-index", 1);
        project.write("words.cpp", "#include <map>\nstd::map<int, int> seen;\nint count(int word) { return ++seen[word]; }\n");
        project
            .makefile(&format!("clang-{llvm}"), "-O2 -g -MMD")
            .sh("make case.o words.o");
        let ordinary = project.contents();
        project.sh("shmbisect exec --clean 'make clean' -- make case.o words.o");
        assert_eq!(project.contents(), ordinary, "LLVM {llvm}");
        project
            .sh("shmbisect list --module words.cpp --by pass")
            .says("instcombine");
    }
}

#[test]
fn commands_that_optimise_nothing_give_what_they_always_do() {
    let commands = [
        "-E a.c",
        "-E -dM -x c /dev/null",
        "-MM a.c",
        "-fsyntax-only a.c",
        "-c b.S -o -",
        "-c c.s -o -",
        "-E b.S",
        "--analyze a.c -o -",
        "-O2 -x c-header a.h -o a.pch",
        "-O2 -include-pch a.pch -S a.c -o -",
        "-O2 -save-temps -c a.c && cat a.o",
        "-O2 -fno-integrated-as -c a.c && cat a.o",
        "-O2 -S -x c - -o - < a.c",
    ];
    for llvm in [16, 19, 22] {
        let project = Project::new();
        let script = commands.map(|command| format!("clang-{llvm} {command}\n"));
        project
            .write("a.h", "int twice(int);\n")
            .write(
                "a.c",
                "#include \"a.h\"\nint twice(int x) { return 2 * x; }\n",
            )
            .write("b.S", "#include \"c.s\"\n")
            .write("c.s", ".byte 1\n")
            .write("all.sh", &script.concat());
        let ordinary = project.sh("sh -e all.sh");
        let attached = project.sh("shmbisect exec -- sh -e all.sh");
        assert_eq!(attached.stdout, ordinary.stdout, "LLVM {llvm}");
    }
}

#[test]
fn the_answer_does_not_depend_on_the_number_of_jobs() {
    let mut project = Project::new();
    let flag = project.plant(19, "twin", "result");
    // Both files have a `twin`, and one is built twice. Only the second build's result is used.
    let source =
        "static int twin(int x) { return x + STEP; }\nint NAME(int x) { return twin(x); }\n";
    project.write("a.c", source).write("b.c", source);
    project.write(
        "main.c",
        "int used(int);\nint main(void) { return used(1) != 3; }\n",
    );
    let makefile = format!(
        "CC = clang-19 -O2 {flag}\napp: main.o a.o b1.o b2.o\n\t$(CC) $^ -o $@\n\
         a.o: a.c\n\t$(CC) -DNAME=spare -DSTEP=2 -c $< -o $@\n\
         b1.o: b.c\n\t$(CC) -DNAME=unused -DSTEP=1 -c $< -o $@\n\
         b2.o: b.c\n\t$(CC) -DNAME=used -DSTEP=2 -c $< -o $@\n"
    );
    project.write("Makefile", &makefile);
    let [serial, parallel] = [1, 16].map(|jobs| {
        project.sh(&format!(
            "shmbisect run --quick --clean 'rm -f *.o' --build 'make -j{jobs}' --test ./app"
        ));
        project.report()["culprits"][0]["action"].clone()
    });
    assert_eq!(serial, parallel);
    assert_eq!(project.culprit(), ["b.c", "twin", "planted"]);
    // The module is the second build of the file: with that one plain, the program works.
    project.write(
        "off.plan",
        &format!(
            "shmbisect plan 1\nskip id={}\n",
            serial["module_id"].as_str().unwrap()
        ),
    );
    project.sh(
        "cp b1.o b1.kept && shmbisect exec --plan off.plan -- make && ./app && cmp b1.o b1.kept",
    );
}

#[test]
fn compile_and_link_in_one_command_with_assembly_and_a_response_file() {
    let project = sources();
    project
        .write("plain.s", ".section .note.GNU-stack,\"\",%progbits\n")
        .write("with cpp.S", "#include \"plain.s\"\n");
    project.write(
        "files.rsp",
        "main.c victim.c filler0.c\r\nplain.s \"with cpp.S\" -o app\r\n",
    );
    project
        .write(
            "Makefile",
            "app: main.c victim.c\n\t$(COMPILE) @files.rsp\n",
        )
        .sh("make");
    let ordinary = project.contents();
    project.sh("shmbisect run --quick --clean 'rm app' --build make --test ./app");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn cmake_and_ninja_with_the_configure_step_inside_the_build() {
    let mut project = sources();
    let flag = project.plant(19, "victim", "result");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\ninclude(CheckIncludeFile)\ncheck_include_file(stdio.h HAVE_STDIO)\n\
         add_library(parts victim.c filler0.c)\nadd_executable(app main.c)\ntarget_link_libraries(app parts)\n",
    );
    project
        .set("CC", "clang-19")
        .set("CFLAGS", &format!("-O2 -Werror {flag}"));
    project.sh("shmbisect run --quick --build 'cmake -G Ninja -B build && ninja -C build' --test build/app");
    assert_eq!(project.culprit(), PLANTED);
    project.sh("ninja -C build").says("no work to do");
    project.run("build/app").exits(1);
}

#[test]
fn ccache_neither_serves_a_trial_nor_keeps_one() {
    let mut project = sources();
    let cache = project.path("../ccache");
    project
        .set("CCACHE_DIR", cache.to_str().unwrap())
        .makefile("ccache $(COMPILE)", "")
        .sh("make");
    let (ordinary, counts) = (
        project.contents(),
        project
            .sh("ccache --print-stats | grep -E '^(cache_miss|files_in)'")
            .stdout,
    );
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(
        project
            .sh("ccache --print-stats | grep -E '^(cache_miss|files_in)'")
            .stdout,
        counts
    );
    project.sh("make clean && make");
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_makefile_that_does_not_miss_its_objects() {
    for extra in [".SECONDARY:", ".INTERMEDIATE: $(OBJECTS)"] {
        let project = Project::planted(1, "result");
        project.write(
            "Makefile",
            &format!("{}{extra}\n", project.read("Makefile")),
        );
        project.sh("shmbisect run --quick --build make --test ./app");
        assert_eq!(project.culprit(), PLANTED, "{extra}");
        project.run("./app").exits(1);
    }
}

#[test]
fn a_build_that_only_a_clean_makes_compile_again() {
    let project = sources();
    project.write(
        "build.sh",
        "test -e stamp || { $COMPILE *.c -o app && touch stamp; }\n",
    );
    project.sh("shmbisect run --quick --clean 'rm -f stamp' --build 'sh build.sh' --test ./app");
    assert_eq!(project.culprit(), PLANTED);
}

#[test]
fn a_program_that_is_not_relinked_when_an_object_changes() {
    let project = sources();
    project.write(
        "Makefile",
        "CC = $(COMPILE)\napp: | main.o victim.o\n\t$(CC) main.o victim.o -o $@\n",
    );
    project.sh("shmbisect run --quick --build make --test ./app");
    assert_eq!(project.culprit(), PLANTED);
    project.run("./app").exits(1);
}

#[test]
fn a_recorded_command_line_shows_no_trace_afterwards() {
    let project = sources();
    project
        .makefile("$(COMPILE)", "-g -grecord-gcc-switches")
        .sh("make");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn one_source_for_two_targets_and_two_compilers_is_three_modules() {
    let project = Project::new();
    project.write("x.c", "int twice(int x) { return 2 * x; }\n");
    project.sh(
        "shmbisect exec -- sh -c 'clang-19 -O2 -c x.c -o host.o && clang-22 -O1 -c x.c -o newer.o &&
         clang-19 -O2 --target=aarch64-linux-gnu -c x.c -o cross.o'",
    );
    let listed = project
        .sh("shmbisect list --json --pass instcombine --actions")
        .stdout;
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let modules: std::collections::BTreeSet<_> = listed["actions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|action| action["module_id"].to_string())
        .collect();
    assert_eq!(modules.len(), 3);
}

#[test]
fn a_tool_that_generates_source_is_blamed_for_what_it_generates() {
    // With `cmp`, the generated file keeps its old time, and so looks like a source.
    for keep in ["", "cmp -s new.h value.h ||"] {
        let project = sources();
        project.write("main.c", "#include <stdio.h>\nint victim(int);\nint main(void) { printf(\"enum { VALUE = %d };\\n\", victim(20)); }\n");
        project.write(
            "user.c",
            "#include \"value.h\"\nint main(void) { return VALUE != 42; }\n",
        );
        let makefile = format!(
            "CC = $(COMPILE)\napp: user.o\n\t$(CC) $^ -o $@\nuser.o: value.h\n\
             value.h: tool\n\t./tool > new.h; {keep} cp new.h value.h\ntool: main.o victim.o\n\t$(CC) $^ -o $@\n"
        );
        project.write("Makefile", &makefile).sh("make");
        let ordinary = project.contents();
        project.sh("shmbisect run --quick --clean 'rm *.o' --build make --test ./app");
        assert_eq!(project.culprit(), PLANTED);
        assert_eq!(project.contents(), ordinary);
    }
}

#[test]
fn a_changed_header_is_never_served_from_the_store() {
    // A system header, with no dependency file: only the compiler knows that it was read.
    let project = Project::new();
    project
        .write("system/value.h", "enum { VALUE = 1 };\n")
        .write(
            "main.c",
            "#include <value.h>\nint main(void) { return VALUE; }\n",
        );
    let build = "clang-19 -O2 -isystem system -c main.c && clang-19 main.o -o app; ./app; echo $?";
    project.write(
        "build.sh",
        &format!("{build}\n{build}\necho 'enum {{ VALUE = 2 }};' > system/value.h\n{build}\n"),
    );
    assert_eq!(
        project.sh("shmbisect exec -- sh build.sh").stdout,
        "1\n1\n2\n"
    );
}

#[test]
fn the_launcher_serves_a_build_that_clears_its_environment() {
    let mut project = sources();
    let flag = project.plant(19, "victim", "result");
    let kept = "PATH=\"$$PATH\" XDG_CACHE_HOME=\"$$XDG_CACHE_HOME\" PLANTED_FUNCTIONS=victim PLANTED_DAMAGE=result";
    project.makefile(
        &format!("env -i {kept} $(BEFORE_CC) clang-19"),
        &format!("-O2 {flag}"),
    );
    project
        .bisect("")
        .exits(2)
        .says("no compiler attached")
        .says("shmbisect launch");
    project
        .set("BEFORE_CC", "shmbisect launch")
        .bisect("--quick")
        .exits(0);
    assert_eq!(project.culprit(), PLANTED);
    let restored = project.contents();
    project.sh("make clean && make");
    assert_eq!(project.contents(), restored);
}
