//! What both baselines are made of: a binary search, and LLVM's `-opt-bisect-limit`.

use anyhow::Result;

use super::{bug::Bug, measurement::Answer};

/// The least number that `fails`, given that 0 passes and `count` fails.
pub fn first_bad(count: usize, mut fails: impl FnMut(usize) -> Result<bool>) -> Result<usize> {
    let (mut good, mut bad) = (0, count);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *(if fails(middle)? { &mut bad } else { &mut good }) = middle;
    }
    Ok(bad)
}

/// The passes that one compiler ran with `-opt-bisect-limit=-1`.
pub struct Log(Vec<String>);

impl Log {
    pub fn new(text: &str) -> Self {
        let passes = text.lines().filter_map(|line| {
            let (_number, pass) = line
                .strip_prefix("BISECT: running pass ")?
                .split_once(' ')?;
            Some(pass.to_owned())
        });
        Self(passes.collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Judges the claim that the pass with this number, from 1, is the culprit.
    pub fn blame(&self, number: usize, module: &str, bug: &Bug) -> Answer {
        let line = self.0.get(number.wrapping_sub(1));
        let (pass, unit) = (line.and_then(|line| line.split_once(" on "))).unwrap_or_default();
        bug.judge(pass, unit, module)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_finds_every_boundary_in_the_fewest_steps() {
        for boundary in 1..=100 {
            let mut steps = 0;
            let found = first_bad(100, |number| {
                steps += 1;
                Ok(number >= boundary)
            });
            assert_eq!(found.unwrap(), boundary);
            assert!(steps <= 7);
        }
    }

    #[test]
    fn passes_are_numbered_from_one() {
        let log = Log::new(
            "BISECT: running pass (1) SROAPass on f\nwarning\nBISECT: running pass (2) PlantedPass on f\n",
        );
        let (bug, _) = Bug::marked("planted+ int a.c f").unwrap();
        assert_eq!(log.len(), 2);
        assert_eq!(log.blame(2, "a.c", &bug), Answer::Right);
        assert_ne!(log.blame(1, "a.c", &bug), Answer::Right);
    }
}
