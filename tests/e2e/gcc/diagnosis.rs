//! Real bugs of GCC's, and invalid programs that it breaks.

use crate::support::{Case, Project};

/// Searches a case among `fillers` other files, and checks that its faulty pass is in the chain.
#[track_caller]
fn blames_gcc(name: &str, fillers: usize, pass: &str) -> Project {
    let project = Project::with_case(name, fillers);
    project.sh("make -j8");
    let ordinary = project.contents();
    project.sh("shmbisect run --build 'make -j8' --test ./app");
    assert_eq!(project.contents(), ordinary);
    assert_eq!(project.diagnosis()["fault"], "compiler");
    let chain = project.report()["culprits"][0]["chain"].take();
    assert!(
        chain
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["pass"] == pass),
        "{chain}"
    );

    let snippet = &project.diagnosis()["snippets"][0]["lines"][0];
    let makefile = project.read("Makefile");
    project
        .write(
            "Mended",
            &format!("{makefile}{}\n", snippet.as_str().unwrap()),
        )
        .sh("make -s clean && make -f Mended -j8 && ./app");
    project
}

#[test]
fn the_strlen_pass_with_all_that_the_tracker_asks_for() {
    let project = blames_gcc("gcc-strlen-optional-memcpy", 20, "tree-strlen1");
    let issue = project.read("shmbisect.out/report.md");
    for part in [
        "Configured with:",
        "gcc -O2 -c preprocessed.i",
        "-fno-optimize-strlen",
    ] {
        assert!(issue.contains(part), "{issue}");
    }
    let [before, after] = ["before", "after"]
        .map(|side| project.read(&format!("shmbisect.out/culprit-1/{side}.txt")));
    assert!(before.contains("first_or_zero") && after.contains("first_or_zero") && before != after);
    project.sh("cd shmbisect.out/culprit-1 && gcc -O2 preprocessed.i && ! ./a.out");
}

#[test]
#[ignore = "slow"]
fn modref_is_in_the_chain_of_the_store_that_is_lost() {
    blames_gcc("gcc-modref-bitfield-kill", 2, "tree-modref2");
}

#[test]
fn the_vectoriser_down_to_one_loop() {
    let project = blames_gcc("gcc-vect-last-event", 2, "tree-vect");
    assert_eq!(project.report()["culprits"][0]["transformation"], 1);
}

#[test]
#[ignore = "slow"]
fn a_reduced_source_still_shows_the_bug() {
    let project = Project::with_case("gcc-strlen-optional-memcpy", 0);
    project.bisect("").exits(0);
    project
        .sh("shmbisect reduce --max-time 60")
        .says("reduced.i");
    project.sh(
        "cd shmbisect.out/culprit-1 && gcc -O2 reduced.i && ! ./a.out && gcc reduced.i && ./a.out",
    );
    let [first, reduced] = ["preprocessed", "reduced"]
        .map(|it| project.read(&format!("shmbisect.out/culprit-1/{it}.i")));
    assert!(reduced.len() < first.len() / 2);
}

/// Gives the diagnosis of a case that is written for clang, under GCC.
fn under_gcc(name: &str) -> serde_json::Value {
    let (case, project) = (Case::load(name), Project::with_case(name, 0));
    let compiler = if case.compiler.contains("++") {
        "g++-12"
    } else {
        "gcc-12"
    };
    project.makefile(compiler, &case.flags.join(" "));
    // With no code after its last statement, one of them never returns.
    project.sh("make && shmbisect config --plugin gcc-12");
    let limit = if name == "ub-missing-return" {
        "--timeout 2"
    } else {
        ""
    };
    project.sh(&format!("shmbisect run --build make --test ./app {limit}"));
    project.diagnosis()
}

#[track_caller]
fn blames_program(name: &str) {
    let (found, case) = (under_gcc(name), Case::load(name));
    assert_eq!(
        (&found["fault"], &found["cause"]),
        (&case.fault.into(), &case.cause.into()),
        "{found}"
    );
}

#[test]
fn aliasing_and_misalignment() {
    blames_program("ub-alias-length-block");
    blames_program("ub-misaligned-allocator");
}

#[test]
fn an_early_clobber() {
    blames_program("ub-asm-early-clobber");
}

#[test]
#[ignore = "slow"]
fn a_missing_return() {
    blames_program("ub-missing-return");
}

#[test]
#[ignore = "slow"]
fn what_no_check_can_see_is_not_put_down_to_gcc() {
    for name in [
        "ub-setjmp-local",
        "ub-restrict-overlap",
        "ub-false-const-attribute",
    ] {
        assert_eq!(under_gcc(name)["fault"], "undetermined", "{name}");
    }
}

#[test]
fn a_missing_return_in_c_whose_value_is_used() {
    let project = Project::new();
    let same = "static int equal(int a, int b) { return a == b; }\n\
                int same(int a, int b) {\n  equal(a, b);\n}\n";
    project
        .write("same.c", same)
        .write(
            "main.c",
            "int same(int, int);\nint main(void) { return !same(3, 3) | same(3, 4); }\n",
        )
        // The project's own flags must not keep the warning from being read.
        .makefile("gcc", "-O2 -Werror=return-type -w")
        .bisect("")
        .says("The program is at fault")
        .says("same.c:4");
    assert_eq!(project.diagnosis()["cause"], "missing-return");
}

/// Two files that inline a header's function, whose statements `copy` the double `from` to the long `to`.
fn copies_of(copy: &str) -> Project {
    let project = Project::new();
    let header = format!(
        "static inline long bits(double from) {{\nlong to;\n{copy}\nreturn to;\n}}\n\
         static inline long twice(double x) {{ return bits(x * 2); }}\n"
    );
    let user =
        |name| format!("#include \"copy.h\"\nlong {name}(double x) {{ return twice(x); }}\n");
    let main = "long a(double), b(double);\nint main(void) { return a(1) != 1L << 62 || b(1) != 1L << 62; }\n";
    project
        .write("copy.h", &header)
        .write("a.c", &user("a"))
        .write("b.c", &user("b"))
        .write("main.c", main)
        .makefile("gcc", "-O2");
    project
}

#[test]
fn type_punning_in_a_header_is_one_bug() {
    let words = "for (int i = 0; i < 4; i++) ((short *)&to)[i] = ((const short *)&from)[i];";
    // GCC gives no warning for a pointer that has been through `void *`.
    let hidden = "void *t = &to; const void *f = &from; short *p = t; const short *q = f;\n\
                  for (int i = 0; i < 4; i++) p[i] = q[i];";
    for (copy, fault) in [(words, "program"), (hidden, "undetermined")] {
        let project = copies_of(copy);
        project
            .bisect("")
            .exits(0)
            .says("passes with -fno-strict-aliasing on the command for a.c, b.c");
        assert_eq!(project.report()["diagnoses"].as_array().unwrap().len(), 1);
        assert_eq!(project.diagnosis()["fault"], fault);
    }
}
