//! Link-time optimisation.

use crate::support::{Project, planted_plugin};

#[test]
fn a_real_bug_in_full_lto() {
    let project = Project::with_case("lto-ipsccp-recursive-argument", 2);
    project.sh("make");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0);
    let action = &project.report()["culprits"][0]["action"];
    assert_eq!([&action["pass"], &action["stage"]], ["ipsccp", "lto"]);
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_bug_in_a_thin_lto_back_end_behind_a_cache() {
    let mut project = Project::planted(2, "result");
    project.plant(19, "filler1", "signal");
    let link = format!(
        "-fuse-ld=lld -Wl,--thinlto-cache-dir=cache -Wl,--load-pass-plugin={}",
        planted_plugin(19).display()
    );
    project.write(
        "filler1.c",
        &project
            .read("filler1.c")
            .replace("int filler1", "__attribute__((noinline)) int filler1"),
    );
    project
        .makefile(
            "clang-19",
            &format!("-O2 -flto=thin -Qunused-arguments {link}"),
        )
        .sh("make");
    let ordinary = project.contents();
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), ["filler1.c", "filler1", "planted"]);
    assert_eq!(
        project.report()["culprits"][0]["action"]["stage"],
        "thin-lto"
    );
    assert_eq!(project.contents(), ordinary);
}

#[test]
fn a_bug_before_thin_lto_is_found_at_compile_time() {
    let mut project = Project::planted(2, "result");
    let flag = project.plant(19, "victim", "result");
    project.makefile(
        "clang-19",
        &format!("-O2 -flto=thin -fuse-ld=lld -Qunused-arguments {flag}"),
    );
    project.bisect("--quick").exits(0);
    assert_eq!(project.culprit(), ["victim.c", "victim", "planted"]);
    assert_eq!(
        project.report()["culprits"][0]["action"]["stage"],
        "compile"
    );
}

#[test]
fn a_linker_that_cannot_load_the_plugin_is_named_as_a_gap() {
    let project = Project::with_case("lto-ipsccp-recursive-argument", 0);
    project.makefile("clang-22", "-O2 -flto -fuse-ld=gold -Qunused-arguments");
    project
        .bisect("--quick")
        .exits(1)
        .says("its link-time optimisation was not searched")
        .says("-fuse-ld=lld");
}
