//! IR and code generation actions.

use shmbisect_client::Outcome;
use shmbisect_client::llvm::UnitKind;

use super::*;

#[test]
fn allowing_everything_or_being_unattached_changes_no_byte() {
    for version in VERSIONS {
        for flags in [
            "-O2 -g",
            "-O0",
            "-O2 -flto=thin",
            "-O0 --target=aarch64-linux-gnu",
        ] {
            let folder = Folder::new();
            folder.sh(&format!("clang-{version} {flags} -c a.c -o plain.o"));
            let line = format!("{} {flags} -c a.c", clang(version));
            assert_eq!(folder.sh(&line).stderr, "");
            folder.assert_same("a.o", "plain.o");
            folder.record(&Plan::default(), &line);
            folder.assert_same("a.o", "plain.o");
        }
    }
}

#[test]
fn actions_have_the_same_names_in_every_version() {
    for version in VERSIONS {
        let line = format!("{} -O2 -c a.c", clang(version));
        let record = Folder::new().record(&Plan::default(), &line);
        let module = &record.module;
        assert_eq!((&*module.name, &*module.stage), ("a.c", "compile"));
        assert!(module.target.contains("linux"));

        let combines = entries(&record, Kind::Ir, "instcombine");
        let on_sum: Vec<_> = combines.iter().filter(|(unit, _)| *unit == "sum").collect();
        assert!(
            on_sum
                .iter()
                .map(|(_, e)| e.instance)
                .eq(1..=on_sum.len() as u32)
        );
        for outcome in [Outcome::Changed, Outcome::Unchanged] {
            assert!(on_sum.iter().any(|(_, entry)| entry.outcome == outcome));
        }
        assert_eq!(record.pass(on_sum[0].1).alias, "InstCombinePass");
        assert_eq!(entries(&record, Kind::Ir, "ipsccp")[0].0, "[module]");
        assert_eq!(entries(&record, Kind::Ir, "licm")[0].0, "sum");
        // `plain` comes first in the file, and this is the first pass to be asked about `sum`.
        assert_eq!(entries(&record, Kind::Codegen, "loop-reduce")[0].0, "sum");
        assert_eq!(entries(&record, Kind::Codegen, "machine-cse").len(), 3);
        assert_eq!(entries(&record, Kind::Codegen, "codegenprepare").len(), 3);
        assert_eq!(entries(&record, Kind::Codegen, "x86-isel").len(), 3);
    }
}

#[test]
fn a_program_works_with_everything_off() {
    for version in VERSIONS {
        let folder = Folder::new();
        let line = format!(
            "{} -O2 -S -fno-addrsig a.c && cc a.s && ./a.out",
            clang(version)
        );
        let record = folder.record(&Plan::off(), &line);
        assert!(record.entries.iter().all(|e| e.outcome == Outcome::Skipped));
        let code = folder.read("a.s");
        assert!(
            code.contains("square") && !code.contains("forced"),
            "{code}"
        );
    }
}

#[test]
fn the_back_end_is_as_at_o0_unless_a_plan_may_need_it() {
    let plan = |rules: &str| {
        format!("shmbisect plan 1\n{rules}")
            .parse::<Plan>()
            .unwrap()
    };
    for version in VERSIONS {
        let (folder, line) = (Folder::new(), format!("{} -O2 -S a.c", clang(version)));
        for (rules, optimising) in [
            ("skip pass=back-end", false),
            ("skip kind=codegen", false),
            ("default skip\nrun kind=ir", false),
            ("default skip\nrun pass=machine-cse", true),
            ("start-before machine-cse", true),
        ] {
            let record = folder.record(&plan(rules), &line);
            assert!(record.pass(&record.entries[0]).is_back_end());
            let reached = !entries(&record, Kind::Codegen, "machine-cse").is_empty();
            assert_eq!(reached, optimising, "{version}: {rules}");
        }
    }
}

#[test]
fn stack_coloring_can_be_skipped_by_itself() {
    let source = "void use(char *);\n\
                  void f(void) { { char a[999]; use(a); } { char b[999]; use(b); } }\n";
    for version in VERSIONS {
        let folder = Folder::new();
        folder.write("b.c", source);
        let flags = "-O2 -c b.c -mllvm -verify-machineinstrs";
        let plan = skipping(&["pass=stack-coloring", "pass=dead-mi-elimination"]);
        folder.record(&plan, &format!("{} {flags}", clang(version)));
        folder.sh(&format!(
            "clang-{version} {flags} -mllvm -no-stack-coloring -o apart.o"
        ));
        folder.assert_same("b.o", "apart.o");
    }
}

#[test]
fn saved_bitcode_gives_the_same_actions_and_object() {
    for version in VERSIONS {
        let (folder, clang) = (Folder::new(), clang(version));
        let first = format!("SHMBISECT_SAVE_BITCODE=a.bc {clang} -O2 -c a.c");
        let first = folder.record(&Plan::default(), &first);
        let resumed = format!("{clang} -O2 -c -x ir a.bc -o resumed.o");
        assert!(folder.record(&Plan::default(), &resumed) == first);
        folder.assert_same("a.o", "resumed.o");
    }
}

#[test]
fn a_crash_leaves_its_action_unfinished() {
    let source = case("scev-unrolled-chain-stack-overflow");
    let line = format!("{} -O2 -fno-crash-diagnostics -c {source}", clang(19));
    let (ran, region) = Folder::new().attempt(&Plan::default(), &line);
    assert_ne!(ran.code, Some(0));
    let [record] = region.records().unwrap().try_into().unwrap();
    let last = record.entries.last().unwrap();
    assert_eq!((record.closed, last.outcome), (false, Outcome::Started));
    assert_eq!(record.pass(last).name, "indvars");
}

#[test]
fn a_fatal_error_in_the_back_end_leaves_the_module_open() {
    for version in VERSIONS {
        let folder = Folder::new();
        let source = "void f(void) __asm__(\"llvm.arm.clrex\"); void g(void) { f(); }";
        folder.write("b.c", source);
        let line = format!("{} -O2 -fno-crash-diagnostics -c b.c", clang(version));
        let (ran, region) = folder.attempt(&Plan::default(), &line);
        ran.says("error in backend");
        let [record] = region.records().unwrap().try_into().unwrap();
        assert!(!record.closed);
        assert_eq!(record.pass(record.entries.last().unwrap()).name, "x86-isel");
    }
}

#[test]
fn the_users_own_bisect_limit_keeps_its_meaning() {
    for version in VERSIONS {
        let folder = Folder::new();
        let flags = "-O2 -c a.c -mllvm -opt-bisect-limit=60";
        let plain = folder.sh(&format!("clang-{version} {flags} -o plain.o"));
        let (ran, _) = folder.attempt(&Plan::default(), &format!("{} {flags}", clang(version)));
        assert_eq!(ran.exits(0).stderr, plain.stderr);
        folder.assert_same("a.o", "plain.o");
    }
}

#[test]
fn stock_opt_and_llc_obey_a_plan() {
    for version in VERSIONS {
        let folder = Folder::new();
        folder.sh(&format!(
            "clang-{version} -O2 -S -emit-llvm -Xclang -disable-llvm-passes a.c"
        ));
        folder.sh(&format!(
            "opt-{version} -S -passes=sroa a.ll -o expected.ll"
        ));
        let line = format!(
            "{} -S -passes=sroa,instcombine a.ll -o b.ll",
            stock("opt", version)
        );
        folder.record(&skipping(&["pass=instcombine"]), &line);
        folder.assert_same("b.ll", "expected.ll");
        if version == 22 {
            let line = format!("{} b.ll", stock("llc", version));
            let record = folder.record(&Plan::off(), &line);
            assert!(!entries(&record, Kind::Codegen, "machine-cse").is_empty());
        }
    }
}

#[test]
fn snapshots_show_what_each_action_did() {
    for version in VERSIONS {
        let folder = Folder::new();
        let line = format!("{} -O2 -g -c a.c", clang(version));
        let mut plan = Plan::off();
        let rule = Rule::parse(Decision::Run, "pass=sroa function=sum instance=1");
        plan.rules.push(rule.unwrap());
        let [shot] = folder.snapshots(&plan, &line).try_into().unwrap();
        assert_eq!((&*shot.action.pass.name, shot.action.instance), ("sroa", 1));
        assert_eq!(
            (shot.unit_kind, shot.source),
            (UnitKind::Function, Some(("a.c".into(), 5)))
        );
        let slots = |path| {
            fs::read_to_string(path)
                .unwrap()
                .matches(" = alloca ")
                .count()
        };
        assert_eq!(slots(shot.before), slots(shot.after.unwrap()) + 4);
        folder.sh(&format!("llc-{version} shots/{}", snapshots::CODEGEN_INPUT));
    }
}
