//! Plans inside the IR, which need no region.

use shmbisect_client::llvm::marks;
use shmbisect_client::{ModuleId, Outcome};

use super::*;

/// Two functions for `instcombine` to fold. The first one has `attribute`.
fn module(attribute: &str) -> String {
    let body = "{\n  %zero = sub i32 %x, %x\n  ret i32 %zero\n}";
    format!("define i32 @f(i32 %x) {attribute} {body}\ndefine i32 @g(i32 %x) {body}\n")
}

/// How many of the two are left as they were.
fn unfolded(folder: &Folder, version: u32, passes: &str) -> usize {
    let opt = stock("opt", version);
    folder.sh(&format!("{opt} -S -passes={passes} in.ll -o out.ll"));
    folder.read("out.ll").matches(" = sub ").count()
}

#[test]
fn an_attribute_skips_a_pass_or_one_instance_of_it() {
    for version in VERSIONS {
        let folder = Folder::new();
        folder.write("in.ll", &module(r#""shmbisect-skip"="gvn instcombine,1""#));
        assert_eq!(unfolded(&folder, version, "instcombine,gvn"), 1);
        assert_eq!(unfolded(&folder, version, "instcombine,instcombine"), 0);
    }
}

#[test]
fn an_annotation_holds_whatever_the_plan_says() {
    for version in VERSIONS {
        let folder = Folder::new();
        let mark = r#"__attribute__((annotate("shmbisect-skip=inline"))) int plain"#;
        folder.write("a.c", &SOURCE.replace("int plain", mark));
        let line = format!("{} -O2 -S a.c", clang(version));
        folder.sh(&line);
        let unattached = folder.read("a.s");
        assert!(unattached.contains("square") && !unattached.contains("forced"));

        let record = folder.record(&Plan::default(), &line);
        assert_eq!(folder.read("a.s"), unattached);
        let inliner = entries(&record, Kind::Ir, "inline");
        assert!(
            inliner
                .iter()
                .any(|(unit, e)| (*unit, e.outcome) == ("plain", Outcome::Unchanged))
        );
    }
}

#[test]
fn stock_opt_repeats_a_stamped_plan() {
    for version in VERSIONS {
        let folder = Folder::new();
        let plan = skipping(&["function=g pass=instcombine instance=1"]);
        folder.write("in.ll", &marks::stamp(&module(""), &plan));
        assert_eq!(unfolded(&folder, version, "instcombine"), 1);
        assert_eq!(unfolded(&folder, version, "instcombine,instcombine"), 0);
    }
}

#[test]
fn a_malformed_mark_stops_the_compiler() {
    let folder = Folder::new();
    folder.write("in.ll", &module(r#""shmbisect-skip"="gvn,licm""#));
    let line = format!("{} -passes=gvn in.ll -o out.bc", stock("opt", 22));
    folder.run(&line).exits(2).says("the mark on f: `gvn,licm`");
}

#[test]
fn a_plan_from_a_build_is_stamped_into_its_module() {
    let folder = Folder::new();
    folder.write(
        "in.c",
        "int f(int x) { return x - x; }\nint g(int x) { return x - x; }",
    );
    let compile = format!("{} -O1 -S -emit-llvm in.c", clang(19));
    let record = folder.record(&Plan::default(), &compile);
    let mut plan = Plan::off();
    plan.rules.push(Rule::module(Decision::Run, ModuleId(1)));
    let on_g = record.entries.iter().filter(|e| record.unit(e).name == "g");
    let rule = |entry| Rule::action(Decision::Run, record.module.id, &record.action(entry));
    plan.rules.extend(on_g.map(rule));
    plan.save(folder.path("my.plan")).unwrap();

    folder.sh("clang-19 -O1 -c -emit-llvm -Xclang -disable-llvm-passes in.c");
    folder
        .run("shmbisect stamp my.plan in.bc")
        .exits(2)
        .says("llvm-dis");
    folder.sh("llvm-dis-19 in.bc -o bare.ll && shmbisect stamp my.plan bare.ll > in.ll");
    assert_eq!(unfolded(&folder, 19, "'default<O1>'"), 1);
    folder
        .run("shmbisect stamp my.plan bare.ll --id 2")
        .exits(2)
        .says("no rule for");
}
