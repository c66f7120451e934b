//! Compilers of the user's own, where the test does the compiling and there are no object files.

use crate::support::Project;

fn example(name: &str) -> Project {
    let project = Project::new();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/client/examples");
    project.sh(&format!("cp '{folder}/{name}'/* . && make -B"));
    project
}

#[test]
fn a_small_optimiser() {
    let project = example("toy");
    project.run("./toy").exits(1).says("quarter(-3) is wrong");
    project.sh("shmbisect run --build make --test ./toy");

    assert_eq!(
        project.culprit(),
        ["formulas", "quarter", "divide-by-shifting"]
    );
    let culprit = &project.report()["culprits"][0];
    assert_eq!(culprit["action"]["instance"], 2);
    // The division is by 2 + 2, so the bug needs the folding before it.
    let chain = culprit["chain"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(chain.iter().map(|action| &action["pass"])),
        ["fold", "divide-by-shifting"]
    );
}

#[test]
#[ignore = "slow"]
fn a_jit_whose_modules_are_nameless() {
    let project = example("orc-jit");
    project.sh("shmbisect run --build true --test './jit *.ll'");
    assert_eq!(project.culprit(), ["", "", "ipsccp"]);

    // The id picks out one of the three modules, and sparing that one alone cures the program.
    let id = &project.report()["culprits"][0]["action"]["module_id"];
    let skip = format!("id={} pass=ipsccp", id.as_str().unwrap());
    project.sh(&format!("shmbisect exec --skip '{skip}' -- ./jit *.ll"));
    let listed = project.sh("shmbisect list --pass ipsccp --json").stdout;
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let modules = listed["groups"].as_array().unwrap();
    assert_eq!(modules.len(), 3);
    for module in modules {
        assert_eq!(module["skipped"] == 1, module["module_id"] == *id);
    }
}

#[test]
fn free_form_keys() {
    let project = Project::new();
    project.write(
        "keys.c",
        r#"#include <shmbisect.h>
           #include <stdio.h>
           int main(void) {
             int wrong = 0;
             for (int i = 40; i > 0; i--) {
               char key[32];
               sprintf(key, "step %d of the plan", i);
               wrong |= shmbisect_should_run(key) && i == 27;
             }
             return wrong;
           }"#,
    );
    project.sh("cc keys.c $(shmbisect config --cflags --libs) -o keys");
    project.run("./keys").exits(1);
    project.sh("shmbisect run --build true --test ./keys");
    assert_eq!(
        project.report()["culprits"][0]["action"]["unit"],
        "step 27 of the plan"
    );
}
