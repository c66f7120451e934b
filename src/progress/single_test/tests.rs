use super::*;

const CTEST: &str =
    "Test project /src/my build\nThe following tests FAILED:\n\t  2 - sum.big (SEGFAULT)\n";

fn narrowed(command: &str, output: &str) -> Option<String> {
    SingleTest::of(command, output, "/src".as_ref()).map(|test| test.command)
}

#[test]
fn a_runner_behind_another_tool_is_run_directly() {
    assert_eq!(
        narrowed("make -C 'my build' test", CTEST).unwrap(),
        r"ctest --test-dir 'my build' -R '^sum\.big$'"
    );
    assert_eq!(
        narrowed("cd b && ctest -j4", CTEST).unwrap(),
        r"cd b && ctest -j4 -R '^sum\.big$'"
    );
}

#[test]
fn a_command_that_names_the_test_gets_no_advice() {
    let command = narrowed("ctest", CTEST).unwrap();
    assert_eq!(narrowed(&command, CTEST), None);
    let in_a_folders_name = "ctest --test-dir sum.big-build";
    assert!(narrowed(in_a_folders_name, CTEST).is_some());
}

#[test]
fn pytest_loses_the_folder_that_holds_the_test() {
    let output = "FAILED tests/test_a.py::test_sum[$(x) 1] - assert 1 == 2\n";
    assert_eq!(
        narrowed("venv/bin/pytest -q tests", output).unwrap(),
        "venv/bin/pytest -q 'tests/test_a.py::test_sum[$(x) 1]'"
    );
    assert_eq!(narrowed("pytest | tee log", output), None);
}

#[test]
fn googletest_is_filtered_unless_it_is_already() {
    let output = "[  FAILED  ] Sizes/Sum.Big/2, where GetParam() = 4 (0 ms)\n";
    let command = narrowed("./unit", output).unwrap();
    assert_eq!(command, "export GTEST_FILTER=Sizes/Sum.Big/2; ./unit");
    assert_eq!(narrowed(&command, output), None);
}

/// Sets up a real suite, each of whose tests adds its name to `ran`, and of which `b.big` fails.
/// Only that one may run under the suggested command.
#[track_caller]
fn check_suite(files: &[(&str, &str)], set_up: &str, commands: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    for (name, text) in files {
        fs_err::create_dir_all(root.join(name).with_file_name("")).unwrap();
        fs_err::write(root.join(name), text).unwrap();
    }
    let run = |line: &str| {
        let mut shell = crate::process::shell(&format!("exec 2>&1; : >ran; {line}"));
        shell.env("RAN", root.join("ran")).env_remove("MAKEFLAGS");
        let ran = shell.current_dir(&root).output().unwrap();
        (ran.status.success(), String::from_utf8(ran.stdout).unwrap())
    };
    let (passed, output) = run(set_up);
    assert!(passed, "{output}");
    for command in commands {
        let (_, output) = run(command);
        let test = SingleTest::of(command, &output, &root).expect(&output);
        assert!(!run(&test.command).0, "{test:?}");
        let ran = fs_err::read_to_string(root.join("ran")).unwrap();
        assert_eq!(ran, "b.big\n", "{test:?}");
    }
}

const SCRIPT: &str = "#!/bin/sh\nname=${1-${0##*/}}; echo $name >>$RAN; test $name != b.big\n";

#[test]
fn ctest_runs_only_the_failing_test() {
    let list = "foreach(name a b.big b.bigger bobig)\n\
                add_test(${name} sh ../test.sh ${name})\nendforeach()\n";
    let files = [("test.sh", SCRIPT), ("b/CTestTestfile.cmake", list)];
    check_suite(&files, "true", &["ctest --test-dir b", "(cd b; ctest)"]);
}

#[test]
fn meson_runs_only_the_failing_test() {
    let build = "project('p')\nsh = find_program('sh')\n\
                 foreach name : ['a', 'b.big', 'b.bigger']\n\
                 test(name, sh, args: [files('test.sh'), name], suite: 'unit')\nendforeach\n";
    let files = [("test.sh", SCRIPT), ("meson.build", build)];
    check_suite(
        &files,
        "meson setup b",
        &["meson test -C b", "ninja -C b test"],
    );
}

#[test]
#[ignore = "slow"]
fn automake_runs_only_the_failing_test() {
    let configure = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\n\
                     AC_CONFIG_FILES([Makefile t/Makefile t/u/Makefile])\nAC_OUTPUT\n";
    let files = [
        ("configure.ac", configure),
        ("Makefile.am", "SUBDIRS = t\n"),
        ("t/Makefile.am", "SUBDIRS = u\nTESTS = a b.big\n"),
        ("t/u/Makefile.am", "TESTS = c\n"),
        ("t/a", SCRIPT),
        ("t/b.big", SCRIPT),
        ("t/u/c", SCRIPT),
    ];
    let set_up = "chmod +x t/a t/b.big t/u/c && autoreconf -i && ./configure";
    check_suite(&files, set_up, &["make check", "make -s check"]);
}

#[test]
fn cargo_runs_only_the_failing_test() {
    let source = r#"use std::{env, fs::File, io::Write};
        fn ran(name: &str) {
            let mut file = File::options().append(true).open(env::var("RAN").unwrap()).unwrap();
            writeln!(file, "{name}").unwrap();
        }
        #[test] fn big() { ran("b.big"); panic!() }
        #[test] fn bigger() { ran("b.bigger") }
        fn main() {}"#;
    let manifest = "[workspace]\n[package]\nname = 'p'\nedition = '2024'\n";
    let files = [("Cargo.toml", manifest), ("src/main.rs", source)];
    check_suite(&files, "true", &["cargo test --target-dir target"]);
}
