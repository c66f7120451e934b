//! What a report offers to ship passes when it is applied by hand, just as it is printed.

use crate::diagnosis::check;
use crate::support::Project;

/// Appends the one snippet to the file of the build system that it names, which must be `file`.
#[track_caller]
fn apply_snippet(project: &Project, file: &str) {
    let snippets = project.diagnosis()["snippets"].take();
    let [snippet] = &snippets.as_array().unwrap()[..] else {
        panic!("{snippets}");
    };
    assert_eq!(snippet["file"], file);
    let lines = snippet["lines"].as_array().unwrap().iter();
    let lines = lines.map(|line| format!("{}\n", line.as_str().unwrap()));
    project.write(file, &(project.read(file) + &lines.collect::<String>()));
}

#[test]
fn for_make_even_at_link_time() {
    let name = "lto-ipsccp-recursive-argument";
    let project = Project::with_case(name, 0);
    project.write("Makefile", "CC = clang-22\nCFLAGS = -O2 -flto\napp: case.o queue.o\n\t$(CC) $(CFLAGS) -fuse-ld=lld $(LDFLAGS) $^ -o $@\n");
    project.sh("make");
    let ordinary = project.contents();
    check(name, &project)
        .says("In drain:")
        .says("on the command that links app.");
    let action = &project.report()["culprits"][0]["action"];
    assert_eq!([&action["pass"], &action["stage"]], ["ipsccp", "lto"]);
    assert_eq!(project.contents(), ordinary);
    apply_snippet(&project, "Makefile");
    project.sh("make -B && ./app");
}

/// A target in a folder of its own, which the top file cannot name, and whose file has another name.
fn cmake_project(case: &str, sources: &str, options: &str) -> Project {
    let project = Project::with_case(case, 1);
    let top =
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nsubdirs(sub)\n";
    let target = format!(
        "add_executable(app {sources})\nset_target_properties(app PROPERTIES OUTPUT_NAME other)\n\
         add_test(NAME app COMMAND app)\n"
    );
    project
        .write("CMakeLists.txt", top)
        .write("sub/CMakeLists.txt", &target)
        .sh(&format!(
            "CC=clang-22 cmake -B b -DCMAKE_BUILD_TYPE=Release {options} && cmake --build b"
        ));
    project
}

const CMAKE_SEARCH: &str = "shmbisect run --build 'cmake --build b' --test 'ctest --test-dir b'";

#[test]
fn for_cmake_under_ctest_with_and_without_unity_files() {
    for options in ["-GNinja -DCMAKE_UNITY_BUILD=ON", "-G'Unix Makefiles'"] {
        let project = cmake_project("ub-signed-abs-overflow", "../case.c ../filler0.c", options);
        project.sh(CMAKE_SEARCH).says("overflow at case.c:6");
        apply_snippet(&project, "sub/CMakeLists.txt");
        project.sh("cmake --build b && ctest --test-dir b");
    }
}

#[test]
#[ignore = "slow"]
fn for_cmake_at_link_time() {
    let options = "-GNinja -DCMAKE_C_FLAGS=-flto -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld";
    let project = cmake_project(
        "lto-ipsccp-recursive-argument",
        "../case.c ../queue.c",
        options,
    );
    project.sh(CMAKE_SEARCH).says("In drain:");
    apply_snippet(&project, "sub/CMakeLists.txt");
    project.sh("cmake --build b && ctest --test-dir b");
}

#[test]
fn for_meson() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    let build =
        |more: &str| format!("project('p', 'c')\nexecutable('my FILE', 'case.c', {more})\n");
    project
        .write("meson.build", &build(""))
        .sh("CC=clang-22 meson setup --buildtype release b");
    project
        .sh("shmbisect run --build 'ninja -C b' --test 'b/my?FILE'")
        .says("the target in meson.build that makes my FILE, for all its files");
    let line = project.diagnosis()["snippets"][0]["lines"][0].take();
    project
        .write("meson.build", &build(line.as_str().unwrap()))
        .sh("ninja -C b && b/my?FILE");
}

#[test]
fn an_attribute_in_the_source() {
    let name = "ub-asm-early-clobber";
    let project = Project::with_case(name, 0);
    check(name, &project)
        .says("__attribute__((optnone)) on times_five, written at the start of case.c:2");
    project.sh("sed -i '2s/^/__attribute__((optnone)) /' case.c && make && ./app");
}

#[test]
fn for_cargo() {
    let project = Project::new();
    let source = "fn helper(x: u32) -> u32 { (0..x).map(|i| i / 3).sum() }\nfn main() { println!(\"{}\", helper(std::hint::black_box(9))); }\n";
    project
        .write(
            "Cargo.toml",
            "[workspace]\n[package]\nname = 'my-app'\nedition = '2024'\n",
        )
        .write("src/main.rs", source);
    // The symptom is that the helper has no symbol of its own. `nm` would load every linker plugin.
    let test = "readelf -sW target/release/my-app | grep -q 6my_app6helper";
    project.run(&format!(
        "shmbisect run --build 'cargo build --release' --test '{test}'"
    ));
    apply_snippet(&project, "Cargo.toml");
    project.sh(&format!("cargo build --release && {test}"));
}

#[test]
fn for_cmake_with_a_precompiled_header() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(app case.c)\n\
                 target_compile_options(app PRIVATE -O2 -Wwrite-strings)\n\
                 target_precompile_headers(app PRIVATE <stdlib.h>)\n";
    project
        .write("CMakeLists.txt", lists)
        .sh("CC=clang-22 cmake -GNinja -B b && ninja -C b");
    project
        .sh("shmbisect run --build 'ninja -C b' --test b/app")
        .says("overflow at case.c:6");
    apply_snippet(&project, "CMakeLists.txt");
    project.sh("ninja -C b && b/app");
}

#[test]
#[ignore = "slow"]
fn for_a_project_whose_tools_cannot_take_address_sanitizer() {
    let project = Project::with_case("ub-use-after-scope", 0);
    // rustc has its own malloc, and deadlocks if the sanitizer's runtime is preloaded.
    project
        .sh("shmbisect run --build make --test 'timeout 20 rustc -V && ./app'")
        .says("AddressSanitizer reported stack-use-after-scope");
}

#[test]
fn for_each_file_that_includes_an_invalid_function() {
    let project = Project::new();
    let user = |name| format!("#include \"next.h\"\nint {name}(int x) {{ return wraps(x); }}\n");
    let main = "int a(int), b(int);\nint main(void) { return !a(0x7fffffff) | !b(0x7fffffff); }\n";
    project
        .write("next.h", "static int wraps(int x) { return x + 1 < x; }\n")
        .write("a.c", &user("a"))
        .write("b.c", &user("b"))
        .write("main.c", main)
        .makefile("clang-19", "-O2")
        .bisect("")
        .says("passes with -fwrapv on the command for a.c, b.c.");
    assert!(project.report()["trials"].as_array().unwrap().len() < 30);
    apply_snippet(&project, "Makefile");
    project.sh("make -B && ./app");
}

#[test]
fn for_a_debian_package_whose_makefile_is_generated() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    let rules = "#!/usr/bin/make -f\nbuild:\n\
                 \tprintf 'CC = clang-22\\nCFLAGS = %s\\ncase: case.o\\n' \"$$(dpkg-buildflags --get CFLAGS)\" >Makefile\n\
                 \tmake -B && ./case\n";
    // dpkg maps no path that has a space.
    project
        .write("../p/debian/rules", rules)
        .sh("cp case.c ../p && cd ../p && shmbisect run --build 'make -f debian/rules' --out \"$OLDPWD/shmbisect.out\"");
    let line = project.diagnosis()["snippets"][0]["lines"][0].take();
    let rules = rules.replacen('\n', &format!("\n{}\n", line.as_str().unwrap()), 1);
    project
        .write("../p/debian/rules", &rules)
        .sh("cd ../p && make -f debian/rules");
}

#[test]
#[ignore = "slow"]
fn for_libtool_with_a_static_library_alone() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    let configure = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\n\
                     AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n";
    let makefile = "lib_LTLIBRARIES = libparts.la\nlibparts_la_SOURCES = case.c\n\
                    bin_PROGRAMS = app\napp_SOURCES = empty.c\napp_LDADD = libparts.la\n";
    project
        .write("configure.ac", configure)
        .write("Makefile.am", makefile)
        .write("empty.c", "")
        .sh("autoreconf -i && ./configure --disable-shared CC=clang-22 && make");
    project.sh("shmbisect run --build make --test ./app");
    apply_snippet(&project, "Makefile");
    project.sh("make clean && make && ./app");
}
