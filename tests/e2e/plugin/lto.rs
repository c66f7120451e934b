//! Actions at link time, in lld.

use shmbisect_client::{ModuleInfo, Outcome};

use super::*;

/// Compiled twice, with a different `NAME`. ThinLTO promotes `helper` when it imports its caller.
const TWICE: &str = "
__attribute__((noinline)) static int helper(int x) { int s = 0; while (x > 1) s += x /= 2; return s; }
int NAME(int x) { return helper(x) + 1; }
";
const MAIN: &str = "
int one(int), two(int);
int main(int argc, char **argv) { return one(argc) - two(argc); }
";

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("twice.c", TWICE);
    folder.write("main.c", MAIN);
    folder
}

/// Links a source compiled on the spot with an archive of another compiled twice.
fn build(compiler: &str, lto: &str, link: &str) -> String {
    let compile = format!("{compiler} -O2 -flto={lto}");
    format!(
        "{compile} -c -DNAME=one \"$PWD/twice.c\" -o one.o && \
         {compile} -c -DNAME=two \"$PWD/twice.c\" -o two.o && \
         rm -f lib.a && llvm-ar-22 rcs lib.a one.o two.o && \
         SHMBISECT_ROOT=\"$PWD\" {compile} -fuse-ld=lld main.c lib.a {link} && ./a.out"
    )
}

fn attached(version: u32, lto: &str) -> String {
    let plugin = plugin(&format!("ld.lld-{version}"));
    let link = format!("-Wl,--threads=4,--load-pass-plugin='{plugin}'");
    build(&clang(version), lto, &link)
}

fn at_stage(records: Vec<Record>, stage: &str) -> Vec<Record> {
    let all = records.into_iter();
    all.filter(|record| record.module.stage == stage).collect()
}

#[test]
fn allowing_everything_links_the_same_program() {
    for version in VERSIONS {
        for (lto, stage, names) in [
            ("thin", "thin-lto", &["main.c", "twice.c", "twice.c"][..]),
            ("full", "lto", &["ld-temp.o"]),
        ] {
            let folder = project();
            let plain = build(&format!("clang-{version}"), lto, "");
            folder.sh(&format!("{plain} && mv a.out plain"));
            let records = folder.records(&Plan::default(), &attached(version, lto));
            folder.assert_same("a.out", "plain");

            let linked = at_stage(records, stage);
            assert!(linked.iter().map(|record| &record.module.name).eq(names));
            for record in &linked {
                assert!(!entries(record, Kind::Ir, "instcombine").is_empty());
                assert!(!entries(record, Kind::Codegen, "x86-isel").is_empty());
            }
        }
    }
}

#[test]
fn thin_modules_keep_their_ids_and_names_between_plans_and_checkouts() {
    let line = attached(22, "thin");
    let modules = |plan: &Plan| -> (Vec<ModuleInfo>, Vec<Record>) {
        let records = at_stage(project().records(plan, &line), "thin-lto");
        (records.iter().map(|r| r.module.clone()).collect(), records)
    };
    let (first, records) = modules(&Plan::default());
    assert_ne!(first[1].id, first[2].id);
    assert!(records[1].units.iter().any(|unit| unit.name == "helper"));
    assert!(
        records
            .iter()
            .flat_map(|r| &r.units)
            .all(|unit| !unit.name.contains(".llvm."))
    );

    // Unoptimised members are larger, so the second one moves in the archive.
    let mut plan = skipping(&["stage=compile"]);
    plan.rules.push(Rule::module(Decision::Skip, first[2].id));
    let (second, records) = modules(&plan);
    assert_eq!(first, second);
    let is_off = |record: &Record| record.entries.iter().all(|e| e.outcome == Outcome::Skipped);
    assert!(records.iter().map(is_off).eq([false, false, true]));
}

#[test]
fn archive_members_of_one_name_and_source_are_two_modules() {
    let folder = project();
    let line = attached(22, "thin")
        .replace("one.o", "x/same.o")
        .replace("two.o", "y/same.o");
    let line = format!("mkdir -p x y && {}", line.replace(" rcs ", " qcs "));
    let ids = |plan: &Plan| -> Vec<_> {
        let records = at_stage(folder.records(plan, &line), "thin-lto");
        records.iter().map(|record| record.module.id).collect()
    };
    let first = ids(&Plan::default());
    assert_ne!(first[1], first[2]);
    assert_eq!(first, ids(&Plan::off()));
}

#[test]
fn the_threads_of_a_link_count_their_own_transformations() {
    let (folder, line) = (project(), attached(22, "thin"));
    let plan = skipping(&["stage=thin-lto pass=instcombine transformation=2"]);
    let alone = at_stage(
        folder.records(&plan, &line.replace("threads=4", "threads=1")),
        "thin-lto",
    );
    assert!(
        alone
            .iter()
            .all(|record| record.entries.iter().any(|e| e.transformations > 2))
    );
    assert!(alone == at_stage(folder.records(&plan, &line), "thin-lto"));
}

#[test]
fn what_only_the_link_can_lower_is_lowered_with_everything_off() {
    let source = "
        struct A { virtual int f() { return 1; } };
        struct B : A { int f() override { return 0; } };
        int main(int argc, char **) { A a; B b; return (argc > 5 ? &a : &b)->f(); }";
    for version in VERSIONS {
        let folder = Folder::new();
        folder.write("v.cpp", source);
        let plugin = plugin(&format!("ld.lld-{version}"));
        let line = format!(
            "{} -O2 -flto -fno-rtti -fvisibility=hidden -fvirtual-function-elimination v.cpp \
             -fuse-ld=lld -Wl,--load-pass-plugin='{plugin}' && ./a.out",
            clang(version)
        );
        assert_eq!(folder.records(&Plan::off(), &line).len(), 2);
    }
}
