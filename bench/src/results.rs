//! What was measured, as a Markdown table or as JSON.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

/// What a figure should be.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    target: Option<Target>,
}

#[derive(Default, Serialize)]
pub struct Results {
    /// Each baseline's cost over ours.
    pub ratios: BTreeMap<&'static str, f64>,
    figures: Vec<Figure>,
}

impl Results {
    pub fn note(&mut self, what: impl Into<String>, value: f64, unit: &'static str) {
        self.add(what.into(), value, unit, None);
    }

    pub fn check(
        &mut self,
        what: impl Into<String>,
        value: f64,
        unit: &'static str,
        target: Target,
    ) {
        self.add(what.into(), value, unit, Some(target));
    }

    /// Compares a baseline's nanoseconds per decision with ours.
    pub fn ratio(
        &mut self,
        key: &'static str,
        what: &str,
        [theirs, ours]: [f64; 2],
        target: Option<Target>,
    ) {
        self.ratios.insert(key, theirs / ours);
        self.note(what, theirs, "ns");
        self.add(
            format!("{what}, over the region"),
            theirs / ours,
            "×",
            target,
        );
    }

    fn add(&mut self, what: String, value: f64, unit: &'static str, target: Option<Target>) {
        let figure = Figure {
            what,
            value,
            unit,
            target,
        };
        eprintln!("{figure}");
        self.figures.push(figure);
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            what,
            value,
            unit,
            target,
        } = self;
        let decimals = match value {
            _ if value.fract() == 0.0 => 0,
            ..10.0 => 2,
            ..100.0 => 1,
            _ => 0,
        };
        write!(f, "| {what} | {value:.decimals$} {unit} |")?;
        let (words, bound, met) = match *target {
            None => return write!(f, " |"),
            Some(Target::AtLeast(bound)) => ("at least", bound, *value >= bound),
            Some(Target::AtMost(bound)) => ("at most", bound, *value <= bound),
        };
        write!(
            f,
            " {words} {bound}: {} |",
            if met { "met" } else { "MISSED" }
        )
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Figure | Measured | Target |\n| --- | ---: | --- |")?;
        self.figures
            .iter()
            .try_for_each(|figure| writeln!(f, "{figure}"))
    }
}
