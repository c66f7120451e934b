//! A log that keeps the start and the end of a command's output, however much there is.

use std::collections::VecDeque;
use std::io::Write;

/// Output is written as it comes until the file has this size.
const HEAD: u64 = 8 << 20;

/// How much of its start a command gets into a file that earlier commands have filled.
const LEAST_HEAD: u64 = 16 << 10;

/// How much of the end is kept. It stays in memory until the command is over.
const TAIL: usize = 1 << 20;

/// Errors are ignored: a full disk must not block the command on its pipe, or change its verdict.
pub struct BoundedLog<W> {
    file: W,
    /// How many more bytes are written as they come.
    room: usize,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl<W: Write> BoundedLog<W> {
    /// Appends to a file that holds `size` bytes already.
    pub fn new(file: W, size: u64) -> Self {
        Self {
            file,
            room: HEAD.saturating_sub(size).max(LEAST_HEAD) as usize,
            tail: VecDeque::new(),
            omitted: 0,
        }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.room));
        self.room -= head.len();
        let _ = self.file.write_all(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(TAIL);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    /// Writes the end of the output.
    pub fn finish(mut self) {
        if self.omitted > 0 {
            let _ = writeln!(self.file, "\n[{} bytes of output omitted]", self.omitted);
        }
        let _ = self.file.write_all(self.tail.make_contiguous());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(output: &[u8], size: u64) -> Vec<u8> {
        let mut file = Vec::new();
        let mut log = BoundedLog::new(&mut file, size);
        output.chunks(60_001).for_each(|chunk| log.append(chunk));
        log.finish();
        file
    }

    #[test]
    fn output_is_whole_up_to_the_limit_and_then_loses_its_middle() {
        let head = LEAST_HEAD as usize;
        let output = Vec::from_iter((0..head + TAIL + 7).map(|n| (n % 251) as u8));
        assert!(logged(&output, 0) == output);
        assert!(logged(&output[..head + TAIL], HEAD) == output[..head + TAIL]);
        let note = b"\n[7 bytes of output omitted]\n";
        assert!(logged(&output, HEAD) == [&output[..head], note, &output[head + 7..]].concat());
    }
}
