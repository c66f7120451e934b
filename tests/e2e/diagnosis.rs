//! Whose fault it is: invalid programs, real compiler bugs, and both at once.

use nix::sys::signal::Signal;

use crate::cases::assert_first_bad;
use crate::support::{Case, Project, Ran, signal, wait_for};

/// Runs a case, and checks all that its `case.toml` says of the diagnosis.
#[track_caller]
pub fn diagnose(name: &str) -> Project {
    let project = Project::with_case(name, 0);
    check(name, &project);
    project
}

/// The same, in a project that the caller has set up.
#[track_caller]
pub fn check(name: &str, project: &Project) -> Ran {
    let case = Case::load(name);
    let options = match &*case.symptom {
        "compiler-crash" => String::new(),
        "compiler-hang" => "--timeout 1".into(),
        _ => format!("--test '{} ./app'", case.runner),
    };
    let ran = project.run(&format!(
        "ulimit -s 8192 && shmbisect run --build make {options}"
    ));
    let found = project.diagnosis();
    let output = format!("{}{}", ran.stderr, ran.stdout);
    assert_eq!(found["fault"], case.fault, "{output}");
    let title = ran.stdout.lines().next().unwrap();
    if let Some(component) = case.component {
        assert_eq!(found["component"], component, "{output}");
        assert!(title.contains(&component) && title.contains("The compiler is at fault"));
    }
    if let Some((cause, line)) = case.cause.zip(case.line) {
        assert_eq!(
            (&found["cause"], &found["line"]),
            (&cause.into(), &line.into()),
            "{output}"
        );
        let source = project.read(found["file"].as_str().unwrap());
        assert!(
            ran.stdout
                .contains(source.lines().nth(line as usize - 1).unwrap())
        );
        assert!(title.contains(&format!(":{line} (")), "{title}");
        assert!(!project.path("shmbisect.out/culprit-1/before.ll").exists());
        let after = ran
            .stderr
            .lines()
            .skip_while(|it| !it.contains("first shows"))
            .skip(1);
        assert!(
            after.filter(|it| it.starts_with(' ')).count() <= 15,
            "{output}"
        );
    }
    assert!(
        ran.stdout.contains("The full build passes with"),
        "{output}"
    );
    assert!(!ran.stderr.contains("Culprit"));
    ran
}

macro_rules! cases {
    ($($(#[$attribute:meta])* $name:ident)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            diagnose(&stringify!($name).replace('_', "-"));
        }
    )*};
}

// The other cases are diagnosed by tests that go on from there: below, and in `reports`,
// `reducing` and `workarounds`.
cases! {
    #[ignore = "slow"] aarch64_bti_setjmp_clobber
    #[ignore = "slow"] coro_elide_across_throw
    dag_odd_width_rotate_compare
    fp_compensated_sum
    #[ignore = "slow"] harmless_overflow_inlined
    harmless_overflow_same_function
    #[ignore = "slow"] harmless_pun_and_misalignment
    #[ignore = "slow"] harmless_shift_and_over_read
    #[ignore = "slow"] harmless_uninitialised_argument
    #[ignore = "slow"] instcombine_stale_rotate_range
    #[ignore = "slow"] optional_noreturn
    ub_alias_length_block
    ub_asm_memory_clobber
    ub_bool_from_bytes
    ub_clz_of_zero
    ub_float_to_int
    ub_fma_constant_fold
    ub_loop_past_array
    ub_misaligned_allocator
    ub_missing_return
    ub_null_argument
    ub_pointer_wrap_test
    ub_setjmp_local
    ub_shift_by_width
    ub_uninit_argument
    ub_use_after_scope
    #[ignore = "slow"] unroll_nest_hang
}

#[test]
fn a_nan_that_fast_math_assumes_away_where_no_instruction_has_a_flag() {
    let source = "double missing(void) {\n  union { long bits; double value; } nan = {0x7ff8L << 48};\n  return nan.value;\n}\n";
    let main =
        "double missing(void);\nint main(void) { volatile double x = missing(); return x == x; }\n";
    let project = Project::new();
    project
        .write("missing.c", source)
        .write("main.c", main)
        .write(
            "Makefile",
            "CC = clang-19\napp: main.o missing.o ; $(CC) $^ -o $@\nmissing.o: CFLAGS = -Ofast\n",
        )
        .sh("shmbisect run --build make --test ./app")
        .says("-fhonor-nans on the command for missing.c");
    let found = project.diagnosis();
    assert_eq!(
        [&found["fault"], &found["cause"]],
        ["floating-point", "fast-math"]
    );
    assert_eq!(found["line"], 3);
}

#[test]
fn a_sanitizer_gets_the_stack_that_its_checks_take() {
    let name = "ub-signed-abs-overflow";
    let project = Project::with_case(name, 0);
    // This stands for a deep recursion whose frames the checks make larger.
    let deep = "#if __has_feature(undefined_behavior_sanitizer)\n\
                __attribute__((constructor)) static void deep(void) { volatile char frames[20 << 20]; frames[0] = 1; }\n\
                #endif\n";
    project.write("case.c", &(project.read("case.c") + deep));
    project.sh("ulimit -S -s 8192 && shmbisect run --build make --test ./app");
    assert_eq!(project.diagnosis()["cause"], "signed-overflow");
}

#[test]
fn global_isel_under_qemu() {
    let project = diagnose("aarch64-gisel-test-bit-zext");
    let action = &project.report()["culprits"][0]["action"];
    assert_eq!([&action["module"], &action["kind"]], ["case.c", "gisel"]);
}

#[test]
fn a_pass_on_the_whole_module() {
    let name = "ipsccp-recursive-argument";
    assert_first_bad(&diagnose(name), name, "ipsccp");
}

#[test]
#[ignore = "slow"]
fn a_broken_promise_that_no_check_sees_is_not_blamed_on_the_compiler() {
    for (name, lead) in [
        (
            "ub-restrict-overlap",
            "With restrict ignored, the failure goes",
        ),
        (
            "ub-false-const-attribute",
            "pure attributes ignored, the failure goes",
        ),
    ] {
        let project = Project::with_case(name, 0);
        project.bisect("").exits(0).says("undetermined").says(lead);
        assert_eq!(project.diagnosis()["fault"], "undetermined");
        assert!(
            !project
                .read("shmbisect.out/report.md")
                .contains("Compiler bug")
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_missing_runtime_is_named_and_nobody_is_blamed() {
    let project = Project::with_case("ub-use-after-scope", 0);
    let hidden =
        "bwrap --dev-bind / / --tmpfs \"$(realpath \"$(clang-22 -print-resource-dir)/lib\")\"";
    project
        .makefile("clang-22", "-O2")
        .sh(&format!("{hidden} shmbisect run --build make --test ./app"))
        .says("sudo apt install libclang-rt-22-dev");
    assert_eq!(project.diagnosis()["fault"], "undetermined");
}

#[test]
#[ignore = "slow"]
fn a_library_that_python_loads_is_checked() {
    for name in [
        "ub-use-after-scope",
        "ub-alias-length-block",
        "ub-uninit-argument",
    ] {
        let project = Project::with_case(name, 0);
        project.write(
            "Makefile",
            "lib.so: case.o\n\tgcc -shared -Wl,-z,defs case.o -o $@\n\
             case.o: case.c\n\tclang-22 -Os -fPIC -mthread-model posix -Dmain=check -MD -MF case.Tpo -c case.c && mv case.Tpo case.Po\n",
        );
        let test = "import ctypes, sys; sys.exit(ctypes.CDLL('./lib.so').check())";
        project
            .write("test.py", test)
            .sh("make && shmbisect run --build make --test '/usr/bin/python3 test.py'");
        let (found, case) = (project.diagnosis(), Case::load(name));
        assert_eq!(
            (&found["line"], &found["observed"]),
            (&case.line.into(), &true.into()),
            "{found}"
        );
    }
}

#[test]
fn a_fault_is_followed_through_lto_into_another_file() {
    let project = Project::new();
    project
        .write("add.c", "int later(int time) {\n  return time + 1000000000;\n}\n")
        .write("main.c", "int later(int);\nvolatile int now = 2000000000;\nint main(void) { int time = now; return later(time) > time; }\n")
        .makefile("clang-22", "-O2 -flto=thin -fuse-ld=lld -Wno-unused-command-line-argument");
    project
        .bisect("")
        .exits(0)
        .says("-fwrapv on the command for add.c");
    let found = project.diagnosis();
    assert_eq!(
        (&found["file"], &found["line"]),
        (&"add.c".into(), &2.into())
    );
}

#[test]
#[ignore = "slow"]
fn arithmetic_that_is_fused_with_nothing_optimised_is_found_among_other_files() {
    let project = Project::new();
    project
        .write("cross.c", "double cross(double a, double b, double c, double d) {\n  return a * b - c * d;\n}\n")
        .write("main.c", "double cross(double, double, double, double);\nint main(void) { return cross(0.1, 0.3, 0.1, 0.3) != 0; }\n")
        .fillers(2)
        .makefile("clang-19", "--target=aarch64-linux-gnu -static -O2");
    project
        .run("shmbisect run --build make --test 'qemu-aarch64 ./app'")
        .exits(1)
        .says("-ffp-contract=off on the command for cross.c.");
    let found = project.diagnosis();
    assert_eq!(
        (&found["fault"], &found["line"]),
        (&"floating-point".into(), &2.into())
    );
}

#[test]
fn each_check_of_the_compiler_finds_its_own_kind_of_bug() {
    for (damage, cause, component) in [
        ("stale", "stale-analysis", "planted-keep"),
        ("invalid", "invalid-ir", "planted"),
    ] {
        let project = Project::planted(0, damage);
        project.bisect("").exits(0);
        let found = project.diagnosis();
        assert_eq!(
            (&found["cause"], &found["component"]),
            (&cause.into(), &component.into()),
            "{found}"
        );
    }
}

#[test]
fn a_crash_in_a_required_pass_gets_its_name() {
    let project = Project::planted(0, "required");
    project
        .run("shmbisect run --build make")
        .exits(1)
        .says("The compiler is at fault: a crash in planted-required");
}

#[test]
fn a_crash_in_instruction_selection_gets_a_stock_command() {
    let project = Project::new();
    let source = "unsigned crc(unsigned, unsigned) __asm__(\"llvm.x86.sse42.crc32.32.32\");\nunsigned f(unsigned x) { return crc(x, x); }\n";
    project.write("a.c", source).makefile("clang-22", "-O2");
    project
        .run("shmbisect run --build 'make a.o'")
        .exits(1)
        .says("This crashes on it");
    assert!(
        project.diagnosis()["component"]
            .as_str()
            .unwrap()
            .contains("Instruction Selection")
    );
    let command = project.report()["preprocessed"][0]["command"].take();
    let command = format!(
        "cd shmbisect.out/culprit-1 && ! {} -fno-crash-diagnostics",
        command.as_str().unwrap()
    );
    project.sh(&command).says("Cannot select");
}

#[test]
#[ignore = "slow"]
fn copies_that_were_inlined_are_one_bug_even_in_several_files() {
    let project = Project::new();
    let caller = |name: &str| {
        format!(
            "void {name}(char *restrict d, const char *restrict p, size_t n) {{ repeat(d, p, n); }}\n"
        )
    };
    project
        .write("repeat.h", "#include <stddef.h>\nstatic inline void repeat(char *restrict d, const char *restrict p, size_t n) {\n  for (unsigned i = 0; i < n; i++) d[i] = p[i % 4];\n}\n")
        .write("one.c", &format!("#include \"repeat.h\"\n{}{}", caller("a"), caller("b")))
        .write("two.c", &format!("#include \"repeat.h\"\n{}", caller("c")))
        .write("main.c", "typedef void F(char *, const char *, unsigned long); F a, b, c;\nint main(void) { F *f[] = {a, b, c}; static char p[99] = \"wxyz\", d[99];\n  for (int k = 0; k < 3; k++) { f[k](d, p, 48); for (volatile int i = 0; i < 48; i++) if (d[i] != p[i % 4]) return 1; }\n  return 0; }\n")
        .makefile("clang-22", "-O2");
    project
        .bisect("")
        .exits(0)
        .says("In repeat, inlined into a, b, c: repeat.h:3:")
        .says("-fno-vectorize on the command for one.c, two.c");
    assert_eq!(project.report()["diagnoses"].as_array().unwrap().len(), 1);
}

#[test]
fn a_workaround_is_reported_before_the_compiler_is_examined() {
    let project = Project::with_case("gcc-strlen-optional-memcpy", 0);
    // The first test after the report has a workaround interrupts the run.
    let test = "grep -qs fno-optimize-str[l]en shmbisect.out/report.json && kill -INT $(cat pid) && sleep 60; ./app";
    project
        .run(&format!(
            "echo $$ >pid; exec shmbisect run --build make --test '{test}'"
        ))
        .exits(130)
        .says("Not examined yet")
        .says("passes with -fno-optimize-strlen on the command for case.c");
    assert_eq!(project.diagnosis()["fault"], "undetermined");
    assert!(
        project.report()["culprits"][0]["chain"]
            .as_array()
            .is_none_or(Vec::is_empty)
    );
}

#[test]
fn a_report_is_there_early_and_each_run_goes_on_from_the_last() {
    let project = Project::with_case("ub-signed-abs-overflow", 0);
    // The test hangs once a sanitizer has been at the program.
    let run = "shmbisect run --build make --timeout 600 --test '[ -e fast ] || ! grep -q ubsan app || sleep 600; ./app'";
    project.sh("make");
    let ordinary = project.contents();
    project
        .sh(&format!("{run} --quick"))
        .says("Without --quick, the same command goes on");
    let trials = project.report()["trials"].as_array().unwrap().len();

    let mut stopped = project.spawn(run);
    wait_for(|| project.run("grep -q ubsan app").code == Some(0));
    signal(&stopped, Signal::SIGINT);
    assert_eq!(stopped.wait().unwrap().code(), Some(130));
    project
        .sh("shmbisect report")
        .says("Culprit: ipsccp")
        .says("had not ended");

    project
        .run(&format!("{run} --max-time 3"))
        .says("--max-time allows is up");
    assert_eq!(project.report()["unfinished"], true);
    assert_eq!(project.contents(), ordinary);

    project
        .write("fast", "")
        .sh(run)
        .says(&format!("Resuming after trial {trials}."));
    assert_eq!(project.diagnosis()["cause"], "signed-overflow");
}

#[test]
fn a_read_of_what_the_culprits_function_left_on_the_stack_is_not_blamed_on_the_compiler() {
    let source = "__attribute__((noinline)) void set(void) { int kept[16]; for (int i = 0; i < 16; i++) kept[i] = 0; }\n\
                  __attribute__((noinline)) void dirty(void) { volatile int junk[64]; for (int i = 0; i < 64; i++) junk[i] = 1; }\n\
                  __attribute__((noinline, optnone)) int get(void) { int kept[16]; return kept[8] != 0; }\n\
                  __attribute__((optnone)) int main(void) { dirty(); set(); return get(); }\n";
    let project = Project::new();
    project.write("a.c", source).makefile("clang-22", "-O2");
    project
        .bisect("")
        .exits(0)
        .says("At a.c:4, MemorySanitizer saw");
    assert_eq!(project.culprit()[1], "set");
    assert_ne!(project.diagnosis()["fault"], "compiler");
}

#[test]
fn assembly_that_only_register_allocation_breaks_is_found() {
    let source = "int next(void);\n\
                  int sum(int x) {\n  int kept = x * x + next();\n  __asm__ volatile(\"xor %%ebx, %%ebx\" ::: \"cc\");\n  return kept + next() + x;\n}\n";
    let project = Project::new();
    project
        .write("a.c", source)
        .write("main.c", "int sum(int);\nint next(void) { return 1; }\nint main(void) { return sum(3) != 14; }\n")
        .makefile("clang-22", "-O2");
    project
        .bisect("")
        .exits(0)
        .says("wrong constraints at a.c:4");
}
