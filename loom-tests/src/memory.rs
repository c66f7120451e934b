//! A tiny region made of loom's atomics.

use std::{
    cell::Cell,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use loom::{sync::atomic::AtomicU64, thread};
use shmbisect_layout::{self as layout, Geometry, Memory, Shape, Word};

use crate::weakening::{Role, adjust};

const WORDS: usize = 160;

thread_local! {
    /// Which side of a race runs first in the execution that loom starts from.
    pub static SPAWNED_STARTS: Cell<bool> = Cell::default();
}

#[derive(Clone)]
pub struct Tiny {
    words: Arc<[ModelWord]>,
    /// The words that the pretended file system has room for.
    room: usize,
}

impl Tiny {
    pub fn new() -> Self {
        Self::with_room(WORDS)
    }

    pub fn with_room(room: usize) -> Self {
        let word = |_| ModelWord {
            value: AtomicU64::new(0),
            reserved: AtomicBool::new(false),
        };
        let memory = Self {
            words: (0..WORDS).map(word).collect(),
            room,
        };
        layout::format(&memory, 1).unwrap();
        memory
    }

    /// Runs two pieces of work at once.
    pub fn race<A: 'static, B>(
        &self,
        first: impl FnOnce(&Self) -> A + 'static,
        second: impl FnOnce(&Self) -> B,
    ) -> (A, B) {
        let memory = self.clone();
        let first = thread::spawn(move || first(&memory));
        if SPAWNED_STARTS.get() {
            thread::yield_now();
        }
        let second = second(self);
        (first.join().unwrap(), second)
    }
}

impl Memory for Tiny {
    type Word = ModelWord;

    const GEOMETRY: Geometry = Geometry {
        page: 8,
        max_extent: 8,
        chunk: 2,
        jobs: Shape {
            levels: &[1, 2, 4],
            window: 1,
        },
        names: Shape {
            levels: &[1, 2, 4, 8],
            window: 2,
        },
        keys: Shape {
            levels: &[1, 2, 4],
            window: 1,
        },
        lanes: 2,
        max_in_lane: 2,
    };

    fn words(&self) -> &[ModelWord] {
        &self.words
    }

    fn reserve(&self, words: Range<usize>) -> bool {
        if words.end > self.room {
            return false;
        }
        for word in &self.words[words] {
            assert!(
                !word.reserved.swap(true, Ordering::Relaxed),
                "claimed twice"
            );
        }
        true
    }

    /// Names of equal length collide, in their tags too.
    fn hash(bytes: &[u8], _seed: u64) -> u64 {
        bytes.len() as u64
    }
}

pub struct ModelWord {
    value: AtomicU64,
    /// The kernel's knowledge, which is outside the memory model.
    reserved: AtomicBool,
}

impl ModelWord {
    fn to_read(&self) -> &AtomicU64 {
        assert!(
            self.reserved.load(Ordering::Relaxed),
            "this could raise SIGBUS"
        );
        &self.value
    }

    fn to_write(&self) -> &AtomicU64 {
        WRITES_LEFT.with(|left| match left.get().checked_sub(1) {
            Some(fewer) => left.set(fewer),
            None => panic::resume_unwind(Box::new(Killed)),
        });
        self.to_read()
    }
}

impl Word for ModelWord {
    #[track_caller]
    fn load(&self, order: Ordering) -> u64 {
        self.to_read().load(adjust(order, Role::Only))
    }

    #[track_caller]
    fn store(&self, value: u64, order: Ordering) {
        self.to_write().store(value, adjust(order, Role::Only));
    }

    #[track_caller]
    fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
        self.to_write().fetch_add(value, adjust(order, Role::Only))
    }

    #[track_caller]
    fn compare_exchange(
        &self,
        old: u64,
        new: u64,
        won: Ordering,
        lost: Ordering,
    ) -> Result<u64, u64> {
        self.to_write()
            .compare_exchange(old, new, adjust(won, Role::Won), adjust(lost, Role::Lost))
    }
}

loom::thread_local! {
    static WRITES_LEFT: Cell<usize> = Cell::new(usize::MAX);
}

struct Killed;

/// Runs `work`, but stops it for good after `writes` writes. Says whether it got to its end.
pub fn kill_after(writes: usize, work: impl FnOnce()) -> bool {
    WRITES_LEFT.with(|left| left.set(writes));
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(()) => true,
        Err(cause) if cause.is::<Killed>() => false,
        Err(cause) => panic::resume_unwind(cause),
    }
}
