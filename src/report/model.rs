//! The data of `report.json`. `docs/reference/reports.md` describes it.

use std::{collections::BTreeSet, fmt::Write};

use serde::{Deserialize, Serialize};
use shmbisect_client::{Action, JobId, Kind, ModuleId, ModuleInfo, plan::Plan};

use super::{
    BUILD_COMMAND, Evidence, FORMAT, TEST_COMMAND,
    evidence::{CulpritEvidence, SavedSource},
    file, secrets,
};
use crate::diagnose::Diagnosis;
use crate::model::{Control, Cost, Tool, Unsearched};
use crate::{
    names,
    search::{
        self, Conclusion, Failure, Flakiness, Role, SearchOutcome, Unresolved, UntestableStretch,
        Verdict, Verified,
    },
};

/// How a run went, apart from what it found. It must hold nothing from the environment or a log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The build command. [`Report::new`] hides the values that it assigns.
    pub build: String,
    /// The test command, likewise. `None`: a failing build is the symptom, or a person judged.
    pub test: Option<String>,
    /// The tools whose jobs were seen, which decide what advice applies.
    pub tools: BTreeSet<Tool>,
    /// How the user's own build failed.
    pub symptom: Option<Failure>,
    /// What the run cost.
    pub cost: Cost,
    /// How long it took.
    pub seconds: f64,
    /// Whatever else the user should know, a sentence or two each.
    pub notes: Vec<String>,
    /// The code in the tested program that no plan could reach.
    #[serde(default)]
    pub unsearched: Vec<Unsearched>,
    /// Whether the run had more to do when this was written.
    #[serde(default)]
    pub unfinished: bool,
    /// Whether a person gave the verdicts.
    #[serde(default)]
    pub by_hand: bool,
    /// Every trial, in order.
    pub trials: Vec<TrialLine>,
}

/// One trial, for the picture of the search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialLine {
    /// Its place in the log.
    pub number: u32,
    /// The title of what the search was doing.
    pub phase: String,
    /// How it ended.
    pub verdict: Verdict,
    /// How long it took.
    pub seconds: f64,
    /// How many modules ran any action.
    pub modules_on: u64,
    /// How many actions ran.
    pub actions_on: u64,
}

/// Everything that a run has to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    format: u32,
    /// How the search ended.
    pub outcome: SearchOutcome,
    #[serde(default)]
    pub(super) diagnoses: Vec<Diagnosis>,
    pub(super) culprits: Vec<ReportedCulprit>,
    #[serde(default)]
    pub(super) preprocessed: Vec<SavedSource>,
    pub(super) left: Option<Left>,
    pub(super) needs_optimisation: Vec<ModuleInfo>,
    pub(super) flakiness: Option<Flakiness>,
    /// Whether it failed with every action off that a plan could reach.
    #[serde(default)]
    pub(super) fails_with_all_off: bool,
    #[serde(default)]
    pub(super) unresolved: BTreeSet<Unresolved>,
    #[serde(default)]
    pub(super) untestable: Option<UntestableStretch>,
    #[serde(default)]
    pub(super) contradicted_shortcut: Option<u32>,
    /// Whether `run.build` or `run.test` differs from what was typed.
    #[serde(default)]
    pub(super) values_hidden: bool,
    /// If so, the name and text of a file for each.
    #[serde(skip)]
    pub(super) typed_commands: Vec<(&'static str, String)>,
    /// The compilers whose jobs had modules, and how each was steered.
    #[serde(default)]
    pub compilers: BTreeSet<SteeredCompiler>,
    /// How the run went.
    #[serde(flatten)]
    pub run: Run,
}

/// One compiler of the build.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SteeredCompiler {
    /// Its name, with no path.
    pub name: String,
    /// How plans reached it.
    pub control: Control,
}

/// An action together with its module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedAction {
    pub kind: Kind,
    pub module: String,
    pub module_id: ModuleId,
    pub stage: String,
    pub unit: String,
    pub function: Option<String>,
    /// The unit, with its symbols demangled.
    pub demangled: String,
    pub pass: String,
    pub instance: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ReportedCulprit {
    pub action: ReportedAction,
    pub bug: u32,
    pub role: Role,
    pub target: String,
    /// Whether a launcher started its compiler. If not, that may be a JIT inside the test.
    pub launched: bool,
    pub transformation: Option<u32>,
    pub has_counter: bool,
    pub chain: Vec<ReportedAction>,
    pub workaround: Vec<ReportedAction>,
    pub skip_cures: Option<bool>,
    pub suspect_back_end: bool,
    /// Its folder, inside the output folder.
    pub folder: String,
    /// The files in that folder.
    pub files: Vec<String>,
    /// `None`: nothing was investigated.
    pub evidence: Option<CulpritEvidence>,
    /// The name and text of each plan file.
    #[serde(skip)]
    pub plans: Vec<(&'static str, String)>,
}

/// The suspects that remain after an inconclusive search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Left {
    pub modules: Vec<ModuleInfo>,
    pub actions: Vec<ReportedAction>,
}

impl Report {
    /// Puts together what the search, the investigation and the session know.
    pub fn new(conclusion: &Conclusion, evidence: Evidence, mut run: Run) -> Self {
        let mut typed_commands = vec![(BUILD_COMMAND, run.build.clone())];
        typed_commands.extend(run.test.clone().map(|test| (TEST_COMMAND, test)));
        let is_changed = |(_, command): &(_, String)| secrets::hide_values(command) != *command;
        let values_hidden = typed_commands.iter().any(is_changed);
        typed_commands.retain(|_| values_hidden);
        run.build = secrets::hide_values(&run.build);
        run.test = run.test.as_deref().map(secrets::hide_values);

        let fails_with_all_off = conclusion.outcome == SearchOutcome::FailsUnoptimised;
        let mut investigated = evidence.culprits.into_iter();
        let mut diagnoses = evidence.diagnoses;
        let bugs = conclusion
            .culprits
            .last()
            .map_or(fails_with_all_off.into(), |last| last.bug);
        diagnoses.extend((diagnoses.len() as u32 + 1..=bugs).map(|bug| Diagnosis {
            bug,
            ..Diagnosis::default()
        }));
        Self {
            diagnoses,
            preprocessed: evidence.preprocessed,
            format: FORMAT,
            // The failure may come from the optimiser after all, in code that no plan reached.
            outcome: match fails_with_all_off && !run.unsearched.is_empty() {
                true => SearchOutcome::Inconclusive,
                false => conclusion.outcome,
            },
            culprits: (conclusion.culprits.iter().enumerate())
                .map(|(index, culprit)| ReportedCulprit::new(index, culprit, investigated.next()))
                .collect(),
            left: conclusion.left.as_ref().map(|range| Left {
                modules: range.modules.clone(),
                actions: (range.modules.first().into_iter())
                    .flat_map(|module| range.actions.iter().map(|a| ReportedAction::new(module, a)))
                    .collect(),
            }),
            needs_optimisation: conclusion.needs_optimisation.clone(),
            flakiness: conclusion.flakiness,
            fails_with_all_off,
            unresolved: conclusion.unresolved.clone(),
            untestable: conclusion.untestable,
            contradicted_shortcut: conclusion.contradicted_shortcut,
            values_hidden,
            typed_commands,
            compilers: BTreeSet::new(),
            run,
        }
    }

    /// A report of format 1 from before there were diagnoses has none.
    pub(super) fn diagnosis(&self, bug: u32) -> Option<&Diagnosis> {
        self.diagnoses.iter().find(|it| it.bug == bug)
    }

    pub(super) fn source(&self, bug: u32) -> Option<&SavedSource> {
        self.preprocessed.iter().find(|it| it.bug == bug)
    }
}

impl ReportedAction {
    pub fn new(module: &ModuleInfo, action: &Action) -> Self {
        Self {
            kind: action.pass.kind,
            module: module.name.clone(),
            module_id: module.id,
            stage: module.stage.clone(),
            unit: action.unit.name.clone(),
            function: action.unit.function.clone(),
            demangled: names::unit(action.pass.kind, &action.unit.name),
            pass: action.pass.name.clone(),
            instance: action.instance,
        }
    }
}

impl ReportedCulprit {
    pub(super) fn new(
        index: usize,
        found: &search::Culprit,
        evidence: Option<CulpritEvidence>,
    ) -> Self {
        let steps = |verified: &Option<Verified>| -> Vec<ReportedAction> {
            let actions = verified.iter().flat_map(|verified| &verified.actions);
            actions
                .map(|(module, action)| ReportedAction::new(module, action))
                .collect()
        };
        let plans = plan_files(found);
        let investigated = evidence.iter().flat_map(|it| it.files.clone());
        let files = plans
            .iter()
            .map(|(name, _)| (*name).to_owned())
            .chain(investigated)
            .collect();
        Self {
            action: ReportedAction::new(&found.module, &found.action),
            bug: found.bug,
            role: found.role,
            target: found.module.target.clone(),
            launched: found.module.job != JobId::default(),
            transformation: found.transformation,
            has_counter: found.has_counter,
            chain: steps(&found.chain),
            workaround: steps(&found.workaround),
            skip_cures: found.skip_cures,
            suspect_back_end: found.suspect_back_end,
            folder: file::folder(index),
            files,
            evidence,
            plans,
        }
    }
}

/// Each plan as text, under comments that say what it is for and which module each id stands for.
fn plan_files(culprit: &search::Culprit) -> Vec<(&'static str, String)> {
    let verified = [&culprit.chain, &culprit.workaround];
    let others = verified.into_iter().flatten().flat_map(|v| &v.actions);
    let mut modules: Vec<_> = others
        .map(|(module, _)| module)
        .chain([&culprit.module])
        .collect();
    modules.sort_by_key(|module| module.id);
    modules.dedup();

    let text = |purpose: &str, plan: &Plan| {
        let mut text = format!("# {purpose}\n");
        for ModuleInfo {
            id, name, stage, ..
        } in &modules
        {
            if plan.rules.iter().any(|rule| rule.module_id == Some(*id)) {
                let module = names::printable(&format!("{name} ({stage})"));
                writeln!(text, "# id={id} is {module}").expect("writing to a string");
            }
        }
        text + &plan.to_string()
    };
    let [chain, workaround] = verified.map(|verified| verified.as_ref().map(|v| &v.plan));
    [
        (
            file::GOOD,
            "Passes. It differs from bad.plan by the culprit.",
            Some(&culprit.good),
        ),
        (
            file::BAD,
            "Fails. It differs from good.plan by the culprit.",
            Some(&culprit.bad),
        ),
        (
            file::CHAIN,
            "Fails, and needs every action of the chain.",
            chain,
        ),
        (
            file::WORKAROUND,
            "The full build, without the bug.",
            workaround,
        ),
    ]
    .into_iter()
    .filter_map(|(name, purpose, plan)| Some((name, text(purpose, plan?))))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every rendering, with its lines joined, after checking that the JSON gives the same.
    fn renderings(report: &Report) -> [String; 3] {
        let render = |report: &Report| {
            [
                report.terminal("out".as_ref()),
                report.markdown(),
                report.html(),
            ]
            .map(|text| Vec::from_iter(text.split_whitespace()).join(" "))
        };
        let loaded: Report = serde_json::from_str(&report.json()).unwrap();
        assert_eq!(render(&loaded), render(report));
        render(report)
    }

    fn report(outcome: SearchOutcome, unsearched: usize) -> Report {
        let file = |number| Unsearched {
            file: format!("lib{number}.a"),
            reason: "gcc made it; build it with clang".into(),
        };
        let conclusion = Conclusion {
            outcome,
            ..Conclusion::default()
        };
        let run = Run {
            unsearched: (0..unsearched).map(file).collect(),
            ..Run::default()
        };
        Report::new(&conclusion, Evidence::default(), run)
    }

    #[test]
    fn unsearched_code_makes_a_failure_with_all_off_inconclusive() {
        assert_eq!(
            report(SearchOutcome::FailsUnoptimised, 0).outcome,
            SearchOutcome::FailsUnoptimised
        );
        let report = report(SearchOutcome::FailsUnoptimised, 40);
        assert_eq!(report.outcome, SearchOutcome::Inconclusive);
        for text in renderings(&report) {
            assert!(
                text.contains("40 files could not be switched off"),
                "{text}"
            );
            assert!(text.contains("lib0.a") && text.contains("and 28 more"));
            assert_eq!(text.matches("build it with clang").count(), 1);
            assert!(!text.contains("fails without optimisation"));
        }
    }

    #[test]
    fn unsearched_code_is_listed_whatever_the_outcome() {
        for outcome in [
            SearchOutcome::Found,
            SearchOutcome::NeverFails,
            SearchOutcome::Inconclusive,
        ] {
            for text in renderings(&report(outcome, 1)) {
                assert!(text.contains("lib0.a") && !text.contains("could not be switched off"));
            }
        }
    }

    #[test]
    fn a_report_with_only_the_first_releases_fields_loads() {
        let json = r#"{"format": 1, "outcome": "fails-unoptimised", "culprits": [], "left": null,
            "needs_optimisation": [], "flakiness": null, "build": "make", "test": "./app",
            "tools": ["clang"], "symptom": {"phase": "test", "way": "exit", "modules": []},
            "cost": {"builds": 2, "compiles": 4, "tests": 5}, "seconds": 1.0, "notes": [],
            "trials": []}"#;
        for text in renderings(&serde_json::from_str(json).unwrap()) {
            assert!(text.contains("it fails without optimisation too"));
        }
    }

    #[test]
    fn what_the_search_left_open_is_worded() {
        let conclusion = Conclusion {
            outcome: SearchOutcome::Found,
            unresolved: [Unresolved::FurtherFailure].into(),
            untestable: Some(UntestableStretch {
                trials: 24,
                last: 31,
            }),
            contradicted_shortcut: Some(4),
            ..Conclusion::default()
        };
        for text in renderings(&Report::new(
            &conclusion,
            Evidence::default(),
            Run::default(),
        )) {
            for part in [
                "still fails",
                "logs/trial-031.log",
                "Trial 4 took a shortcut",
            ] {
                assert!(text.contains(part), "{text}");
            }
        }
    }
}
