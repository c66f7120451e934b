//! GlobalISel as an action, on AArch64.

use shmbisect_client::Outcome;

use super::*;

const AARCH64: &str = "--target=aarch64-linux-gnu";

fn decisions(record: &Record) -> Vec<(&str, Outcome)> {
    let all = entries(record, Kind::Gisel, "global-isel").into_iter();
    all.map(|(unit, entry)| (unit, entry.outcome)).collect()
}

/// The instructions of one function in an assembly file.
fn body(assembly: &str, function: &str) -> String {
    let (_, rest) = assembly.split_once(&format!("\n{function}:")).unwrap();
    rest.split_once(".Lfunc_end").unwrap().0.to_owned()
}

#[test]
fn skipping_it_cures_a_real_bug_at_o0() {
    let folder = Folder::new();
    let source = case("aarch64-gisel-test-bit-zext");
    let line = format!("{} {AARCH64} -O0 -static -fuse-ld=lld {source}", clang(19));
    let passes = || folder.run("qemu-aarch64 a.out").code == Some(0);

    let record = folder.record(&Plan::default(), &line);
    assert_eq!(decisions(&record), [("[module]", Outcome::Started)]);
    assert!(!passes());
    folder.record(&skipping(&["kind=gisel"]), &line);
    assert!(passes());
}

#[test]
fn older_versions_decide_for_the_module() {
    for version in [16, 19] {
        let folder = Folder::new();
        let flags = format!("{AARCH64} -O2 -S a.c");
        folder.sh(&format!("clang-{version} {flags} -o dag.s"));
        let line = format!("{} {flags}", clang(version));
        assert_eq!(decisions(&folder.record(&Plan::default(), &line)), []);
        folder.record(&skipping(&["kind=gisel"]), &format!("{line} -fglobal-isel"));
        folder.assert_same("a.s", "dag.s");
    }
}

#[test]
fn llvm_22_decides_for_each_function() {
    for choice in [
        "-O0",
        "-O1 -fglobal-isel -Werror=backend-plugin",
        "-O1 -mllvm -global-isel",
    ] {
        let folder = Folder::new();
        let flags = format!("{AARCH64} {choice} -S a.c");
        folder.sh(&format!("clang-22 {flags} -o global.s"));
        let line = format!("{} {flags}", clang(22));
        folder.record(&Plan::default(), &line);
        folder.assert_same("a.s", "global.s");

        let record = folder.record(&skipping(&["kind=gisel function=main"]), &line);
        assert!(decisions(&record).contains(&("sum", Outcome::Started)));
        assert!(decisions(&record).contains(&("main", Outcome::Skipped)));
        let (mixed, global) = (folder.read("a.s"), folder.read("global.s"));
        assert_eq!(body(&mixed, "sum"), body(&global, "sum"));
        assert_ne!(body(&mixed, "main"), body(&global, "main"));
        folder.sh(&format!(
            "clang-22 {AARCH64} -static -fuse-ld=lld a.s && qemu-aarch64 a.out"
        ));
    }
}

#[test]
fn one_source_for_two_targets_is_two_modules() {
    let line = format!("{0} -c a.c && {0} -c a.c {AARCH64}", clang(22));
    let records = Folder::new().records(&Plan::default(), &line);
    assert_ne!(records[0].module.id, records[1].module.id);
}
