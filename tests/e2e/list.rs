//! `shmbisect list` on a real build.

use serde_json::Value;

use crate::support::Project;

fn recorded() -> Project {
    let project = Project::new();
    project
        .write(
            "main.cpp",
            "namespace lex { int next(int x) { return x * 4; } }\nint main() {}\n",
        )
        .fillers(3)
        .makefile("clang-19", "-O2")
        .sh("shmbisect exec --skip gvn -- make -j4");
    project
}

#[test]
fn counts_agree_with_the_actions_and_with_llvms_own_numbering() {
    let project = recorded();
    let list = |options: &str, key: &str| -> Vec<Value> {
        let listed = project
            .sh(&format!("shmbisect list --json {options}"))
            .stdout;
        serde_json::from_value(serde_json::from_str::<Value>(&listed).unwrap()[key].take()).unwrap()
    };
    let modules = list("", "groups");
    assert_eq!(modules.len(), 4);
    let total: u64 = modules
        .iter()
        .map(|group| group["actions"].as_u64().unwrap())
        .sum();
    assert_eq!(list("--actions", "actions").len() as u64, total);

    let gvn = &list("--by pass --pass GVNPass", "groups")[0];
    assert_eq!(gvn["skipped"], gvn["actions"]);

    let stock = project.sh("clang-19 -O2 -c main.cpp -o /dev/null -mllvm -opt-bisect-limit=-1");
    let runs = stock
        .stderr
        .matches(" InstCombinePass on _ZN3lex4nextEi")
        .count();
    assert_eq!(
        list(
            "--actions --function lex::next --pass instcombine",
            "actions"
        )
        .len(),
        runs
    );

    project
        .sh("shmbisect list --by function --module main.cpp")
        .says("lex::next(int)");
    project
        .run("shmbisect list --module mian.cpp")
        .exits(2)
        .says("did you mean main.cpp");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let project = recorded();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let listed = project
        .command("shmbisect list --actions")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(
        (listed.status.code(), &listed.stderr[..]),
        (Some(0), &b""[..])
    );
}
