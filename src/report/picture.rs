//! The geometry of the picture of the search: a bar for each trial, as tall as the logarithm of
//! the number of actions that ran, over a band for each phase.

use super::TrialLine;
use crate::search::Verdict;

const LEFT: f64 = 52.0;
const WIDTH: f64 = 840.0;
const BASELINE: f64 = 190.0;
const HEIGHT: f64 = 160.0;
const WIDEST_SLOT: f64 = 44.0;

/// In the units of the template's `viewBox`, which is 900 by 224.
pub(super) struct Picture<'a> {
    pub bars: Vec<Bar<'a>>,
    pub bands: Vec<Band<'a>>,
    /// The height and label of each power of ten.
    pub levels: Vec<(f64, String)>,
}

pub(super) struct Bar<'a> {
    pub trial: &'a TrialLine,
    pub verdict: &'static str,
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// Consecutive trials of one phase.
pub(super) struct Band<'a> {
    pub phase: &'a str,
    pub trials: usize,
    pub x: f64,
    pub width: f64,
}

impl<'a> Picture<'a> {
    pub(super) fn new(trials: &'a [TrialLine]) -> Self {
        let most = trials
            .iter()
            .map(|trial| trial.actions_on)
            .max()
            .unwrap_or(0);
        let decades = most.max(1).ilog10() + 1;
        // One decade below 1 keeps a bar for a single action apart from a bar for none.
        let height = |actions: u64| match actions {
            0 => 3.0,
            _ => HEIGHT * ((actions as f64).log10() + 0.5) / (f64::from(decades) + 0.5),
        };
        let slot = (WIDTH / trials.len().max(1) as f64).min(WIDEST_SLOT);

        let bars = trials.iter().enumerate().map(|(position, trial)| Bar {
            trial,
            verdict: match trial.verdict {
                Verdict::Good => "good",
                Verdict::Bad => "bad",
                Verdict::Untestable => "untestable",
            },
            x: LEFT + slot * (position as f64 + 0.15),
            y: BASELINE - height(trial.actions_on),
            width: slot * 0.7,
            height: height(trial.actions_on),
        });
        let mut next = LEFT;
        let bands = trials.chunk_by(|a, b| a.phase == b.phase).map(|trials| {
            let width = slot * trials.len() as f64;
            next += width;
            Band {
                phase: &trials[0].phase,
                trials: trials.len(),
                x: next - width,
                width,
            }
        });
        let levels = (0..=decades).map(|power| {
            let actions = 10u64.saturating_pow(power);
            let suffix = ["", "k", "M", "G"][power.min(11) as usize / 3];
            (
                BASELINE - height(actions),
                format!("{}{suffix}", 10u32.pow(power % 3)),
            )
        });
        Self {
            bars: bars.collect(),
            bands: bands.collect(),
            levels: levels.collect(),
        }
    }
}
