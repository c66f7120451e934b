//! Threads of one process that take modules from a queue, as rustc's do.

use std::{
    hint::black_box,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use anyhow::Result;
use dashmap::DashMap;
use foldhash::{HashMap, fast::RandomState};
use parking_lot::Mutex;
use shmbisect_client::{Client, Pass, Record, Unit, plan::Plan};

use super::{
    cost::Cost,
    ledger::{Ledger, bump},
    processes::fresh_region,
    trace::{self, Decider},
};
use crate::shell::cores;

pub fn count() -> usize {
    cores().max(2)
}

/// The wall time for all threads to get through `records`. `each` also gets a module's number.
fn share_out<T: Send>(
    records: &[&Record],
    each: impl Fn(u32, &Record) -> T + Sync,
) -> Result<Cost> {
    // Relaxed: it only hands out distinct numbers.
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        numbers
            .map_while(|i| Some(each(i as u32, records.get(i)?)))
            .collect::<Vec<_>>()
    };
    let (cost, kept) = Cost::of(trace::actions(records.iter().copied()), || {
        Ok(thread::scope(|scope| {
            let threads: Vec<_> = (0..count()).map(|_| scope.spawn(work)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a replay failed"))
                .collect::<Vec<_>>()
        }))
    })?;
    black_box(kept);
    Ok(cost)
}

pub fn region(records: &[&Record]) -> Result<Cost> {
    let (_place, region) = fresh_region(&Plan::default())?;
    share_out(records, |_, record| {
        let module = Client::new(&region, record.module.job).open(&trace::descriptor(record));
        trace::replay(record, module.expect("the region has room"));
    })
}

/// A baseline whose threads share one table of keys.
pub fn shared<K: Keys + Sync>(records: &[&Record]) -> Result<Cost> {
    let keys = K::default();
    share_out(records, |module, record| {
        Local::replay(&keys, module, record)
    })
}

/// The same with a table for each module, so that nothing at all is shared.
pub fn unshared(records: &[&Record]) -> Result<Cost> {
    share_out(records, |module, record| {
        Local::replay(&Locked::default(), module, record)
    })
}

/// Counts for each (module, pass, unit).
pub trait Keys: Default {
    fn count(&self, key: [u32; 3]) -> u32;
}

pub type Locked = Mutex<HashMap<[u32; 3], u32>>;

impl Keys for Locked {
    #[inline]
    fn count(&self, key: [u32; 3]) -> u32 {
        bump(self.lock().entry(key).or_default())
    }
}

pub type Concurrent = DashMap<[u32; 3], u32, RandomState>;

impl Keys for Concurrent {
    #[inline]
    fn count(&self, key: [u32; 3]) -> u32 {
        bump(&mut self.entry(key).or_default())
    }
}

/// One module of a map baseline. Only keys go in the map: names and the log are the thread's own.
struct Local<'a, K> {
    keys: &'a K,
    module: u32,
    names: Vec<Box<str>>,
    ledger: Ledger,
}

impl<'a, K: Keys> Local<'a, K> {
    fn replay(keys: &'a K, module: u32, record: &Record) -> (Vec<Box<str>>, Ledger) {
        let mut local = Self {
            keys,
            module,
            names: Vec::new(),
            ledger: Ledger::default(),
        };
        trace::replay(record, &mut local);
        (local.names, local.ledger)
    }

    fn name(&mut self, name: &str) -> u32 {
        self.names.push(name.into());
        self.names.len() as u32
    }
}

impl<K: Keys> Decider for &mut Local<'_, K> {
    type Pass = u32;
    type Unit = u32;
    type Ticket = ();

    fn pass(&mut self, pass: &Pass) -> u32 {
        self.name(&pass.name)
    }

    fn unit(&mut self, unit: &Unit) -> u32 {
        self.name(&unit.name)
    }

    fn ask(&mut self, pass: u32, unit: u32) -> (u32, ()) {
        let instance = self.keys.count([self.module, pass, unit]);
        self.ledger.log(pass, unit, instance);
        (instance, ())
    }

    fn finish(&mut self, (): (), changed: bool) {
        self.ledger.finish(changed);
    }

    fn close(self) {}
}
