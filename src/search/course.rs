//! The course of a search: reproduce, then bug after bug until the whole build passes.

use super::{
    Culprit, Event, Failure, Result, Role, Search, SearchOutcome, Stop, Unresolved, Verdict,
    Verified,
    bug::Bug,
    confirm::ConfirmedCulprit,
    functions::LARGE_MODULE,
    steps::function_of,
    workaround::{Skip, damaged_functions, rules},
};
use crate::model::Control;

/// How often a stage that ends in doubt is run, with more evidence each time.
const ATTEMPTS: u32 = 6;

/// How many bugs are looked for. Each costs a search.
const MOST_BUGS: usize = 8;

impl Search<'_> {
    pub(super) fn run(&mut self, quick: bool) -> Result<SearchOutcome> {
        match self.judge.reproduce(&self.whole(&[]), None)? {
            Verdict::Bad => {}
            Verdict::Good => return Ok(SearchOutcome::NeverFails),
            Verdict::Untestable => return Ok(SearchOutcome::Inconclusive),
        }
        let mut bug = self.next_bug()?;
        self.announce(&mut bug);
        // All that follows a culprit skips actions in the middle of its module.
        let control = self.judge.runner.control(&bug.culprits[0].culprit.module);
        if quick || control == Control::Limit {
            self.keep(&bug.culprits);
        } else if optional(self.cure_all(bug))?.is_none() {
            self.conclusion.unresolved.insert(Unresolved::NoWorkaround);
        }
        Ok(SearchOutcome::Found)
    }

    /// Finds a bug. An unfaithful shortcut can lead to a dead end with no contradiction on the way,
    /// so a dead end counts only once it has been reached without shortcuts.
    fn next_bug(&mut self) -> Result<Bug> {
        match self.retry_in_doubt(Self::find_bug) {
            Err(Stop::Doubt | Stop::Undecided(_)) if self.judge.distrust_shortcuts() => {
                self.retry_in_doubt(Self::find_bug)
            }
            result => result,
        }
    }

    /// Finds the bug behind those that are cured, or else notes why the build still fails.
    fn further_bug(&mut self, searches: usize) -> Result<Option<Bug>> {
        let unresolved = match (searches < MOST_BUGS).then(|| self.next_bug()) {
            None => Unresolved::BugLimit,
            Some(Err(Stop::BaselineFails)) => Unresolved::FailsUnoptimised,
            Some(Err(Stop::Doubt | Stop::Noise)) => Unresolved::FurtherFailure,
            Some(Err(Stop::Undecided(range))) => {
                self.leave_undecided(range);
                Unresolved::FurtherFailure
            }
            Some(found) => return found.map(Some),
        };
        self.conclusion.unresolved.insert(unresolved);
        Ok(None)
    }

    /// Explains and cures `bug`, and then each bug that shows behind it.
    fn cure_all(&mut self, mut bug: Bug) -> Result<()> {
        let own_pins = self.pins.fixed.clone();
        // Each skip, and the place among the culprits of the cause that it belongs to.
        let (mut skips, mut causes) = (Vec::new(), Vec::new());
        let mut cause = self.explain(&mut bug.culprits)?;
        for searches in 1.. {
            let cure = self.cure(&bug.culprits, cause)?;
            self.pins.fixed.splice(..0, rules(&cure));
            skips.extend(cure);
            causes.resize(skips.len(), cause);

            if !self.retry_in_doubt(Self::still_fails)? {
                break;
            }
            match self.further_bug(searches)? {
                Some(further) => bug = further,
                None => return Ok(()),
            }
            let new = &bug.culprits[0];
            let known = |&cause: &usize| same_bug(&self.conclusion.culprits[cause], new);
            cause = match causes.iter().copied().find(known) {
                Some(cause) => cause,
                None => {
                    self.announce(&mut bug);
                    self.explain(&mut bug.culprits)?
                }
            };
        }

        self.pins.fixed = own_pins;
        let (needed, plan) = self.retry_in_doubt(|search| search.minimise_workaround(&skips))?;
        for (skip, cause) in skips.into_iter().zip(causes) {
            if needed.contains(&skip) {
                let workaround = &mut self.conclusion.culprits[cause].workaround;
                let workaround = workaround.get_or_insert_with(|| Verified {
                    actions: Vec::new(),
                    plan: plan.clone(),
                });
                workaround.actions.extend(skip.actions);
            }
        }
        Ok(())
    }

    /// Finds what to skip for a bug, and notes what that says about the culprit at `cause`.
    fn cure(&mut self, bug: &[ConfirmedCulprit], cause: usize) -> Result<Vec<Skip>> {
        let cure = self.retry_in_doubt(|search| search.find_cure(bug))?;
        let culprit = &mut self.conclusion.culprits[cause];
        culprit.skip_cures = Some(false);
        let cure = cure.ok_or(Stop::Doubt)?;
        let mut skipped = cure.skips.iter().flat_map(|skip| &skip.actions);
        culprit.skip_cures = Some(skipped.all(|(_, action)| *action == culprit.action));
        culprit.suspect_back_end |= cure.any_pass_exposes;
        Ok(cure.skips)
    }
    /// Whether the whole build fails with the cures so far. If it now fails in another way,
    /// that becomes the symptom.
    fn still_fails(&mut self) -> Result<bool> {
        let plan = self.whole(&[]);
        if self.judge.confirm(&plan, 1)? == Verdict::Bad {
            return Ok(true);
        }
        let is_new = |failure: &Failure, known: &Failure| {
            failure.phase == known.phase
                && (failure.way != known.way || failure.modules != known.modules)
        };
        match (self.judge.trial(&plan).failure, self.judge.symptom()) {
            (Some(failure), Some(known)) if is_new(&failure, known) => {
                Ok(self.judge.reproduce(&plan, Some(failure))? == Verdict::Bad)
            }
            _ => Ok(false),
        }
    }

    /// Numbers a new bug, and makes its culprits known.
    fn announce(&mut self, bug: &mut Bug) {
        let number = self.conclusion.culprits.last().map_or(0, |last| last.bug) + 1;
        for ConfirmedCulprit { culprit, .. } in &mut bug.culprits {
            culprit.bug = number;
            let name = (culprit.module.id, culprit.action.clone());
            if !self.announced.contains(&name) {
                self.announced.push(name);
                let event = Event::Culprit(Box::new(culprit.clone()));
                self.judge.runner.notify(event);
            }
        }
        if !bug.undecided.modules.is_empty() {
            self.conclusion.unresolved.insert(Unresolved::NeededModule);
            self.leave_undecided(std::mem::take(&mut bug.undecided));
        }
    }

    /// Adds a bug's culprits to the conclusion, and returns the place of its cause.
    fn keep(&mut self, bug: &[ConfirmedCulprit]) -> usize {
        let culprits = &mut self.conclusion.culprits;
        culprits.extend(bug.iter().map(|confirmed| confirmed.culprit.clone()));
        culprits.len() - bug.len()
    }

    /// Finds a bug's transformations and chains, and keeps it.
    fn explain(&mut self, bug: &mut [ConfirmedCulprit]) -> Result<usize> {
        for confirmed in bug.iter_mut().filter(|c| c.culprit.role != Role::Exposes) {
            let transformation =
                optional(self.retry_in_doubt(|search| search.find_transformation(confirmed)))?;
            confirmed.culprit.transformation = transformation.flatten();
            let is_affordable = match self.judge.runner.control(&confirmed.culprit.module) {
                Control::Plugin | Control::Level => true,
                // Each of its trials takes several compiles.
                Control::Ranges => confirmed.steps.entries.len() < LARGE_MODULE,
                Control::Limit => false,
            };
            // The IR that a compiler died on shows the bug with no earlier step, and its chain can
            // take a hundred trials.
            if !is_affordable || self.compiler_died(&confirmed.steps) {
                continue;
            }
            confirmed.culprit.chain =
                optional(self.retry_in_doubt(|search| search.find_chain(confirmed)))?;
        }
        Ok(self.keep(bug))
    }

    /// Runs a stage until it is not in doubt, or more evidence would not help.
    fn retry_in_doubt<T>(&mut self, stage: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        for _ in 1..ATTEMPTS {
            match stage(self) {
                Err(Stop::Doubt) if self.judge.reconsider()? => {}
                result => return result,
            }
        }
        stage(self)
    }
}

/// The answer of a stage that the search can do without.
fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(stop @ (Stop::Runner(_) | Stop::ShortcutsOff)) => Err(stop),
        result => Ok(result.ok()),
    }
}

/// Whether a later cause is the earlier bug again: in the same function, in another module's copy
/// of it, or in another caller that has inlined it. For a pass on the whole module, the functions are
/// those of its chain.
fn same_bug(earlier: &Culprit, later: &ConfirmedCulprit) -> bool {
    let (a, b) = (&earlier.action, &later.culprit.action);
    if a.unit.function.is_none() && (&a.pass, &a.unit) == (&b.pass, &b.unit) {
        let needed = earlier.chain_functions();
        let mut functions = later.steps.record.units.iter().map(function_of);
        if earlier.module.name == later.culprit.module.name
            || functions.any(|it| needed.contains(it))
        {
            return true;
        }
    }
    let is_same_pass = a.unit.function.is_some() && a.pass == b.pass;
    if function_of(&a.unit) == function_of(&b.unit) {
        return earlier.module == later.culprit.module || is_same_pass;
    }
    let damaged = damaged_functions(earlier);
    let mut inlinings = later.steps.inlinings();
    is_same_pass
        && inlinings
            .any(|call| call.caller == function_of(&b.unit) && damaged.contains(call.callee))
}
