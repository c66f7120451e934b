//! What a diagnosis looks at: the source files behind a culprit, and the functions that take part.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shmbisect_client::llvm::action_key;
use shmbisect_client::llvm::snapshots::{self, INPUT};
use shmbisect_client::plan::{Decision, Plan, Rule};
use shmbisect_client::{Action, ModuleInfo, stable_symbol, tag};

use super::{JobCommand, Lab, take_dumps};
use crate::files;
use crate::ir::{IrModule, diff, edit};
use crate::model::{JobChange, Location, Snapshots, SourceFunction, SourceMap, Stage, Tweak};
use crate::search::Culprit;

/// At link time a function can lead to the whole program, so only the nearest files are taken.
pub(super) const MOST_SOURCES: usize = 12;

/// A failing plan, and the sources that are checked under it.
#[derive(Default)]
pub(super) struct Subject {
    pub failing: Plan,
    pub sources: Vec<Source>,
    /// What the culprit changed.
    pub step: Step,
    /// The modules that are optimised under that plan, besides those of the sources.
    pub others: Vec<ModuleInfo>,
}

/// One translation unit.
pub struct Source {
    pub module: ModuleInfo,
    pub job: JobCommand,
    /// What the front end made of it, with line tables. Empty if that is not LLVM's IR.
    pub ir: String,
    pub map: SourceMap,
    /// The functions that the culprit changed, and all that those lead to.
    pub related: BTreeSet<String>,
}

/// What one action changed.
#[derive(Default)]
pub(super) struct Step {
    pub functions: Vec<String>,
    /// Whether it worked inside one function, and so cannot have moved any other's data.
    pub is_local: bool,
    /// The function and line that each changed instruction was written in.
    pub origins: Vec<(String, Location)>,
    /// The module before its first pass.
    input: String,
}

/// A request for the snapshots of the action with this key, or with no key of every action.
fn snapshots_of(lab: &impl Lab, module: &ModuleInfo, key: Option<String>) -> Result<Snapshots> {
    // A job runs again only for a tweak that differs from its last.
    let name = format!("snapshots-{:016x}", RandomState::new().hash_one(()));
    let folder = lab.scratch()?.join(name);
    fs_err::create_dir_all(&folder)?;
    Ok(Snapshots {
        module: module.id,
        folder,
        action: key,
    })
}

/// What a compiler knows an action by, within its module.
pub(super) fn key_of(action: &Action) -> String {
    action_key(&action.pass.name, &action.unit.name, action.instance)
}

/// Compiles a module under `plan`, and gives the folder with the IR around each action that ran.
pub fn all_snapshots(lab: &mut impl Lab, plan: &Plan, module: &ModuleInfo) -> Result<PathBuf> {
    take_snapshots(lab, plan, module, None)
}

/// The same, for just one `action` if it is given.
pub fn take_snapshots(
    lab: &mut impl Lab,
    plan: &Plan,
    module: &ModuleInfo,
    action: Option<&Action>,
) -> Result<PathBuf> {
    let wanted = snapshots_of(lab, module, action.map(key_of))?;
    let folder = wanted.folder.clone();
    let change = JobChange {
        snapshots: Some(wanted),
        ..JobChange::default()
    };
    lab.compile(plan, &Tweak::of([(module.job, change)]))?;
    Ok(folder)
}

/// Reads a snapshot so that it can be compiled again. It is empty if the compiler wrote none.
pub fn read_ir(path: &Path) -> Result<String> {
    let text =
        String::from_utf8_lossy_owned(files::if_present(fs_err::read(path))?.unwrap_or_default());
    // An edit would make the lists of uses wrong.
    let text = crate::ir::without_use_lists(&text);
    // The old tag would make the object look like another trial's.
    let digits = tag::LENGTH - tag::PREFIX.len();
    let mut parts = text.split(tag::PREFIX);
    let mut ir = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        ir.extend([
            edit::OLD_TAG,
            &"0".repeat(digits),
            part.get(digits..).unwrap_or(part),
        ]);
    }
    Ok(ir)
}

/// Asks for a module's snapshots with line tables, and says where they will be.
fn ask(
    lab: &impl Lab,
    tweak: &mut Tweak,
    module: &ModuleInfo,
    action: Option<&Action>,
) -> Result<PathBuf> {
    // An empty key matches no action, which leaves the module's input alone.
    let wanted = snapshots_of(lab, module, Some(action.map_or_default(key_of)))?;
    let folder = wanted.folder.clone();
    let flags = lab.job(module.job).map_or_default(|job| job.line_tables());
    let change = JobChange {
        snapshots: Some(wanted),
        ..JobChange::flags(flags.iter().copied())
    };
    tweak.jobs.insert(module.job, change);
    Ok(folder)
}

impl Step {
    /// Compiles `module` to see what `action` does. The other jobs of `tweak` run in the same build.
    pub fn take(
        lab: &mut impl Lab,
        plan: &Plan,
        module: &ModuleInfo,
        action: &Action,
        mut tweak: Tweak,
    ) -> Result<Self> {
        let mut step = Self {
            functions: Vec::from_iter(action.unit.function.clone()),
            is_local: action.unit.function.is_some(),
            ..Self::default()
        };
        if lab
            .job(module.job)
            .is_some_and(|it| !it.has_llvm_ir(module))
        {
            let dump = take_dumps(lab, plan, module, &[action])?.pop().flatten();
            let texts = dump
                .as_ref()
                .and_then(|it| Some([&*it.before, it.after.as_deref()?]));
            let places = texts.map_or_default(|texts| diff::dumps("", texts).1);
            let function = action.unit.function.clone().unwrap_or_default();
            step.origins = places
                .into_iter()
                .map(|it| (function.clone(), it))
                .collect();
            return Ok(step);
        }
        let folder = ask(lab, &mut tweak, module, Some(action))?;
        lab.compile(plan, &tweak)?;
        step.input = read_ir(&folder.join(INPUT))?;
        let taken = files::if_present(snapshots::load(&folder))?.unwrap_or_default();
        if let Some((before, after)) = taken
            .first()
            .and_then(|it| Some((&it.before, it.after.as_ref()?)))
        {
            let (before, after) = (read_ir(before)?, read_ir(after)?);
            let (before, after) = (IrModule::new(&before), IrModule::new(&after));
            step.origins = diff::modules(&before, &after).origins;
            if step.functions.is_empty() {
                step.functions = changed_functions(&before, &after);
            }
        }
        fs_err::remove_dir_all(folder)?;
        if step.origins.is_empty() {
            let input = IrModule::new(&step.input);
            let defined = |name: &String| Some((name.clone(), input.definition(name)?));
            step.origins = step.functions.iter().filter_map(defined).collect();
        }
        Ok(step)
    }
}

/// The functions that differ, and those that use a variable that does.
fn changed_functions(before: &IrModule, after: &IrModule) -> Vec<String> {
    let changed = before.changes_to(after);
    let is_changed = |function: &&str| {
        let uses = |name: &&str| {
            before.item(name).starts_with('@')
                && before.item(function).contains(&format!("@{name}"))
        };
        changed.contains(function) || changed.iter().any(uses)
    };
    let functions = before.functions().filter(is_changed);
    functions
        .map(|name| stable_symbol(name).to_owned())
        .collect()
}

impl Subject {
    /// Takes the IR of a bug's culprits, of which the first is its cause.
    pub fn of(lab: &mut impl Lab, bug: &[Culprit]) -> Result<Self> {
        let mut subject = Self {
            failing: bug[0].bad.clone(),
            others: bug.iter().map(|culprit| culprit.module.clone()).collect(),
            ..Self::default()
        };
        // The cause comes last, so that its step is the one that stays.
        for Culprit {
            module,
            action,
            bad,
            ..
        } in bug.iter().rev()
        {
            let Some(job) = lab.job(module.job) else {
                continue;
            };
            let mut step = Step::take(lab, bad, module, action, Tweak::default())?;
            let input = std::mem::take(&mut step.input);
            if job.flags().checks().is_some() {
                subject.add(module, job, input, &step.functions);
            } else if Stage::of(module) != Stage::Compile && !job.has_llvm_ir(module) {
                subject.add_callees(lab, step.functions.clone())?;
            } else if Stage::of(module) != Stage::Compile {
                let reached = IrModule::new(&input).reachable_from(&step.functions);
                let modules = modules_with(lab, &reached)?;
                let (tweak, folders) = ask_inputs(lab, &modules)?;
                // The link's IR has lines only once the compiles before it have.
                if !modules.is_empty() {
                    step = Step::take(lab, bad, module, action, tweak)?;
                }
                subject.add_inputs(lab, &modules, &folders, &reached)?;
            }
            subject.step = step;
        }
        subject.keep_one_compiler();
        if !subject.has_ir() {
            subject.find_origins();
        }
        Ok(subject)
    }

    /// Whether the sources can be edited as LLVM's IR.
    pub fn has_ir(&self) -> bool {
        (self.sources.iter()).all(|it| it.job.has_llvm_ir(&it.module))
    }

    /// One experiment gives all sources the same flags, and the same runtime.
    fn keep_one_compiler(&mut self) {
        let tool = self.sources.first().map(|it| it.job.tool);
        let others = self.sources.extract_if(.., |it| Some(it.job.tool) != tool);
        self.others.extend(others.map(|it| it.module));
    }

    /// A dump does not say which function an inlined line was written in.
    fn find_origins(&mut self) {
        let related = self.sources.iter().flat_map(|source| {
            (source.map.lines()).filter(|(function, _)| source.related.contains(*function))
        });
        let written: HashMap<_, _> = related.map(|(name, place)| (place.key(), name)).collect();
        for (function, place) in &mut self.step.origins {
            if let Some(name) = written.get(&place.key()) {
                *function = (*name).to_owned();
            }
        }
        if self.step.origins.is_empty() {
            let defined = |name: &String| {
                let place = self.sources.iter().find_map(|it| it.map.definition(name))?;
                Some((name.clone(), place.clone()))
            };
            self.step.origins = self.step.functions.iter().filter_map(defined).collect();
        }
    }

    /// Adds the sources of `functions` and of all that those lead to, where a link has no IR to say.
    fn add_callees(&mut self, lab: &impl Lab, mut functions: Vec<String>) -> Result<()> {
        loop {
            let names = Vec::from_iter(functions.iter().map(String::as_str));
            let mut modules = modules_with(lab, &names)?;
            modules.retain(|module| self.sources.iter().all(|it| it.module != *module));
            if modules.is_empty() || self.sources.len() >= MOST_SOURCES {
                return Ok(());
            }
            for module in modules {
                let job = lab.job(module.job).context("a module has no job")?;
                self.add(&module, job, String::new(), &functions);
                functions = self.sources[0].map.reachable_from(&functions);
                // The nearest stays first.
                self.sources.rotate_left(1);
            }
        }
    }

    /// Takes the IR of some modules, in which any function may be at fault.
    pub fn take_whole(&mut self, lab: &mut impl Lab, modules: &[ModuleInfo]) -> Result<()> {
        let (tweak, folders) = ask_inputs(lab, modules)?;
        lab.compile(&self.failing, &tweak)?;
        self.sources.clear();
        self.add_inputs(lab, modules, &folders, &[])?;
        self.keep_one_compiler();
        Ok(())
    }

    fn add_inputs(
        &mut self,
        lab: &impl Lab,
        modules: &[ModuleInfo],
        folders: &[PathBuf],
        roots: &[&str],
    ) -> Result<()> {
        let roots = Vec::from_iter(roots.iter().map(|name| stable_symbol(name)));
        for (module, folder) in modules.iter().zip(folders).rev() {
            if let Some(job) = lab.job(module.job) {
                self.add(module, job, read_ir(&folder.join(INPUT))?, &roots);
            }
        }
        Ok(())
    }

    /// Puts a source first. With no `roots`, as when the culprit is the whole back end, all of its
    /// functions are related.
    fn add(&mut self, module: &ModuleInfo, job: JobCommand, ir: String, roots: &[impl AsRef<str>]) {
        let parsed = IrModule::new(&ir);
        let (map, reached) = if job.has_llvm_ir(module) {
            let reached = parsed.reachable_from(roots).into_iter();
            (parsed.source_map(), reached.map(str::to_owned).collect())
        } else {
            let compiler = crate::compilers::of(job.tool);
            let map = job.command().and_then(|it| compiler.map_source(it));
            let map = map.unwrap_or_default();
            let reached = map.reachable_from(roots);
            (map, reached)
        };
        let mut related = match roots {
            [] => map.0.keys().cloned().collect(),
            _ => BTreeSet::from_iter(reached),
        };
        let known = self.sources.extract_if(.., |it| it.module.id == module.id);
        related.extend(known.flat_map(|it| it.related));
        let module = module.clone();
        self.sources.insert(
            0,
            Source {
                module,
                job,
                ir,
                map,
                related,
            },
        );
    }

    /// The failing plan, with nothing optimised in the modules that take part.
    pub fn unoptimised(&self) -> Plan {
        let modules = self
            .sources
            .iter()
            .map(|source| &source.module)
            .chain(&self.others);
        let mut plan = self.failing.clone();
        plan.rules
            .extend(modules.map(|module| Rule::module(Decision::Skip, module.id)));
        plan
    }
}

fn ask_inputs(lab: &impl Lab, modules: &[ModuleInfo]) -> Result<(Tweak, Vec<PathBuf>)> {
    let mut tweak = Tweak::default();
    let folders = modules
        .iter()
        .map(|module| ask(lab, &mut tweak, module, None));
    let folders = folders.collect::<Result<_>>()?;
    Ok((tweak, folders))
}

/// The modules whose source can be checked.
pub(super) fn checkable(lab: &impl Lab) -> Vec<(ModuleInfo, JobCommand)> {
    let with_job = |module: ModuleInfo| {
        let job = lab
            .job(module.job)
            .filter(|job| job.flags().checks().is_some())?;
        Some((module, job))
    };
    lab.modules().into_iter().filter_map(with_job).collect()
}

/// Those of them that have the first of `functions`.
fn modules_with(lab: &impl Lab, functions: &[&str]) -> Result<Vec<ModuleInfo>> {
    let places: HashMap<_, _> = (functions.iter().map(|name| stable_symbol(name)))
        .zip(0..)
        .collect();
    let mut found = Vec::new();
    for (module, _) in checkable(lab) {
        let own = lab.functions(&module)?;
        let first: Option<u32> = own
            .iter()
            .filter_map(|name| places.get(&**name).copied())
            .min();
        found.extend(first.map(|first| (first, module)));
    }
    found.sort_by_key(|(first, _)| *first);
    Ok(found
        .into_iter()
        .take(MOST_SOURCES)
        .map(|(_, module)| module)
        .collect())
}

impl Source {
    /// A source of which nothing has been read.
    pub fn unread(module: ModuleInfo, job: JobCommand) -> Self {
        Self {
            module,
            job,
            ir: String::new(),
            map: SourceMap::default(),
            related: BTreeSet::new(),
        }
    }

    /// The related functions that it defines.
    pub fn related_functions(&self) -> impl Iterator<Item = (&str, &SourceFunction)> {
        (self.related.iter()).filter_map(|name| Some((name.as_str(), self.map.0.get(name)?)))
    }

    /// The lines of the related functions, each with its function.
    pub fn related_lines<'a>(
        &'a self,
        ir: &'a IrModule,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let lines = |name: &'a String| ir.item(name).lines().map(move |line| (&**name, line));
        self.related.iter().flat_map(lines)
    }
}
