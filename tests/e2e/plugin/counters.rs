//! Single transformations inside an action.

use super::*;

/// Each function has two instructions for `dce` to delete.
const DEAD: &str = "
define void @f(i32 %x) {
  %f1 = add i32 %x, 1
  %f2 = add i32 %x, 2
  ret void
}
define void @g(i32 %x) {
  %g1 = add i32 %x, 1
  %g2 = add i32 %x, 2
  ret void
}
";

#[test]
fn transformations_are_counted_and_skipped_in_each_action_apart() {
    let folder = Folder::new();
    folder.write("dead.ll", DEAD);
    let line = format!("{} -S -passes=dce dead.ll -o left.ll", stock("opt", 22));
    for (rules, left) in [
        (&[][..], &[][..]),
        (&["function=g transformation=1"], &["%g1"]),
        (&["function=f transformation=2"], &["%f2"]),
        (&["pass=dce transformation=2"], &["%f2", "%g2"]),
        (&["function=f transformation=1-2"], &["%f1", "%f2"]),
    ] {
        let record = folder.record(&skipping(rules), &line);
        assert!(record.entries.iter().map(|e| e.transformations).eq([2, 2]));
        let text = folder.read("left.ll");
        let defined = text
            .lines()
            .filter_map(|line| line.trim().split_once(" = add"));
        assert!(
            defined.map(|(name, _)| name).eq(left.iter().copied()),
            "{text}"
        );
    }
}

#[test]
fn instruction_selection_counts_its_combines() {
    let folder = Folder::new();
    let line = format!("{} -O2 -S a.c", clang(22));
    let record = folder.record(&Plan::default(), &line);
    let selections = entries(&record, Kind::Codegen, "x86-isel");
    assert!(
        selections
            .iter()
            .all(|(_, entry)| entry.transformations > 0)
    );
    let combined = folder.read("a.s");
    folder.record(
        &skipping(&["pass=x86-isel function=sum transformation=1-9999"]),
        &line,
    );
    assert_ne!(folder.read("a.s"), combined);
}

#[test]
fn a_version_without_counters_voids_a_trial_that_needs_them() {
    let plan = skipping(&["pass=instcombine transformation=1"]);
    let (_, region) = Folder::new().attempt(&plan, &format!("{} -O2 -c a.c", clang(19)));
    let error = region.records().unwrap_err().to_string();
    assert!(error.contains("LLVM 22"), "{error}");
}

#[test]
fn snapshots_are_only_of_the_actions_that_lose_a_transformation() {
    let folder = Folder::new();
    folder.write("dead.ll", DEAD);
    let line = format!("{} -passes=dce dead.ll -o left.bc", stock("opt", 22));
    let plan = skipping(&["function=g transformation=2-"]);
    let [shot] = folder.snapshots(&plan, &line).try_into().unwrap();
    assert_eq!(shot.action.unit.name, "g");
}
