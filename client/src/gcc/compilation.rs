//! Turns what GCC is about to do to one module into actions.

use std::ffi::{OsString, c_int};
use std::path::PathBuf;

use foldhash::HashMap;

use super::counters::CounterWindows;
use super::host::{GccCounter, Host};
use super::passes::{self, Skipping};
use crate::llvm::env::{SNAPSHOT_ACTION, SNAPSHOT_MODULE, SNAPSHOTS};
use crate::llvm::{COMPILE, LTO, action_key};
use crate::plan::Decision;
use crate::tag::Tag;
use crate::{
    Descriptor, Kind, MODULE_UNIT, Module, PassHandle, Ticket, UnitHandle, dumps, env,
    stable_symbol,
};

/// An optional pass, as this compilation knows it.
#[derive(Clone, Copy)]
struct GccPass {
    handle: PassHandle,
    skipping: Skipping,
    counter: Option<(&'static str, GccCounter)>,
}

/// What is left to do when a pass has run. GCC says nothing then, but always asks about another.
enum AfterPass {
    Finish(Ticket),
    Count(Ticket, GccCounter, u32),
    Unlimit((&'static str, GccCounter)),
    Dump(PathBuf),
    RestoreFlag(&'static str, c_int),
}

pub struct GccCompilation {
    host: &'static Host,
    module: Module,
    /// `None` for a pass that always runs.
    passes: HashMap<String, Option<GccPass>>,
    /// Passes come in long runs on one function, so its handle is kept.
    last_function: (String, UnitHandle),
    pending: Vec<AfterPass>,
    windows: CounterWindows,
    /// The folder for dumps, and the key of the one action that is wanted.
    dumps: Option<(PathBuf, Option<OsString>)>,
}

impl GccCompilation {
    pub fn open(host: &'static Host, source: &str, target: &str, is_link: bool) -> Option<Self> {
        let name = env::get(env::MODULE).map(|name| name.to_string_lossy().into_owned());
        // The inputs of a link's processes have temporary names.
        let (own_name, stage) = if is_link {
            ("", LTO)
        } else {
            (source, COMPILE)
        };
        let module = Module::open(&Descriptor {
            name: name.as_deref().unwrap_or(own_name),
            stage,
            target,
            ..Descriptor::default()
        });
        let id = module.info()?.id;
        if let Some(tag) = Tag::requested(id, module.plan()?.digest()) {
            host.add_assembly(&format!("\t.ident \"{tag}\"\n"));
        }
        // With passes left out, GCC warns of code that they would have removed, and -Werror would stop.
        if module.plan()?.uniform() != Some(Decision::Run) {
            host.replace_flag("w", 1);
        }
        let is_wanted = env::get(SNAPSHOT_MODULE).is_some_and(|it| it == *id.to_string());
        let folder = env::get(SNAPSHOTS).filter(|_| is_wanted);
        Some(Self {
            host,
            module,
            passes: HashMap::default(),
            last_function: Default::default(),
            pending: Vec::new(),
            windows: CounterWindows::default(),
            dumps: folder.map(|it| (it.into(), std::env::var_os(SNAPSHOT_ACTION))),
        })
    }

    /// Whether GCC is to run a pass on the function with this symbol, or on the module.
    pub fn begin(&mut self, name: &str, symbol: Option<&str>) -> bool {
        let Some(pass) = self.pass(name) else {
            return true;
        };
        match pass.skipping {
            Skipping::UnlessConstantsNeeded if (self.host.needs_constants)() => return true,
            Skipping::ByCaller => {
                self.ask_each_caller(pass);
                return true;
            }
            _ => {}
        }
        let unit = self.unit(symbol);
        let ticket = self.module.ask(pass.handle, unit);
        match (ticket.run, pass.skipping) {
            (false, Skipping::WithoutFlag(option)) => {
                let value = self.host.replace_flag(option, 0);
                self.pending.push(AfterPass::RestoreFlag(option, value));
                return true;
            }
            (false, _) => return false,
            (true, _) => {}
        }
        self.dump(name, symbol.map_or(MODULE_UNIT, function), ticket);
        self.count(pass, unit, ticket);
        self.pending.push(AfterPass::Finish(ticket));
        true
    }

    /// Ends the pass that ran last.
    pub fn end(&mut self) {
        let host = self.host;
        for pending in std::mem::take(&mut self.pending) {
            match pending {
                // GCC does not say whether a pass changed anything.
                AfterPass::Finish(ticket) => self.module.finish(ticket, true),
                AfterPass::Count(ticket, counter, before) => {
                    let count = (host.count)(counter) - before;
                    self.module.count_transformations(ticket, count);
                }
                AfterPass::Unlimit(counter) => self.limit(counter, &[]),
                AfterPass::Dump(path) => self.write_dump(&path),
                AfterPass::RestoreFlag(option, value) => _ = host.replace_flag(option, value),
            }
        }
    }

    pub fn close(mut self) {
        self.end();
        if self.windows.has_overrun(self.host) {
            self.fail("a debug counter saw too many transformations for some to be skipped");
        }
        self.module.close();
    }

    /// Voids the trial, or at least says so.
    pub fn fail(&self, reason: &str) {
        self.module.fail(reason);
    }

    fn pass(&mut self, name: &str) -> Option<GccPass> {
        if let Some(&known) = self.passes.get(name) {
            return known;
        }
        let listed = passes::find(name);
        let kind = match name.starts_with("rtl-") {
            true => Kind::Codegen,
            false => Kind::Ir,
        };
        let family = Some(passes::family(name)).filter(|it| *it != name);
        let counter = listed.and_then(|it| it.counter);
        let known = (listed.is_some() || (self.host.is_optional_elsewhere)()).then(|| GccPass {
            handle: self.module.pass(kind, name, family.unwrap_or_default()),
            skipping: listed.map_or(Skipping::Gate, |it| it.skipping),
            counter: counter.and_then(|name| Some((name, self.host.counter(name)?))),
        });
        self.passes.insert(name.into(), known);
        known
    }

    fn unit(&mut self, symbol: Option<&str>) -> UnitHandle {
        let Some(symbol) = symbol else {
            return self.module.unit(MODULE_UNIT, None);
        };
        if self.last_function.0 != symbol {
            let name = function(symbol);
            self.last_function = (symbol.into(), self.module.unit(name, Some(name)));
        }
        self.last_function.1
    }

    fn ask_each_caller(&mut self, pass: GccPass) {
        for (symbol, caller) in self.host.callers() {
            let unit = self.unit(Some(&symbol));
            let ticket = self.module.ask(pass.handle, unit);
            match ticket.run {
                true => self.pending.push(AfterPass::Finish(ticket)),
                false => (self.host.keep_calls)(caller),
            }
        }
    }

    fn count(&mut self, pass: GccPass, unit: UnitHandle, ticket: Ticket) {
        let skipped = (self.module).skipped_transformations(pass.handle, unit, ticket.instance);
        let Some(counter) = pass.counter else {
            if !skipped.is_empty() {
                self.fail("the plan skips part of a pass that has no debug counter in this GCC");
            }
            return;
        };
        if !skipped.is_empty() {
            self.limit(counter, &skipped);
        }
        let before = (self.host.count)(counter.1);
        self.pending
            .push(AfterPass::Count(ticket, counter.1, before));
        (self.pending).extend((!skipped.is_empty()).then_some(AfterPass::Unlimit(counter)));
    }

    fn limit(&mut self, counter: (&str, GccCounter), skipped: &[std::ops::RangeInclusive<u32>]) {
        if self.windows.skip(self.host, counter, skipped).is_none() {
            self.fail("the plan skips parts of too many actions for GCC's debug counters");
        }
    }

    fn dump(&mut self, pass: &str, unit: &str, ticket: Ticket) {
        let Some((folder, only)) = &self.dumps else {
            return;
        };
        let key = action_key(pass, unit, ticket.instance);
        if only.as_ref().is_none_or(|only| *only == *key) {
            let [before, after] = dumps::paths(folder, &key);
            self.write_dump(&before);
            self.pending.push(AfterPass::Dump(after));
        }
    }

    fn write_dump(&self, path: &std::path::Path) {
        if !self.host.dump(path) {
            self.fail(&format!("cannot write {}", path.display()));
        }
    }
}

/// A function's clones are one unit, since a plan decides which of them exist.
fn function(symbol: &str) -> &str {
    // A star marks a symbol that the user chose with `asm`.
    stable_symbol(symbol.trim_prefix('*'))
}
