//! Runs a compiler once, and keeps what it prints on stderr.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// How long a compiler prints nothing before it may be stuck in a pass.
const QUIET: Duration = Duration::from_millis(250);

/// How a compiler ended, and what it printed.
pub struct Printed {
    pub status: ExitStatus,
    pub bytes: Vec<u8>,
}

/// `when_quiet` is given all that has been printed, each time that the compiler falls silent. If it
/// answers no, the compiler is killed.
pub fn capture(command: &mut Command, mut when_quiet: impl FnMut(&str) -> bool) -> Result<Printed> {
    // LLVM writes each line in ten pieces, and through a pipe each would wake this process.
    let file = File::from(memfd_create("opt-bisect", MFdFlags::MFD_CLOEXEC)?);
    let read = || -> Result<Vec<u8>> {
        let mut bytes = vec![0; file.metadata()?.len().try_into()?];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    };
    let mut child = (command.stderr(file.try_clone()?).spawn())
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let pid = Pid::from_raw(child.id().try_into()?);
    let (running, ended) = crossbeam::channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // The child is not reaped here, so its id stays its own for as long as it may be killed.
            use nix::sys::wait::{Id, WaitPidFlag, waitid};
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(pid), flags) == Err(nix::Error::EINTR) {}
            drop(running);
        });
        let (mut length, mut shown) = (0, None);
        while ended.recv_timeout(QUIET).is_err_and(|it| it.is_timeout()) {
            let before = std::mem::replace(&mut length, file.metadata()?.len());
            if before == length
                && shown.replace(length) != Some(length)
                && !when_quiet(&String::from_utf8_lossy(&read()?))
            {
                // A driver's child would go on to write the object.
                let children = crate::process::descendants().into_iter().map(|it| it.id);
                for process in children.chain([pid]) {
                    let _ = kill(process, Signal::SIGKILL);
                }
            }
        }
        anyhow::Ok(())
    })?;
    Ok(Printed {
        status: child.wait()?,
        bytes: read()?,
    })
}
