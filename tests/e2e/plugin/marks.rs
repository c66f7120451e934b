//! Plans inside the IR, which need no region.

use shmbisect_client::Outcome;
use shmbisect_client::llvm::marks;

use super::*;

/// Two functions for `instcombine` to fold. The first one has `attribute`.
fn module(attribute: &str) -> String {
    let body = "{\n  %zero = sub i32 %x, %x\n  ret i32 %zero\n}";
    format!("define i32 @f(i32 %x) {attribute} {body}\ndefine i32 @g(i32 %x) {body}\n")
}

/// How many of the two are left as they were.
fn unfolded(folder: &Folder, version: u32, passes: &str) -> usize {
    let opt = stock("opt", version);
    folder.run(&format!("{opt} -S -passes={passes} in.ll -o out.ll"));
    folder.text("out.ll").matches(" = sub ").count()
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
        folder.run(&line);
        let unattached = folder.text("a.s");
        assert!(unattached.contains("square") && !unattached.contains("forced"));

        let record = folder.record(&Plan::default(), &line);
        assert_eq!(folder.text("a.s"), unattached);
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
    let output = folder.command(&line).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the mark on f: `gvn,licm`"));
}
