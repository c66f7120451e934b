//! The MIR before and after one action, from `-Zdump-mir`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shmbisect_client::dumps;

use crate::files;
use crate::model::Snapshots;

/// A request for the dumps around one action.
pub struct Dumps<'a> {
    key: &'a str,
    pass: &'a str,
    function: &'a str,
    folder: &'a Path,
}

impl<'a> Dumps<'a> {
    /// `None` unless one action is wanted. The MIR of all would be thousands of files.
    pub fn of(wanted: &'a Snapshots) -> Option<Self> {
        let key = wanted.action.as_deref()?;
        let [pass, _instance, function] = Vec::from_iter(key.splitn(3, ' '))[..] else {
            return None;
        };
        Some(Self {
            key,
            pass,
            function,
            folder: &wanted.folder,
        })
    }

    fn written(&self) -> PathBuf {
        self.folder.join("mir")
    }

    /// The filter matches parts of a path as users write it, which has no `{impl#0}`.
    pub fn flags(&self) -> [String; 4] {
        let mut parts = self.function.rsplit("::");
        let name = parts.find(|part| !part.contains('#')).unwrap_or_default();
        [
            format!("-Zdump-mir={} & {name}", self.pass),
            format!("-Zdump-mir-dir={}", self.written().display()),
            "-Zmir-include-spans=yes".into(),
            // A secret could not be found in hexadecimal, and so not taken out.
            "-Zdump-mir-exclude-alloc-bytes".into(),
        ]
    }

    /// Picks the action's two files, which rustc names as in `parts.{impl#0}-bump.3-2-024.GVN.after.mir`.
    pub fn collect(&self) -> Result<()> {
        let start = self.function.replacen("::", ".", 1).replace("::", "-") + ".";
        let written = files::list(&self.written())?;
        let paths = dumps::paths(self.folder, self.key);
        for (side, path) in ["before", "after"].into_iter().zip(paths) {
            let end = format!(".{}.{side}.mir", self.pass);
            let matches = written.iter().filter(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                name.starts_with(&start) && name.ends_with(&end)
            });
            // A generated function has one for each type, and nothing tells which is this instance.
            if let [only] = Vec::from_iter(matches)[..] {
                fs_err::write(path, with_places(&fs_err::read_to_string(only)?))?;
            }
        }
        Ok(())
    }
}

/// A dump with no comments. A statement of the user's begins with its place, as in GIMPLE.
fn with_places(dump: &str) -> String {
    let convert = |line: &str| {
        // A string constant may hold slashes too, but then no scope follows them.
        let marks = [
            " // scope ",
            " // in scope ",
            " // return place in ",
            " // at ",
        ];
        let Some((code, comment)) = marks.iter().find_map(|mark| line.rsplit_once(mark)) else {
            return (!line.trim_start().starts_with("//")).then(|| format!("{line}\n"));
        };
        let (code, statement) = (code.trim_end(), code.trim());
        let span = comment
            .split_once(" at ")
            .and_then(|(_, span)| span.rsplit_once(": "));
        // The standard library's sources are not at hand.
        let place = span.filter(|(start, _)| !start.starts_with("/rustc/"));
        let place = place.map_or_default(|(start, _)| format!("[{start}] "));
        let indent = &code[..code.len() - statement.len()];
        Some(format!("{indent}{place}{statement}\n"))
    };
    let text = String::from_iter(dump.lines().filter_map(convert));
    text.trim_start().to_owned()
}

#[test]
fn spans_become_places() {
    let dump = "// MIR for `f` after GVN\n\nfn f() {\n\
        \x20 nop;   // scope 1 at a b/lib.rs:6:17: 6:26\n\
        \x20        // + span: no-location\n\
        \x20 _1 = const \"a // b\"; // scope 2 at /rustc/5980/library/x.rs:1:2: 1:3\n}\n";
    assert_eq!(
        with_places(dump),
        "fn f() {\n  [a b/lib.rs:6:17] nop;\n  _1 = const \"a // b\";\n}\n"
    );
}
