//! Call sites, and how much of a location tells them apart.

use std::fmt::Write;

use super::setting;
use crate::Unit;

/// One call that the inliner weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite<'a> {
    /// The mangled name of the function that holds the call.
    pub caller: &'a str,
    /// The mangled name of the function called.
    pub callee: &'a str,
    /// Frames `name:line-offset:column[.discriminator]` joined by ` @ `, innermost first.
    /// Empty without line tables.
    pub site: &'a str,
}

impl<'a> CallSite<'a> {
    /// Reads back the unit of a call site's action.
    pub fn of(unit: &'a Unit) -> Option<Self> {
        let caller = unit.function.as_deref()?;
        let (callee, rest) = unit.name.split_once(" into ")?;
        let rest = rest.strip_prefix(caller)?;
        Some(Self {
            caller,
            callee,
            site: rest.strip_prefix(" at ").unwrap_or_default(),
        })
    }

    /// The name of its action's unit.
    pub fn unit_name(&self) -> String {
        let at = if self.site.is_empty() { "" } else { " at " };
        [self.callee, " into ", self.caller, at, self.site].concat()
    }
}

setting! {
    /// The parts of each frame that must match. Fewer survive more edits, but confuse more sites.
    Format {
        /// `name:line`
        Line,
        /// `name:line:column`
        LineColumn,
        /// `name:line.discriminator`
        LineDiscriminator,
        /// `name:line:column.discriminator`
        #[default]
        LineColumnDiscriminator,
    }
}

impl Format {
    /// Drops the parts of `site` that this format does not have.
    pub fn shorten(self, site: &str) -> String {
        let has_column = matches!(self, Self::LineColumn | Self::LineColumnDiscriminator);
        let has_discriminator = !matches!(self, Self::Line | Self::LineColumn);
        let mut short = String::with_capacity(site.len());
        for (depth, frame) in site.split(" @ ").enumerate() {
            // Names may hold dots and colons, so a frame is read from its end.
            let (frame, discriminator) = split_number(frame, '.');
            let (line, column) = match split_number(frame, ':') {
                (line, column) if split_number(line, ':').1.is_some() => (line, column),
                _ => (frame, None),
            };
            short.extend([if depth == 0 { "" } else { " @ " }, line]);
            for (mark, number) in [
                (':', column.filter(|_| has_column)),
                ('.', discriminator.filter(|_| has_discriminator)),
            ] {
                if let Some(number) = number {
                    write!(short, "{mark}{number}").expect("a String takes any write");
                }
            }
        }
        short
    }
}

fn split_number(text: &str, mark: char) -> (&str, Option<u32>) {
    text.rsplit_once(mark)
        .and_then(|(rest, digits)| Some((rest, Some(digits.parse().ok()?))))
        .unwrap_or((text, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_keeps_its_own_parts() {
        let site = "-[A b:]:1:12.3 @ f.cold.1:20:5";
        let short: Vec<_> = Format::ALL.iter().map(|f| f.shorten(site)).collect();
        assert_eq!(
            short,
            [
                "-[A b:]:1 @ f.cold.1:20",
                "-[A b:]:1:12 @ f.cold.1:20:5",
                "-[A b:]:1.3 @ f.cold.1:20",
                site
            ]
        );
        for (format, short) in Format::ALL.iter().zip(short) {
            assert_eq!(format.shorten(&short), short);
        }
    }

    #[test]
    fn a_unit_reads_back() {
        for site in ["", "g:1:2 @ f:3:4"] {
            let (caller, callee) = ("-[A look at:]", "g");
            let call = CallSite {
                caller,
                callee,
                site,
            };
            let unit = Unit {
                name: call.unit_name(),
                function: Some(caller.to_owned()),
            };
            assert_eq!(CallSite::of(&unit), Some(call));
        }
    }
}
