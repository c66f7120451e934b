//! The kernel's table of processes, as `/proc` shows it.

use std::fs;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getpid};

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessInfo {
    pub id: Pid,
    pub name: String,
    pub parent: Pid,
    pub session: Pid,
}

impl ProcessInfo {
    /// Reads `/proc/ID/stat`. The name is in parentheses, and may hold spaces and parentheses.
    fn parse(stat: &str) -> Option<Self> {
        let (id, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let field = |place| rest.split(' ').nth(place)?.parse().ok().map(Pid::from_raw);
        Some(Self {
            id: Pid::from_raw(id.parse().ok()?),
            name: name.to_owned(),
            parent: field(1)?,
            session: field(3)?,
        })
    }

    /// Whether it was started with `setting`, as `NAME=value`, in its environment.
    pub fn has_variable(&self, setting: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        (environment.split(|&byte| byte == 0)).any(|found| found == setting.as_bytes())
    }
}

/// Every process. There are none if `/proc` belongs to another PID namespace, since a signal to
/// one of its ids would reach the wrong process.
pub fn all() -> Vec<ProcessInfo> {
    let read = |name: &std::ffi::OsStr| {
        let stat = fs::read(std::path::Path::new("/proc").join(name).join("stat")).ok()?;
        ProcessInfo::parse(&String::from_utf8_lossy(&stat))
    };
    if read("self".as_ref()).is_none_or(|me| me.id != getpid()) {
        return Vec::new();
    }
    let names = (fs::read_dir("/proc").into_iter().flatten().flatten()).map(|at| at.file_name());
    names
        .filter(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
        .filter_map(|name| read(&name))
        .collect()
}

/// The descendants of this process, parents first.
pub fn descendants() -> Vec<ProcessInfo> {
    let (mut rest, mut found) = (all(), Vec::<ProcessInfo>::new());
    found.extend(rest.extract_if(.., |process| process.parent == getpid()));
    let mut visited = 0;
    while let Some(parent) = found.get(visited).map(|process| process.id) {
        found.extend(rest.extract_if(.., |process| process.parent == parent));
        visited += 1;
    }
    found
}

/// The signals that ask this process to stop. SIGHUP is not one if it is ignored, as by `nohup`.
pub fn stop_signals() -> SigSet {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let ignored = String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let mut signals = Signal::SIGINT | Signal::SIGTERM;
    if ignored.is_none_or(|mask| mask & (1 << (Signal::SIGHUP as u32 - 1)) == 0) {
        signals.add(Signal::SIGHUP);
    }
    signals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_the_fields_after_it() {
        let process = ProcessInfo::parse("12 (a) S 1 (b) R 7 8 9 0 -1").unwrap();
        assert_eq!(process.name, "a) S 1 (b");
        let ids = [process.id, process.parent, process.session];
        assert_eq!(ids.map(Pid::as_raw), [12, 7, 9]);
    }
}
