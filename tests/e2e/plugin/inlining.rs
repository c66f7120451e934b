//! Call sites as actions, and replays checked against stock `-cgscc-inline-replay`.

use shmbisect_client::Outcome;
use shmbisect_client::inlining::{self, Fallback, Format, Remark, Replay, Scope};

use super::*;

/// Has two calls on one line, a call inside an inlined call, and a callee too large to inline.
const CALLS: &str = "void sink(int);
int leaf(int x) { sink(x); return x * 3; }
int large(int x) {
#define FOUR(s) s s s s
  FOUR(FOUR(FOUR(sink(x++);)))
  return x;
}
int middle(int x) {
  return leaf(x) + leaf(x + 1);
}
int top(int x) {
  for (int i = 0; i < x; i++) x -= middle(i);
  return large(x) + leaf(x);
}
int other(int x) { return leaf(x) + large(x); }
";
const FLAGS: &str = "-O2 -g1 -fdebug-info-for-profiling -c calls.c";

fn project() -> Folder {
    let folder = Folder::new();
    folder.write("calls.c", CALLS);
    folder
}

fn lines(remarks: &[Remark]) -> String {
    remarks.iter().map(|remark| format!("{remark}\n")).collect()
}

/// Compiles to `stock.o` with no plugin, replaying `replay`.
fn stock_replay(folder: &Folder, version: u32, replay: &Replay) {
    folder.write("remarks", &lines(&replay.remarks));
    let option = "-mllvm -cgscc-inline-replay";
    folder.sh(&format!(
        "clang-{version} {FLAGS} -o stock.o {option}=remarks {option}-scope={} \
         {option}-fallback={} {option}-format={}",
        replay.scope, replay.fallback, replay.format
    ));
}

fn replaying(replay: &Replay) -> Plan {
    Plan {
        inlining: Some(replay.clone()),
        ..Plan::default()
    }
}

#[test]
fn one_call_site_can_be_skipped() {
    for version in VERSIONS {
        let line = format!("{} -O2 -S a.c", clang(version));
        let folder = Folder::new();
        let plan = skipping(&["unit='square into plain' instance=2"]);
        let record = folder.record(&plan, &line);
        let sites = entries(&record, Kind::Inline, "inline");
        let outcomes = sites
            .iter()
            .filter(|(unit, _)| *unit == "square into plain");
        let outcomes: Vec<_> = outcomes.map(|(_, entry)| entry.outcome).collect();
        assert_eq!(outcomes, [Outcome::Changed, Outcome::Skipped]);
        assert!(sites.iter().all(|(unit, _)| !unit.starts_with("forced")));
        assert!(folder.read("a.s").contains("square"));
    }
}

#[test]
fn stock_llvm_replays_what_we_record() {
    for version in VERSIONS {
        let folder = project();
        let plan = skipping(&["unit='leaf into middle at middle:1:20*'"]);
        let record = folder.record(&plan, &format!("{} {FLAGS}", clang(version)));
        assert!(record.entries.iter().any(|e| e.outcome == Outcome::Skipped));
        let replay = Replay {
            scope: Scope::Module,
            fallback: Fallback::NeverInline,
            remarks: inlining::remarks(&[record], Format::default()),
            ..Replay::default()
        };
        stock_replay(&folder, version, &replay);
        folder.assert_same("calls.o", "stock.o");
    }
}

#[test]
fn we_replay_what_stock_llvm_remarks() {
    let folder = project();
    let eager = "-mllvm -inline-threshold=9999 -Rpass=inline -fno-caret-diagnostics";
    folder.sh(&format!("clang-19 {FLAGS} {eager} -o stock.o 2> remarks"));
    assert!(
        folder
            .read("remarks")
            .contains("'large' inlined into 'top'")
    );
    let options = "--replay-inlining remarks --replay-scope module --replay-fallback never-inline";
    let ran = folder.sh(&format!("shmbisect exec {options} -- clang-19 {FLAGS}"));
    assert!(!ran.stderr.contains("matched nothing"));
    // An object that is built under a plan has a tag there.
    folder.sh("objcopy -R .comment calls.o && objcopy -R .comment stock.o");
    folder.assert_same("calls.o", "stock.o");
}

#[test]
fn every_scope_fallback_and_format_agrees_with_stock_llvm() {
    let (folder, line) = (project(), format!("{} {FLAGS}", clang(22)));
    let record = [folder.record(&Plan::default(), &line)];
    let mut objects = std::collections::HashSet::new();
    for &format in Format::ALL {
        // Turns round the first decision in `middle`, and one in `top`.
        let mut remarks = inlining::remarks(&record, format);
        remarks.retain(|line| line.caller != "other" && line.callee != "middle");
        remarks.dedup_by(|a, b| a.caller == b.caller);
        remarks.iter_mut().for_each(|line| line.inlined ^= true);
        for (&scope, &fallback) in Scope::ALL
            .iter()
            .flat_map(|s| Fallback::ALL.iter().map(move |f| (s, f)))
        {
            let replay = Replay {
                scope,
                fallback,
                format,
                remarks: remarks.clone(),
            };
            stock_replay(&folder, 22, &replay);
            folder.record(&replaying(&replay), &line);
            let object = fs::read(folder.path("calls.o")).unwrap();
            assert!(
                object == fs::read(folder.path("stock.o")).unwrap(),
                "{replay}"
            );
            objects.insert(object);
        }
    }
    // The scope matters under two of the fallbacks, and the column under any.
    assert!(objects.len() > 5, "the settings made no difference");
}

#[test]
fn a_recording_holds_inlining_steady_while_the_source_changes() {
    let folder = project();
    folder.sh(&format!(
        "shmbisect exec -- clang-19 {FLAGS} && shmbisect inlining > steady"
    ));
    let recorded = folder.read("steady");
    assert!(recorded.contains("'large' will not be inlined into 'top' at callsite top:2:10;"));

    // `large` becomes small, every function moves down a line, and `other` loses a call.
    let edited = CALLS
        .replace("FOUR(FOUR(FOUR(sink(x++);)))", "")
        .replace("leaf(x) + large(x); }", "leaf(x); }");
    folder.write("calls.c", &format!("\n{edited}"));
    folder.write(
        "steady",
        &format!("\u{feff}{}", recorded.replace('\n', "\r\n\r\n").trim_end()),
    );
    folder
        .sh(&format!(
            "shmbisect exec --replay-inlining steady -- clang-22 {FLAGS}"
        ))
        .says("replayed sites matched nothing: large at other:0:37");
    assert!(
        folder
            .sh("shmbisect inlining")
            .stdout
            .contains("'large' will not be inlined into 'top'")
    );
}

#[test]
fn faults_in_a_replay_are_named() {
    let folder = project();
    let good = "remark: 'leaf' inlined into 'top' at callsite top:2:21;";
    let replay = "shmbisect exec --replay-inlining file -- clang-19 -O2 -c calls.c";
    folder.write("file", &format!("{good}\n\n   return leaf(x);\n"));
    folder.run(replay).exits(2).says("file: line 3: expected");

    folder.write("file", good);
    folder
        .sh(replay)
        .says("1 of 1 replayed site matched nothing, since no call site has a location");
    folder
        .run("shmbisect inlining")
        .exits(2)
        .says("line tables");
}

#[test]
fn the_users_own_advisor_is_left_in_charge() {
    let folder = project();
    folder.write(
        "remarks",
        "remark: 'large' inlined into 'top' at callsite top:2:10;",
    );
    let flags = format!("{FLAGS} -mllvm -cgscc-inline-replay=remarks");
    folder.sh(&format!("clang-19 {flags} -o stock.o"));
    folder.record(&Plan::default(), &format!("{} {flags}", clang(19)));
    folder.assert_same("calls.o", "stock.o");
}
