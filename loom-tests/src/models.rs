//! The models. Each counts what went in and what comes out.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use shmbisect_layout::{self as layout, Compilation, Fault, NO_UNIT, Name, Notice, Result, State};

use crate::{
    explore,
    memory::{Tiny, kill_after},
    preemptions,
};

/// Makes a test of each model, and lists them all.
macro_rules! models {
    ($($name:ident,)*) => {
        pub const ALL: &[(&str, fn())] = &[$((stringify!($name), $name)),*];

        mod holds {
            $(
                #[test]
                fn $name() {
                    crate::explore(crate::preemptions(), super::$name);
                }
            )*
        }
    };
}

models! {
    a_plan_published_while_clients_read,
    racing_to_intern_one_name,
    racing_to_intern_colliding_names,
    racing_to_intern_one_pass,
    racing_to_insert_one_key,
    racing_to_insert_neighbouring_keys,
    racing_to_insert_colliding_keys,
    racing_to_outgrow_a_lane,
    racing_to_log_one_free_form_key,
    instances_of_a_key_are_unique_and_gapless,
    instances_of_a_pass_are_unique_and_gapless,
    racing_to_register_in_one_job,
    racing_to_register_colliding_jobs,
    running_full,
    a_reader_beside_a_registration,
    a_reader_beside_a_writer,
    a_reader_beside_two_writers,
}

fn name(text: &str) -> Name<&[u8]> {
    Name {
        flavour: 0,
        text: text.as_bytes(),
    }
}

/// A region with one compilation, which knows the pass `p` and the unit `f`.
fn started() -> (Tiny, Compilation, u32, u32) {
    let memory = Tiny::new();
    let module = layout::register(&memory, 1, b"m").unwrap();
    let (p, f) = (
        module.pass(&memory, name("p")),
        module.unit(&memory, name("f")),
    );
    (memory, module, p.unwrap(), f.unwrap())
}

/// Counts and logs an action, and returns its instance.
fn ask(memory: &Tiny, module: Compilation, pass: u32, unit: u32) -> Result<u32> {
    let counted = module.count(memory, pass, unit)?;
    module.log(memory, counted, State::Started)?;
    Ok(counted.instance)
}

/// The recorded actions, sorted, each spelled as its pass, unit and instance: `pf1`.
fn recorded(memory: &Tiny, module: Compilation) -> Vec<String> {
    let snapshot = module.snapshot(memory).unwrap();
    let text = |name: Option<&Name<Vec<u8>>>| {
        name.map_or(String::new(), |name| name.text.escape_ascii().to_string())
    };
    let mut actions: Vec<_> = (snapshot.actions.iter())
        .map(|a| {
            format!(
                "{}{}{}",
                text(snapshot.passes.get(&a.pass)),
                text(snapshot.units.get(&a.unit)),
                a.instance
            )
        })
        .collect();
    actions.sort();
    actions
}

/// The descriptions of some compilations, sorted.
fn described(memory: &Tiny, modules: Result<Vec<Compilation>>) -> Vec<Vec<u8>> {
    let mut all: Vec<_> = modules
        .unwrap()
        .iter()
        .map(|module| module.snapshot(memory).unwrap().about)
        .collect();
    all.sort();
    all
}

fn a_plan_published_while_clients_read() {
    let read = |memory: &Tiny| {
        layout::notice(memory, Notice::Plan)
            .unwrap()
            .map(|plan| plan.read(memory).unwrap())
    };
    let memory = Tiny::new();
    let (early, ()) = memory.race(read, |memory| {
        layout::post(memory, Notice::Plan, b"skip all of it").unwrap()
    });
    assert!(early.is_none_or(|plan| plan == b"skip all of it"));
    assert_eq!(read(&memory).unwrap(), b"skip all of it");
}

fn racing_to_intern_one_name() {
    let (memory, module, _, f) = started();
    let intern = move |memory: &Tiny| module.unit(memory, name("g")).unwrap();
    let (a, b) = memory.race(intern, intern);
    assert!(a == b && a != f);
    assert_eq!(module.snapshot(&memory).unwrap().units.len(), 2);
}

fn racing_to_intern_colliding_names() {
    let (memory, module, ..) = started();
    let intern = move |text| move |memory: &Tiny| module.unit(memory, name(text)).unwrap();
    let (g, h) = memory.race(intern("g"), intern("h"));
    assert_eq!((intern("g")(&memory), intern("h")(&memory)), (g, h));
    let units = module.snapshot(&memory).unwrap().units;
    assert_eq!(
        (units.len(), &*units[&g].text, &*units[&h].text),
        (3, &b"g"[..], &b"h"[..])
    );
}

/// Both must agree on where the new pass goes in a table of keys.
fn racing_to_intern_one_pass() {
    let (memory, module, p, f) = started();
    for pass in [p, module.pass(&memory, name("xx")).unwrap()] {
        module.count(&memory, pass, f).unwrap();
    }
    let count = move |memory: &Tiny| {
        let q = module.pass(memory, name("q")).unwrap();
        module.count(memory, q, f).unwrap().instance
    };
    assert!([(1, 2), (2, 1)].contains(&memory.race(count, count)));
}

fn racing_to_insert_one_key() {
    let (memory, module, p, f) = started();
    let ask = move |memory: &Tiny| ask(memory, module, p, f).unwrap();
    let (a, b) = memory.race(ask, ask);
    assert!([(1, 2), (2, 1)].contains(&(a, b)));
    assert_eq!(recorded(&memory, module), ["pf1", "pf2"]);
}

/// Two passes have lanes of one slot.
fn racing_to_insert_neighbouring_keys() {
    let (memory, module, p, f) = started();
    let q = module.pass(&memory, name("q")).unwrap();
    let ask = move |pass| move |memory: &Tiny| ask(memory, module, pass, f).unwrap();
    assert_eq!(memory.race(ask(p), ask(q)), (1, 1));
    assert_eq!(recorded(&memory, module), ["pf1", "qf1"]);
}

/// Both keys collide with the first and with each other, so the table grows twice, and the log too.
fn racing_to_insert_colliding_keys() {
    let (memory, module, p, f) = started();
    let [.., q, _, _, _, r] = ["1", "q", "333", "4444", "55555", "r"]
        .map(|pass| module.pass(&memory, name(pass)).unwrap());
    ask(&memory, module, p, f).unwrap();
    let ask = move |pass| move |memory: &Tiny| ask(memory, module, pass, f).unwrap();
    assert_eq!(memory.race(ask(q), ask(r)), (1, 1));
    assert_eq!((ask(q)(&memory), ask(r)(&memory)), (2, 2));
    assert_eq!(
        recorded(&memory, module),
        ["pf1", "qf1", "qf2", "rf1", "rf2"]
    );
}

/// The lane is full, so both go on to a wide slot.
fn racing_to_outgrow_a_lane() {
    let (memory, module, p, f) = started();
    let ask = move |memory: &Tiny| ask(memory, module, p, f).unwrap();
    assert_eq!((ask(&memory), ask(&memory)), (1, 2));
    assert!([(3, 4), (4, 3)].contains(&memory.race(ask, ask)));
    assert_eq!(recorded(&memory, module), ["pf1", "pf2", "pf3", "pf4"]);
}

fn racing_to_log_one_free_form_key() {
    let (memory, module, p, f) = started();
    let is_first = move |memory: &Tiny| module.count_once(memory, p, f).unwrap().is_some();
    let (a, b) = memory.race(is_first, is_first);
    assert_ne!(a, b);
}

/// One thread asks twice and another once. Returns the recorded actions.
fn count_to_three(unit: fn(u32) -> u32) -> Vec<String> {
    let (memory, module, p, f) = started();
    let ask = move |memory: &Tiny| ask(memory, module, p, unit(f)).unwrap();
    let instances = memory.race(ask, |memory| [ask(memory), ask(memory)]);
    assert!([(1, [2, 3]), (2, [1, 3]), (3, [1, 2])].contains(&instances));
    recorded(&memory, module)
}

fn instances_of_a_key_are_unique_and_gapless() {
    assert_eq!(count_to_three(|f| f), ["pf1", "pf2", "pf3"]);
}

fn instances_of_a_pass_are_unique_and_gapless() {
    assert_eq!(count_to_three(|_| NO_UNIT), ["p1", "p2", "p3"]);
}

fn register(job: u64, about: &'static [u8]) -> impl Fn(&Tiny) -> Compilation {
    move |memory| layout::register(memory, job, about).unwrap()
}

fn racing_to_register_in_one_job() {
    let memory = Tiny::new();
    memory.race(register(1, b"a"), register(1, b"b"));
    assert_eq!(
        described(&memory, layout::compilations_of(&memory, 1)),
        [b"a", b"b"]
    );
}

fn racing_to_register_colliding_jobs() {
    let (memory, ..) = started();
    let (a, b) = memory.race(register(2, b"a"), register(3, b"b"));
    assert_eq!(
        [2, 3].map(|job| layout::compilations_of(&memory, job).unwrap()),
        [[a], [b]]
    );
    assert_eq!(
        described(&memory, layout::compilations(&memory)),
        [b"a", b"b", b"m"]
    );
}

/// There is too little room for both writers.
fn running_full() {
    let memory = Tiny::with_room(48);
    let module = layout::register(&memory, 1, b"m").unwrap();
    let p = module.pass(&memory, name("p")).unwrap();
    let write = move |unit| {
        move |memory: &Tiny| {
            let asked = module
                .unit(memory, name(unit))
                .and_then(|unit| ask(memory, module, p, unit));
            asked
                .inspect_err(|&fault| layout::flag(memory, fault))
                .map(|_| format!("p{unit}1"))
        }
    };
    let (a, b) = memory.race(write("f"), write("g"));
    assert!(
        [&a, &b]
            .iter()
            .all(|result| !matches!(result, Err(Fault::Damaged)))
    );
    assert_eq!(layout::health(&memory), Err(Fault::Full));
    assert_eq!(
        recorded(&memory, module),
        Vec::from_iter(a.into_iter().chain(b))
    );
}

fn a_reader_beside_a_registration() {
    let memory = Tiny::new();
    let (_, seen) = memory.race(register(1, b"a"), |memory| {
        described(memory, layout::compilations(memory))
    });
    assert!(seen.is_empty() || seen == [b"a"]);
}

fn a_reader_beside_a_writer() {
    let (memory, module, p, f) = started();
    ask(&memory, module, p, f).unwrap();
    let write = move |memory: &Tiny| {
        let g = module.unit(memory, name("g"))?;
        let entry = module.log(memory, module.count(memory, p, g)?, State::Started)?;
        module.annotate(memory, entry, 7)?;
        module.finish(memory, entry, State::Changed)?;
        module.close(memory)
    };
    let (written, seen) = memory.race(write, |memory| module.snapshot(memory).unwrap());
    written.unwrap();
    for action in &seen.actions[1..] {
        assert_eq!(
            (
                action.pass,
                &*seen.units[&action.unit].text,
                action.instance
            ),
            (p, &b"g"[..], 1)
        );
    }
    if seen.closed {
        assert_eq!(seen, module.snapshot(&memory).unwrap());
    }
}

/// One writer may log in a chunk that the other added, with a key that the other inserted.
fn a_reader_beside_two_writers() {
    let (memory, module, p, f) = started();
    let write = move |memory: &Tiny| ask(memory, module, p, f).unwrap();
    let (_, seen) = memory.race(
        move |memory| memory.race(write, write),
        |memory| recorded(memory, module),
    );
    assert!(["", "pf1", "pf2", "pf1pf2"].contains(&&*seen.concat()));
}

/// Explores `model` with a victim that is killed before its first write, then before its second,
/// and so on until it always gets to its end. The model says whether it did.
fn kill_at_every_write(model: fn(usize) -> bool) {
    for writes in 0.. {
        let killed = Arc::new(AtomicBool::new(false));
        let note = killed.clone();
        // Each place of death is a model of its own, so they get one preemption fewer.
        explore(preemptions().saturating_sub(1), move || {
            note.fetch_or(!model(writes), Ordering::Relaxed);
        });
        if !killed.load(Ordering::Relaxed) {
            return assert!(writes > 0);
        }
    }
}

#[test]
fn a_writer_stops_for_good_while_asking() {
    kill_at_every_write(|writes| {
        let (memory, module, p, f) = started();
        let ask = move |memory: &Tiny| ask(memory, module, p, f).unwrap();
        let (survived, instance) =
            memory.race(move |memory| kill_after(writes, || _ = ask(memory)), ask);
        let actions = recorded(&memory, module);
        assert!(actions.contains(&format!("pf{instance}")));
        assert!(actions == ["pf1", "pf2"] || !survived && actions.len() == 1);
        survived
    });
}

#[test]
fn a_writer_stops_for_good_while_interning() {
    kill_at_every_write(|writes| {
        let (memory, module, ..) = started();
        let intern = move |memory: &Tiny| module.unit(memory, name("g")).unwrap();
        let (survived, g) = memory.race(
            move |memory| kill_after(writes, || _ = intern(memory)),
            intern,
        );
        let units = module.snapshot(&memory).unwrap().units;
        assert_eq!((units.len(), &*units[&g].text), (2, &b"g"[..]));
        survived
    });
}

#[test]
fn a_writer_stops_for_good_while_registering() {
    kill_at_every_write(|writes| {
        let memory = Tiny::new();
        let victim = move |memory: &Tiny| kill_after(writes, || _ = register(1, b"a")(memory));
        let (survived, _) = memory.race(victim, register(1, b"b"));
        let expected: &[_] = if survived { &[b"a", b"b"] } else { &[b"b"] };
        assert_eq!(described(&memory, layout::compilations(&memory)), expected);
        survived
    });
}
