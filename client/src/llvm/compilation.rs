//! Turns what LLVM is about to do to one module into actions.

use std::{io, ops::RangeInclusive, process};

use super::counters::{CounterUse, DebugCounter};
use super::host::{Facts, Ir, Services};
use super::recompile::{self, Slot};
use super::{
    UnitKind, action_key, env::DROP_ANALYSES, identity::Identity, marks, snapshots::IrDumper,
};
use crate::client::say;
use crate::inlining::{self, CallSite, Replayer};
use crate::plan::ModulePlan;
use crate::symbol::stable_symbol;
use crate::tag::Tag;
use crate::{
    Action, BACK_END, Client, Kind, MODULE_UNIT, Module, Pass, PassHandle, Ticket, Unit, UnitHandle,
};

/// In place of the handle of a pass that always runs.
pub const NOT_AN_ACTION: u32 = u32::MAX;

/// One thing for each of a compilation's two plans: the environment's, whose actions are
/// recorded, and the one marked in the IR. Either may be absent. An action runs if both agree.
type Both<T> = [T; 2];

struct KnownPass {
    names: Pass,
    handles: Both<PassHandle>,
    counter: Option<&'static DebugCounter>,
}

struct Running {
    ticket: Ticket,
    counter_use: Option<CounterUse>,
    snapshot: Option<usize>,
}

pub struct LlvmCompilation {
    ir: Ir,
    modules: Both<Module>,
    pub is_multithreaded: bool,
    pub has_checked_loads: bool,
    passes: Vec<KnownPass>,
    call_site_pass: u32,
    gisel_pass: u32,
    /// Passes come in long runs on one function, so its handles are kept.
    last_function: Option<(String, Both<UnitHandle>)>,
    /// IR passes and inlinings, innermost last.
    running: Vec<Running>,
    /// A code generation pass that is counting. It has ended when the next one is asked about.
    generating: Option<(Ticket, CounterUse)>,
    replayer: Option<Replayer>,
    ir_dumper: Option<IrDumper>,
    /// See [`DROP_ANALYSES`].
    drop_analyses_after: Option<std::ffi::OsString>,
    /// Whether that action has begun, and the analyses have not been dropped since.
    must_drop_analyses: bool,
}

impl LlvmCompilation {
    pub fn open(facts: &Facts, services: &'static Services) -> Option<Self> {
        let ir = Ir::new(facts.ir, services);
        let identity = Identity::of(facts);
        let descriptor = identity.descriptor();
        let marked = marks::plan_of(facts).and_then(|plan| {
            let opened = plan.map(|plan| Client::with_plan(plan)?.open(&descriptor));
            opened.transpose().map_err(|error| error.to_string())
        });
        // A mark may be all that keeps a miscompile out of a product, as a plan file may.
        let marked = marked.unwrap_or_else(|error| {
            say(format_args!("error: {}: {error}", descriptor.name));
            process::exit(2)
        });
        let recorded = match Slot::of(&facts.identifier.get()) {
            Some(slot) => Client::global()?
                .open_as(slot.module(descriptor.stage)?)
                .ok()?,
            None => Module::open(&descriptor),
        };
        let modules = [recorded, marked.unwrap_or_default()];
        let info = modules.iter().find_map(Module::info)?;
        let id = info.id;
        recompile::save(info, ir);
        // After the save, since that bitcode is compiled under other plans.
        if let Some(tag) = (modules[0].plan()).and_then(|plan| Tag::requested(id, plan.digest())) {
            ir.add_tag(tag);
        }

        let mut this = Self {
            ir,
            modules,
            is_multithreaded: identity.is_multithreaded,
            has_checked_loads: facts.has_checked_loads,
            passes: Vec::new(),
            call_site_pass: NOT_AN_ACTION,
            gisel_pass: NOT_AN_ACTION,
            last_function: None,
            running: Vec::new(),
            generating: None,
            replayer: None,
            ir_dumper: None,
            drop_analyses_after: crate::env::get(DROP_ANALYSES),
            must_drop_analyses: false,
        };
        let replay = this.plans().find_map(ModulePlan::inlining);
        this.replayer = replay.map(Replayer::new);
        this.ir_dumper = this.check(IrDumper::for_module(id, ir)).flatten();
        Some(this)
    }

    /// The module whose actions are recorded.
    fn module(&self) -> &Module {
        &self.modules[0]
    }

    pub fn plans(&self) -> impl Iterator<Item = &ModulePlan> {
        self.modules.iter().filter_map(Module::plan)
    }

    /// Gives a pass a handle. One with no `name` goes by its `alias`.
    pub fn pass(&mut self, kind: Kind, name: &str, alias: &str) -> u32 {
        let (name, alias) = if name.is_empty() {
            (alias, "")
        } else {
            (name, alias)
        };
        let has_counter = kind == Kind::Ir || (kind == Kind::Codegen && !self.is_multithreaded);
        self.passes.push(KnownPass {
            names: Pass {
                kind,
                name: name.into(),
                alias: alias.into(),
            },
            handles: self.modules.each_ref().map(|m| m.pass(kind, name, alias)),
            counter: DebugCounter::of(name).filter(|_| has_counter),
        });
        self.passes.len() as u32 - 1
    }

    /// Whether an IR pass runs on `function`, or on the module. If so, [`Self::end`] follows.
    pub fn begin(&mut self, pass: u32, unit_kind: UnitKind, function: Option<&str>) -> bool {
        let unit = self.unit(function);
        let Some(tickets) = self.ask(pass, unit) else {
            return false;
        };
        // A plan that splits actions is there to show what their transformations do.
        let wanted = self.ir_dumper.is_some()
            && !(self.plans().any(ModulePlan::splits_actions)
                && self.skipped(pass, unit, tickets).is_empty());
        let instance = tickets[0].instance.max(tickets[1].instance);
        if let Some(after) = &self.drop_analyses_after {
            let pass = &self.passes[pass as usize].names.name;
            self.must_drop_analyses |=
                after == "*" || *after == *action_key(pass, unit_names(function).0, instance);
        }
        let taken = (self.ir_dumper.as_mut().filter(|_| wanted)).and_then(|ir_dumper| {
            let (name, stable) = unit_names(function);
            let action = Action {
                pass: self.passes[pass as usize].names.clone(),
                unit: Unit {
                    name: name.into(),
                    function: stable.map(Into::into),
                },
                instance,
            };
            (ir_dumper.wants(&action)).then(|| ir_dumper.before(&action, unit_kind, function))
        });
        self.running.push(Running {
            ticket: tickets[0],
            counter_use: self.start_counting(pass, unit, tickets),
            snapshot: taken.and_then(|taken| self.check(taken)),
        });
        true
    }

    /// Whether a call is inlined. If so, [`Self::end`] follows.
    pub fn call_site(&mut self, call: &CallSite, recommended: bool) -> bool {
        if self.call_site_pass == NOT_AN_ACTION {
            self.call_site_pass = self.pass(Kind::Inline, inlining::PASS, "");
        }
        let unit = self.intern(&call.unit_name(), Some(call.caller));
        let Some([ticket, _]) = self.ask(self.call_site_pass, unit) else {
            return false;
        };
        let replayed = self
            .replayer
            .as_ref()
            .and_then(|replay| replay.decide(call));
        if !replayed.unwrap_or(recommended) {
            self.module().finish(ticket, false);
            return false;
        }
        self.running.push(Running {
            ticket,
            counter_use: None,
            snapshot: None,
        });
        true
    }

    pub fn end(&mut self, changed: bool) {
        let Some(action) = self.running.pop() else {
            return;
        };
        self.end_counting(action.ticket, action.counter_use);
        self.module().finish(action.ticket, changed);
        if let (Some(ir_dumper), Some(number)) = (&self.ir_dumper, action.snapshot) {
            self.check(ir_dumper.after(number));
        }
    }

    /// Whether to drop the analyses of a function that a pass has just left.
    pub fn drops_analyses(&mut self) -> bool {
        std::mem::take(&mut self.must_drop_analyses)
    }

    pub fn optimised(&mut self) {
        if let Some(ir_dumper) = &self.ir_dumper {
            self.check(ir_dumper.before_codegen());
        }
    }

    /// Whether a code generation pass runs on `function`, or on the module.
    pub fn codegen(&mut self, pass: u32, function: Option<&str>) -> bool {
        self.end_generating();
        let unit = self.unit(function);
        let Some(tickets) = self.ask(pass, unit) else {
            return false;
        };
        let counter_use = self
            .start_counting(pass, unit, tickets)
            .map(CounterUse::unlocked);
        self.generating = Some(tickets[0]).zip(counter_use);
        true
    }

    pub fn back_end(&mut self) -> bool {
        let (pass, unit) = (self.pass(Kind::Codegen, BACK_END, ""), self.unit(None));
        let tickets = self.ask(pass, unit);
        tickets
            .inspect(|[ticket, _]| self.module().finish(*ticket, true))
            .is_some()
    }

    pub fn gisel(&mut self, function: Option<&str>) -> bool {
        if self.gisel_pass == NOT_AN_ACTION {
            self.gisel_pass = self.pass(Kind::Gisel, "global-isel", "");
        }
        self.codegen(self.gisel_pass, function)
    }

    /// A compilation that `died` stays open in the record, with its last action unfinished.
    pub fn close(mut self, died: bool) {
        self.end_generating();
        while let Some(Running {
            ticket,
            counter_use,
            ..
        }) = self.running.pop()
        {
            self.end_counting(ticket, counter_use);
        }
        if !died {
            self.modules.into_iter().for_each(Module::close);
        }
    }

    fn intern(&self, name: &str, function: Option<&str>) -> Both<UnitHandle> {
        self.modules.each_ref().map(|m| m.unit(name, function))
    }

    fn unit(&mut self, function: Option<&str>) -> Both<UnitHandle> {
        if let Some((last, handles)) = &self.last_function
            && function == Some(last)
        {
            return *handles;
        }
        let (name, stable) = unit_names(function);
        let handles = self.intern(name, stable);
        self.last_function = function.map(|symbol| (symbol.into(), handles));
        handles
    }

    /// The tickets, if the action runs.
    fn ask(&self, pass: u32, unit: Both<UnitHandle>) -> Option<Both<Ticket>> {
        let handles = self.passes[pass as usize].handles;
        let [recorded, marked] = [0, 1].map(|i| self.modules[i].ask(handles[i], unit[i]));
        if !marked.run {
            self.module().finish(recorded, false);
        }
        (recorded.run && marked.run).then_some([recorded, marked])
    }

    /// The transformations to leave out of an action.
    fn skipped(
        &self,
        pass: u32,
        unit: Both<UnitHandle>,
        tickets: Both<Ticket>,
    ) -> Vec<RangeInclusive<u32>> {
        let handles = self.passes[pass as usize].handles;
        let [mut recorded, marked] = [0, 1].map(|i| {
            self.modules[i].skipped_transformations(handles[i], unit[i], tickets[i].instance)
        });
        recorded.extend(marked);
        recorded
    }

    fn start_counting(
        &self,
        pass: u32,
        unit: Both<UnitHandle>,
        tickets: Both<Ticket>,
    ) -> Option<CounterUse> {
        let KnownPass { names, counter, .. } = &self.passes[pass as usize];
        let counter = (*counter)?;
        // Counting would keep other threads waiting, so it is saved for the module being searched.
        if self.is_multithreaded && self.plans().all(|plan| plan.uniform().is_some()) {
            return Some(counter.share());
        }
        let mut skipped = self.skipped(pass, unit, tickets);
        let counter_use = counter.start(self.ir.services, &mut skipped);
        if counter_use.is_none() && !skipped.is_empty() {
            self.fail(&format!(
                "the plan skips part of {}, which takes LLVM 22 and no -debug-counter of your own",
                names.name
            ));
        }
        counter_use
    }

    fn end_counting(&self, ticket: Ticket, counter_use: Option<CounterUse>) {
        if let Some(counter_use) = counter_use {
            self.module()
                .count_transformations(ticket, counter_use.end(self.ir.services));
        }
    }

    fn end_generating(&mut self) {
        if let Some((ticket, counter_use)) = self.generating.take() {
            self.end_counting(ticket, Some(counter_use));
        }
    }

    fn check<T>(&self, result: io::Result<T>) -> Option<T> {
        result
            .map_err(|error| self.fail(&format!("snapshots: {error}")))
            .ok()
    }

    /// Voids the trial, or at least says so.
    pub fn fail(&self, reason: &str) {
        if let Some(module) = self.modules.iter().find(|module| module.info().is_some()) {
            module.fail(reason);
        }
    }
}

/// A unit's name and function, from the symbol that it has in the IR.
fn unit_names(symbol: Option<&str>) -> (&str, Option<&str>) {
    let function = symbol.map(|symbol| match stable_symbol(symbol) {
        "" => "[unnamed]",
        name => name,
    });
    (function.unwrap_or(MODULE_UNIT), function)
}
