//! Real builds with stock flags added to the culprit's job. A flag is only ever a guess until one
//! of them passes, so the tables here need not be complete, nor right for every version.

use anyhow::Result;
use shmbisect_client::{
    Action, Kind,
    inlining::CallSite,
    plan::{Decision, Plan, Rule},
};

use crate::compilers::Attribute;
use crate::{
    report::{
        JobCommand, Lab,
        evidence::{Experiment, Idea},
    },
    search::{Culprit, Verdict},
};

const MOST_CURES: usize = 3;
/// The first LLVM known to have `-opt-disable` and `-combiner-disabled`.
const RECENT_LLVM: u32 = 22;

/// LLVM's option for turning a pass off, after the pass's names. Before LLVM 22, a code generation
/// pass goes by its title.
const LLVM_OPTIONS: [(&[&str], &str); 14] = [
    (
        &["constraint-elimination"],
        "-enable-constraint-elimination=false",
    ),
    (&["loop-vectorize"], "-force-vector-width=1"),
    (&["loop-idiom"], "-disable-loop-idiom-all"),
    (&["vector-combine"], "-disable-vector-combine"),
    (&["licm"], "-disable-licm-promotion"),
    (&["global-isel"], "-global-isel=false"),
    (&["codegenprepare", "CodeGen Prepare"], "-disable-cgp"),
    (&["loop-reduce", "Loop Strength Reduction"], "-disable-lsr"),
    (
        &["machine-sink", "Machine code sinking"],
        "-disable-machine-sink",
    ),
    (
        &["machine-cse", "Machine Common Subexpression Elimination"],
        "-disable-machine-cse",
    ),
    (
        &["machine-cp", "Machine Copy Propagation Pass"],
        "-disable-copyprop",
    ),
    (
        &["peephole-opt", "Peephole Optimizations"],
        "-disable-peephole",
    ),
    (
        &["branch-folder", "Control Flow Optimizer"],
        "-disable-branch-fold",
    ),
    (
        &["machine-scheduler", "Machine Instruction Scheduler"],
        "-enable-misched=false",
    ),
];

type Guess = (Idea, Vec<String>);

pub(super) struct Bench<'a, L> {
    lab: &'a mut L,
    culprit: &'a Culprit,
    job: &'a JobCommand,
    recent: bool,
}

impl<'a, L: Lab> Bench<'a, L> {
    pub(super) fn new(lab: &'a mut L, culprit: &'a Culprit, job: &'a JobCommand) -> Self {
        Self {
            lab,
            culprit,
            job,
            recent: job.llvm().is_some_and(|major| major >= RECENT_LLVM),
        }
    }

    /// Changes the back end under the failing plan, where the search suspects it.
    pub(super) fn back_end(&mut self) -> Result<Vec<Experiment>> {
        let Self { culprit, job, .. } = *self;
        if !culprit.suspect_back_end {
            return Ok(Vec::new());
        }
        // The plan skips instruction selection's optimisations, so it is FastISel that failed.
        let selector = Some((Idea::Selector, job.llvm_options(&["-fast-isel=false"])));
        let combiner = (Idea::Combiner, job.llvm_options(&["-combiner-disabled"]));
        let features = self.fewer_features().map(|flags| (Idea::Features, flags));
        let guesses = [selector, self.recent.then_some(combiner), features];
        let plan = culprit
            .chain
            .as_ref()
            .map_or(&culprit.bad, |chain| &chain.plan);
        self.until_good(plan, guesses.into_iter().flatten())
    }

    fn fewer_features(&self) -> Option<Vec<String>> {
        let architecture = self.culprit.module.target.split('-').next()?;
        let fewer = (self.job.flags()).fewer_features(architecture, &self.job.code_flags())?;
        Some(vec![fewer.to_owned()])
    }

    /// Looks for the narrowest stock flag or attribute that cures the full build.
    pub(super) fn cures(&mut self) -> Result<Vec<Experiment>> {
        let culprit = self.culprit;
        // Other bugs' workarounds and the user's own rules stay in force.
        let mut plan = culprit
            .workaround
            .as_ref()
            .map(|w| w.plan.clone())
            .unwrap_or_default();
        let skipped = || {
            culprit
                .workaround
                .iter()
                .flat_map(|workaround| &workaround.actions)
        };
        plan.rules
            .extend(skipped().map(|(m, action)| Rule::action(Decision::Run, m.id, action)));

        let first_skipped = skipped().find(|(module, _)| module.id == culprit.module.id);
        let action = first_skipped.map_or(&culprit.action, |(_, action)| action);
        // A workaround is minimal: if it needs two passes, the flag for one will not do.
        let one_pass = skipped().all(|(_, other)| other.pass.name == action.pass.name);
        let mut narrow = [
            self.flag(action).filter(|_| one_pass),
            self.attribute(action),
        ];
        if action.pass.kind == Kind::Inline {
            // One callee is less to give up than all inlining.
            narrow.reverse();
        }
        let guesses = narrow.into_iter().flatten().chain(self.lower_levels());
        let guesses: Vec<_> = guesses.take(MOST_CURES).collect();
        self.until_good(&plan, guesses)
    }

    fn flag(&self, action: &Action) -> Option<Guess> {
        let pass = action.pass.name.as_str();
        let own = self.job.flags().without_pass(pass);
        let option = LLVM_OPTIONS.iter().find(|(names, _)| names.contains(&pass));
        let flags = match (own, option) {
            (Some(flag), _) => vec![flag.to_owned()],
            (_, Some((_, option))) => self.job.llvm_options(&[option]),
            _ if self.recent => self.job.llvm_options(&[&format!("-opt-disable={pass}")]),
            _ => return None,
        };
        Some((Idea::Flag, flags))
    }

    /// `-force-attribute` stands in for an edit to the source. It acts before link time only.
    fn attribute(&self, action: &Action) -> Option<Guess> {
        let callee = CallSite::of(&action.unit).map(|call| call.callee);
        let callee = callee.filter(|_| action.pass.kind == Kind::Inline);
        let (attribute, function, forced): (_, _, &[_]) = match callee {
            Some(callee) => (Attribute::NoInline, callee, &["noinline"]),
            None => {
                let function = action.unit.function.as_deref()?;
                (Attribute::OptNone, function, &["noinline", "optnone"])
            }
        };
        let attribute = self.job.flags().attribute(attribute)?;
        let options = forced
            .iter()
            .map(|name| format!("-force-attribute={function}:{name}"));
        let idea = Idea::Attribute {
            attribute: attribute.to_owned(),
            function: function.to_owned(),
        };
        Some((
            idea,
            options
                .flat_map(|option| self.job.llvm_options(&[&option]))
                .collect(),
        ))
    }

    fn lower_levels(&self) -> impl Iterator<Item = Guess> {
        let (flags, current) = (self.job.flags(), self.job.level());
        let lower = ['1', '0'].into_iter().filter(move |&level| level < current);
        lower.map(move |level| (Idea::Level, flags.at_level(level)))
    }

    fn until_good(
        &mut self,
        plan: &Plan,
        guesses: impl IntoIterator<Item = Guess>,
    ) -> Result<Vec<Experiment>> {
        let mut tried = Vec::new();
        for (idea, flags) in guesses {
            let verdict = self.lab.try_flags(plan, self.culprit.module.id, &flags)?;
            tried.push(Experiment {
                idea,
                flags,
                verdict,
            });
            if verdict == Verdict::Good {
                break;
            }
        }
        Ok(tried)
    }
}
