//! Shows that every ordering stronger than `Relaxed` is needed, and that some model knows it.
//!
//! The models' words see where each access comes from, so one ordering at a time can be weakened
//! with no edit to the shipped code.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fs,
    panic::{self, Location},
    path::Path,
    sync::atomic::Ordering,
};

use crate::{explore, models, preemptions};

/// Which of an operation's orderings is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Only,
    Won,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Site(&'static Location<'static>, Role);

// loom runs all of a model's threads on the one that started it.
thread_local! {
    static STRONG: RefCell<BTreeSet<Site>> = RefCell::default();
    static WEAKENED: Cell<Option<Site>> = Cell::default();
}

/// The ordering to use in place of the caller's.
#[track_caller]
pub fn adjust(order: Ordering, role: Role) -> Ordering {
    if order == Ordering::Relaxed {
        return order;
    }
    assert!(
        matches!(order, Ordering::Acquire | Ordering::Release),
        "{order:?} has weaker forms besides Relaxed, which this check does not try"
    );
    let site = Site(Location::caller(), role);
    STRONG.with_borrow_mut(|sites| sites.insert(site));
    if WEAKENED.get() == Some(site) {
        Ordering::Relaxed
    } else {
        order
    }
}

/// How many strong orderings each source file of the layout spells.
fn strong_orderings_in_source() -> BTreeMap<String, usize> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shm-layout/src");
    let mut counts = BTreeMap::new();
    for file in fs::read_dir(sources).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(file.path()).unwrap();
        let code = text
            .lines()
            .filter(|line| !line.trim().starts_with("//") && !line.contains("sync::atomic"));
        let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric()));
        for _ in words.filter(|word| ["Acquire", "Release", "AcqRel", "SeqCst"].contains(word)) {
            *counts
                .entry(file.file_name().into_string().unwrap())
                .or_default() += 1;
        }
    }
    counts
}

#[test]
fn weakening_any_ordering_fails_a_model() {
    for (_, model) in models::ALL {
        explore(1, model);
    }
    let sites = STRONG.take();

    let mut reached = BTreeMap::new();
    for Site(location, _) in &sites {
        *reached
            .entry(location.file().rsplit('/').next().unwrap().to_owned())
            .or_default() += 1;
    }
    assert_eq!(
        reached,
        strong_orderings_in_source(),
        "the models must reach every strong ordering"
    );

    for site @ Site(location, role) in sites {
        WEAKENED.set(Some(site));
        let mut attempts = (1..=preemptions())
            .flat_map(|bound| models::ALL.iter().map(move |model| (bound, model)));
        let failed = attempts
            .find(|&(bound, (_, model))| panic::catch_unwind(|| explore(bound, model)).is_err());
        let Some((_, (name, _))) = failed else {
            panic!(
                "every model passes with {location} ({role:?}) relaxed: add a model, or relax it"
            );
        };
        println!("relaxing {location} ({role:?}) fails {name}");
    }
}
