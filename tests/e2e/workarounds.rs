//! What a report offers to ship passes when it is applied by hand, just as it is printed.

use crate::support::Project;

/// Appends the snippet to a file of the build system.
fn apply_snippet(project: &Project, file: &str) {
    let lines = project.diagnosis()["snippet"]["lines"].take();
    let lines = lines
        .as_array()
        .unwrap()
        .iter()
        .map(|line| format!("{}\n", line.as_str().unwrap()));
    project.write(file, &(project.read(file) + &lines.collect::<String>()));
}

#[test]
fn for_make_even_at_link_time() {
    let project = Project::with_case("lto-ipsccp-recursive-argument", 0);
    project.write("Makefile", "CC = clang-22\nCFLAGS = -O2 -flto\napp: case.o queue.o\n\t$(CC) $(CFLAGS) -fuse-ld=lld $(LDFLAGS) $^ -o $@\n");
    project
        .sh("shmbisect run --build make --test ./app")
        .says("In drain:");
    apply_snippet(&project, "Makefile");
    project.sh("make -B && ./app");
}

#[test]
fn for_cmake_under_ctest_with_and_without_unity_files() {
    for unity in ["ON", "OFF"] {
        let project = Project::with_case("ub-signed-abs-overflow", 1);
        project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nadd_executable(app case.c filler0.c)\nadd_test(app app)\n");
        project.sh(&format!("cmake -GNinja -B b -DCMAKE_C_COMPILER=clang-22 -DCMAKE_BUILD_TYPE=Release -DCMAKE_UNITY_BUILD={unity} && ninja -C b"));
        project
            .sh("shmbisect run --build 'ninja -C b' --test 'ctest --test-dir b'")
            .says("overflow at case.c:6");
        apply_snippet(&project, "CMakeLists.txt");
        project.sh("ninja -C b && ctest --test-dir b");
    }
}

#[test]
fn for_meson() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    let build = |more: &str| format!("project('p', 'c')\nexecutable('app', 'case.c', {more})\n");
    project
        .write("meson.build", &build(""))
        .sh("CC=clang-22 meson setup --buildtype release b");
    project.sh("shmbisect run --build 'ninja -C b' --test b/app");
    let line = project.diagnosis()["snippet"]["lines"][0].take();
    project
        .write("meson.build", &build(line.as_str().unwrap()))
        .sh("ninja -C b && b/app");
}

#[test]
fn an_attribute_in_the_source() {
    let project = Project::with_case("ub-asm-early-clobber", 0);
    project
        .bisect("")
        .exits(0)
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
    // The symptom is that the helper has no symbol of its own.
    let test = "nm target/release/my-app | grep -q 6my_app6helper";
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
    let line = project.diagnosis()["snippet"]["lines"][0].take();
    let rules = rules.replacen('\n', &format!("\n{}\n", line.as_str().unwrap()), 1);
    project
        .write("../p/debian/rules", &rules)
        .sh("cd ../p && make -f debian/rules");
}
