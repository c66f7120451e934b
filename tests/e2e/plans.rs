//! Builds under plans given by hand, judged by what the compiler then did.

use serde_json::Value;

use crate::support::Project;

const MISCOMPILED: &str = "constraint-elim-coefficient-overflow";

/// The pass and instance of each action on `function` that ran, in order.
fn ran(project: &Project, function: &str) -> Vec<String> {
    let listed = project.sh(&format!(
        "shmbisect list --actions --json --function {function}"
    ));
    let listed: Value = serde_json::from_str(&listed.stdout).unwrap();
    let actions = listed["actions"].as_array().unwrap().iter();
    actions
        .filter(|action| action["result"] != "skipped" && action["kind"] != "inline")
        .map(|action| {
            format!(
                "{},{}",
                action["pass"].as_str().unwrap(),
                action["instance"]
            )
        })
        .collect()
}

#[test]
fn the_last_selector_to_match_decides() {
    let project = Project::with_case(MISCOMPILED, 1);
    let skip = "--skip 'module=*.c function=scaled_* pass=ConstraintEliminationPass'";
    project.sh(&format!(
        "shmbisect exec --keep module=case.c {skip} -- make && ./app"
    ));
    project.sh(&format!(
        "shmbisect exec {skip} --keep module=case.c -- make"
    ));
    project.run("./app").exits(1);

    project.sh("shmbisect exec --skip '*' --keep sroa,1 --keep instcombine,2 -- make && ./app");
    assert_eq!(ran(&project, "filler0"), ["sroa,1", "instcombine,2"]);
}

#[test]
fn a_window_runs_one_stretch_of_each_functions_pipeline() {
    let project = Project::with_case(MISCOMPILED, 1);
    project.sh("shmbisect exec --start-before sroa --stop-after early-cse,0 -- make && ./app");
    for function in ["filler0", "main"] {
        assert_eq!(ran(&project, function), ["sroa,1", "early-cse,1"]);
    }
    project.sh("shmbisect exec --stop-before constraint-elimination -- make && ./app");
    project.sh("shmbisect exec --stop-after constraint-elimination -- make");
    project.run("./app").exits(1);
}

#[test]
fn a_reports_plans_work_in_another_checkout_and_from_another_editor() {
    let (here, there) = (
        Project::with_case(MISCOMPILED, 1),
        Project::with_case(MISCOMPILED, 1),
    );
    here.bisect("--quick").exits(0);
    for (name, status) in [("good.plan", 0), ("bad.plan", 1)] {
        let text = here.read(&format!("shmbisect.out/culprit-1/{name}"));
        there.write(
            name,
            &format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n\r\n")),
        );
        there.sh(&format!("shmbisect exec --plan {name} -- make"));
        there.run("./app").exits(status);
    }
}

#[test]
fn run_searches_inside_the_plan_that_it_is_given() {
    let project = Project::with_case(MISCOMPILED, 0);
    project
        .bisect("--skip constraint-elimination --save-plan mine.plan")
        .exits(1);
    assert_eq!(project.report()["outcome"], "never-fails");
    let saved = "shmbisect plan 1\ndefault run\nskip pass=constraint-elimination\n";
    assert_eq!(project.read("mine.plan"), saved);
}

#[test]
fn a_slip_is_an_error_that_says_what_was_meant() {
    let project = Project::new();
    project
        .write(
            "main.cpp",
            "namespace lex { int next(int x) { return x; } }\nint main() {}\n",
        )
        .write("bad.plan", "shmbisect plan 1\n\nskip pas=gvn\n")
        .makefile("clang-19", "-O2");
    for (options, complaint) in [
        ("--skip instcombin", "did you mean instcombine"),
        ("--stop-after gvn,40", "never reached"),
        ("--skip function=lex::next", "did you mean _ZN3lex4nextEi"),
        ("--plan bad.plan", "bad.plan: line 3: unknown field `pas`"),
    ] {
        project
            .run(&format!("shmbisect exec {options} -- make"))
            .exits(2)
            .says(complaint);
    }
}
