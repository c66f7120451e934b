//! The scaling curve, as SVG.

use std::fmt::{self, Write};

const LEFT: f64 = 60.0;
const RIGHT: f64 = 610.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 270.0;

/// Draws nanoseconds of CPU against processes, whose counts are evenly spaced powers of two.
pub fn scaling(points: &[(usize, f64)], target: f64, cores: usize) -> Result<String, fmt::Error> {
    let limit = points[0].1 * target;
    let highest = points.iter().map(|point| point.1).fold(limit, f64::max);
    let step = (highest / 25.0).ceil() * 5.0;
    let y = |ns: f64| BOTTOM - (BOTTOM - TOP) * ns / (5.0 * step);
    let x = |i: usize| LEFT + 20.0 + (RIGHT - LEFT - 40.0) * i as f64 / (points.len() - 1) as f64;

    let mut svg = String::new();
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 320" font-family="sans-serif" font-size="12" text-anchor="middle">"#
    )?;
    writeln!(svg, r#"<rect width="640" height="320" fill="white"/>"#)?;
    writeln!(
        svg,
        r#"<text x="320" y="25" font-size="15">CPU time per recorded decision, on {cores} cores</text>"#
    )?;
    writeln!(
        svg,
        r#"<text x="320" y="310">processes attached at once</text>"#
    )?;
    for ns in (0..=5).map(|line| f64::from(line) * step) {
        writeln!(
            svg,
            r#"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="gainsboro"/>"#,
            y(ns)
        )?;
        writeln!(
            svg,
            r#"<text x="{}" y="{:.1}" text-anchor="end">{ns} ns</text>"#,
            LEFT - 6.0,
            y(ns) + 4.0
        )?;
    }
    writeln!(
        svg,
        r#"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="firebrick" stroke-dasharray="5 4"/>"#,
        y(limit)
    )?;
    writeln!(
        svg,
        r#"<text x="{LEFT}" y="{:.1}" text-anchor="start" fill="firebrick">target: {target} × one process</text>"#,
        y(limit) - 5.0
    )?;

    let mut line = String::new();
    for (i, &(processes, ns)) in points.iter().enumerate() {
        let (x, y) = (x(i), y(ns));
        write!(line, "{x:.1},{y:.1} ")?;
        writeln!(
            svg,
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="steelblue"/>"#
        )?;
        writeln!(
            svg,
            r#"<text x="{x:.1}" y="{:.1}" fill="steelblue">{ns:.0}</text>"#,
            y + 18.0
        )?;
        writeln!(
            svg,
            r#"<text x="{x:.1}" y="{}">{processes}</text>"#,
            BOTTOM + 18.0
        )?;
    }
    writeln!(
        svg,
        r#"<polyline points="{}" fill="none" stroke="steelblue" stroke-width="2"/>"#,
        line.trim_end()
    )?;
    writeln!(svg, "</svg>")?;
    Ok(svg)
}
