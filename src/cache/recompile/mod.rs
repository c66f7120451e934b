//! Fills the store from saved bitcode, outside the user's build, which then only has to link.
//!
//! The variants that a trial needs are made before its build. Those that the next trial may need
//! are made on idle cores, while this one links and tests. Nothing here writes to the tree, and a
//! compile that fails only leaves its job to the user's own command.

mod batch;
mod order;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use parking_lot::{Condvar, Mutex};

pub use order::{Orders, VariantOrder};

use crate::folder::Folder;
use crate::process::{Group, Supervisor};
use batch::Batch;

const POLL: Duration = Duration::from_millis(100);

/// Runs compilers in the background. Dropping it ends them.
pub struct Recompiler(Arc<Shared>);

struct Shared {
    folder: Folder,
    /// The session's region. Replay commands are beside it, and each batch's own region too.
    region: PathBuf,
    /// Asks the compilers for tags.
    tag_request: String,
    /// See [`Group::new`].
    lock: File,
    cores: usize,
    queue: Mutex<Queue>,
    /// Signalled when a thread ends.
    progress: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The most urgent first.
    waiting: VecDeque<Batch>,
    /// Removing an entry kills its compiler.
    running: BTreeMap<u64, (Arc<Batch>, Group)>,
    /// The keys of the orders that the coordinator waits for.
    needed: HashSet<u64>,
    /// The keys of those that are not worth another try.
    failed: HashSet<u64>,
    /// How many compilers may run at once.
    jobs: usize,
    /// Numbers the batches.
    started: u64,
    threads: usize,
    compiles: u64,
}

impl Recompiler {
    pub fn new(folder: Folder, region: PathBuf, tag_request: String, lock: File) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self(Arc::new(Shared {
            folder,
            region,
            tag_request,
            lock,
            cores,
            queue: Mutex::new(Queue {
                jobs: 1,
                ..Queue::default()
            }),
            progress: Condvar::new(),
        }))
    }

    /// Runs at most `jobs` compilers at once from the next order on. It should be what the build
    /// was seen to run, which may be fewer than there are cores, for lack of memory.
    pub fn set_jobs(&self, jobs: usize) {
        self.0.queue.lock().jobs = jobs.clamp(1, self.0.cores);
    }

    /// Replaces all earlier orders: `now` are to be waited for, and `later` are for idle cores.
    pub fn order(&self, now: Orders, later: impl IntoIterator<Item = Orders>) {
        // Held while the store is read, so that an order is either stored there or running here.
        let mut queue = self.0.queue.lock();
        let mut taken = queue.failed.clone();
        taken.extend(queue.running.values().flat_map(|(batch, _)| batch.keys()));
        queue.waiting.clear();
        let mut wanted = HashSet::new();
        for (place, orders) in [now].into_iter().chain(later).enumerate() {
            let mut orders = orders.missing(&self.0.folder, place == 0);
            wanted.extend(orders.iter().map(|order| order.key));
            if place == 0 {
                queue.needed = &wanted - &queue.failed;
            }
            orders.retain(|order| taken.insert(order.key));
            let batches = Batch::pack(orders, queue.jobs);
            queue.waiting.extend(batches);
        }
        // A culprit is confirmed with all other modules off, so those variants are never wasted.
        queue.running.retain(|_, (batch, _)| {
            batch.is_all_off() || batch.keys().any(|key| wanted.contains(&key))
        });
        self.0.start(&mut queue);
    }

    /// Waits for the orders that are needed now, or until none has ended for as long as `limit`.
    pub fn wait(&self, supervisor: &Supervisor, limit: Duration) -> Result<()> {
        let (mut queue, mut since) = (self.0.queue.lock(), Instant::now());
        while !queue.needed.is_empty() {
            supervisor.check()?;
            if !self.0.progress.wait_for(&mut queue, POLL).timed_out() {
                since = Instant::now();
            } else if since.elapsed() > limit {
                queue.cancel();
            }
        }
        Ok(())
    }

    /// Ends all compiles, and waits until they have gone.
    pub fn stop(&self) {
        let mut queue = self.0.queue.lock();
        queue.cancel();
        (self.0.progress).wait_while(&mut queue, |queue| queue.threads > 0);
    }

    /// How many jobs' compiles have begun since the last call, needed or not.
    pub fn take_compiles(&self) -> u64 {
        std::mem::take(&mut self.0.queue.lock().compiles)
    }
}

impl Drop for Recompiler {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Queue {
    fn cancel(&mut self) {
        self.waiting.clear();
        self.running.clear();
        self.needed.clear();
    }

    fn settle(&mut self, batch: &Batch, made: bool) {
        for key in batch.keys() {
            self.needed.remove(&key);
            self.failed.extend((!made).then_some(key));
        }
    }
}

impl Shared {
    /// Starts as many batches as there are jobs and cores for. While nobody waits for them, the
    /// build and the test keep a core.
    fn start(self: &Arc<Self>, queue: &mut Queue) {
        let cores = self.cores - usize::from(queue.needed.is_empty());
        let busy = |queue: &Queue| -> usize {
            let batches = queue.running.values();
            batches.map(|(batch, _)| batch.threads()).sum()
        };
        while busy(queue) < cores
            && queue.running.len() < queue.jobs
            && let Some(batch) = queue.waiting.pop_front()
        {
            let Ok(group) = Group::new(&self.lock) else {
                queue.settle(&batch, false);
                continue;
            };
            queue.started += 1;
            queue.threads += 1;
            queue.compiles += batch.compiles();
            let (shared, batch) = (self.clone(), Arc::new(batch));
            let (number, leader) = (queue.started, group.id());
            queue.running.insert(number, (batch.clone(), group));
            std::thread::spawn(move || {
                let make = || {
                    batch.make(
                        &shared.folder,
                        &shared.region,
                        &shared.tag_request,
                        number,
                        leader,
                    )
                };
                // The coordinator waits for this batch to be settled, even after a panic.
                let made = catch_unwind(AssertUnwindSafe(make))
                    .unwrap_or_else(|_| Err(anyhow!("a panic")));
                let mut queue = shared.queue.lock();
                if queue.running.remove(&number).is_some() {
                    queue.settle(&batch, made.is_ok());
                    if let Err(error) = made {
                        batch.log_failure(&error);
                    }
                }
                queue.threads -= 1;
                shared.start(&mut queue);
                shared.progress.notify_all();
            });
        }
    }
}
