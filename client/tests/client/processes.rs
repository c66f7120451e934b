//! Real processes, which race, die, stop and linger.

use std::{
    io::{self, Read, Write},
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use nix::{
    libc,
    sys::{
        signal::{SigEvent, SigevNotify, Signal, kill},
        timer::{Expiration, Timer, TimerSetTimeFlags},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    time::ClockId,
    unistd::{self, ForkResult, Pid},
};
use shmbisect_client::{Client, JobId, Module, Outcome, Record, plan::Plan, region::Region};

use crate::support::{Trial, actions, compile, instances, is_gapless, named};

const STEPS: usize = 300;

/// A forked child, which is killed if the test fails first.
struct Child(Option<Pid>);

impl Child {
    fn start(work: impl FnOnce()) -> Self {
        // SAFETY: the child needs no lock but the allocator's, which the C library resets in it.
        match unsafe { unistd::fork() }.unwrap() {
            ForkResult::Parent { child } => Self(Some(child)),
            ForkResult::Child => {
                let failed = panic::catch_unwind(AssertUnwindSafe(work)).is_err();
                // SAFETY: this only ends the process, without the parent's destructors.
                unsafe { libc::_exit(failed.into()) }
            }
        }
    }

    /// Waits until it exits or stops, and gives the signal that did it, if any.
    fn wait(&mut self) -> Option<Signal> {
        let status = waitpid(self.0.unwrap(), Some(WaitPidFlag::WUNTRACED)).unwrap();
        if let WaitStatus::Stopped(_, signal) = status {
            return Some(signal);
        }
        self.0 = None;
        match status {
            WaitStatus::Exited(_, 0) => None,
            WaitStatus::Signaled(_, signal, _) => Some(signal),
            other => panic!("{other:?}"),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.0 {
            let _ = kill(pid, Signal::SIGKILL).and_then(|()| waitpid(pid, None));
        }
    }
}

/// Attaches afresh and compiles a module of its own, then works in one that all processes share.
fn work(trial: &Trial, job: u64, shared: &Module) {
    let own = Client::new(&Region::open(&trial.path).unwrap(), JobId(job))
        .open(&named("own"))
        .unwrap();
    compile(&own, STEPS);
    own.close();
    compile(shared, STEPS);
}

/// Works until the kernel sends `signal`, at whatever instruction it has reached after `micros`.
fn victim(trial: &Trial, job: u64, shared: &Module, signal: Signal, micros: u64) -> Child {
    Child::start(|| {
        let event = SigEvent::new(SigevNotify::SigevSignal {
            signal,
            si_value: 0,
        });
        let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event).unwrap();
        timer
            .set(
                Expiration::OneShot(Duration::from_micros(micros).into()),
                TimerSetTimeFlags::empty(),
            )
            .unwrap();
        loop {
            work(trial, job, shared);
        }
    })
}

/// The shared module's record and the others, each checked to be whole as far as it goes.
fn whole_records(trial: &Trial) -> (Record, Vec<Record>) {
    let reference = Trial::new(&Plan::default());
    compile(&reference.open(0, "own"), STEPS);
    let reference = reference.records().remove(0);
    let expected = actions(&reference);

    let (mut shared, own): (Vec<_>, Vec<_>) = trial
        .records()
        .into_iter()
        .partition(|r| r.module.name == "shared");
    for record in &own {
        let mut actions = actions(record);
        assert_eq!(record.module.id, named("own").id(record.module.job));
        assert!(!record.closed || actions == expected);
        // The action that was running has no outcome.
        let last = actions.len().saturating_sub(1);
        if let Some((.., outcome @ Outcome::Started)) = actions.last_mut() {
            *outcome = expected[last].3;
        }
        assert!(expected.starts_with(&actions));
    }
    let shared = shared.remove(0);
    assert!(
        instances(&shared)
            .iter()
            .all(|key| key.is_sorted_by(|a, b| a < b)),
        "an instance is there twice"
    );
    (shared, own)
}

#[test]
fn two_hundred_and_fifty_six_at_once_lose_and_duplicate_nothing() {
    const PROCESSES: usize = 256;
    let trial = Trial::new(&Plan::default());
    let shared = trial.open(0, "shared");
    let (mut gate, mut opener) = io::pipe().unwrap();
    let start = |i| {
        Child::start(|| {
            gate.read_exact(&mut [0]).unwrap();
            work(&trial, i as u64 % 100, &shared);
        })
    };
    let mut children: Vec<_> = (0..PROCESSES).map(start).collect();
    opener.write_all(&[0; PROCESSES]).unwrap();
    assert!(children.iter_mut().all(|child| child.wait().is_none()));

    let (shared, own) = whole_records(&trial);
    assert_eq!(
        own.iter().map(|record| record.closed).collect::<Vec<_>>(),
        [true; PROCESSES]
    );
    assert_eq!(shared.entries.len(), PROCESSES * STEPS);
    assert!(instances(&shared).iter().all(|key| is_gapless(key)));
}

#[test]
fn a_thousand_kills_and_a_stopped_client_hold_nobody_up() {
    const ROUNDS: usize = 125;
    const SURVIVORS: u64 = 1;
    let trial = Trial::new(&Plan::default());
    let shared = trial.open(0, "shared");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut victim = |signal| victim(&trial, rng.u64(2..500), &shared, signal, rng.u64(1..2000));

    let mut stopped = [(); 8].map(|()| victim(Signal::SIGSTOP));
    assert!(
        stopped
            .iter_mut()
            .all(|child| child.wait() == Some(Signal::SIGSTOP))
    );
    for _ in 0..ROUNDS {
        let mut killed = [(); 1000 / ROUNDS].map(|()| victim(Signal::SIGKILL));
        assert_eq!(
            Child::start(|| work(&trial, SURVIVORS, &shared)).wait(),
            None
        );
        assert!(
            killed
                .iter_mut()
                .all(|child| child.wait() == Some(Signal::SIGKILL))
        );
    }

    let (shared, own) = whole_records(&trial);
    assert!(shared.entries.len() >= ROUNDS * STEPS);
    assert!(
        own.iter().any(|record| !record.closed),
        "no kill came in mid-compilation"
    );
    let survivors = trial.region.records_of(JobId(SURVIVORS)).unwrap();
    assert_eq!(
        survivors
            .iter()
            .map(|record| record.closed)
            .collect::<Vec<_>>(),
        [true; ROUNDS]
    );
}

#[test]
fn a_client_that_forks_and_outlives_its_trial_does_not_spoil_the_next() {
    let trial = Trial::new(&Plan::default());
    let shared = trial.open(0, "shared");
    let client = Client::new(&trial.region, JobId(1));
    let (mut gate, mut opener) = io::pipe().unwrap();
    let mut straggler = Child::start(|| {
        gate.read_exact(&mut [0]).unwrap();
        compile(&shared, STEPS);
        compile(&client.open(&named("own")).unwrap(), STEPS);
    });
    compile(&shared, STEPS);
    shared.close();

    let next = Region::create(&trial.path, 2, &Plan::off()).unwrap();
    opener.write_all(&[0]).unwrap();
    assert_eq!(straggler.wait(), None);

    assert_eq!(next.records().unwrap(), []);
    assert_eq!(Region::open(&trial.path).unwrap().trial(), 2);
    let (shared, own) = whole_records(&trial);
    assert_eq!((shared.entries.len(), own.len()), (2 * STEPS, 1));
}
