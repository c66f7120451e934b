//! Each method's time for each bug, as SVG.

use std::fmt::{self, Write};

use super::{
    Case,
    measurement::{Answer, Method},
};

/// The bars, and their colours.
const BARS: [(Method, &str); 5] = [
    (Method::Clean, "darkgray"),
    (Method::Quick, "steelblue"),
    (Method::Full, "lightsteelblue"),
    (Method::Swap, "darkorange"),
    (Method::Rebuild, "indianred"),
];
const LEFT: usize = 150;
const LONGEST: f64 = 350.0;
const ROW: usize = 16;

/// Workloads differ a hundredfold, so each bug's bars have a scale of their own.
pub fn times(cases: &[Case]) -> Result<String, fmt::Error> {
    let (mut body, mut y) = (String::new(), 25);
    for case in cases {
        y += 2 * ROW;
        let name = case.name();
        writeln!(
            body,
            r#"<text x="10" y="{y}" font-weight="bold">{name}</text>"#
        )?;
        let bars =
            Vec::from_iter((BARS.iter()).filter_map(|&(m, colour)| Some((case.of(m)?, colour))));
        let slowest = bars.iter().map(|(m, _)| m.total.wall).fold(0.0, f64::max);
        for (measurement, colour) in bars {
            y += ROW;
            let (title, seconds) = (measurement.method.title(), measurement.total.wall);
            let width = LONGEST * seconds / slowest;
            let (fill, remark) = match measurement.work.answer {
                Answer::WorkedOut => ("none", ", worked out"),
                Answer::Wrong(_) => (colour, ", wrong answer"),
                Answer::Right | Answer::None => (colour, ""),
            };
            writeln!(
                body,
                r#"<text x="{}" y="{y}" text-anchor="end">{title}</text>
<rect x="{LEFT}" y="{}" width="{width:.1}" height="11" fill="{fill}" stroke="{colour}"/>
<text x="{:.1}" y="{y}">{seconds:.1} s{remark}</text>"#,
                LEFT - 6,
                y - 10,
                LEFT as f64 + width + 6.0,
            )?;
        }
    }
    let height = y + ROW;
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 {height}" font-family="sans-serif" font-size="12">
<rect width="640" height="{height}" fill="white"/>
<text x="320" y="25" font-size="15" text-anchor="middle">Wall time to find a planted bug, on {} cores</text>
{body}</svg>
"#,
        crate::shell::cores()
    ))
}
