//! A module's counters and log in ordinary memory, for the baselines.

use foldhash::HashMap;

/// What a baseline keeps for one module, besides its names and keys.
#[derive(Default)]
pub struct Ledger {
    runs: HashMap<u32, u32>,
    log: Vec<([u32; 3], Option<bool>)>,
}

impl Ledger {
    pub fn log(&mut self, pass: u32, unit: u32, instance: u32) {
        *self.runs.entry(pass).or_default() += 1;
        self.log.push(([pass, unit, instance], None));
    }

    /// Notes the outcome of the latest action.
    pub fn finish(&mut self, changed: bool) {
        if let Some((_, outcome)) = self.log.last_mut() {
            *outcome = Some(changed);
        }
    }
}

/// Adds one to a count, and returns the sum.
pub fn bump(count: &mut u32) -> u32 {
    *count += 1;
    *count
}
