//! Link-time optimisation.

use crate::support::{PLANTED, Project, planted_plugin};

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
    assert_eq!(project.culprit(), PLANTED);
    assert_eq!(
        project.report()["culprits"][0]["action"]["stage"],
        "compile"
    );
}

/// Each way to choose a linker.
const LINKERS: [&str; 5] = [
    "-fuse-ld=bfd",
    "-fuse-ld=gold",
    "-fuse-ld=mold",
    "--ld-path=./bfd-script",
    "--ld-path=./lld-script",
];

/// The real bug, with its code in a static library.
fn linked_by(linker: &str, lto: &str) -> Project {
    let project = Project::with_case("lto-ipsccp-recursive-argument", 0);
    // A ThinLTO back end can make `drain` internal only if its callers are in the same module.
    if lto == "thin" {
        project.sh("cat case.c >> queue.c && echo 'int unused;' > case.c");
    }
    let makefile = format!(
        "CFLAGS = -O2 -flto={lto}\nCC = clang-22\n\
         app: case.o lib.a ; $(CC) $(CFLAGS) {linker} $(LDFLAGS) $^ -o $@\n\
         lib.a: queue.o ; ar rc $@ $^\nclean: ; rm -f app *.o lib.a\n"
    );
    for (script, real) in [("bfd-script", "ld.bfd"), ("lld-script", "ld.lld-22")] {
        project.write(script, &format!("#!/bin/sh\nexec {real} \"$@\"\n"));
    }
    project.write("Makefile", &makefile);
    project.sh("chmod +x *-script && make");
    project
}

#[track_caller]
fn assert_ipsccp(project: &Project, stage: &str, linker: &str) {
    let report = project.report();
    let action = &report["culprits"][0]["action"];
    assert_eq!(
        [&action["pass"], &action["stage"]],
        ["ipsccp", stage],
        "{linker}"
    );
    assert_eq!(report["unsearched"], serde_json::json!([]), "{linker}");
}

#[test]
fn other_linkers_are_searched_and_still_do_the_link() {
    // GNU ld has a test of its own, and the slow one below has every pair.
    for (linker, lto, stage) in [
        (LINKERS[1], "full", "lto"),
        (LINKERS[2], "thin", "thin-lto"),
        (LINKERS[4], "full", "lto"),
    ] {
        let project = linked_by(linker, lto);
        let ordinary = project.contents();
        project.bisect("--quick").exits(0);
        assert_ipsccp(&project, stage, linker);
        // Each linker lays a program out in its own way.
        assert_eq!(project.contents(), ordinary, "{linker}");
    }
}

#[test]
#[ignore = "slow"]
fn the_function_is_named_under_every_linker() {
    for linker in LINKERS {
        for (lto, stage) in [("thin", "thin-lto"), ("full", "lto")] {
            let project = linked_by(linker, lto);
            project.bisect("").exits(0);
            assert_ipsccp(&project, stage, linker);
            let diagnosis = project.diagnosis();
            let found = [&diagnosis["fault"], &diagnosis["function"]];
            assert_eq!(found, ["compiler", "drain"], "{linker} {lto}");
        }
    }
}

#[test]
fn llvmgold_obeys_behind_its_cache_and_in_a_response_file() {
    let mut project = linked_by("-fuse-ld=bfd", "thin");
    project.write("my flags", "-plugin-opt=cache-dir=\"my cache\"\n");
    project.set("LDFLAGS", "-Xlinker '@my flags'");
    project.sh("make clean && make && ls my\\ cache/llvmcache-*");
    project.bisect("--quick").exits(0);
    assert_ipsccp(&project, "thin-lto", "bfd");
}

#[test]
fn a_link_that_cannot_have_the_plugin_is_named_as_a_gap() {
    // The script puts an LLVMgold of its own in place of the one that it is given.
    let mut project = linked_by("-fuse-ld=gold", "full");
    project.sh("mkdir -p other/lib && cp /usr/lib/llvm-22/lib/LLVMgold.so other/lib");
    project.write(
        "bfd-script",
        "#!/bin/sh\nfor word; do shift; case $word in */LLVMgold.so) word=other/lib/LLVMgold.so;; esac\n\
         set -- \"$@\" \"$word\"; done\nexec ld.bfd \"$@\"\n",
    );
    project.set("LDFLAGS", "--ld-path=./bfd-script");
    project
        .bisect("--quick")
        .exits(1)
        .says("its link-time optimisation was not searched");
}
