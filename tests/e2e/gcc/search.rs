//! Searches of builds that GCC takes part in.

use super::planted;
use crate::support::Project;

const VICTIM: [&str; 3] = ["victim.c", "victim", "tree-planted"];

#[test]
fn a_built_tree_under_each_version_is_searched_and_left_as_it_was() {
    for (major, flags) in [(11, "-pipe -MMD"), (12, "-g -MD")] {
        let project = Project::planted_in_gcc(major, flags, "result");
        project.sh("make");
        let ordinary = project.contents();
        project.sh("shmbisect run --quick --build 'make -j8' --test ./app");
        assert_eq!(project.culprit(), VICTIM);
        assert_eq!(project.contents(), ordinary);
        let log = project.read("shmbisect.out/logs/debug.log");
        assert!(
            log.contains("is recompiled from") && !log.contains("cannot recompile"),
            "{log}"
        );
        assert!(!log.contains("recompiling is stopped"), "{log}");
    }
}

#[test]
fn gcc_and_clang_are_one_search() {
    let project = Project::planted(2, "result");
    let rule = format!(
        "victim.o: CC = gcc-12\nvictim.o: CFLAGS = -O2 {}\n",
        planted(12)
    );
    project.write("Makefile", &(project.read("Makefile") + &rule));
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), VICTIM);
    let tools = project.report()["tools"].to_string();
    assert!(tools.contains("clang") && tools.contains("gcc"), "{tools}");
}

#[test]
fn c_that_a_build_script_compiles_is_searched_with_the_crate() {
    let project = Project::planted_in_gcc(12, "", "result");
    let line = format!(
        "gcc-12 -O2 -fPIC {} -c victim.c -o \\\"$OUT_DIR/v.o\\\" && cd \\\"$OUT_DIR\\\" && ar rc libv.a v.o",
        planted(12)
    );
    let script = format!(
        "fn main() {{\n\
         assert!(std::process::Command::new(\"sh\").args([\"-c\", \"{line}\"]).status().unwrap().success());\n\
         println!(\"cargo::rerun-if-changed=victim.c\\ncargo::rustc-link-lib=static=v\");\n\
         println!(\"cargo::rustc-link-search={{}}\", std::env::var(\"OUT_DIR\").unwrap());\n}}\n"
    );
    let main = "unsafe extern \"C\" { safe fn victim(x: i32) -> i32; }\nfn main() { assert_eq!(victim(20), 42) }\n";
    project
        .write(
            "Cargo.toml",
            "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n",
        )
        .write("build.rs", &script)
        .write("src/main.rs", main)
        .sh("cargo build --release")
        .exits(0);
    project.sh("shmbisect run --quick --build 'cargo build --release' --test target/release/app");
    assert_eq!(project.culprit(), VICTIM);
}

#[test]
fn fortran() {
    let mut project = Project::new();
    let flag = planted(12);
    project
        .set("PLANTED_INSIDE", "1")
        .plant(19, "victim_", "result");
    project
        .write("victim.f90", "integer function victim(x)\ninteger x\nvictim = 2 * x\nend\n")
        .write("main.f90", "integer victim\nif (victim(21) /= 42) stop 1\nend\n")
        .write(
            "Makefile",
            &format!("FFLAGS = -O2 {flag}\napp: main.o victim.o ; gfortran-12 $^ -o $@\n%.o: %.f90 ; gfortran-12 $(FFLAGS) -c $<\n"),
        );
    project
        .sh("shmbisect run --build make --test ./app")
        .says("victim.o: private override FFLAGS += -fno-tree-fre");
    assert_eq!(project.culprit(), ["victim.f90", "victim_", "tree-fre1"]);
}

#[test]
fn link_time_optimisation_in_parallel_partitions() {
    let project = Project::with_case("gcc-strlen-optional-memcpy", 1);
    project
        .makefile("gcc-12", "-O2 -flto=2 -flto-partition=max")
        .sh("make");
    let ordinary = project.sh("cksum app").stdout;
    project.sh("shmbisect run --build 'make -j8' --test ./app");
    assert_eq!(project.culprit(), ["app", "first_or_zero", "tree-strlen1"]);
    assert_eq!(project.report()["culprits"][0]["action"]["stage"], "lto");
    assert_eq!(project.diagnosis()["fault"], "compiler");
    assert_eq!(project.sh("cksum app").stdout, ordinary);
}

#[test]
fn a_crash_is_found_and_its_source_is_saved_without_secrets() {
    let project = Project::planted_in_gcc(12, "-DKEY='\"hunter2secret\"'", "crash");
    let source = project.read("victim.c") + "const char *key = KEY;\n";
    project
        .write("victim.c", &source)
        .sh("shmbisect run --build make")
        .says("overwritten with x");
    let saved = project.read("shmbisect.out/culprit-1/preprocessed.i");
    assert!(saved.contains("key = \"xxxxxxxxxxxxx\""), "{saved}");
    assert_eq!(project.culprit(), VICTIM);
    assert_eq!(project.diagnosis()["cause"], "compiler-crash");
}

#[test]
fn a_hang_is_found() {
    let project = Project::planted_in_gcc(12, "", "stall");
    project.sh("shmbisect config --plugin gcc-12");
    project.sh("shmbisect run --quick --timeout 1 --build make");
    assert_eq!(project.culprit(), VICTIM);
}

#[test]
fn without_headers_the_file_is_found_and_the_package_named() {
    // GCC then takes this empty folder for that of its plugins.
    let project = Project::planted_in_gcc(12, "-B../bare/", "result");
    project.sh("mkdir -p ../bare/plugin");
    project.bisect("").exits(0).says("gcc-12-plugin-dev");
    assert_eq!(project.culprit(), ["victim.c", "", "optimisation-level"]);
}

#[test]
fn a_gcc_that_finds_its_own_cc1_first_is_searched_too() {
    let project = Project::planted_in_gcc(12, "-B../own/", "result");
    project.sh("mkdir ../own && ln -s $(gcc-12 -print-prog-name=cc1) ../own");
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), VICTIM);
}

#[test]
fn doctor_tries_each_feature() {
    let ran = Project::new().sh("shmbisect doctor gcc-11 gcc-12");
    ran.says("no single transformations: they take GCC 12")
        .says("yes single transformations")
        .says("yes LTO")
        .says("yes attaching by environment: compiles and links");
}
