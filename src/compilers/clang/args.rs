//! A quick reading of a driver's command line, from a short list of its options.
//!
//! The files that it finds are only a guess, which `step.rs` checks against the driver. Its `flags`
//! are hashed into job ids, which plans hold, so what it counts as a flag must never change.

use std::path::{Path, PathBuf};

/// Options whose value is the next argument.
#[rustfmt::skip]
const SEPARATE: &[&str] = &[
    "--config", "--include", "--language", "--output", "--param", "--serialize-diagnostics", "--sysroot",
    "-B", "-D", "-F", "-I", "-L", "-MF", "-MJ", "-MQ", "-MT", "-T", "-U",
    "-Xanalyzer", "-Xassembler", "-Xclang", "-Xlinker", "-Xpreprocessor",
    "-arch", "-cxx-isystem", "-dumpdir", "-e", "-fdebug-compilation-dir", "-idirafter", "-imacros", "-include",
    "-include-pch", "-iprefix", "-iquote", "-isysroot", "-isystem", "-isystem-after", "-ivfsoverlay",
    "-iwithprefix", "-iwithprefixbefore", "-iwithsysroot", "-l", "-mllvm", "-o", "-resource-dir", "-rpath",
    "-target", "-u", "-working-directory", "-x", "-z",
];

/// A driver's command line, taken apart.
#[derive(Debug, Default, PartialEq)]
pub struct DriverArgs {
    /// All but the inputs, the outputs, `-c` and `-x`.
    pub flags: Vec<String>,
    /// Each input, with the `-x` language in force.
    pub inputs: Vec<(String, Option<String>)>,
    /// Each input's position among the flags.
    positions: Vec<usize>,
    output: Option<String>,
    depfile: Option<String>,
    writes_depfile: bool,
    stops_at_object: bool,
}

impl DriverArgs {
    pub fn parse(args: &[String]) -> Self {
        let mut parsed = Self::default();
        let mut language = None;
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let next = SEPARATE
                .contains(&arg.as_str())
                .then(|| args.next())
                .flatten();
            let value = |names: &[&str]| {
                let joined = names.iter().find_map(|name| arg.strip_prefix(name))?;
                Some(next.map_or(joined, String::as_str).to_owned())
            };
            if arg == "-" || !arg.starts_with('-') {
                parsed.inputs.push((arg.clone(), language.clone()));
                parsed.positions.push(parsed.flags.len());
            } else if let Some(name) = value(&["-x", "--language=", "--language"]) {
                language = Some(name).filter(|name| name != "none");
            } else if let Some(path) =
                value(&["-o", "--output=", "--output"]).filter(|_| !arg.starts_with("-obj"))
            {
                parsed.output = Some(path);
            } else if let Some(path) = value(&["-Wp,-MD,", "-Wp,-MMD,", "-MF"]) {
                parsed.writes_depfile |= arg.starts_with("-Wp");
                parsed.depfile = Some(path);
            } else if arg == "-MD" || arg == "-MMD" {
                parsed.writes_depfile = true;
            } else if arg == "-c" {
                parsed.stops_at_object = true;
            } else if value(&["-MT", "-MQ", "-MP"]).is_none() {
                parsed.flags.push(arg.clone());
                parsed.flags.extend(next.cloned());
            }
        }
        parsed
    }

    /// The flags, with each operand that is no input after all back in its place. Such an operand
    /// is the value of an option that is not listed here.
    pub fn options(&self, is_input: impl Fn(&str) -> bool) -> Vec<String> {
        let mut options = self.flags.clone();
        for ((operand, _), &position) in self.inputs.iter().zip(&self.positions).rev() {
            if !is_input(operand) {
                options.insert(position, operand.clone());
            }
        }
        options
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&flag.as_str()))
    }

    /// The values of an option, whether they follow it or an `=`.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let separate = self
            .flags
            .windows(2)
            .filter(move |pair| pair[0] == name)
            .map(|pair| pair[1].as_str());
        separate.chain(
            self.flags
                .iter()
                .filter_map(move |flag| flag.strip_prefix(name)?.strip_prefix('=')),
        )
    }

    /// Whether the command stops before any optimisation.
    pub fn only_parses(&self) -> bool {
        self.has(&["-E", "-M", "-MM", "-fsyntax-only", "--preprocess"])
    }

    /// Whether it has `-c`, and nothing that stops it sooner.
    pub fn stops_at_object(&self) -> bool {
        self.stops_at_object && !self.has(&["-S"]) && !self.only_parses()
    }

    /// Whether it has `-o`.
    pub fn names_output(&self) -> bool {
        self.output.is_some()
    }

    /// The `-x` language in force for an input.
    fn language(&self, input: &str) -> Option<&str> {
        self.inputs
            .iter()
            .find(|(path, _)| path == input)?
            .1
            .as_deref()
    }

    /// The last arguments of a command that compiles `source` alone.
    pub fn compiling(&self, source: &str) -> Vec<String> {
        let language = self.language(source).into_iter().flat_map(|it| ["-x", it]);
        language.chain(["-c", source]).map(Into::into).collect()
    }

    /// A hash of all but the names of files and macros. The driver treats commands of one shape alike.
    pub fn shape(&self, source: &str) -> u64 {
        let mut options = self.options(|operand| operand == source);
        for option in &mut options {
            let varies = ["-D", "-I", "-frandom-seed="]
                .into_iter()
                .find(|it| option.starts_with(it));
            if let Some(start) = varies.filter(|start| option.len() > start.len()) {
                *option = format!("{start}*");
            }
        }
        let named = [
            self.output.is_some(),
            self.depfile.is_some(),
            self.writes_depfile,
            self.stops_at_object,
        ];
        let kind = (Path::new(source).extension(), self.language(source));
        crate::files::hash(&(options, kind, named, self.output.as_deref() == Some("-")))
    }

    /// The input of a command that compiles one file. Any others are for a linker that will not run.
    pub fn source(&self) -> Option<&str> {
        let for_linker = |path: &Path| {
            path.extension()
                .is_some_and(|ext| ["o", "a", "so"].iter().any(|e| ext == *e))
        };
        let mut inputs = self.inputs.iter().map(|(path, _)| path.as_str());
        inputs.find(|&path| path == "-" || (Path::new(path).exists() && !for_linker(path.as_ref())))
    }

    /// The file that the build asked for, when it had `source` compiled.
    pub fn output(&self, source: &Path) -> PathBuf {
        let extension = match (self.has(&["-S"]), self.has(&["-emit-llvm"])) {
            _ if self.output.is_some() => return self.output.clone().unwrap_or_default().into(),
            (true, true) => "ll",
            (true, false) => "s",
            _ if !self.stops_at_object => return "a.out".into(),
            (false, true) => "bc",
            (false, false) => "o",
        };
        Path::new(source.file_name().unwrap_or_default()).with_extension(extension)
    }

    pub fn depfile(&self, source: &Path) -> Option<PathBuf> {
        let beside_output = || self.output(source).with_extension("d");
        self.writes_depfile
            .then(|| self.depfile.as_ref().map_or_else(beside_output, Into::into))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> DriverArgs {
        DriverArgs::parse(&shlex::split(line).unwrap())
    }

    #[test]
    fn outputs_are_found_however_they_are_spelt() {
        for (line, output, depfile) in [
            ("-c d/x.c", "x.o", None),
            ("-c d/x.c -MMD -oy.o", "y.o", Some("y.d")),
            (
                "-MD -MT t -MF z.Tpo -c d/x.c --output=y.o",
                "y.o",
                Some("z.Tpo"),
            ),
            ("-Wp,-MMD,.x.d -c d/x.c -o 'y z.o'", "y z.o", Some(".x.d")),
            ("-S -emit-llvm d/x.c", "x.ll", None),
            ("d/x.c -Xlinker -o", "a.out", None),
        ] {
            let (args, source) = (parse(line), Path::new("d/x.c"));
            assert_eq!(args.output(source), Path::new(output), "{line}");
            assert_eq!(
                args.depfile(source).as_deref(),
                depfile.map(Path::new),
                "{line}"
            );
        }
    }

    #[test]
    fn an_options_value_is_not_an_input() {
        let args = parse("-include x.h -O2 -x c++ a.txt -x none b.c -MT t -c");
        assert_eq!(
            args.inputs,
            [("a.txt".into(), Some("c++".into())), ("b.c".into(), None)]
        );
        assert_eq!(args.flags, ["-include", "x.h", "-O2"]);
    }
}
