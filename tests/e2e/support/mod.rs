//! What the end-to-end tests share.

mod case;
mod project;

use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use case::Case;
pub use project::{Contents, PLANTED, Project, Ran, planted_library, planted_plugin};

pub fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

/// Waits for another process to get somewhere. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(300),
            "gave up waiting"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}
