//! Free-form keys: steps that a client names with one string, with no set-up.
//!
//! Each process keeps its keys in a compilation of one agreed module. Keys have no instances and no
//! meaningful order, so the reader merges a job's compilations and sorts them.

use std::{collections::BTreeMap, sync::OnceLock};

use crate::{Descriptor, Entry, Kind, Module, ModuleInfo, PassHandle, Record};

const MODULE: Descriptor = Descriptor {
    name: "[keys]",
    stage: "keys",
    target: "",
    identity: &[],
};
const PASS: &str = "key";

/// Whether the step named `key` runs. The same key always gets the same answer in a trial, and
/// the answer is yes when the process is not attached.
///
/// ```
/// if shmbisect_client::should_run("fold main:12") {
///     // Take the step.
/// }
/// ```
pub fn should_run(key: &str) -> bool {
    static KEYS: OnceLock<(Module, PassHandle)> = OnceLock::new();
    let (module, pass) = KEYS.get_or_init(|| {
        let module = Module::open(&MODULE);
        let pass = module.pass(Kind::Custom, PASS, "");
        (module, pass)
    });
    module.ask_key(*pass, key)
}

pub(crate) fn is_module(module: &ModuleInfo) -> bool {
    module.id == MODULE.id(module.job)
}

/// One record with each key of `parts` once, in sorted order.
pub(crate) fn merge(parts: Vec<Record>) -> Record {
    // There is no end of keys for a client to report, so the record counts as closed.
    let mut merged = Record {
        closed: true,
        ..Record::default()
    };
    let mut keys = BTreeMap::new();
    for part in parts {
        keys.extend(
            part.entries
                .iter()
                .map(|entry| (part.unit(entry).clone(), *entry)),
        );
        (merged.module, merged.plan_digest) = (part.module, part.plan_digest);
        if merged.passes.is_empty() {
            merged.passes = part.passes;
        }
    }
    for (unit, (key, entry)) in (0..).zip(keys) {
        merged.units.push(key);
        merged.entries.push(Entry {
            pass: 0,
            unit,
            ..entry
        });
    }
    merged
}
