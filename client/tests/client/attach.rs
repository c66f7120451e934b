//! Attaching by environment. Each test runs itself again as the compiler.

use std::{fs, ptr};

use shmbisect_client::{
    Descriptor, JobId, Module,
    Outcome::{Skipped, Started},
    UnitHandle, env,
    ffi::{self, RawDescriptor, Str},
    plan::{Decision, Plan, Rule},
    should_run,
};

use crate::support::{Trial, actions, passes, rerun, rerun_value};

fn skip_key_b() -> Plan {
    Plan {
        rules: vec![Rule::parse(Decision::Skip, "unit=b").unwrap()],
        ..Plan::default()
    }
}

/// In the second run, asks about keys written as `+runs -skipped`, and says that it did.
fn ask_keys() -> bool {
    let Some(keys) = rerun_value() else {
        return false;
    };
    for (expected, key) in keys.split(' ').map(|key| key.split_at(1)) {
        assert_eq!(should_run(key), expected == "+", "{key}");
    }
    true
}

#[test]
fn keys_of_all_processes_are_one_sorted_record() {
    if ask_keys() {
        return;
    }
    let trial = Trial::new(&skip_key_b());
    for keys in ["+c -b +c -b", "+a +c +"] {
        passes(
            rerun(&[], keys)
                .env(env::REGION, &trial.path)
                .env(env::PLAN, "ignored"),
        );
    }
    let [record] = &trial.records()[..] else {
        panic!()
    };
    let expected = [
        ("", Started),
        ("a", Started),
        ("b", Skipped),
        ("c", Started),
    ];
    assert_eq!(
        actions(record),
        expected.map(|(key, outcome)| ("key", key, 0, outcome))
    );
}

#[test]
fn a_plan_file_is_obeyed_and_a_bad_one_is_fatal() {
    if ask_keys() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan");
    skip_key_b().save(&path).unwrap();
    let mut compiler = rerun(&[], "+a -b");
    passes(compiler.env(env::PLAN, &path).env(env::REGION, ""));

    fs::write(&path, "nonsense").unwrap();
    let output = compiler.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("shmbisect: error: plan file")
    );
}

#[test]
fn an_unusable_region_gets_one_warning_and_yes() {
    if ask_keys() {
        return;
    }
    let trial = Trial::new(&Plan::off());
    let missing = passes(rerun(&[], "+a +b").env(env::REGION, trial.folder.path().join("gone")));
    assert_eq!(missing.matches("warning: not attached: region").count(), 1);
    let bad_job = passes(
        rerun(&[], "+a")
            .env(env::REGION, &trial.path)
            .env(env::JOB, "x!"),
    );
    assert!(bad_job.contains("not a hexadecimal job id"));
}

#[test]
fn the_launcher_names_the_job_and_its_compile_stage() {
    if rerun_value().is_some() {
        for stage in ["compile", "lto"] {
            Module::open(&Descriptor {
                name: "/tmp/x.bc",
                stage,
                ..Descriptor::default()
            })
            .close();
        }
        return;
    }
    let trial = Trial::new(&Plan::default());
    passes(
        rerun(&[], "")
            .env(env::REGION, &trial.path)
            .env(env::JOB, "ab")
            .env(env::MODULE, "x.c"),
    );
    let records = trial.region.records_of(JobId(0xab)).unwrap();
    assert_eq!(
        records.iter().map(|r| &*r.module.name).collect::<Vec<_>>(),
        ["x.c", "/tmp/x.bc"]
    );
}

#[test]
fn the_c_interface_takes_nulls_and_says_yes_unattached() {
    let Some(attached) = rerun_value().map(|value| value == "attached") else {
        let trial = Trial::new(&Plan::off());
        assert_eq!(passes(rerun(&[], "unattached").env_remove(env::REGION)), "");
        passes(rerun(&[], "attached").env(env::REGION, &trial.path));
        let records = trial.records();
        assert!(records[0].closed);
        return assert_eq!(actions(&records[0]), [("", "", 1, Skipped)]);
    };
    let null = Str {
        data: ptr::null(),
        size: 0,
    };
    assert_eq!(ffi::shmbisect_attached(), attached);
    // SAFETY: every string is null or a literal.
    unsafe {
        let owned = ffi::shmbisect_open(RawDescriptor {
            name: null,
            stage: null,
            target: null,
            identity: null,
        });
        let module = owned.as_deref();
        assert_eq!(module.is_some(), attached);
        let pass = ffi::shmbisect_intern_pass(module, ffi::SHMBISECT_KIND_CUSTOM, null, null);
        assert_eq!(
            ffi::shmbisect_intern_unit(module, null, null),
            UnitHandle::NONE
        );
        let ticket = ffi::shmbisect_ask(module, pass, UnitHandle::NONE);
        assert_eq!(ticket.run, !attached);
        ffi::shmbisect_finish(module, ticket, true);
        ffi::shmbisect_close(owned);
        assert_eq!(ffi::shmbisect_should_run(c"key".as_ptr()), !attached);
        assert!(ffi::shmbisect_should_run(ptr::null()));
    }
}
