//! What a search says while it runs.

use crate::support::Project;

#[test]
fn it_quotes_the_failure_and_shows_how_to_run_less_of_a_slow_suite() {
    let project = Project::planted(2, "result");
    // It is slow only once the failure is cured, as a suite is that stops at the first.
    let suite = "add_test(slow sh -c \"./app && test ! -e slept && sleep 4 && touch slept; true\")\nadd_test(sums ./app)\n";
    project.write("CTestTestfile.cmake", suite).sh("make");
    let ran = project
        .sh("shmbisect run --build make --test ctest --quick")
        .says("The test fails (exit status: 8): | 2/2 Test #2: sums")
        .says("To run only sums, press Ctrl-C and give this as --test: ctest -R '^sums$'");

    // The last estimate is made when only the confirmation is left, and none is repeated.
    let estimates = ran.stderr.lines().filter(|it| it.contains("to a culprit"));
    let trials = estimates.map(|line| {
        let (_, estimate) = line.split_once("(about ").unwrap();
        estimate.split(' ').next().unwrap().parse().unwrap()
    });
    let trials: Vec<u32> = trials.collect();
    assert!(trials.len() > 3, "{}", ran.stderr);
    assert!(trials[1..].is_sorted_by(|a, b| a > b), "{}", ran.stderr);
}

#[test]
#[ignore = "slow"]
fn a_long_build_says_how_far_it_has_got() {
    let project = Project::planted(0, "result");
    let build = "make main.o; echo waiting; test -e slept || sleep 32; touch slept; make";
    project
        .sh(&format!(
            "shmbisect run --build '{build}' --test ./app --quick"
        ))
        .says("building: 1 job so far | waiting");
}

#[test]
fn the_help_of_run_begins_with_what_most_searches_need() {
    let help = Project::new().sh("shmbisect run --help").stdout;
    let (first, _) = help.split_once("Less common options:").unwrap();
    let lines = first.lines().map(str::trim_start);
    let options = lines.filter_map(|line| line.strip_prefix("--")?.split(' ').next());
    assert_eq!(Vec::from_iter(options), ["build", "test", "only", "quick"]);
}
