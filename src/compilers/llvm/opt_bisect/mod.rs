//! Makes an LLVM with no plugin obey a plan, through its `-opt-bisect` options.
//!
//! Those choose passes by number, and a pass's number depends on what ran before it. So the numbers
//! are first guessed. The compiler logs each decision, and a compile counts only if the plan agrees
//! with every one. Otherwise it is done again with the numbers from that log, which are right up to
//! the first disagreement and including it. Nothing is kept between jobs, so the result depends
//! on the plan alone.

pub mod log;
mod names;
mod run;
mod selection;
mod snapshots;

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use shmbisect_client::plan::{Decision, ModulePlan, Plan};
use shmbisect_client::region::Region;
use shmbisect_client::{
    Action, Client, Descriptor, Entry, Kind, Module, ModuleInfo, Outcome, Record, llvm::UnitKind,
};

use crate::launch::JobContext;
use crate::model::{CannotObey, Control, Snapshots};
use log::BisectLine;
use selection::PassNumbers;
pub use selection::listed;

/// How often one job is compiled in search of its numbers.
const MOST_COMPILES: usize = 64;

/// Stands for a skipped back end: the register allocator of `-O0`, with no coalescing before it.
const PLAIN_BACK_END: &str = "-optimize-regalloc=false";

/// Why a job whose arguments [conflict](conflicts_with) is not searched.
pub const CONFLICT: &str = "its compiler has no plugin, and it has an -opt-bisect or -opt-disable option of its own: drop that";

/// Whether an argument of the user's drives the same gate, so that no plan can be added to it.
pub fn conflicts_with(arg: &str) -> bool {
    ["-opt-bisect", "-opt-disable"].iter().any(|option| {
        let found = arg.split_once(option);
        found.is_some_and(|(before, _)| {
            ["", "-"].contains(&before) || before.trim_suffix("-").ends_with(['=', ','])
        })
    })
}

/// The action that comes before a module's passes, and that no log shows.
#[derive(Clone, Copy, PartialEq)]
pub enum FirstAction {
    /// [`Action::level`]. The caller must compile at `-O0` unless it [runs](OptBisect::runs_level).
    Level,
    /// [`Action::back_end`].
    BackEnd,
}

/// One module, which is all that one run of the compiler logs, under the build's plan.
pub struct OptBisect<'a> {
    region: Region,
    descriptor: Descriptor<'a>,
    module: ModuleInfo,
    /// The module's part of the plan.
    plan: Plan,
    /// The same, indexed. It is not asked about logged passes, since those would move its window.
    indexed: ModulePlan,
    has_ranges: bool,
    first: Option<FirstAction>,
}

/// A compile that did as the plan says.
pub struct Obeyed {
    pub status: ExitStatus,
    pub record: Record,
    /// The options for LLVM that repeat it.
    options: Vec<String>,
    lines: Vec<BisectLine>,
}

impl<'a> OptBisect<'a> {
    /// `control` is [`Control::Ranges`] from LLVM 22.
    pub fn new(
        context: &JobContext,
        descriptor: Descriptor<'a>,
        control: Control,
        first: Option<FirstAction>,
    ) -> Result<Self> {
        ensure!(
            !context.drops_analyses,
            CannotObey("only the plugin can drop analyses".into())
        );
        let (region, module) = (context.region()?, descriptor.info(context.job));
        let plan = region.plan()?.narrowed(&module);
        Ok(Self {
            indexed: ModulePlan::new(&plan, &module),
            has_ranges: control == Control::Ranges,
            region,
            descriptor,
            module,
            plan,
            first,
        })
    }

    /// Whether the module is compiled at its own `-O` level.
    pub fn runs_level(&self) -> bool {
        self.first != Some(FirstAction::Level) || self.indexed.runs_level()
    }

    /// The digest of the module's part of the plan, for its tag.
    pub fn digest(&self) -> u64 {
        self.indexed.digest()
    }

    /// Compiles until the log agrees with the plan. `command` gives the compiler's command with these
    /// options for LLVM, and may be asked many times. What else the compiler prints is passed on.
    ///
    /// If the options cannot express the plan, the error is a [`CannotObey`]. The caller must then
    /// remove the outputs.
    pub fn obey(&self, mut command: impl FnMut(&[String]) -> Result<Command>) -> Result<Obeyed> {
        let names_calls = self
            .plan
            .rules
            .iter()
            .any(|rule| matches!(rule.kind, Some(Kind::Inline | Kind::Gisel)));
        if self.indexed.splits_actions() || names_calls || self.plan.inlining.is_some() {
            return Err(self.refuse("its flags choose only whole passes"));
        }
        let mut selection = self.first_guess();
        let mut settled = 0;
        for _ in 0..MOST_COMPILES {
            let options = self.options(&selection);
            let (mut is_abandoned, mut published) = (false, None);
            let printed = run::capture(&mut command(&options)?, |text| {
                is_abandoned = !self.publish(&log::parse(text), &mut published);
                !is_abandoned
            })?;
            let lines = log::parse(&String::from_utf8_lossy(&printed.bytes));
            ensure!(
                lines
                    .iter()
                    .map(|line| line.number)
                    .eq(1..=lines.len() as u32),
                "the log of {} is not that of one module on one thread, so its passes cannot be told by number",
                self.module.name
            );
            let succeeded = printed.status.success();
            let wanted = self.decide(&lines, succeeded);
            let wrong = lines
                .iter()
                .zip(&wanted)
                .position(|(line, run)| line.ran != *run);
            let Some(wrong) = wrong else {
                ensure!(
                    !is_abandoned,
                    "the log of {} contradicts itself",
                    self.module.name
                );
                pass_on(&printed.bytes)?;
                return Ok(Obeyed {
                    status: printed.status,
                    record: self.record(&lines, succeeded),
                    options,
                    lines,
                });
            };
            ensure!(
                wrong >= settled || lines[wrong].is_wrapper(),
                "the passes of {} differ from one compile to the next, so they cannot be told by number",
                self.module.name
            );
            settled = wrong + 1;
            selection = PassNumbers::of(&wanted, self.plan.default == Decision::Run);
            if !self.has_ranges {
                // Beyond the disagreement the log is only a forecast, so a gap there proves nothing.
                if PassNumbers::of(&wanted[..settled], false).limit().is_none() {
                    return Err(self.refuse(
                        "before LLVM 22, its flags can only stop at one pass and skip all the rest",
                    ));
                }
                selection = selection.until_gap();
            }
        }
        Err(self.refuse(&format!(
            "the numbers of its passes had not settled after {MOST_COMPILES} compiles"
        )))
    }

    /// Does as [`Self::obey`]. If snapshots of this module are `wanted`, it takes them, which costs two
    /// more compiles.
    pub fn obey_with_snapshots(
        &self,
        wanted: Option<&Snapshots>,
        mut command: impl FnMut(&[String]) -> Result<Command>,
    ) -> Result<Obeyed> {
        let Some(wanted) = wanted.filter(|it| it.module == self.module.id) else {
            return self.obey(command);
        };
        fs_err::create_dir_all(&wanted.folder)?;
        run::capture(&mut command(&snapshots::input_options(wanted))?, |_| true)?;
        let mut obeyed = self.obey(&mut command)?;
        let chosen = snapshots::chosen(wanted, &obeyed.lines);
        let mut printed = Vec::new();
        if let Some(printing) = snapshots::print_options(wanted, &chosen) {
            let again = run::capture(
                &mut command(&[&obeyed.options[..], &printing].concat())?,
                |_| true,
            )?;
            (obeyed.status, printed) = (again.status, again.bytes);
        }
        snapshots::save(&wanted.folder, &chosen, &String::from_utf8_lossy(&printed))?;
        Ok(obeyed)
    }

    /// The options for a plan that runs or skips the whole module, which need no log to check them.
    pub fn uniform_options(&self) -> Option<Vec<String>> {
        self.indexed
            .uniform()
            .map(|_| self.options(&self.first_guess()))
    }

    fn options(&self, selection: &PassNumbers) -> Vec<String> {
        let back_end = (!self.runs_back_end()).then(|| PLAIN_BACK_END.into());
        [selection.option()].into_iter().chain(back_end).collect()
    }

    /// The record of a compile that was not steered, and so has no actions.
    pub fn unlogged(&self) -> Record {
        self.record(&[], true)
    }

    fn refuse(&self, why: &str) -> anyhow::Error {
        let name = &self.module.name;
        CannotObey(format!(
            "this plan cannot be built: the compiler of {name} has no plugin, and {why}. `shmbisect doctor` says how to get the plugin"
        ))
        .into()
    }

    /// Right at once for a module that is wholly on or off, and for nearly every prefix.
    fn first_guess(&self) -> PassNumbers {
        let inlines = || {
            self.plan
                .rules
                .iter()
                .any(|rule| rule.pass.as_ref().is_some_and(|it| it.text() == "inline"))
        };
        match (selection::listed(&self.plan), self.plan.default) {
            _ if !self.runs_level() => PassNumbers::default(),
            // The wrapper takes a number too.
            (Some(count), _) => PassNumbers::first(count + u32::from(self.has_ranges && inlines())),
            (None, Decision::Run) => PassNumbers::all(),
            (None, Decision::Skip) => PassNumbers::default(),
        }
    }

    fn runs_back_end(&self) -> bool {
        let Action {
            pass,
            unit,
            instance,
        } = Action::back_end();
        self.first != Some(FirstAction::BackEnd)
            || self.indexed.decide(&pass, &unit, instance) == Decision::Run
    }

    /// What the plan says to each line.
    fn decide(&self, lines: &[BisectLine], succeeded: bool) -> Vec<bool> {
        let plan = ModulePlan::new(&self.plan, &self.module);
        let (runs_level, runs_back_end) = (self.runs_level(), self.runs_back_end());
        let runs = |line: &BisectLine| {
            let Action {
                pass,
                unit,
                instance,
            } = &line.action;
            runs_level
                && !line.is_wrapper()
                && plan.decide(pass, unit, *instance) == Decision::Run
                && (runs_back_end || pass.kind != Kind::Codegen)
        };
        let mut wanted = Vec::from_iter(lines.iter().map(runs));
        // A skipped wrapper hides its passes from the log. That saves a compile, and does no harm if
        // all that the plan lists has been seen elsewhere and the module has no coroutine to lower.
        let seen = wanted.iter().filter(|&&run| run).count() as u32;
        let is_needless =
            (succeeded || !self.has_ranges) && selection::listed(&self.plan) == Some(seen);
        for (line, run) in lines
            .iter()
            .zip(&mut wanted)
            .filter(|(line, _)| line.is_wrapper())
        {
            *run = line.ran || !is_needless;
        }
        wanted
    }

    /// Shows the coordinator how far a compiler has got, in case it has hung and this process is
    /// killed with it. False if its log disagrees with the plan, since a hang would then prove nothing.
    fn publish(&self, lines: &[BisectLine], published: &mut Option<(Module, usize)>) -> bool {
        // Code generation has yet to show which function these are in.
        let open = lines.iter().rev().take_while(|line| {
            line.action.pass.kind == Kind::Codegen && line.unit_kind == UnitKind::Loop
        });
        let lines = &lines[..lines.len() - open.count()];
        if !lines
            .iter()
            .map(|line| line.ran)
            .eq(self.decide(lines, true))
        {
            return false;
        }
        let (module, count) = published.get_or_insert_with(|| {
            let opened = Client::new(&self.region, self.module.job).open(&self.descriptor);
            (opened.unwrap_or_default(), 0)
        });
        for (action, ran) in self.actions(lines).skip(*count) {
            let _ = module.record(&action.pass, &action.unit, ran);
            *count += 1;
        }
        true
    }

    fn actions(&self, lines: &[BisectLine]) -> impl Iterator<Item = (Action, bool)> {
        let first = self.first.map(|first| match first {
            FirstAction::Level => (Action::level(), self.runs_level()),
            FirstAction::BackEnd => (Action::back_end(), self.runs_back_end()),
        });
        // A compiler that stops at an error in the source has asked about nothing.
        let first = first.filter(|(_, runs)| !runs || !lines.is_empty());
        let logged = lines.iter().filter(|line| !line.is_wrapper());
        first
            .into_iter()
            .chain(logged.map(|line| (line.action.clone(), line.ran)))
    }

    fn record(&self, lines: &[BisectLine], closed: bool) -> Record {
        let mut record = Record {
            module: self.module.clone(),
            plan_digest: self.digest(),
            closed,
            ..Record::default()
        };
        let (mut passes, mut units) = (HashMap::new(), HashMap::new());
        for (action, ran) in self.actions(lines) {
            record.entries.push(Entry {
                pass: intern(&mut passes, &mut record.passes, action.pass),
                unit: intern(&mut units, &mut record.units, action.unit),
                instance: action.instance,
                // The log does not say whether a pass changed anything.
                outcome: if ran {
                    Outcome::Started
                } else {
                    Outcome::Skipped
                },
                transformations: 0,
            });
        }
        record
    }
}

fn intern<T: Clone + Eq + std::hash::Hash>(
    places: &mut HashMap<T, u32>,
    list: &mut Vec<T>,
    item: T,
) -> u32 {
    *places.entry(item).or_insert_with_key(|item| {
        list.push(item.clone());
        list.len() as u32 - 1
    })
}

/// Prints what the compiler would have printed with no log.
fn pass_on(printed: &[u8]) -> Result<()> {
    let lines = printed.split_inclusive(|&byte| byte == b'\n');
    let own = lines.filter(|line| log::split(&String::from_utf8_lossy(line)).is_none());
    Ok(std::io::stderr().write_all(&Vec::from_iter(own).concat())?)
}
