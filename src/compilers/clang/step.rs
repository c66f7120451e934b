//! Works out which step of a driver's command the hook has paused, and what that reads and writes.
//!
//! The files come from the step's `-cc1` line. When the driver compiles in its own process there is
//! no such line to see, and asking for it costs as much as a small compile. So [`DriverArgs`]
//! guesses, and its guess is trusted only for a shape of command on which the driver has agreed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::args::DriverArgs;
use super::cc1::{Cc1, StepProperties};
use super::driver::{Driver, without_random};
use crate::folder::Folder;
use crate::launch::{Answer, is_probe, is_stream, lossy};

/// One `-cc1` step that runs passes.
#[derive(Debug)]
pub struct Cc1Step {
    pub files: StepFiles,
    pub properties: StepProperties,
    /// The user's source that it comes from. An earlier step may have made its own.
    pub subject: String,
    /// What the command makes of its output in the end, if that is known.
    pub product: Option<String>,
    /// How many steps before it run passes on the same subject, as for other architectures.
    pub rank: usize,
    /// The driver's options, if those and `-c` would do this step and no other.
    pub options: Option<Vec<String>>,
}

/// The files that a step names.
#[derive(Debug, PartialEq)]
pub struct StepFiles {
    pub source: String,
    pub output: String,
    pub depfile: Option<String>,
}

impl StepFiles {
    /// `None` if the step runs no pass.
    fn of(cc1: Cc1) -> Option<Self> {
        let files = Self {
            source: cc1.source()?.into(),
            output: cc1.value("-o")?.into(),
            depfile: cc1.value("-dependency-file").map(Into::into),
        };
        cc1.has_actions().then_some(files)
    }

    /// What a command seems to name, if it seems to have just one source.
    pub fn guess(driver: &Driver) -> Option<Self> {
        let mut operands = driver.args.inputs.iter().map(|(operand, _)| operand);
        let source = operands.find(|operand| may_be_input(operand))?;
        (!operands.any(|operand| may_be_input(operand)))
            .then(|| Self::named_by(&driver.args, source))
    }

    /// Those of a driver's command that compiles `source`.
    pub fn named_by(args: &DriverArgs, source: &str) -> Self {
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        Self {
            source: source.into(),
            output: text(args.output(source.as_ref())),
            depfile: args.depfile(source.as_ref()).map(text),
        }
    }

    /// Whether they belong to a configure step's test of the compiler.
    pub fn is_probe(&self, cwd: &Path) -> bool {
        is_probe(cwd, self.source.as_ref()) || is_probe(cwd, self.output.as_ref())
    }

    /// Whether the source or the output is a stream, so that the step cannot be run twice.
    pub fn uses_stream(&self) -> bool {
        is_stream(self.source.as_ref()) || is_stream(self.output.as_ref())
    }
}

fn may_be_input(operand: &str) -> bool {
    is_stream(operand.as_ref()) || Path::new(operand).is_file()
}

impl Cc1Step {
    /// The step that the driver runs in its own process. `None` if it runs no pass.
    pub fn in_driver(folder: &Folder, driver: &Driver) -> Result<Option<Self>> {
        let guess = StepFiles::guess(driver);
        let shape = guess.as_ref().map(|guess| {
            let shape = driver.args.shape(&guess.source);
            Answer::to(folder, &("shape", driver.identity(), shape))
        });
        if let Some(agreed) = shape
            .as_ref()
            .and_then(Answer::get::<Option<StepProperties>>)
        {
            let alone = |(files, properties): (StepFiles, _)| {
                let options = driver.args.options(|operand| operand == files.source);
                Self::alone(files, properties, Some(options))
            };
            return Ok(guess.zip(agreed).map(alone));
        }
        let steps = saved_steps(folder, driver)?;
        let line = steps.iter().find(|line| Cc1::new(line).is_some());
        let step = Self::among(&steps, line.context("clang lists no compile")?, driver);
        if let Some(shape) = shape
            && step
                .as_ref()
                .is_none_or(|step| Some(&step.files) == guess.as_ref())
        {
            shape.set(&step.as_ref().map(|step| &step.properties))?;
        }
        Ok(step)
    }

    /// The step that runs as `line`, in a child of `driver` if it has one.
    pub fn in_child(folder: &Folder, driver: Option<&Driver>, line: &[String]) -> Option<Self> {
        let cc1 = Cc1::new(line)?;
        let files = StepFiles::of(cc1)?;
        let known = driver.and_then(|driver| {
            let steps = saved_steps(folder, driver).ok()?;
            Self::among(&steps, line, driver)
        });
        known.or_else(|| Some(Self::alone(files, cc1.properties(), None)))
    }

    /// A step that is the whole of its command.
    pub fn alone(
        files: StepFiles,
        properties: StepProperties,
        options: Option<Vec<String>>,
    ) -> Self {
        Self {
            subject: files.source.clone(),
            product: Some(files.output.clone()),
            rank: 0,
            files,
            properties,
            options,
        }
    }

    /// `line` is one of `steps`, but for the names of temporary files.
    fn among(steps: &[Vec<String>], line: &[String], driver: &Driver) -> Option<Self> {
        let cc1 = Cc1::new(line)?;
        let files = StepFiles::of(cc1)?;
        let index = position(steps, line)?;
        let listed = Cc1::new(&steps[index])?;
        let origin = first_source(steps, index)?;
        let is_sibling = |other: &usize| {
            Cc1::new(&steps[*other]).is_some_and(Cc1::has_actions)
                && first_source(steps, *other) == Some(origin)
        };
        let siblings = Vec::from_iter((0..steps.len()).filter(is_sibling));

        let mut properties = cc1.properties();
        let reads_temporary = listed.source()? != files.source;
        properties.touches_unlisted_files |= reads_temporary;
        let next = consumer(steps, index).and_then(|next| Cc1::new(&steps[next]));
        properties.hides_back_end = next.is_some_and(Cc1::embeds_bitcode);
        // An assembler follows, so `-c` would make another kind of file.
        let is_assembled = line.iter().any(|word| word == "-S") && consumer(steps, index).is_some();
        let is_input = |operand: &str| {
            operand == origin
                || may_be_input(operand) && !line.iter().any(|word| word.ends_with(operand))
        };
        let subject = if reads_temporary {
            origin
        } else {
            &files.source
        }
        .to_owned();
        let product = match consumer(steps, index) {
            Some(next) => last_output(steps, next).map(Into::into),
            None => Some(files.output.clone()),
        };
        Some(Self {
            subject,
            product,
            rank: siblings.iter().filter(|&&other| other < index).count(),
            options: (siblings.len() == 1 && !is_assembled).then(|| driver.args.options(is_input)),
            files,
            properties,
        })
    }
}

fn saved_steps(folder: &Folder, driver: &Driver) -> Result<Vec<Vec<String>>> {
    let cwd = std::env::current_dir()?.into_os_string();
    Answer::to(folder, &("steps", driver.identity(), cwd, &driver.line))
        .get_or(|| Ok(driver.steps(&[])?.iter().map(|step| lossy(step)).collect()))
}

/// Which of the `-cc1` steps is most like `line`.
pub fn position(steps: &[Vec<String>], line: &[String]) -> Option<usize> {
    let words = |line: &[String]| {
        HashSet::<_>::from_iter(line.iter().map(|word| without_random(word.as_bytes())))
    };
    let known = words(line);
    let compiles = (0..steps.len()).filter(|&index| Cc1::new(&steps[index]).is_some());
    compiles.min_by_key(|&index| words(&steps[index]).symmetric_difference(&known).count())
}

/// The file that a step of any program writes.
fn output(step: &[String]) -> Option<&str> {
    let names = ["-o", "-output", "--output-file", "--create"];
    let separate = step
        .windows(2)
        .rfind(|pair| names.contains(&pair[0].as_str()));
    let joined = |start| step.iter().find_map(|word| word.strip_prefix(start));
    (separate.map(|pair| pair[1].as_str())).or_else(|| joined("-output=").or(joined("-out:")))
}

/// The later step that reads this one's output.
fn consumer(steps: &[Vec<String>], index: usize) -> Option<usize> {
    let made = output(&steps[index]).filter(|made| *made != "-")?;
    let is_it = |word: &String| word.rsplit('=').next() == Some(made) || word == made;
    let reads = |step: &[String]| output(step) != Some(made) && step.iter().any(is_it);
    (index + 1..steps.len()).find(|&later| reads(&steps[later]))
}

fn last_output(steps: &[Vec<String>], index: usize) -> Option<&str> {
    match consumer(steps, index) {
        Some(next) => last_output(steps, next),
        None => output(&steps[index]),
    }
}

/// The source of a `-cc1` step, or of the earlier step that made that source.
fn first_source(steps: &[Vec<String>], index: usize) -> Option<&str> {
    let source = Cc1::new(&steps[index])?.source()?;
    let maker = (0..index).rfind(|&earlier| output(&steps[earlier]) == Some(source));
    maker
        .and_then(|maker| first_source(steps, maker))
        .or(Some(source))
}
