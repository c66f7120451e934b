//! Says whose fault a failure is, and finds a workaround to ship. `docs/reference/diagnosis.md` has the method.
//!
//! Every experiment is the user's own build and test, with a change to a few jobs. The program is
//! examined first, which needs only a confirmed culprit. The compiler's turn comes once the search
//! has found a chain. To blame the wrong party is much worse than to blame none, so whatever cannot
//! be ruled out becomes a doubt, and a doubt leaves the fault undetermined.

mod checks;
mod component;
mod crash;
mod death;
mod dumps;
mod examination;
mod experiments;
mod floating_point;
mod inline_asm;
mod job;
mod lab;
mod model;
mod no_culprit;
mod preprocessed;
mod program;
mod promises;
mod relax;
mod runtime;
mod rust;
mod snippet;
mod subject;
mod versions;
mod without_ir;
mod workaround;

pub use checks::uses_in;
pub use component::MOST_STEPS;
pub use crash::is_crash;
pub use dumps::{Dump, take_dumps};
pub use examination::Examination;
pub use experiments::{from_ir, trial_once};
pub use lab::{JobCommand, Lab};
pub use model::{Diagnosis, Experiment, Fault, Idea, Snippet, SourceLine, Version};
pub use no_culprit::without_culprit;
pub use preprocessed::Preprocessed;
pub use subject::{Source, all_snapshots, read_ir, take_snapshots};

use crate::search::Failure;

/// How many of the lines that a step changed are shown.
const MOST_LINES: usize = 6;

/// How the user's build fails.
#[derive(Clone)]
pub struct Symptom {
    pub failure: Failure,
    pub is_flaky: bool,
}
