//! Real miscompiles, each hidden among twenty healthy files.

use crate::support::{Case, Project};

#[track_caller]
fn finds(name: &str, pass: &str) {
    let (case, project) = (Case::load(name), Project::with_case(name, 20));
    project.sh("make -j8");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0).says(pass);

    let action = &project.report()["culprits"][0]["action"];
    assert_eq!(
        [&action["module"], &action["unit"], &action["pass"]],
        ["case.c", &case.first_bad_unit, pass]
    );
    assert_eq!(project.contents(), ordinary);
    // Older compilers print the class, where the report has the pipeline's name.
    project
        .sh(&format!(
            "shmbisect list --by pass --module case.c --pass {}",
            case.first_bad_pass
        ))
        .says(pass);
}

#[test]
fn constraint_elimination() {
    finds(
        "constraint-elim-coefficient-overflow",
        "constraint-elimination",
    );
}

#[test]
fn store_feeding_assume() {
    finds("dse-store-feeding-assume", "simplifycfg");
}

#[test]
fn stale_rotate_range() {
    finds("instcombine-stale-rotate-range", "instcombine");
}

#[test]
fn recursive_argument() {
    finds("ipsccp-recursive-argument", "ipsccp");
}

#[test]
fn wrapping_index() {
    finds("loop-vectorize-wrapping-index", "loop-vectorize");
}

#[test]
fn multiply_high_shift() {
    finds("x86-multiply-high-shift", "sroa");
}

#[test]
fn global_isel_under_qemu() {
    let project = Project::with_case("aarch64-gisel-test-bit-zext", 2);
    project.sh("shmbisect run --build 'make -j8' --test 'qemu-aarch64 ./app' --quick");
    let action = &project.report()["culprits"][0]["action"];
    assert_eq!([&action["module"], &action["kind"]], ["case.c", "gisel"]);
}

#[test]
#[ignore = "slow"]
fn the_demo_finds_a_real_bug() {
    let mut project = Project::new();
    let temporary = project.path("");
    project.set("TMPDIR", temporary.to_str().unwrap());
    project
        .sh("shmbisect demo --cc clang-19 --out shmbisect.out")
        .says("a real bug");
    assert_eq!(
        project.culprit(),
        [
            "sample.c",
            "scaled_exceeds_offset",
            "constraint-elimination"
        ]
    );
}
