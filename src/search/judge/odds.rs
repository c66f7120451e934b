//! How likely a plan is to be bad, when the test is flaky and nobody knows how flaky.
//!
//! Bad builds fail at one rate, and good builds at a lower one. Each pair of rates on a grid is
//! weighed by how well it explains the runs of every plan so far. So each run sharpens the rates,
//! and no run is spent on them alone.

const BAD_RATES: [f64; 8] = [0.999, 0.9, 0.7, 0.5, 0.35, 0.25, 0.15, 0.06];
const GOOD_RATES: [f64; 5] = [0.001, 0.02, 0.05, 0.12, 0.25];

/// Rates closer than this factor would take hundreds of runs a plan to tell apart.
const LEAST_CONTRAST: f64 = 2.9;

/// The runs of one plan.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub failures: u32,
    pub passes: u32,
    /// It is the failing build that the search began with, so it is bad by definition.
    pub known_bad: bool,
}

impl Tally {
    pub fn runs(self) -> u32 {
        self.failures + self.passes
    }

    /// The logarithm of the chance of these runs, at a rate of failure.
    fn fit(self, rate: f64) -> f64 {
        f64::from(self.failures) * rate.ln() + f64::from(self.passes) * (1.0 - rate).ln()
    }
}

struct Rates {
    bad: f64,
    good: f64,
    log_weight: f64,
}

impl Rates {
    /// The chance that a plan is bad, if these are the rates. Before any run, it is even.
    fn chance_bad(&self, tally: Tally) -> f64 {
        if tally.known_bad {
            return 1.0;
        }
        1.0 / (1.0 + (tally.fit(self.good) - tally.fit(self.bad)).exp())
    }

    /// The logarithm of the chance of a plan's runs, whether it is good or bad, up to a constant.
    fn fit(&self, tally: Tally) -> f64 {
        let (bad, good) = (tally.fit(self.bad), tally.fit(self.good));
        if tally.known_bad {
            return bad;
        }
        bad.max(good) + (-(bad - good).abs()).exp().ln_1p()
    }
}

pub(super) struct Odds(Vec<Rates>);

impl Odds {
    pub fn new() -> Self {
        let pairs = BAD_RATES.into_iter().flat_map(|bad| {
            GOOD_RATES.map(|good| Rates {
                bad,
                good,
                log_weight: 0.0,
            })
        });
        Self(pairs.filter(|r| r.bad > r.good * LEAST_CONTRAST).collect())
    }

    /// Takes in that a plan's tally went from `old` to `new`.
    pub fn update(&mut self, old: Tally, new: Tally) {
        for rates in &mut self.0 {
            rates.log_weight += rates.fit(new) - rates.fit(old);
        }
    }

    /// The chance that a plan is bad, given its tally and all others.
    pub fn chance_bad(&self, tally: Tally) -> f64 {
        let best = self.0.iter().map(|r| r.log_weight).fold(f64::MIN, f64::max);
        let (mut bad, mut total) = (0.0, 0.0);
        for rates in &self.0 {
            let weight = (rates.log_weight - best).exp();
            bad += weight * rates.chance_bad(tally);
            total += weight;
        }
        bad / total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chance that a plan with these runs is bad, after 100 runs of the original.
    fn chance(original_failures: u32, failures: u32, passes: u32) -> f64 {
        let mut odds = Odds::new();
        let original = Tally {
            failures: original_failures,
            passes: 100 - original_failures,
            known_bad: true,
        };
        let plan = Tally {
            failures,
            passes,
            known_bad: false,
        };
        odds.update(Tally::default(), original);
        odds.update(Tally::default(), plan);
        odds.chance_bad(plan)
    }

    #[test]
    fn a_pass_means_more_when_bad_builds_always_fail() {
        assert!(chance(100, 0, 1) < 0.01);
        assert!(chance(30, 0, 1) > 0.4);
        assert!(chance(30, 0, 25) < 0.01);
        assert!(chance(30, 6, 14) > 0.95);
    }
}
