//! The Rust interface, within one process.

use std::{collections::HashSet, thread};

use shmbisect_client::{
    Action, Client, Descriptor, JobId, Kind, Module,
    Outcome::{Changed, Skipped, Started, Unchanged},
    Pass, Unit, UnitHandle,
    plan::{Decision, Plan, Rule},
};

use crate::support::{Trial, actions, instances, is_gapless, named};

fn skip_second_fold_on_f() -> Plan {
    let action = Action {
        pass: Pass {
            kind: Kind::Custom,
            name: "fold".into(),
            alias: String::new(),
        },
        unit: Unit {
            name: "f".into(),
            function: None,
        },
        instance: 2,
    };
    let rule = Rule::action(Decision::Skip, named("m").id(JobId(0)), &action);
    Plan {
        rules: vec![rule],
        ..Plan::default()
    }
}

fn fold(module: &Module, unit: &str) -> bool {
    module
        .ask(
            module.pass(Kind::Custom, "fold", ""),
            module.unit(unit, None),
        )
        .run
}

#[test]
fn actions_are_recorded_in_the_order_asked() {
    let trial = Trial::new(&Plan::default());
    let module = trial.open(7, "a.c");
    let inliner = module.pass(Kind::Ir, "inline", "InlinerPass");
    let inline = module.pass(Kind::Inline, "inline", "");
    let (f, site) = (
        module.unit("f", Some("f")),
        module.unit("g into f", Some("f")),
    );

    let outer = module.ask(inliner, f);
    module.finish(module.ask(inline, site), false);
    module.finish(outer, true);
    module.count_transformations(module.ask(inliner, f), 9);
    assert!(!trial.records()[0].closed);
    module.close();

    let [record] = &trial.records()[..] else {
        panic!()
    };
    let expected = [
        ("inline", "f", 1, Changed),
        ("inline", "g into f", 1, Unchanged),
        ("inline", "f", 2, Started),
    ];
    assert_eq!(actions(record), expected);
    assert_eq!(
        record
            .entries
            .iter()
            .map(|e| e.transformations)
            .collect::<Vec<_>>(),
        [0, 0, 9]
    );
    assert_eq!(
        (&*record.passes[0].alias, record.passes[1].kind),
        ("InlinerPass", Kind::Inline)
    );
    assert!(
        record
            .units
            .iter()
            .all(|unit| unit.function.as_deref() == Some("f"))
    );
    assert_eq!(
        (record.module.job, &*record.module.name, record.closed),
        (JobId(7), "a.c", true)
    );
}

#[test]
fn a_module_compiled_twice_at_once_gets_the_same_answers_twice() {
    let trial = Trial::new(&skip_second_fold_on_f());
    let twins = [trial.open(0, "m"), trial.open(0, "m")];
    for (unit, expected) in [
        ("f", true),
        ("g", true),
        ("f", false),
        ("g", true),
        ("f", true),
    ] {
        assert_eq!(
            twins.each_ref().map(|module| fold(module, unit)),
            [expected; 2]
        );
    }
    let records = trial.records();
    assert_eq!(records[0], records[1]);
    assert_eq!(actions(&records[0])[2], ("fold", "f", 2, Skipped));
    assert_eq!(
        records[0].plan_digest,
        trial
            .region
            .module_plan(&records[0].module)
            .unwrap()
            .digest()
    );
    assert_eq!(trial.region.plan().unwrap(), skip_second_fold_on_f());
}

#[test]
fn a_plan_is_obeyed_without_a_region() {
    let module = Client::with_plan(skip_second_fold_on_f())
        .unwrap()
        .open(&named("m"))
        .unwrap();
    assert_eq!(
        ["f"; 3].map(|unit| fold(&module, unit)),
        [true, false, true]
    );
}

#[test]
fn no_unit_gets_the_count_for_the_module() {
    let module = Trial::new(&Plan::default()).open(0, "m");
    let pass = module.pass(Kind::Custom, "fold", "");
    let units = [UnitHandle::NONE, module.unit("f", None), UnitHandle::NONE];
    assert_eq!(units.map(|unit| module.ask(pass, unit).instance), [1, 1, 3]);
}

#[test]
fn every_part_of_a_descriptor_tells_modules_apart() {
    let none = Descriptor::default();
    let descriptors = [
        none,
        Descriptor { name: "x", ..none },
        Descriptor { stage: "x", ..none },
        Descriptor {
            target: "x",
            ..none
        },
        Descriptor {
            identity: b"x",
            ..none
        },
        Descriptor {
            identity: b"y",
            ..none
        },
    ];
    let ids: HashSet<_> = descriptors
        .iter()
        .flat_map(|d| [d.id(JobId(0)), d.id(JobId(1))])
        .collect();
    assert_eq!(ids.len(), 2 * descriptors.len());
}

#[test]
fn ids_are_stable_because_plans_store_them() {
    let descriptor = Descriptor {
        name: "src/x.c",
        stage: "compile",
        target: "x86_64",
        identity: b"1",
    };
    assert_eq!(descriptor.id(JobId(5)).to_string(), "bbe8a919fa892989");
}

#[test]
fn each_of_many_jobs_is_found() {
    let trial = Trial::new(&Plan::off());
    for job in (0..2000).chain(0..10) {
        trial.open(job, &job.to_string()).close();
    }
    assert_eq!(trial.records().len(), 2010);
    for job in 0..2000 {
        let records = trial.region.records_of(JobId(job)).unwrap();
        assert_eq!(records.len(), if job < 10 { 2 } else { 1 });
        assert_eq!(records[0].module.name, job.to_string());
    }
    assert_eq!(trial.region.records_of(JobId(2000)).unwrap(), []);
}

#[test]
fn threads_share_a_module_while_its_tables_grow() {
    const THREADS: u32 = 4;
    let keys = || (0..20_000).map(|i| (format!("p{}", i % 301), format!("u{}", i % 7 * i)));
    let trial = Trial::new(&Plan::default());
    let module = trial.open(0, "m");
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for (pass, unit) in keys() {
                    assert!(
                        module
                            .ask(
                                module.pass(Kind::Custom, &pass, ""),
                                module.unit(&unit, None)
                            )
                            .run
                    );
                }
            });
        }
    });

    let record = &trial.records()[0];
    assert_eq!(record.entries.len(), THREADS as usize * keys().count());
    assert!(instances(record).iter().all(|key| is_gapless(key)));
}

#[test]
fn a_name_over_the_limit_voids_the_trial() {
    let trial = Trial::new(&Plan::default());
    assert!(fold(&trial.open(0, "m"), &"x".repeat((16 << 20) + 1)));
    assert!(
        trial
            .region
            .records()
            .unwrap_err()
            .to_string()
            .contains("16 MiB")
    );
}

#[test]
fn a_complaint_voids_the_trial() {
    let trial = Trial::new(&Plan::default());
    trial.open(0, "m").fail("no debug counters here");
    let error = trial.region.records_of(JobId(1)).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("could not obey the plan: no debug counters here")
    );
}
