//! Stable rustc, with the plugin preloaded.

use std::collections::HashSet;

use super::*;

const PROGRAM: &str = "
mod sums { #[inline(never)] pub fn total(a: &[u32]) -> u32 { a.iter().map(|x| x * 3).sum() } }
mod words { pub fn count() -> u32 { std::env::args().count() as u32 } }
fn main() { assert_eq!(sums::total(&[words::count(), 2]), 9); }
";

/// The start of a command line for rustc without the plugin, and with it.
fn compilers() -> (String, String) {
    let plain = r#""$(rustc --print sysroot)/bin/rustc" app.rs"#.to_owned();
    let preloaded = format!("LD_PRELOAD='{}' {plain}", plugin("rustc"));
    (plain, preloaded)
}

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("app.rs", PROGRAM);
    folder
}

/// Checks that `flags` give the same program attached as not, and one that works with all off.
fn check(flags: &str, stages: &[&str]) -> Vec<Record> {
    let (folder, (plain, preloaded)) = (project(), compilers());
    folder.sh(&format!("{plain} {flags} && mv app plain"));
    let line = format!("{preloaded} {flags} && ./app");
    let records = folder.records(&Plan::default(), &line);
    folder.assert_same("app", "plain");

    let seen: HashSet<_> = records.iter().map(|record| &*record.module.stage).collect();
    assert_eq!(seen, stages.iter().copied().collect());
    let ids = |records: &[Record]| -> HashSet<_> { records.iter().map(|r| r.module.id).collect() };
    assert_eq!(ids(&records).len(), records.len());
    assert_eq!(ids(&records), ids(&folder.records(&Plan::off(), &line)));
    records
}

#[test]
fn debug_builds_and_builds_without_lto() {
    check("-g", &["compile"]);
    let records = check("-O -Clto=off -Ccodegen-units=4", &["compile"]);
    assert!(records.len() > 1);
    assert!(
        records
            .iter()
            .all(|record| record.module.name.starts_with("app-cgu."))
    );
}

#[test]
fn thin_lto_among_codegen_units() {
    check("-O -Ccodegen-units=4", &["compile", "thin-lto"]);
}

#[test]
fn thin_lto_across_crates_even_unoptimised() {
    let records = check("-Clto=thin", &["compile", "thin-lto"]);
    assert!(records.iter().any(|r| r.module.name == "std-cgu.0"));
}

#[test]
#[ignore = "slow"]
fn fat_lto_counts_each_action_once() {
    let records = check(
        "-Copt-level=1 -Clto=fat --crate-name app",
        &["compile", "lto"],
    );
    let merged = records.iter().find(|r| r.module.stage == "lto").unwrap();
    assert_eq!(merged.module.name, "app");
    assert!(!entries(merged, Kind::Codegen, "x86-isel").is_empty());
    // The gate outlives the first pipeline, and so hears of the second one's passes.
    let of_kind = |kind| merged.passes.iter().filter(move |pass| pass.kind == kind);
    assert!(of_kind(Kind::Ir).any(|pass| pass.name == "globaldce"));
    assert!(of_kind(Kind::Codegen).all(|pass| !pass.name.to_lowercase().contains("globaldce")));
}

#[test]
fn fat_lto_has_its_back_end_whatever_its_modules_had() {
    let line = format!("{} -Copt-level=1 -Clto=fat && ./app", compilers().1);
    let records = project().records(&skipping(&["stage=compile"]), &line);
    let merged = records.iter().find(|r| r.module.stage == "lto").unwrap();
    assert!(!entries(merged, Kind::Codegen, "machine-cse").is_empty());
}

#[test]
fn the_linker_keeps_the_users_preloads_but_not_ours() {
    let (folder, (_, preloaded)) = (project(), compilers());
    folder.write(
        "linker",
        "#!/bin/sh\necho \"$LD_PRELOAD\" > seen; exec cc \"$@\"",
    );
    let line = preloaded.replacen("LD_PRELOAD=", "LD_PRELOAD=libm.so.6:", 1);
    folder.sh(&format!("chmod +x linker && {line} -Clinker=./linker"));
    assert_eq!(folder.read("seen"), "libm.so.6\n");
}
