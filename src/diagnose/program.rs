//! Decides whether the program is at fault.
//!
//! Real programs have harmless undefined behaviour, so a finding counts only if it is tied to the
//! failure: with the assumption taken out of that one line, the failing plan must pass.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use shmbisect_client::Action;

use super::checks::{self, CheckResult, Finding};
use super::experiments::{Effect, Examiner, halve};
use super::without_ir::Tie;
use super::{Fault, Lab, Symptom, relax};
use crate::ir::IrModule;
use crate::model::{Cause, Location};
use crate::names;

/// How many findings that are not the cause are named.
const MOST_NAMED: usize = 3;

/// Each costs a reading of its module. The related ones come first.
const MOST_WEIGHED: usize = 32;

/// Where a line has code.
#[derive(Clone)]
struct Site {
    source: usize,
    function: String,
    is_related: bool,
}

/// The site of each line, by its [`Location::key`].
type Sites = HashMap<(String, u32), Site>;

impl<L: Lab> Examiner<'_, L> {
    /// Runs the checks until one shows whose fault it is, and gives the index of the source that it
    /// is in. If none does, it leaves a doubt for each that cannot rule the program out.
    pub fn examine_program(
        &mut self,
        symptom: &Symptom,
        culprit: Option<&Action>,
    ) -> Result<Option<usize>> {
        let subject = self.subject;
        let checked = checks::undefined(self.lab, subject)?;
        if let Some(source) = self.weigh(checked, true)? {
            return Ok(Some(source));
        }
        if let Some(source) = self.examine_floating_point()? {
            return Ok(Some(source));
        }
        let checked = checks::address(self.lab, subject)?;
        let has_ir = subject.has_ir();
        let is_needed = !has_ir || subject.sources.iter().any(checks::may_go_out_of_bounds);
        if let Some(source) = self.weigh(checked, is_needed)? {
            return Ok(Some(source));
        }
        if !has_ir {
            return self.examine_without_ir(symptom);
        }
        let mut ruled_out = Vec::new();
        // These two take long to run, and can only matter if their flag cures the failure.
        for cause in [Cause::StrictAliasing, Cause::UninitialisedRead] {
            let flags = subject.sources[0].job.flags().against(cause);
            if self.try_flags(flags)? == Effect::StillFails {
                ruled_out.push(cause);
                continue;
            }
            let checked = match cause {
                Cause::StrictAliasing => checks::aliasing(self.lab, subject)?,
                _ => checks::memory(self.lab, subject)?,
            };
            if let Some(source) = self.weigh(checked, true)? {
                return Ok(Some(source));
            }
            if cause == Cause::StrictAliasing {
                self.diagnosis.doubts.push(format!(
                    "`{}` may matter, though no access through the wrong type was tied to the \
                     failure. Look for pointer casts, and for memory that other files write.",
                    flags[0]
                ));
            }
        }
        let mut checked = checks::warnings(subject);
        checked.findings.retain(|it| !ruled_out.contains(&it.cause));
        // In a sandbox there is no way to get them, and the sanitizers have seen most of what they would.
        let is_needed = subject.sources.iter().all(|it| !it.job.is_sandboxed);
        if let Some(source) = self.weigh(checked, is_needed)? {
            return Ok(Some(source));
        }
        self.examine_promises(symptom, culprit)
    }

    /// Notes what a check found, and blames the program for a finding that is tied to the failure.
    /// If the check `is_needed`, what it may have missed becomes a doubt.
    pub fn weigh(&mut self, checked: CheckResult, is_needed: bool) -> Result<Option<usize>> {
        let CheckResult {
            name,
            mut findings,
            gap,
            ..
        } = checked;
        let sites = if findings.is_empty() {
            Sites::new()
        } else {
            self.sites()
        };
        let is_related = |finding: &Finding| {
            let mut places = finding.places.iter();
            places.any(|place| sites.get(&place.key()).is_some_and(|site| site.is_related))
        };
        // Most files have warnings about code that takes no part.
        findings.retain(|finding| finding.observed || is_related(finding));
        findings.sort_by_key(|finding| !is_related(finding));
        self.note_findings(name, &findings, gap.as_deref(), "nothing found");
        if let Some(source) = self.blame_dead_end(&findings, &sites) {
            return Ok(Some(source));
        }
        let effect = self.try_relaxed(&findings, &sites)?;
        if effect == Effect::Cures {
            let tied = halve(&findings, |some| {
                Ok(self.try_relaxed(some, &sites)? == Effect::Cures)
            })?;
            let tie = match tied.len() {
                1 => "The failure goes once that one line is given defined behaviour.",
                _ => {
                    "The failure goes once that line, and others that the check reported, are given defined behaviour."
                }
            };
            return Ok(Some(self.blame(&tied[0], &sites, tie)));
        }
        if let Some(finding) = findings
            .iter()
            .find(|it| it.is_never_harmless && is_related(it))
        {
            let tie = "That is in the code whose optimisation brings on the failure, and no build can be relied on with it.";
            return Ok(Some(self.blame(finding, &sites, tie)));
        }
        let has_ir = self.subject.has_ir();
        // A null pointer can be assumed away far from the line that uses it.
        let takes_flag = |it: &&Finding| !has_ir || (it.cause == Cause::NullPointer && it.observed);
        let related = findings.iter().filter(takes_flag).filter_map(|finding| {
            let mut found = finding.places.iter().filter_map(|it| sites.get(&it.key()));
            Some((
                finding,
                found.find(|site| site.is_related)?.function.as_str(),
            ))
        });
        let cleared = match self.tie(&Vec::from_iter(related.take(MOST_WEIGHED)))? {
            Tie::Tied(finding, tie) => return Ok(Some(self.blame(finding, &sites, &tie))),
            Tie::Cleared(causes) => causes,
        };

        let (harmless, doubtful): (Vec<_>, Vec<_>) =
            findings.iter().take(MOST_WEIGHED).partition(|finding| {
                if cleared.contains(&finding.cause) {
                    return true;
                }
                let is_cleared = effect == Effect::StillFails
                    && relax::is_complete(finding.cause)
                    && self.can_relax(finding, &sites);
                // These give whatever happens to lie in memory, which code elsewhere decides.
                let reads_leftovers = match finding.cause {
                    Cause::UninitialisedRead => true,
                    Cause::OutOfBounds => !self.subject.step.is_local,
                    _ => false,
                };
                !finding.is_never_harmless
                    && !reads_leftovers
                    && (is_cleared || !is_related(finding))
            });
        for finding in harmless
            .into_iter()
            .filter(|it| it.observed)
            .take(MOST_NAMED)
        {
            let name = self.describe(finding, &sites);
            self.diagnosis
                .note(&name, "worth mending, but not the cause of this failure");
        }
        for finding in doubtful.into_iter().take(MOST_NAMED) {
            let what = self.describe(finding, &sites);
            let doubt = format!("{what}. That may or may not cause the failure, so fix it first.");
            self.diagnosis.doubts.push(doubt);
        }
        if findings.get(MOST_WEIGHED).is_some_and(is_related) {
            let doubt = format!(
                "{name} reported too much in this code for each report to be tested. Fix those first."
            );
            self.diagnosis.doubts.push(doubt);
        }
        let gap = gap.filter(|_| is_needed);
        self.diagnosis
            .doubts
            .extend(gap.map(|gap| format!("{name} is incomplete, since {gap}.")));
        Ok(None)
    }

    /// The same where nothing is optimised, so that no assumption can be taken out to tie a finding.
    pub fn weigh_unoptimised(&mut self, checked: CheckResult) -> Option<usize> {
        let (findings, sites) = (&checked.findings, Sites::new());
        // The test fails with or without the check.
        let gap = checked.gap.as_deref().filter(|_| !checked.has_started);
        self.note_findings(
            checked.name,
            findings,
            gap,
            "nothing found before the test failed",
        );
        for finding in findings.iter().take(MOST_NAMED) {
            let what = self.describe(finding, &sites);
            self.diagnosis
                .doubts
                .push(format!("{what}. That may be the cause, so mend it first."));
        }
        self.blame_dead_end(findings, &sites)
    }

    fn note_findings(
        &mut self,
        name: &str,
        findings: &[Finding],
        gap: Option<&str>,
        if_none: &str,
    ) {
        let result = match (findings.len() as u64, gap) {
            (0, None) => if_none.to_owned(),
            (0, Some(gap)) => format!("incomplete, since {gap}"),
            (count, _) => names::count(count, "finding"),
        };
        self.diagnosis.note(name, result);
    }

    /// A run that gets to where the compiler puts no code needs no further tie.
    fn blame_dead_end(&mut self, findings: &[Finding], sites: &Sites) -> Option<usize> {
        let finding = findings.iter().find(|it| {
            it.observed && matches!(it.cause, Cause::MissingReturn | Cause::ReachedUnreachable)
        })?;
        Some(self.blame(
            finding,
            sites,
            "The compiler need put no code after that point.",
        ))
    }

    fn sites(&self) -> Sites {
        let mut sites = Sites::new();
        for (index, source) in self.subject.sources.iter().enumerate() {
            for (function, place) in source.map.lines() {
                let site = Site {
                    source: index,
                    function: function.to_owned(),
                    is_related: source.related.contains(function),
                };
                // A template's line is in many functions, and a related one counts.
                let known = sites.entry(place.key()).or_insert_with(|| site.clone());
                if site.is_related && !known.is_related {
                    *known = site;
                }
            }
        }
        sites
    }

    /// Whether the edit for a finding changes anything. The front end may have folded its line.
    fn can_relax(&self, finding: &Finding, sites: &Sites) -> bool {
        let key = finding.places[0].key();
        sites.get(&key).is_some_and(|site| {
            let ir = IrModule::new(&self.subject.sources[site.source].ir);
            let is_there = |line: &&str| ir.place(line).is_some_and(|place| place.key() == key);
            let mut lines = ir.item(&site.function).lines().filter(is_there);
            finding.cause == Cause::MisalignedAccess
                || lines.any(|line| relax::relaxed(finding.cause, line) != line)
        })
    }

    fn try_relaxed(&mut self, findings: &[Finding], sites: &Sites) -> Result<Effect> {
        if findings.is_empty() {
            return Ok(Effect::Inapplicable);
        }
        let (mut causes, mut misaligned) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for finding in findings {
            for key in finding.places.iter().map(Location::key) {
                let site = sites
                    .get(&key)
                    .filter(|_| finding.cause == Cause::MisalignedAccess);
                misaligned.extend(site.map(|site| &*site.function));
                let known = causes.entry(key).or_default();
                known.extend((!known.contains(&finding.cause)).then_some(finding.cause));
            }
        }
        self.try_edit("Trying those lines without UB", |_, ir, function, line| {
            // A pointer is checked once, and its alignment is then assumed throughout the function.
            let start = match misaligned.contains(function) {
                true => relax::unaligned(line),
                false => line.to_owned(),
            };
            let causes = ir.place(line).and_then(|place| causes.get(&place.key()));
            let relax = |text: String, cause: &Cause| {
                Vec::from_iter(text.lines().map(|line| relax::relaxed(*cause, line))).join("\n")
            };
            Some(causes.into_iter().flatten().fold(start, relax))
        })
    }

    fn source_of(&self, finding: &Finding, sites: &Sites) -> usize {
        let key = finding.places[0].key();
        let by_name = || {
            self.subject
                .sources
                .iter()
                .position(|it| it.module.name.ends_with(&key.0))
        };
        sites
            .get(&key)
            .map(|site| site.source)
            .or_else(by_name)
            .unwrap_or_default()
    }

    /// `At a.c:12, it reads…`
    fn describe(&self, finding: &Finding, sites: &Sites) -> String {
        let line = self.line(self.source_of(finding, sites), &finding.places[0]);
        format!("At `{}`, {}", line.place, finding.what)
    }

    fn blame(&mut self, finding: &Finding, sites: &Sites, tie: &str) -> usize {
        let source = self.source_of(finding, sites);
        let mut lines = Vec::from_iter(finding.places.iter().map(|place| self.line(source, place)));
        lines.dedup();
        let when = if finding.observed {
            ", in an unoptimised run of the test"
        } else {
            ""
        };
        let seen = format!("{}{when}.", self.describe(finding, sites));
        let site = sites.get(&finding.places[0].key());
        self.diagnosis
            .blame(Fault::Program, finding.cause, finding.observed);
        self.diagnosis.point_to(lines);
        self.diagnosis.function = site.map(|site| site.function.clone());
        self.diagnosis.reasons = vec![seen, tie.to_owned()];
        source
    }
}
