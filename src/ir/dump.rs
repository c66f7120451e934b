//! Reads the dumps of a compiler whose IR is not LLVM's, in which a line may say where it came from.

use crate::model::Location;

/// GIMPLE has `[FILE:LINE:COLUMN] `, and RTL has `"FILE":LINE:COLUMN `.
const MARKS: [(char, &str, &str); 2] = [('[', ":", "] "), ('"', "\":", " ")];

/// The place that `text` starts with, and what follows it.
fn leading_place(text: &str) -> Option<(Location, &str)> {
    let (_, separator, end) = MARKS.iter().find(|(start, ..)| text.starts_with(*start))?;
    let (file, rest) = text[1..].split_once(separator)?;
    let (numbers, rest) = rest.split_once(end)?;
    let (line, column) = numbers.split_once(':')?;
    // From GCC 13, a discriminator may follow the column.
    column.split(' ').next()?.parse::<u32>().ok()?;
    let place = Location {
        file: file.into(),
        line: line.parse().ok()?,
    };
    (!file.contains(['[', ']', '"'])).then_some((place, rest))
}

/// A line without its places, and those.
pub fn split_places(mut line: &str) -> (String, Vec<Location>) {
    let (mut text, mut places) = (String::new(), Vec::new());
    while let Some(at) = line.find(['[', '"']) {
        text += &line[..at];
        match leading_place(&line[at..]) {
            Some((place, rest)) => {
                places.extend((place.line > 0).then_some(place));
                line = rest;
            }
            None => {
                text += &line[at..=at];
                line = &line[at + 1..];
            }
        }
    }
    (text + line, places)
}

/// A dump without its places, which would name the user's folders.
pub fn without_places(dump: &str) -> String {
    dump.lines().map(|it| split_places(it).0 + "\n").collect()
}

#[test]
fn places_are_taken_out_of_gimple_and_rtl() {
    let split = |line| {
        let (text, places) = split_places(line);
        (text, Vec::from_iter(places.iter().map(Location::to_string)))
    };
    assert_eq!(
        split("  [a b.c:7:3] x[i_1] = [h.h:2:9 discrim 1] y[0];"),
        (
            "  x[i_1] = y[0];".into(),
            vec!["a b.c:7".into(), "h.h:2".into()]
        )
    );
    assert_eq!(
        split("(reg 1)) \"a.c\":5:10 85 {*movsi}"),
        ("(reg 1)) 85 {*movsi}".into(), vec!["a.c:5".into()])
    );
    let plain = "<bb 2> [local count: 1073]: puts (\"a:1:2\");";
    assert_eq!(split(plain), (plain.into(), Vec::new()));
}
