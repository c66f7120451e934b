//! The options with which `exec` and `run` take a plan. `docs/reference/plans.md` describes them.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use shmbisect_client::plan::{Bound, Decision, Pattern, Plan, PlanError, Rule, Side};

use crate::cli::inlining::ReplayOptions;

/// A plan as the command line gives it.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    flags: Flags,
    /// `--skip` and `--keep` together, in the order they were typed.
    rules: Vec<Rule>,
}

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Switching passes on and off yourself", about = None, long_about = None)]
struct Flags {
    /// Start from this plan file; the other options add to it
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,

    /// Skip the actions that match; the last --skip or --keep to match wins
    ///
    /// A selector is PASS[,N], or fields such as 'module=src/*.c function=parse pass=gvn
    /// instance=2'. Names may hold * and ?, and '*' alone selects everything.
    #[arg(long, value_name = "SELECTOR", value_parser = |text: &str| selector(Decision::Skip, text))]
    skip: Vec<Rule>,

    /// Run the actions that match, as after --skip '*'; `run` keeps them on in every trial
    #[arg(long, value_name = "SELECTOR", value_parser = |text: &str| selector(Decision::Run, text))]
    keep: Vec<Rule>,

    /// In each function, skip the optional passes before the Nth run of PASS
    #[arg(long, value_name = "PASS[,N]", conflicts_with = "start_after")]
    start_before: Option<Bound>,

    /// In each function, skip the optional passes up to and including the Nth run of PASS
    #[arg(long, value_name = "PASS[,N]")]
    start_after: Option<Bound>,

    /// In each function, skip the Nth run of PASS and the optional passes after it
    #[arg(long, value_name = "PASS[,N]", conflicts_with = "stop_after")]
    stop_before: Option<Bound>,

    /// In each function, skip the optional passes after the Nth run of PASS
    #[arg(long, value_name = "PASS[,N]")]
    stop_after: Option<Bound>,

    #[command(flatten)]
    replay: ReplayOptions,

    /// Write the plan that these options make to a file
    #[arg(long, value_name = "FILE")]
    save_plan: Option<PathBuf>,
}

impl PlanOptions {
    /// The plan, which is also saved if `--save-plan` asks for that.
    pub fn plan(&self) -> Result<Plan> {
        let flags = &self.flags;
        let mut plan = match &flags.plan {
            Some(path) => Plan::load(path)?,
            None => Plan::default(),
        };
        plan.rules.extend_from_slice(&self.rules);
        let edge = |before: &Option<Bound>, after: &Option<Bound>| {
            let before = before.clone().map(|bound| (Side::Before, bound));
            before.or(after.clone().map(|bound| (Side::After, bound)))
        };
        let window = &mut plan.window;
        window.start = edge(&flags.start_before, &flags.start_after).or(window.start.take());
        window.stop = edge(&flags.stop_before, &flags.stop_after).or(window.stop.take());
        plan.inlining = flags.replay.replay()?.or(plan.inlining);
        if let Some(path) = &flags.save_plan {
            plan.save(path)?;
        }
        Ok(plan)
    }
}

fn selector(decision: Decision, text: &str) -> Result<Rule, PlanError> {
    if text.contains('=') {
        return Rule::parse(decision, text);
    }
    let Bound { pass, instance } = text.parse()?;
    Ok(Rule {
        pass: (pass != Pattern::glob("*")).then_some(pass),
        instances: text.contains(',').then_some(instance..=instance),
        ..Rule::all(decision)
    })
}

// The derive keeps each option's values apart, so these two restore the order between them.
impl FromArgMatches for PlanOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = Flags::from_arg_matches(matches)?;
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let skips = places("skip").zip(&flags.skip);
        let mut rules: Vec<_> = skips.chain(places("keep").zip(&flags.keep)).collect();
        rules.sort_by_key(|&(place, _)| place);
        let rules = rules.into_iter().map(|(_, rule)| rule.clone()).collect();
        Ok(Self { flags, rules })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for PlanOptions {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command).next_help_heading(None)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

#[cfg(test)]
mod tests;
