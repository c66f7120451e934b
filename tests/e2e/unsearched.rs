//! Code that no plan reaches is named, and is never taken to be unoptimised.

use crate::support::Project;

/// Gives 0 unoptimised, and 1 once gcc or clang assumes that the pointers differ.
const PUN: &str = "long pun(long *a, int *b) { *a = 1; *b = 0; return *a; }\n";
const MAIN: &str =
    "long pun(long *, int *);\nint main(void) { long v; return pun(&v, (int *)&v); }\n";

const UNATTACHED: &str = "env -u COMPILER_PATH gcc";

/// A project whose `app` is made by `recipe`, from `main.o` and whatever holds `pun.c`.
fn linked_by(recipe: &str) -> Project {
    let project = Project::new();
    let makefile = format!("CC = clang-19\nCFLAGS = -O2\napp: main.o ; {recipe}\n");
    project
        .write("pun.c", PUN)
        .write("main.c", MAIN)
        .write("Makefile", &makefile);
    project
}

/// Asserts that the search cannot decide, and names just this file, at once and in the report.
#[track_caller]
fn is_left_out(project: &Project, file: &str, reason: &str) {
    let ran = project
        .run("shmbisect run --quick --build make --test ./app")
        .exits(1);
    let (early, _) = ran.stderr.split_once("\n   2  ").unwrap();
    assert!(
        early.contains(file) && early.contains(reason),
        "{}",
        ran.stderr
    );
    let report = project.report();
    assert_eq!(report["outcome"], "inconclusive");
    let [entry] = &report["unsearched"].as_array().unwrap()[..] else {
        panic!("{}", report["unsearched"]);
    };
    assert!(entry["file"].as_str().unwrap().ends_with(file), "{entry}");
}

#[test]
fn an_object_whose_compiler_did_not_attach() {
    for linker in ["$(CC)", "gcc"] {
        let project = linked_by(&format!(
            "{UNATTACHED} -O2 -c pun.c && {linker} main.o pun.o -o $@"
        ));
        is_left_out(&project, "pun.o", "shmbisect launch");
    }
}

#[test]
fn a_source_that_such_a_compiler_compiles_as_it_links() {
    let project = linked_by(&format!("{UNATTACHED} -O2 main.o pun.c -o $@"));
    is_left_out(&project, "pun.c", "no attached compiler");
}

#[test]
fn an_object_that_the_build_does_not_make_again() {
    let project = linked_by("$(CC) main.o pun.o -o $@");
    project.sh("make pun.o");
    is_left_out(&project, "pun.o", "--clean");
}

#[test]
fn a_prebuilt_library_outside_the_tree_in_a_stripped_program() {
    let project = linked_by("$(CC) -s main.o -L../vendor -lpun -o $@");
    project.sh("make pun.o && mkdir ../vendor && strip -g pun.o && ar rc ../vendor/libpun.a pun.o && rm pun.o");
    is_left_out(&project, "vendor/libpun.a", "prebuilt");
}

#[test]
fn a_prebuilt_shared_library() {
    let project = linked_by("$(CC) main.o ./libpun.so -o $@");
    project.sh("clang-19 -O2 -shared pun.c -o libpun.so");
    is_left_out(&project, "libpun.so", "prebuilt");
}

#[test]
fn a_job_that_the_build_never_runs_again() {
    let project = linked_by(
        "test -e stamp || { $(CC) -O2 -c pun.c && touch stamp; }; $(CC) main.o pun.o -o $@",
    );
    project
        .run("shmbisect run --quick --build make --test ./app")
        .exits(1);
    let report = project.report();
    assert_eq!(report["outcome"], "inconclusive");
    assert_eq!(report["unsearched"][0]["file"], "pun.c");
}

#[test]
#[ignore = "slow"]
fn c_that_a_build_script_gives_to_such_a_compiler() {
    let project = Project::new();
    let script = "fn main() {\n\
        let line = \"env -u COMPILER_PATH gcc -O2 -fPIC -c pun.c -o \\\"$OUT_DIR/pun.o\\\" && cd \\\"$OUT_DIR\\\" && ar rc libpun.a pun.o && rm pun.o\";\n\
        assert!(std::process::Command::new(\"sh\").args([\"-c\", line]).status().unwrap().success());\n\
        println!(\"cargo::rerun-if-changed=pun.c\\ncargo::rustc-link-lib=static=pun\");\n\
        println!(\"cargo::rustc-link-search={}\", std::env::var(\"OUT_DIR\").unwrap());\n}\n";
    let main = "unsafe extern \"C\" { fn pun(a: *mut i64, b: *mut i32) -> i64; }\n\
        fn main() { let v = &raw mut *Box::leak(Box::new(0)); std::process::exit(unsafe { pun(v, v.cast()) } as i32) }\n";
    project
        .write(
            "Cargo.toml",
            "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n",
        )
        .write("pun.c", PUN)
        .write("build.rs", script)
        .write("src/main.rs", main);
    project
        .run("shmbisect run --quick --build 'cargo build --release' --test target/release/app")
        .exits(1)
        .says("libpun.a (the compiler that made it did not attach");
    assert_eq!(project.report()["outcome"], "inconclusive");
}

#[test]
fn the_systems_libraries_assembly_and_unused_members_do_not_count() {
    for linker in ["$(CC) -static", "gcc"] {
        let project = linked_by(&format!(
            "$(CC) -O2 -c pun.c && $(CC) -c nop.s && {linker} main.o pun.o nop.o libspare.a -lm -o $@"
        ));
        project.write(
            "nop.s",
            ".globl nop\n.type nop,@function\nnop: ret\n.section .note.GNU-stack,\"\",%progbits\n",
        );
        project.sh(
            "echo 'int spare(void) { return 1; }' | gcc -c -xc - -o s.o && ar rc libspare.a s.o",
        );
        project
            .run("shmbisect run --quick --build make --test './app; false'")
            .exits(1);
        let report = project.report();
        assert_eq!(report["unsearched"], serde_json::json!([]), "{linker}");
        assert_eq!(report["outcome"], "fails-unoptimised");
    }
}

#[test]
fn a_thin_archive_is_judged_by_its_members() {
    let project = linked_by(&format!(
        "{UNATTACHED} -O2 -c pun.c && echo 'int unused(void) {{ return 1; }}' | {UNATTACHED} -O2 -c -xc - -o unused.o \
         && rm -f all.a && ar rcT all.a main.o pun.o unused.o && $(CC) all.a -o $@"
    ));
    is_left_out(&project, "pun.o", "did not attach");
}
