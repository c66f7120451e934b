//! The search on real compilers, in the builds that mislead a plain bisection.

use serde_json::Value;

use crate::support::{PLANTED, Project};

/// A Make project with these files and a healthy one, and `damage` planted in `functions`.
fn planted(compiler: &str, functions: &str, damage: &str, files: &[(&str, &str)]) -> Project {
    let mut project = Project::new();
    let flag = project.plant(19, functions, damage);
    for (name, text) in files {
        project.write(name, text);
    }
    project
        .fillers(1)
        .makefile(compiler, &format!("-O2 {flag}"));
    project
}

/// Each culprit as `ROLE MODULE FUNCTION PASS`.
fn culprits(project: &Project) -> Vec<String> {
    let describe = |culprit: &Value| {
        let action = &culprit["action"];
        let words = [
            &culprit["role"],
            &action["module"],
            &action["function"],
            &action["pass"],
        ];
        words.map(|word| word.as_str().unwrap_or("-")).join(" ")
    };
    let report = project.report();
    report["culprits"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

/// One field of each action in a list.
fn each<'v>(actions: &'v Value, field: &str) -> Vec<&'v str> {
    let actions = actions.as_array().unwrap().iter();
    actions
        .map(|action| action[field].as_str().unwrap())
        .collect()
}

/// C++ files that come first in the link, and hold a copy of `shared` that the test never calls.
fn with_copies(holders: usize, main: &str) -> Project {
    let header = "extern \"C\" inline int shared(int x) { return x * 3; }\n";
    let project = planted(
        "clang-19",
        "shared",
        "result",
        &[("main.cpp", &format!("{header}{main}"))],
    );
    for n in 0..holders {
        let source = format!("{header}int unused{n}(int x) {{ return shared(x) + {n}; }}\n");
        project.write(&format!("a{n}.cpp"), &source);
    }
    project
}

#[test]
fn inlining_a_damaged_function_only_exposes_the_bug() {
    let main = "volatile int two = 2;\nint main() { return shared(two) != 6; }\n";
    let project = with_copies(2, main);
    project.bisect("").exits(0);
    assert_eq!(
        culprits(&project),
        [
            "cause a0.cpp shared planted",
            "exposes main.cpp main inline"
        ]
    );
    let workaround = &project.report()["culprits"][0]["workaround"];
    assert_eq!(each(workaround, "module"), ["main.cpp"]);
    assert_eq!(each(workaround, "pass"), ["planted"]);
}

#[test]
fn inlining_away_a_healthy_copy_only_exposes_the_bug() {
    let main = "int (*volatile call)(int) = shared;\nint main() { return call(2) != 6; }\n";
    let project = with_copies(2, main);
    project.bisect("--quick").exits(0);
    assert_eq!(
        culprits(&project),
        [
            "cause main.cpp shared planted",
            "exposes a1.cpp _Z7unused1i inline",
            "exposes a0.cpp _Z7unused0i inline"
        ]
    );
}

/// A project with a bug planted in each of three functions, two of which share a file.
fn three_victims(failure: &str) -> Project {
    let main = format!(
        "int left(void), middle(void), right(void);\nint main(void) {{ return {failure}; }}\n"
    );
    let files = [
        (
            "left.c",
            "int left(void) { return 0; }\nint middle(void) { return 0; }\n",
        ),
        ("right.c", "int right(void) { return 0; }\n"),
        ("main.c", &main),
    ];
    planted("clang-19", "left,middle,right", "result", &files)
}

#[test]
fn a_bug_that_needs_two_modules_has_a_culprit_in_each() {
    let project = three_victims("left() && right()");
    project.bisect("--quick").exits(0);
    assert_eq!(
        culprits(&project),
        ["cause right.c right planted", "needed left.c left planted"]
    );
}

#[test]
fn independent_bugs_each_get_a_workaround() {
    let project = three_victims("left() || middle() || right()");
    project.bisect("").exits(0);
    let report = project.report();
    for (place, function) in ["left", "middle", "right"].into_iter().enumerate() {
        let culprit = &report["culprits"][place];
        assert_eq!(culprit["bug"], place + 1);
        assert_eq!(culprit["action"]["function"], function);
        assert_eq!(each(&culprit["workaround"], "function"), [function]);
    }
    assert_eq!(culprits(&project).len(), 3);
}

/// Finds a bug outside, and then inside, a file whose `fragile(1)` only gives 1 if it is optimised.
fn finds_beside(fragile: &str, damage: &str) {
    let victim = "int victim(int x) { return x * 2; }\n";
    let main = "int fragile(int), victim(int);\nint main(void) { return fragile(1) != 1 || victim(21) != 42; }\n";
    for (module, fragile, other) in [
        ("other.c", fragile, victim),
        // The victim is optimised first, so no testable prefix of this module is good.
        ("fragile.c", &format!("{victim}{fragile}"), "int other;\n"),
    ] {
        let files = [("main.c", main), ("fragile.c", fragile), ("other.c", other)];
        let project = planted("clang-19", "victim", damage, &files);
        project.bisect("--quick").exits(0);
        assert_eq!(
            culprits(&project),
            [format!("cause {module} victim planted")]
        );
    }
}

#[test]
#[ignore = "slow"]
fn an_inline_function_with_no_external_definition() {
    let fragile = "inline int same(int x) { return x; }\nint fragile(int x) { return same(x); }\n";
    finds_beside(fragile, "result");
}

#[test]
#[ignore = "slow"]
fn a_dead_call_to_an_undefined_function() {
    let fragile = "void missing(void);\nint fragile(int x) { int never = 0; if (never) missing(); return x; }\n";
    finds_beside(fragile, "result");
}

#[test]
#[ignore = "slow"]
fn an_immediate_operand_through_an_inlined_argument() {
    let fragile = "static inline void emit(int n) { __asm__ volatile(\"\" : : \"i\"(n)); }\n\
                 int fragile(int x) { emit(7); return x; }\n";
    finds_beside(fragile, "result");
}

#[test]
fn a_guard_with_the_error_attribute() {
    let fragile = "__attribute__((error(\"too large\"))) void refuse(void);\n\
                 static inline void check(int n) { if (n > 8) refuse(); }\n\
                 int fragile(int x) { check(4); return x; }\n";
    finds_beside(fragile, "result");
}

#[test]
#[ignore = "slow"]
fn deep_tail_recursion() {
    let fragile = "static volatile int sink;\n\
                 static int count(int n) { if (!n) return 1; sink = n; return count(n - 1); }\n\
                 int fragile(int x) { return count(x * 5000000); }\n";
    finds_beside(fragile, "result");
    // Now the overflow and the bug both end in a signal.
    finds_beside(fragile, "signal");
}

#[test]
fn deep_tail_recursion_under_a_test_runner() {
    let project = Project::planted(2, "result");
    let deep = "static volatile int sink;\n\
                static int count(int n) { if (!n) return 1; sink = n; return count(n - 1); }\n\
                __attribute__((constructor)) static void start(void) { count(5000000 + sink); }\n";
    project.write("deep.c", deep);
    project.sh("shmbisect run --quick --build make --test './app || exit 8'");
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(project.report()["needs_optimisation"][0]["name"], "deep.c");
}

#[test]
fn a_build_that_breaks_for_good_stops_the_search_and_shows_its_error() {
    let project = Project::planted(20, "result");
    let test = "test -e ../broken && { echo the disk is $FULL; exit 125; }; touch ../broken; ./app";
    project
        .run(&format!(
            "FULL=overflowing shmbisect run --build 'make -j8' --test '{test}'"
        ))
        .exits(1)
        .says("the disk is overflowing")
        .says("logs/trial-0");
    let report = project.report();
    assert_eq!(report["outcome"], "inconclusive");
    assert!(report["trials"].as_array().unwrap().len() < 16);
    project.sh("! grep overflowing shmbisect.out/report.*");
}

/// Runs a quick search whose test is `script`, in which `$n` counts the test's runs from 1.
fn bisect_counting(script: &str) -> Project {
    let project = Project::planted(3, "result");
    let test = format!("echo >> runs\nn=$(wc -l < runs)\n{script}\n");
    project.write("test.sh", &test);
    project.sh("shmbisect run --build 'make -j8' --test 'sh test.sh' --quick");
    assert_eq!(project.culprit(), PLANTED);
    project
}

#[test]
fn a_test_that_often_cannot_tell() {
    bisect_counting("[ $((n % 3)) = 2 ] && exit 125\n./app");
}

#[test]
#[ignore = "slow"]
fn a_test_that_misses_two_failures_in_three() {
    let project = bisect_counting("./app || [ $((n % 3)) != 1 ]");
    let flakiness = &project.report()["flakiness"];
    assert!((0.2..0.5).contains(&flakiness["bad_fails"].as_f64().unwrap()));
}

#[test]
fn a_compiler_crash_takes_few_builds() {
    let project = Project::with_case("scev-unrolled-chain-stack-overflow", 3);
    project.sh("ulimit -s 8192; shmbisect run --build make --quick");
    assert_eq!(project.culprit(), ["case.c", "burn_cycles", "indvars"]);
    assert!(project.report()["cost"]["builds"].as_u64().unwrap() <= 4);
    assert_eq!(project.sh("find . -name '*.tmp'").stdout, "");
}

#[test]
fn a_second_crash_is_found_behind_the_first() {
    let mut project = three_victims("0");
    project.plant(19, "left,right", "crash");
    project.sh("shmbisect run --build make");
    assert_eq!(
        culprits(&project),
        ["cause left.c left planted", "cause right.c right planted"]
    );
}

#[test]
fn one_call_site_of_several() {
    // Without the `asm`, the three calls would be merged.
    let source = "static void *frame(void) { __asm__ volatile(\"\"); return __builtin_frame_address(0); }\n\
                  void *volatile seen[3];\n\
                  int main(void) {\n\
                  seen[0] = frame();\n\
                  seen[1] = frame();\n\
                  seen[2] = frame();\n\
                  return seen[1] == __builtin_frame_address(0);\n\
                  }\n";
    let project = Project::new();
    project
        .write("main.c", source)
        .makefile("clang-19", "-O2 -g");
    project.bisect("--quick").exits(0);
    let action = &project.report()["culprits"][0]["action"];
    assert_eq!(
        [&action["kind"], &action["unit"]],
        ["inline", "frame into main at main:2:11"]
    );
}

fn many_functions() -> String {
    let function = |n| format!("int f{n}(int x) {{ return x + {n}; }}\n");
    (0..200).map(function).collect()
}

#[test]
#[ignore = "slow"]
fn real_bugs_in_a_large_module_get_the_same_pass() {
    for name in [
        "ipsccp-recursive-argument",
        "loop-vectorize-wrapping-index",
        "dse-store-feeding-assume",
    ] {
        let project = Project::with_case(name, 1);
        project.write("case.c", &(project.read("case.c") + &many_functions()));
        project
            .bisect("--quick")
            .exits(0)
            .says("Finding the function");
        let pass = &project.culprit()[2];
        let small = Project::with_case(name, 1);
        small.bisect("--quick").exits(0);
        assert_eq!(*pass, small.culprit()[2]);
    }
}

#[test]
#[ignore = "slow"]
fn a_large_module_whose_bug_needs_the_back_end() {
    let project = Project::new();
    let victim = "int victim(int x) { return x * 9; }\n";
    project.write("a.c", &(many_functions() + victim));
    // Unoptimised instruction selection multiplies.
    project.sh("shmbisect run --quick --clean 'rm -f a.s' --build 'clang-19 -O2 -S a.c' --test 'grep imul a.s'");
    assert_eq!(project.culprit(), ["a.c", "victim", "x86-isel"]);
}

#[test]
fn a_large_module_is_searched_by_function() {
    let large = many_functions();
    let main = "int f170(int);\nint main(void) { return f170(0) != 170; }\n";
    let project = planted(
        "clang-19",
        "f170",
        "result",
        &[("large.c", &large), ("main.c", main)],
    );
    project
        .bisect("--quick")
        .exits(0)
        .says("Finding the function");
    assert_eq!(project.culprit(), ["large.c", "f170", "planted"]);
}

/// Searches a bug that only the real compile has: a recompile runs without make's `MAKEFLAGS`.
fn with_unfaithful_recompiles(condition: &str) -> Value {
    let mut project = Project::planted(2, "result");
    project.set(condition, "MAKEFLAGS");
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), PLANTED);
    let report = project.report();
    assert!(report["flakiness"].is_null());
    report
}

#[test]
fn a_recompile_with_other_actions_is_dropped_before_it_is_tested() {
    let report = with_unfaithful_recompiles("PLANTED_ADDED_IF");
    assert!(report["contradicted_shortcut"].is_null());
}

#[test]
fn a_recompile_with_another_verdict_turns_shortcuts_off() {
    let report = with_unfaithful_recompiles("PLANTED_ACTS_IF");
    assert!(report["contradicted_shortcut"].is_number());
}
