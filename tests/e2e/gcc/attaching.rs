//! An attached GCC makes what it always does, and no plan breaks a correct program.

use super::random_plan::random_plan;
use crate::support::Project;

const C: &str = "#include \"a.h\"\nstatic int g(int x) { return x * 3; }\n\
                 int f(int *p, int n) { int s = 0; while (n--) s += g(*p++); return s; }\n";

#[test]
fn every_kind_of_command_makes_the_same_files_and_is_recorded() {
    for major in [11, 12] {
        let project = Project::new();
        project
            .write("a.h", "#include <stdio.h>\n")
            .write("a.c", C)
            .write("b.c", "int main(void) { return 0; }\n")
            .write(
                "c.cc",
                "template <class T> T id(T x) { return x; } int h() { return id(1); }\n",
            )
            .write(
                "d.f90",
                "module m\ncontains\nfunction s(x)\ns = x * 2\nend function\nend module\n",
            )
            .write("e.S", "#define N 1\n.byte N\n")
            .write("options", "-O2 -c a.c -o listed.o\n");
        let commands = [
            "$CC -O2 -g -MD -c a.c -o debug.o",
            "$CC -O2 -pipe -frecord-gcc-switches -c a.c -o piped.o",
            "$CC -O2 -S a.c -o text.s",
            "$CC -O2 -save-temps -c a.c -o saved.o",
            "$CC -O2 -g -gsplit-dwarf -c a.c -o split.o",
            "$CC -O2 -pipe -xc -c - -o stdin.o <a.c",
            "$CC -O2 -flto -frandom-seed=1 -c a.c -o lto.o",
            "$CC @options",
            "CCACHE_DIR=../cache ccache $CC -O2 -c a.c -o cached.o",
            "$CXX -O2 -c c.cc",
            "/usr/bin/gfortran-12 -O2 -c d.f90",
            // Two compiles, and then commands that have none.
            "$CC -O2 a.c b.c",
            "$CC -pipe -c e.S",
            "$CC -E a.c -o a.i",
            "$CC -print-prog-name=ld >linker",
        ];
        let script = format!(
            "set -e; CC=gcc-{major} CXX=g++-{major}\n{}\n",
            commands.join("\n")
        );
        project.write("build.sh", &script);
        let sources = project.contents();
        project.sh("sh build.sh");
        let ordinary = project.contents();
        for made in ordinary.keys().filter(|it| !sources.contains_key(*it)) {
            std::fs::remove_file(project.path("").join(made)).unwrap();
        }

        project.sh("shmbisect exec -- sh build.sh");
        assert_eq!(project.contents(), ordinary, "GCC {major}");
        let list = project
            .sh("shmbisect list --json --by module --pass tree-fre1")
            .stdout;
        let list: serde_json::Value = serde_json::from_str(&list).unwrap();
        assert_eq!(list["groups"].as_array().unwrap().len(), 13, "{list}");
    }
}

#[test]
fn clang_does_not_find_gccs_hooks() {
    let project = Project::new();
    let ordinary = project.sh("clang-19 -print-prog-name=as").stdout;
    let script = "clang-19 -print-prog-name=as >found && gcc -c -xc - -o a.o </dev/null";
    project.sh(&format!("shmbisect exec -- sh -c '{script}'"));
    assert_eq!(project.read("found"), ordinary);
}

#[test]
fn the_depfile_of_an_unoptimised_compile_is_the_ordinary_one() {
    let project = Project::new();
    project.write("a.h", "#include <stdio.h>\n").write("a.c", C);
    let command = "gcc -O2 -D_FORTIFY_SOURCE=2 -Werror -MD -c a.c";
    let ordinary = project
        .sh(&format!("{command} && cat a.d && rm a.d a.o"))
        .stdout;
    project.sh(&format!("shmbisect exec --skip '*' -- {command}"));
    assert_eq!(project.read("a.d"), ordinary);
}

#[test]
fn a_plan_that_runs_any_pass_keeps_the_level() {
    let project = Project::new();
    project
        .write("a.h", "")
        .write("a.c", C)
        .sh("mkdir -p ../bare/plugin");
    let exec = |plan: &str, flags: &str| {
        let compile = format!("gcc-12 -O2 -frecord-gcc-switches {flags} -S a.c");
        project.run(&format!("shmbisect exec {plan} -- {compile}"))
    };
    let is_optimised = || !project.read("a.s").contains("-O0");
    for (plan, expected) in [
        ("--skip '*' --keep tree-ccp", true),
        ("--start-after tree-ccp1", true),
        ("--skip kind=ir", true),
        ("--skip '*'", false),
        ("--skip optimisation-level", false),
    ] {
        exec(plan, "").exits(0);
        assert_eq!(is_optimised(), expected, "{plan}");
    }
    // This GCC has no plugin headers, so it could not run that pass alone.
    exec("--skip '*' --keep tree-ccp", "-B../bare/").says("did nothing");
    assert!(!is_optimised());
}

#[test]
fn a_gcc_that_the_build_links_is_under_test_and_gets_no_plan() {
    let project = Project::new();
    project.write("a.h", "").write("a.c", C).write(
        "build.sh",
        "mkdir own; echo 'int main() {}' | gcc-12 -xc - -o own/cc1\n\
         printf '#!/bin/sh\\nexec %s \"$@\"\\n' $REAL >own/cc1\n\
         gcc-12 -Bown/ -O2 -c a.c\n",
    );
    project.sh("gcc-12 -O2 -c a.c -o ordinary.o");
    project.sh("REAL=$(gcc-12 -print-prog-name=cc1) shmbisect exec --skip '*' -- sh -e build.sh");
    project.sh("cmp a.o ordinary.o");
}

/// It has what needs some optimisation to compile, and loops that are if-converted and vectorised.
const DEMANDING: &str = r#"
#include <emmintrin.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
static inline __attribute__((always_inline)) int twice(int x) { return 2 * x; }
static int pick(const int *p, int n, int k) {
  int sum = 0;
  for (int i = 0; i < n; i++) if (p[i] > k) sum += twice(p[i]);
  return sum;
}
struct Pair { long a, b; };
static long add(struct Pair p, int depth) { return depth ? add(p, depth - 1) + 1 : p.a + p.b; }
int main(int argc, char **argv) {
  int data[64];
  char name[16];
  for (int i = 0; i < 64; i++) data[i] = i * argc;
  snprintf(name, sizeof name, "/dev/%s", "null");
  int shifted = _mm_cvtsi128_si32(_mm_srli_si128(_mm_loadu_si128((__m128i *)data), 4));
  try { if (argc == 1) throw pick(data, 64, 31); } catch (int sum) { shifted += sum; }
  return open(name, O_RDONLY) < 0 || shifted + add({1, 2}, argc + strlen(name)) != 3054;
}
"#;

#[test]
fn no_plan_crashes_the_compiler_or_breaks_a_correct_program() {
    let project = Project::new();
    project.write("a.cc", DEMANDING);
    for (major, lto, seeds) in [(11, "", 0..6), (12, "", 6..15), (12, "-flto", 15..21)] {
        let plugin = project
            .sh(&format!("shmbisect config --plugin gcc-{major}"))
            .stdout;
        let flags = format!(
            "-O3 {lto} -D_FORTIFY_SOURCE=2 -fchecking -fplugin={}",
            plugin.trim()
        );
        for seed in seeds {
            project
                .write("random.plan", &random_plan(seed))
                .sh(&format!(
                    "SHMBISECT_PLAN=random.plan g++-{major} {flags} a.cc && ./a.out"
                ));
        }
    }
}
