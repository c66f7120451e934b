//! The files that a process has mapped.

use std::ops::Range;
use std::path::PathBuf;

use nix::unistd::Pid;

#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// Whether it is executable and private, so that a write to it does not reach the file.
    pub is_code: bool,
    /// Where it starts in the file.
    pub offset: u64,
    pub path: PathBuf,
}

/// Nothing, if the process has gone.
pub fn of(pid: Pid) -> Vec<Mapping> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let lines = maps.split(|&byte| byte == b'\n');
    lines.filter_map(parse).collect()
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let line = str::from_utf8(line).ok()?;
    let mut fields = line.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let number = |text| u64::from_str_radix(text, 16).ok();
    Some(Mapping {
        addresses: number(start)?..number(end)?,
        is_code: fields.next()?.ends_with("xp"),
        offset: number(fields.next()?)?,
        path: line[line.find('/')?..].into(),
    })
}
